"""The distance in which rows are compared: each axis in units of its spread within a class, and noise turned down.

Identification must read every column, since a new class may show in any. But columns that tell nothing drown the
rest, so such a column counts little inside its known range, and fully beyond it. Likewise such columns count
together beyond the sphere that holds the known rows, since a class may differ a little in each.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.compute import kernel
from everselect.geometry.statistics import class_evidence, class_residuals, extent, standardized
from everselect.methods.protocol import Context

_FARTHEST = 1e5
_LEAST_SPREAD = 0.12  # Of the range. It keeps a column that hardly varies within classes from outweighing all others.
_TELLING = 3  # A normal score for "this axis depends on the class".
_SHIFTED = 4  # The same for "the batch differs in this axis".
_MARGIN = 0.7  # The known range is widened by this much on either side of its median.
_FLAT_STEP = 4.0
_MOST_PAIRS = 2_000_000  # Of axes whose correlation is measured.


class Metric(NamedTuple):
    """Per axis, a slope `inside` the interval from `low` to `high` and another `outside` it.

    On a flat axis, where nearly all known rows share one value, any other value counts as one `step`. The idle
    axes, times `idle_slope`, also count by how far a row lies beyond `idle_radius` from their middle.
    """

    low: Floats
    high: Floats
    inside: Floats
    outside: Floats
    step: Floats
    idle_middle: Floats
    idle_slope: Floats
    idle_radius: Floats

    def __call__(self, points: Floats) -> Floats:
        """Return the points as float32, moved so that this metric is the Euclidean one. NaN stays NaN."""
        moved = np.empty(points.shape, np.float32)
        _move(np.ascontiguousarray(points), self, moved)
        return moved


@kernel
def _move(points: Floats, metric: Metric, out: Floats) -> None:
    low, high, inside, outside, step, idle_middle, idle_slope, idle_radius = metric
    idle = np.empty(points.shape[1])
    for i in range(len(points)):
        for axis in range(points.shape[1]):
            value = points[i, axis]
            held = low[axis] if value < low[axis] else high[axis] if value > high[axis] else value
            beyond = outside[axis] * (value - held)
            beyond = _FARTHEST if beyond > _FARTHEST else -_FARTHEST if beyond < -_FARTHEST else beyond
            out[i, axis] = inside[axis] * (held - low[axis]) + beyond + (step[axis] if value != held else 0.0)
            idle[axis] = idle_slope[axis] * (held - idle_middle[axis]) if value == value else 0.0
        square = 0.0
        for axis in range(len(idle)):
            square += idle[axis] * idle[axis]
        if square > idle_radius[0] ** 2:
            excess = 1 - idle_radius[0] / np.sqrt(square)
            for axis in range(len(idle)):
                out[i, axis] += excess * idle[axis]


def fit_metric(
    known: Floats, labels: Integers, context: Context, batch: Floats | None = None, weights: Floats | None = None
) -> Metric:
    """Fit the metric to distinct known rows without gaps, and to a batch if that is to be clustered in it."""
    limits = extent(known)
    whole = limits if batch is None else extent(known, batch)
    unit = np.where(context.numeric & (whole.span > 0), np.maximum(whole.span, limits.span), 1)

    def scaled(points: Floats) -> Floats:
        held = np.clip(points, whole.low, whole.high)
        held -= limits.median
        return np.divide(held, unit, out=held).astype(np.float32)

    rows = scaled(known)
    residuals = class_residuals(rows, labels)
    within = np.einsum("ij,ij->j", residuals, residuals).astype(np.float64) / len(rows)
    total = rows.var(axis=0).astype(np.float64)
    marks_gaps = ~context.numeric & np.isin(context.source, context.source[context.numeric])
    is_category = ~context.numeric & ~marks_gaps

    breadth = np.ptp(residuals, axis=0)
    floor = _LEAST_SPREAD * np.where(context.numeric & (breadth > 1e-6), np.minimum(1, 4 * breadth), 1)
    spread = np.where(is_category, np.bincount(context.source, within)[context.source], within)
    slope = 1 / (unit * np.sqrt(spread + floor**2))

    # An axis tells something if it depends on the class, differs in the batch, or goes with another axis.
    telling = class_evidence(total, within, len(rows), len(np.unique(labels))) > _TELLING
    telling &= ~marks_gaps | (within < 0.9 * total)
    if batch is not None and weights is not None:
        arrivals = scaled(batch)
        telling |= _shifted(rows, arrivals, weights, marks_gaps)
        rows = np.concatenate([rows, arrivals])
    telling |= _correlated(rows, ~telling & ~marks_gaps, context.source, whole.two_valued)
    telling |= is_category & (np.bincount(context.source, telling)[context.source] > 0)

    # With few rows the tests have little power, so their verdict counts for less.
    inside = slope * np.where(telling, 1, np.sqrt(np.clip(15 / len(known), 0.01, 1)) * ~marks_gaps)
    flat = limits.flat & ~marks_gaps
    low = np.where(flat, limits.median, limits.low - _MARGIN * (limits.median - limits.low))
    high = np.where(flat, limits.median, limits.high + _MARGIN * (limits.high - limits.median))
    outside = np.where(flat, 0, np.where(marks_gaps, inside, slope))
    idle_slope = outside * (~telling & ~limits.two_valued)
    lengths = np.sqrt(np.square(rows[: len(known)]) @ np.square(unit * idle_slope, dtype=np.float32))
    radius = np.quantile(lengths, [0.99]).astype(np.float64)
    return Metric(low, high, inside, outside, _FLAT_STEP * flat, limits.median, idle_slope, radius)


def _shifted(known: Floats, batch: Floats, weights: Floats, marks_gaps: Mask) -> Mask:
    """Find the axes whose mean or spread in the batch is not that of the known rows."""
    shares = (weights / weights.sum()).astype(np.float32)
    error = 1 / len(known) + float(shares @ shares)
    scores, gaps = [], []
    for old, new in ((known, batch), (known**2, batch**2)):
        gaps.append(shares @ new - old.mean(axis=0))
        both = np.concatenate([old, new])
        both -= both.mean(axis=0)
        scores.append(gaps[-1] ** 2 / (error * np.einsum("ij,ij->j", both, both) / len(both) + 1e-30))
    shifted = np.maximum(*scores) > _SHIFTED**2
    # Scattered gaps are no news. One column that empties or fills in many rows is.
    emptied = marks_gaps & shifted & (np.abs(gaps[0]) > 0.15)
    return np.asarray(np.where(marks_gaps, emptied & (emptied.sum() <= 2), shifted))


def _correlated(rows: Floats, asked: Mask, source: Integers, two_valued: Mask) -> Mask:
    """Find, among the asked axes, those that correlate with another column by more than chance explains."""
    found = np.zeros(len(asked), bool)
    axes = np.flatnonzero(asked)
    if len(rows) < 5 or not len(axes):
        return found
    rows = standardized(rows[:: 1 + len(rows) // 2000])
    partners = np.arange(0, len(source), 1 + len(source) * len(axes) // _MOST_PAIRS)
    chance = np.tanh((np.sqrt(2 * np.log(len(partners) + 1)) + 1.5) / np.sqrt(len(rows) - 3))
    correlations = rows[:, axes].T @ rows[:, partners]
    # The axes of one category exclude each other, also when each came as a column of its own.
    ones = (rows > 0).astype(np.float32)
    if (flags := np.flatnonzero(two_valued[axes])).size:
        correlations[flags] *= (ones[:, axes[flags]].T @ ones[:, partners] > 0) | ~two_valued[partners]
    correlations = np.abs(correlations) * (source[axes, None] != source[partners])
    found[axes] = correlations.max(axis=1) > chance
    return found
