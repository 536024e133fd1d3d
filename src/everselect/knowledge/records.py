"""What the knowledge base remembers about its own past."""

from __future__ import annotations

from dataclasses import dataclass

from everselect.knowledge.classes import Name


@dataclass(frozen=True)
class PeriodRecord:
    """What happened in one period. Classes appear under their current names.

    Attributes
    ----------
    period : int
        0 for the first fit.
    n_rows : int
    n_unknown : int
        Rows of no class known before the period; 0 for the first fit.
    n_pending : int
        Rows in the pending pool afterwards.
    n_classes, n_selected : int
        The numbers of classes and of selected columns afterwards.
    new_classes : list
        The classes that were given or discovered in the period.
    added_features : list of str
    warnings : list of str
    class_rows : list of (int, int)
        For each class id that gained rows, how many.
    source, fingerprint : str or None
        The name of the file behind the batch, and a digest of its content.
    """

    period: int
    n_rows: int
    n_unknown: int
    n_pending: int
    n_classes: int
    n_selected: int
    new_classes: list[Name]
    added_features: list[str]
    warnings: list[str]
    class_rows: list[tuple[int, int]]
    source: str | None = None
    fingerprint: str | None = None


@dataclass(frozen=True)
class Feature:
    """A selected column, by position, with the pairs of class ids that it separates. `kept` ones are the user's."""

    column: int
    period: int
    gain: float | None = None
    pairs: tuple[tuple[int, int], ...] = ()
    kept: bool = False
