"""How well new classes were told from known ones. `replay` and the benchmarks count in the same way."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Discovery:
    """The rows and classes of a stream's unlabelled periods, against the truth.

    Attributes
    ----------
    alarms : float or None
        The share of the rows of earlier classes that was called unknown.
    caught : float or None
        The same for the rows of classes in their first period.
    n_hidden, n_found : int
        The classes that had no labels, and those of them that some discovered class mostly was.
    n_surplus : int
        The discovered classes beyond those: false ones and splinters, each of which a person must review.
    """

    alarms: float | None
    caught: float | None
    n_hidden: int
    n_found: int
    n_surplus: int

    @classmethod
    def of(
        cls, earlier: tuple[int, int], new: tuple[int, int], hidden: Collection[Hashable], truths: Sequence[Hashable]
    ) -> Discovery:
        """Take (rows called unknown, all rows) of either sort, and the commonest truth in each discovered class."""
        alarms, caught = (float(flagged / total) if total else None for flagged, total in (earlier, new))
        n_found = len(set(hidden).intersection(truths))
        return cls(alarms, caught, len(hidden), n_found, len(truths) - n_found)

    @property
    def detection(self) -> float | None:
        """The balanced accuracy of calling rows unknown."""
        return None if self.alarms is None or self.caught is None else (self.caught + 1 - self.alarms) / 2
