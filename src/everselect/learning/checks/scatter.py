"""Do the rows that share a value belong to several known classes? Then the value is no sign of a new class."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.model.impute import small_reference

_CONFUSED = 0.05  # Two classes are told apart if no more than this share of either is nearest to the other.
_USUAL = 1.5  # Times the distance within which nine known rows in ten have a neighbour.
_LEAST_RATE = 0.25  # Of the rate in the class that is hit most.
_LEAST_ROWS = 5


class Scatter:
    """The known class that each row of a batch resembles without one column. `usual` rows resemble it closely."""

    def __init__(self, kb: KnowledgeBase, values: Floats, column: int) -> None:
        reference = small_reference(kb)
        confusion, distances = reference.confusion([column])
        self._apart = np.maximum(confusion, confusion.T) <= _CONFUSED
        np.fill_diagonal(self._apart, False)

        donors, reached = reference.donors(reference.encode(values), [column])
        self.usual = reached[:, 0] <= _USUAL * np.quantile(distances, 0.9)
        # A row that lacks another value too may resemble the wrong class for that reason.
        complete = ~np.isnan(values[:, [j for j in kb.schema.read if j != column]]).any(axis=1)
        self._placed = self.usual & (complete | (complete.mean() < 0.5))
        self._classes = reference.classes[donors[:, 0]]

    def spans_classes(self, marked: Mask) -> bool | None:
        """Tell whether the marked rows are of classes that are told apart. None if the batch has no such classes."""
        sizes, counts = (
            np.bincount(self._classes[rows], minlength=len(self._apart))
            for rows in (self._placed, self._placed & marked)
        )
        rates, present = counts / np.maximum(sizes, _LEAST_ROWS), sizes >= _LEAST_ROWS
        hit = (counts > 0) & (rates >= _LEAST_RATE * rates.max())
        if self._apart[np.ix_(hit, hit)].any():
            return True
        return False if self._apart[np.ix_(present, present)].any() else None
