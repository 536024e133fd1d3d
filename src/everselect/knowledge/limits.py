"""The sizes past which input is refused, and past which a message is cut short."""

from collections.abc import Iterable

MAX_COLUMNS = 20_000
MAX_CATEGORIES = 10_000
MAX_CLASSES = 1_000
MAX_UNPACKED_BYTES = 4 << 30


def listing(names: Iterable[object], most: int = 10) -> str:
    """Quote names for a message. `repr` also makes control characters harmless."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
