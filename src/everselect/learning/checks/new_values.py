"""Values that were never seen: a new category, or the first values of a column that has been empty.

In rows of several known classes, as from a new country or a sensor that was just connected, they are no sign of a new
class. In the rows of one class, as an alarm code is, they are evidence like any other.
"""

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.schema import Column
from everselect.learning.checks.changes import NEARLY_ALL
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample
from everselect.model.impute import small_reference

_CONFUSED = 0.05  # Two classes are told apart if no more than this share of either is nearest to the other.
_USUAL = 1.5  # Times the distance within which nine known rows in ten have a neighbour.
_LEAST_RATE = 0.25  # Of the rate in the class that is hit most.
_LEAST_ROWS = 5
_LEAST_USUAL = 0.5  # The share of a category's rows that must look known in all else.
_FEW, _FEW_SHARE = 10, 0.05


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


def with_harmless_categories(period: Period, sample: BatchSample) -> dict[int, Column]:
    """Return the columns whose new categories come in several known classes, with those marked as `harmless`."""
    kb, values, changed = sample.watched, sample.rows.values, {}
    for j, texts in sample.texts.items():
        column = kb.schema.columns[j]
        if column.kind != "category" or column.verbatim:
            continue
        distinct, counts = np.unique(values[:, j], return_counts=True)
        is_new = np.isin(distinct, list(texts)) & ~np.isin(distinct, np.append(kb.sample.values[:, j], column.harmless))
        # If nearly all rows have a new one, the categories were renamed, which is the sensor check's to report.
        if not (is_new & (counts > 1)).any() or counts[is_new].sum() >= NEARLY_ALL * len(values):
            continue
        scatter = Scatter(kb, values, j)
        marks = ((category, values[:, j] == category) for category in distinct[is_new & (counts > 1)].tolist())
        if found := [
            c for c, rows in marks if scatter.usual[rows].mean() >= _LEAST_USUAL and scatter.spans_classes(rows)
        ]:
            changed[j] = replace(column, harmless=(*column.harmless, *found))
            n_rows = round(sample.weights[np.isin(values[:, j], found)].sum())
            period.tell(
                "harmless", [], [column.name], n=n_rows, what="new categories" if found[1:] else "a new category"
            )
    return changed


def without_strays(values: Floats, labels: Integers, columns: list[int]) -> Floats:
    """Blank those of the columns that have too few values to show what is usual, unless they are a small class's."""
    present = ~np.isnan(values)
    n_values = present.sum(axis=0)
    few = np.intersect1d(np.flatnonzero((n_values > 0) & (n_values < min(_FEW, _FEW_SHARE * len(values)))), columns)
    if not len(few):
        return values
    shares = [present[np.ix_(labels == label, few)].mean(axis=0) for label in np.unique(labels)]
    return np.where(np.isin(np.arange(values.shape[1]), few[np.max(shares, axis=0) < 0.5]), np.nan, values)


def take_first_values(kb: KnowledgeBase, sample: BatchSample) -> tuple[KnowledgeBase, BatchSample, list[int]]:
    """Start the connected columns again, as added ones. Return all columns that have filled."""
    if not (empty := [j for j in sample.watched.schema.read if kb.schema.columns[j].is_empty]):
        return kb, sample, []
    values = without_strays(sample.rows.values, sample.given.codes, empty)
    filled = {j: rows for j in empty if (rows := ~np.isnan(values[:, j])).any()}
    connected = [
        j
        for j, rows in filled.items()
        if rows.mean() >= NEARLY_ALL or Scatter(sample.watched, values, j).spans_classes(rows)
    ]
    if connected:
        kb = replace(kb, schema=kb.schema.without(connected, "blank")).with_stored(kb.stored.without(connected))
    return kb, sample.with_rows(values=values), list(filled)
