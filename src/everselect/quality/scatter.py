"""Whether something new in one column comes with rows of all sorts. If it does, it is no sign of a new class."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.quality.reference import Reference

_CONFUSED = 0.05  # Two classes are told apart if no more than this share of either is nearest to the other.
_USUAL = 1.5  # Times the distance within which nine known rows in ten have a neighbour.
_LEAST_RATE = 0.25  # Of the rate in the class that is hit most.
_LEAST_ROWS = 5


class Scatter:
    """The known class that each row of a batch resembles without one column."""

    def __init__(self, reference: Reference, values: Floats, column: int) -> None:
        own, distances = reference.donors(reference.points, [column], 2)  # The first is the row itself.
        n_classes = len(reference.means)
        confusion = np.zeros((n_classes, n_classes))
        np.add.at(confusion, (reference.classes, reference.classes[own[:, -1]]), 1)
        confusion /= confusion.sum(axis=1, keepdims=True)
        self._apart = np.maximum(confusion, confusion.T) <= _CONFUSED
        np.fill_diagonal(self._apart, False)

        donors, reached = reference.donors(reference.encode(values), [column])
        self.usual = reached[:, 0] <= _USUAL * np.quantile(distances[:, -1], 0.9)
        # A row that lacks another value too may resemble the wrong class for that reason.
        complete = ~np.isnan(np.delete(values[:, reference.schema.read], reference.schema.read.index(column), 1)).any(1)
        self._placed = self.usual & (complete | (complete.mean() < 0.5))
        self._classes = reference.classes[donors[:, 0]]

    def __call__(self, marked: Mask) -> bool | None:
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
