"""Lets the command hear of a compilation, without importing numba."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_waiting: list[Callable[[], None]] = []


@contextmanager
def watched(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` before the first compilation in the block, on whichever thread that happens."""
    _waiting.append(tell)
    try:
        yield
    finally:
        _waiting.clear()


def announce() -> None:
    while _waiting:
        _waiting.pop()()
