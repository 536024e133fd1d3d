"""Rows that nobody observed: the totals, means and notes of a report, and those that SMOTE makes to enlarge a class."""

from collections.abc import Collection

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import neighbors
from everselect.io.batches.reading import NO_LABEL
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows
from everselect.learning.context import Period
from everselect.wording import named

_LEAST_TABLE_ROWS = 20
_MOST_FOOTERS, _MOST_SHARE = 3, 0.02  # More rows than both allow are data after all.
_MOST_TRIED = 50
_MOST_COLUMNS = 64
_ROUNDING = 0.02  # How far a stated mean may be off, in standard deviations. A total may be off by that of a sum.
_SAMPLING = 4  # The same in standard errors, where only a sample of the rows is at hand.

_NEIGHBORS = 48
_STRAIGHT = 0.005  # In radians. It allows for values that were rounded afterwards.
_LEAST_SHARE = 0.3  # Of a class. Fewer do no harm, and may be chance.
_LEAST_ROWS, _LEAST_REAL = 50, 5
_PROBES = 40
_LINE_COLUMNS = 32  # A line shows in any few of them.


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


def real_rows(period: Period, kb: KnowledgeBase, rows: Rows) -> Rows:
    """Take the labels off the rows that were made by interpolation, so that they are not stored.

    They lie far closer to each other than real rows do, so balls that were fitted to them would miss the next real row.
    """
    if not period.is_adaptive:
        return rows
    numbers = kb.schema.source[kb.schema.numeric]
    made = _interpolated(rows.values[:, numbers[:: 1 + len(numbers) // (4 * _LINE_COLUMNS)]], rows.labels)
    if names := [kb.classes[id].name for id in np.unique(rows.labels[made]).tolist()]:
        period.tell("oversampled", names)
    return rows._replace(labels=np.where(made, UNKNOWN, rows.labels))


def _interpolated(points: Floats, labels: Integers) -> Mask:
    """Find the rows that lie on a straight line between two other rows of their class. `points` are numbers only."""
    found = np.zeros(len(points), bool)
    for label in np.unique(labels[labels != UNKNOWN]):
        rows = np.flatnonzero(labels == label)
        # Rows on a grid or of counters line up too, so only columns count with mostly different, fractional values.
        ordered = np.sort(points[rows], axis=0)
        differ = np.mean(np.diff(ordered, axis=0, prepend=np.nan) > 0, axis=0) > 0.5
        columns = np.flatnonzero(differ & (np.floor(ordered) < ordered).any(axis=0))
        own = points[rows][:, columns[:_LINE_COLUMNS]]
        rows, own = rows[whole := ~np.isnan(own.sum(axis=1))], own[whole]
        if len(rows) < _LEAST_ROWS or len(columns) < 3:
            continue
        own = (own - own.mean(axis=0)) / np.maximum(own.std(axis=0), 1e-300)
        # Rows that line up by chance, as in a plane, are as often a little bent as straight.
        bends = _bends(own[:: 1 + len(own) // _PROBES], own)
        straight, bent = (
            ((bends >= n * _STRAIGHT) & (bends < (n + 1) * _STRAIGHT)).any(axis=(1, 2)).mean() for n in (0, 1)
        )
        if straight - bent < _LEAST_SHARE:
            continue
        real = own
        while (inner := _between(real, real)).any():
            real = real[~inner]
        if len(real) >= _LEAST_REAL:  # Real rows along a smooth curve do not lie between the few that are left.
            found[rows] = _between(own, real)
    return found


def _between(points: Floats, others: Floats) -> Mask:
    return np.asarray((_bends(points, others) < _STRAIGHT).any(axis=(1, 2)))


def _bends(points: Floats, others: Floats) -> Floats:
    """Return the angle by which a path bends at each point, for each pair of its nearest others."""
    steps = others[neighbors(points, others, _NEIGHBORS)[0]] - points[:, None]
    steps /= np.linalg.norm(steps, axis=2, keepdims=True) + 1e-300
    return np.asarray(np.arccos(np.clip(-steps @ steps.transpose(0, 2, 1), -1, 1)))
