"""The sizes past which input is refused, and past which a message is cut short."""

from collections.abc import Iterable

from everselect.wording import named

MAX_COLUMNS = 20_000
MAX_CATEGORIES = 10_000
MAX_CLASSES = 1_000
MAX_UNPACKED_BYTES = 4 << 30
_MAX_QUOTED_LETTERS = 100


def listing(names: Iterable[object], most: int = 10) -> str:
    """Quote names for a message. `repr` also makes control characters harmless."""
    return named((repr(_abridged(name)) for name in names), most)


def _abridged(name: object) -> object:
    """Keep both ends of a long text, since names that start alike tend to differ at the end."""
    if not isinstance(name, str) or len(name) <= _MAX_QUOTED_LETTERS:
        return name
    kept = _MAX_QUOTED_LETTERS // 2 - 2
    return f"{name[:kept]}...{name[-kept:]}"
