"""The error and the warning that everselect addresses to its users."""

import inspect
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the remedy."""


class EverselectWarning(UserWarning):
    """Something that the user should know about a result that was still delivered."""


def warn(messages: Iterable[str]) -> None:
    """Give each message as an `EverselectWarning`, from the line of the user's program that called this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("everselect."):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, EverselectWarning, stacklevel=level)
