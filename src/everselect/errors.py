"""The error and the warning that everselect addresses to its users."""

import inspect
import warnings
from collections.abc import Callable, Iterable

# Each is called once, before the next compilation. The command hears of one here, without importing numba.
on_compiling: list[Callable[[], None]] = []


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the remedy."""


class NoRowsError(InputError):
    """A table has no rows."""


class EverselectWarning(UserWarning):
    """Something that the user should know about a result that was still delivered."""


class RepeatedBatchWarning(EverselectWarning):
    """A batch was skipped, since it was applied before, in this `period`."""

    def __init__(self, period: int) -> None:
        super().__init__(period)
        self.period = period

    def __str__(self) -> str:
        return f"These rows were applied before, in period {self.period}, and are skipped. `force` repeats them."


def warn(messages: Iterable[str | EverselectWarning]) -> None:
    """Give each message as an `EverselectWarning`, from the line of the user's program that called this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("everselect."):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, EverselectWarning, stacklevel=level)
