"""Numbers that stand for "no value", such as -999.

A code lies far outside the rest of its column, and turns up in rows of any class. A value on which one class sits,
like the speed 0 of a machine that is off, is just as far out but real.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask

_MOST_CODES = 3
_LEAST_OTHERS, _ENOUGH_OTHERS = 20, 80
_LEAST_DISTINCT = 10  # With fewer values than these, a column is no measurement, and only a customary code is one.
_FAR, _VERY_FAR = 2.0, 10.0
_MOST_TIED = 0.2
_LEAST_CUSTOMARY = 99
_CLASS_ROWS = 10
_SITS, _LACKS = 0.3, 0.05
_CUSTOMARY = re.compile(r"-?(?:9{2,}[78]?(?:\.9+)?|8{3,}|7{3,})|-?3276[78]|65535|-?214748364[78]|4294967295")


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
