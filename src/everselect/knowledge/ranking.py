"""What the search for columns has found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rank:
    """One column, or one bundle, given all that rank before it."""

    columns: tuple[int, ...]
    gain: float = 0.0  # What it adds to the mean recall on rows that were left out.
    worth: float = 0.0  # A smooth form of the gain, for `tolerance`. It is at most 0 if chance could explain it.
    pairs: tuple[tuple[int, int], ...] = ()  # The class ids that it helps most to tell apart.


@dataclass(frozen=True)
class Ranking:
    """The selected columns in the order of their worth, for the classes with these ids. The `kept` ones come first."""

    ranks: tuple[Rank, ...]
    class_ids: tuple[int, ...]
    kept: tuple[int, ...] = ()
