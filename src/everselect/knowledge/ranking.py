"""What the search for columns has found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rank:
    """One column, or one bundle, given all that rank before it.

    Attributes
    ----------
    columns : tuple of int
    gain : float
        What it adds to the mean recall on rows that were left out.
    worth : float
        A smooth form of the gain, which `tolerance` is held against. It is at most 0 if chance could explain it.
    pairs : tuple of (int, int)
        The class ids that it helps most to tell apart.
    """

    columns: tuple[int, ...]
    gain: float = 0.0
    worth: float = 0.0
    pairs: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True)
class Ranking:
    """The selected columns in the order of their worth, for the classes with these ids. The `kept` ones come first."""

    ranks: tuple[Rank, ...]
    class_ids: tuple[int, ...]
    kept: tuple[int, ...] = ()
