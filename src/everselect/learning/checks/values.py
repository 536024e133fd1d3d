"""Values and rows that are no measurements: codes such as -999, footers, and strays that come in all classes.

A code lies far outside the rest of its column, and turns up in rows of any class. A value on which one class sits,
like the speed 0 of a machine that is off, is just as far out but real.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.model.reference import Reference

_MOST_CODES = 3
_LEAST_OTHERS, _ENOUGH_OTHERS = 20, 80
_LEAST_DISTINCT = 10  # With fewer values than these, a column is no measurement, and only a customary code is one.
_FAR, _VERY_FAR = 2.0, 10.0
_MOST_TIED = 0.2
_LEAST_CUSTOMARY = 99
_CLASS_ROWS = 10
_SITS, _LACKS = 0.3, 0.05
_CUSTOMARY = re.compile(r"-?(?:9{2,}[78]?(?:\.9+)?|8{3,}|7{3,})|-?3276[78]|65535|-?214748364[78]|4294967295")

_MOST_FOOTER_SHARE = 0.02
_MOST_FOOTERS = 3
_LEAST_TABLE_ROWS = 20

_CONFUSED = 0.05  # Two classes are told apart if no more than this share of either is nearest to the other.
_USUAL = 1.5  # Times the distance within which nine known rows in ten have a neighbour.
_LEAST_RATE = 0.25  # Of the rate in the class that is hit most.
_LEAST_ROWS = 5


def is_customary(value: float) -> bool:
    """Nines and their kin, the limits of integer types, and numbers near those of floating-point ones."""
    return abs(value) >= 1e20 or bool(_CUSTOMARY.fullmatch(f"{value:.15g}"))


def remote_values(values: Floats, columns: list[int]) -> Iterator[tuple[int, float]]:
    """Yield the columns and values that look like codes, going by the values alone."""
    ordered = np.sort(values.T[columns], axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        steps = np.fmax(np.diff(ordered, axis=1), 0)
        # Codes make up half of a column's range or more, so its widest gap is a fair share of the whole.
        gapped = steps.max(axis=1, initial=0) >= steps.sum(axis=1) / (2 * _MOST_CODES)
    gapped &= (np.count_nonzero(steps, axis=1) >= _LEAST_DISTINCT) | (np.abs(ordered) >= _LEAST_CUSTOMARY).any(axis=1)
    for i in np.flatnonzero(gapped):
        distinct, counts = np.unique(ordered[i][~np.isnan(ordered[i])], return_counts=True)
        yield from ((columns[i], value) for value in _remote(distinct.tolist(), counts))


def _remote(distinct: list[float], counts: Integers) -> list[float]:
    """Try each way to take a few values off the two ends, and return the most that look like codes."""
    best: list[float] = []
    n = len(distinct)
    for low in range(min(_MOST_CODES, n - 2) + 1):
        for high in range(n - 1, max(low, n - 2 - _MOST_CODES), -1):
            span, rest = distinct[high] - distinct[low], counts[low : high + 1]
            gaps = {i: (distinct[low] - distinct[i]) / span for i in range(low)}
            gaps |= {i: (distinct[i] - distinct[high]) / span for i in range(high + 1, n)}
            if gaps and min(gaps.values()) > 1 and rest.sum() >= _LEAST_OTHERS:
                found = [distinct[i] for i, gap in gaps.items() if _may_be_code(distinct[i], counts[i], gap, rest)]
                best = max(best, found, key=len)
    return best


def _may_be_code(value: float, count: int, gap: float, rest: Integers) -> bool:
    """`gap` is in ranges of the column's other values, and `rest` counts the rows of each of those."""
    is_repeated = count > 1 and len(rest) >= _LEAST_DISTINCT
    if is_customary(value):
        return is_repeated or gap > _VERY_FAR
    is_repeated &= gap > _VERY_FAR or rest.sum() >= _ENOUGH_OTHERS  # A few rows understate their range.
    if value in (0, -1):
        return is_repeated
    # Any other value could be the end of a long tail, or one of the few sizes that a product comes in.
    has_ties = rest.max() > _MOST_TIED * rest.sum()
    return is_repeated and count > 2 and not has_ties and gap > (_FAR if count > rest.max() else _VERY_FAR)


def has_own_class(value: float, marked: Mask, labels: Integers) -> bool:
    """Tell whether some classes often have the value and others not. A customary one must be theirs alone."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    counts = np.bincount(classes, marked)
    share = counts[counts >= _SITS * sizes].sum() / counts.sum()
    return bool(share > 0.9 * is_customary(value) and (counts < _LACKS * sizes).any())


def is_code_in_history(value: float, marked: Mask, labels: Integers) -> bool:
    """A value that is not customary could be the rare side of one class, unless a second class has it too."""
    is_shared = len(np.unique(labels[marked])) >= min(2, len(np.unique(labels)))
    return (is_shared or is_customary(value)) and not has_own_class(value, marked, labels)


def is_code_in_batch(value: float, marked: Mask, scattered: bool | None) -> bool:
    """Without labels, the other columns must say whether the rows are of several classes. They may not know."""
    if is_customary(value):
        return bool(marked.sum() < _CLASS_ROWS or scattered is not False)
    return bool(scattered)


def find_footers(values: Floats, is_number: Mask) -> Mask:
    """Take rows in their order, in the columns that are read. Many rows with hardly a value are data after all."""
    present = ~np.isnan(values)
    filled, is_number = present.sum(axis=1), is_number & present.any(axis=0)
    usual = np.median(filled)
    most = usual // 2 if is_number.sum() >= 2 else int(usual >= 3)
    found: Mask = ~present[:, is_number].any(axis=1) & (filled <= most)
    if (
        len(values) < _LEAST_TABLE_ROWS
        or usual < 2
        or found.sum() > max(_MOST_FOOTERS, _MOST_FOOTER_SHARE * len(values))
    ):
        return np.zeros(len(values), bool)

    last = np.flatnonzero(~found)[-1]
    stated = is_number & present[last]
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.nansum(values[:last, stated], axis=0)
        if np.count_nonzero(totals) >= 2 and np.allclose(values[last, stated], totals, rtol=1e-3, atol=0):
            found[last] = True
    return found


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
