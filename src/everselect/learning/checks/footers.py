"""Rows that a report adds to its table: totals, subtotals, means and notes. They get no class, and teach nothing."""

from collections.abc import Collection

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.io.batches.reading import NO_LABEL
from everselect.knowledge.rows import Rows
from everselect.learning.context import Period
from everselect.wording import named

_LEAST_TABLE_ROWS = 20
_MOST_FOOTERS, _MOST_SHARE = 3, 0.02  # More rows than both allow are data after all.
_MOST_TRIED = 50
_MOST_COLUMNS = 64
_ROUNDING = 0.02  # How far a stated mean may be off, in standard deviations. A total may be off by that of a sum.
_SAMPLING = 4  # The same in standard errors, where only a sample of the rows is at hand.


def find_footers(period: Period, rows: Rows, weights: Floats, labels: Integers, texts: Collection[int]) -> Mask:
    """Take a batch's sampled rows in their order, with how many each stands for and the codes of their labels."""
    if rows.n_rows < _LEAST_TABLE_ROWS:
        return np.zeros(rows.n_rows, bool)
    present = ~np.isnan(rows.values)
    numbers = np.setdiff1d(np.flatnonzero(present.any(axis=0)), list(texts))
    found = _notes(present, numbers)
    tried = numbers[:: 1 + len(numbers) // _MOST_COLUMNS]
    found[~found] = _summaries(rows.values[:, tried][~found], weights[~found], labels[~found])
    if found.any():
        places = named(f"{position + 1:,}" for position in rows.positions[found])
        period.tell("footers", rows=f"row{'s' * int(found.sum() > 1)} {places}")
    return found


def _notes(present: Mask, numbers: Integers) -> Mask:
    """Mark the few rows that have no number, and at most half of the usual cells."""
    filled = present.sum(axis=1)
    usual = np.median(filled)
    found: Mask = filled <= (usual // 2 if len(numbers) >= 2 else int(usual >= 3))
    found[found] = ~present[found][:, numbers].any(axis=1)
    return found & bool(usual >= 2 and found.sum() <= max(_MOST_FOOTERS, _MOST_SHARE * len(found)))


def _summaries(values: Floats, weights: Floats, labels: Integers) -> Mask:
    """Try the rows at either end, and those with a rare label, against the rows that each may sum up."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    is_rare, places = sizes[classes] <= max(_MOST_FOOTERS, _MOST_SHARE * len(labels)), np.arange(len(labels))
    rarest = np.argsort(sizes[classes], kind="stable")[: min(_MOST_TRIED, is_rare.sum())]
    # A total lies beyond the ordinary rows, which rules out most others at a glance.
    tried = np.union1d(rarest, np.r_[0, places[-_MOST_FOOTERS:]])
    ordinary = np.delete(values, tried, axis=0)
    low, high = (extreme.reduce(ordinary, initial=np.nan) for extreme in (np.fmin, np.fmax))
    tried = tried[is_rare[tried] | ((values[tried] < low) | (values[tried] > high)).any(axis=1)]
    found = np.zeros(len(labels), bool)
    for row in np.roll(tried, -int(0 in tried)):  # The first row comes last, since it may sum up those below.
        rest = ((places < row) if row else (places > 0)) & ~found
        section = rest & (places > places[found].max(initial=-1))
        parts = [rest, section] if row and found.any() else [rest]
        found[row] = any(_sums_up(values[row], values[part], weights[part], is_rare[row]) for part in parts)
    return found | (is_rare & np.isin(labels, labels[found & (labels != NO_LABEL)]))


def _sums_up(row: Floats, values: Floats, weights: Floats, has_rare_label: bool) -> bool:
    """Tell whether each of the row's numbers is its column's total or mean, in two columns that vary or more.

    An ordinary row may lie at the mean, so means alone count only with a rare label.
    """
    with np.errstate(all="ignore"):
        weights = ~np.isnan(values) * weights[:, None]
        sizes, totals = weights.sum(axis=0), np.nansum(weights * values, axis=0)
        squares = np.nan_to_num(values - totals / sizes) ** 2 * weights
        spreads, error = np.sqrt(squares.sum(axis=0) / sizes), np.sqrt((squares * (weights - 1)).sum(axis=0))
        is_total = np.abs(row - totals) <= _ROUNDING * spreads * np.sqrt(sizes) + _SAMPLING * error
        is_mean = np.abs(row - totals / sizes) <= _ROUNDING * spreads + _SAMPLING * error / sizes
    stated = ~np.isnan(row) & (spreads > 0)
    if stated.sum() < 2 or len(values) < _MOST_FOOTERS or not (is_total | is_mean)[stated].all():
        return False
    is_beyond = (row > np.fmax.reduce(values)) | (row < np.fmin.reduce(values))
    is_telling = is_beyond & (np.abs(totals) > _SAMPLING * error)  # A sample leaves a total near 0 open.
    return bool((is_total & is_telling)[stated].any() or (has_rare_label and is_mean[stated].all()))
