"""Bending the axes on which one unit does not suit all classes.

A column whose spread grows with its level, such as a count of bytes, gets a logarithmic scale. A vast empty stretch
between two classes is shortened, since float32 would have no digits left for the differences on either side of it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask, sorted_axes
from everselect.geometry.statistics import asinh, class_residuals, group_means, scattered

_MOST_CELLS = 40_000
_LEAST_ROWS = 150
_LEAST_GAIN = 0.05  # In log-likelihood per row.
_LEAST_WIDTHS = 20  # A slighter bend tames the offsets of runs, but only blurs independent rows.
_WIDEST_VOID = 100  # Times the breadth of the widest class.


class Warp(NamedTuple):
    """Each line of `voids` has an axis, the start and the end of a stretch of it, and the length that this keeps.

    Then, on the `warped` axes, x becomes asinh((x - anchor) / width): straight within the width, logarithmic beyond it.
    """

    voids: Floats = np.empty((0, 4))
    warped: Integers = np.empty(0, np.int64)
    anchors: Floats = np.empty(0)
    widths: Floats = np.empty(0)

    def __call__(self, points: Floats) -> Floats:
        if not len(self.warped) and not len(self.voids):
            return points
        bent = points.copy()
        for axis, start, end, length in self.voids:
            crossed = np.clip(points[:, int(axis)], start, end) - start
            bent[:, int(axis)] -= crossed * (1 - length / (end - start))
        bent[:, self.warped] = asinh((bent.take(self.warped, axis=1) - self.anchors) / self.widths)
        return bent


def fit_warp(points: Floats, labels: Integers, numeric: Mask, in_runs: bool) -> Warp:
    """Fit both bends to distinct rows without gaps."""
    rows = scattered(len(points), max(_LEAST_ROWS, _MOST_CELLS // points.shape[1]))
    points, labels = points[rows], np.unique(labels[rows], return_inverse=True)[1]
    voids = _voids(points, labels)
    return Warp(voids, *_logarithms(Warp(voids)(points), labels, numeric, in_runs))


def _voids(points: Floats, labels: Integers) -> Floats:
    means = group_means(points, labels)
    breadths = np.ptp(points - means[labels], axis=0)
    means.sort(axis=0)
    lengths = _WIDEST_VOID * np.where(breadths > 1e-14, breadths, np.inf)  # Less is the rounding of a constant.
    lower, axes = np.nonzero(np.diff(means, axis=0) > 3 * lengths)
    return np.column_stack(
        [axes, means[lower, axes] + lengths[axes], means[lower + 1, axes] - lengths[axes], lengths[axes]]
    )


def _logarithms(points: Floats, labels: Integers, numeric: Mask, in_runs: bool) -> tuple[Integers, Floats, Floats]:
    """Warp the axes on which normal classes of one spread then explain the rows markedly better, as Box and Cox did."""
    ordered = sorted_axes(points)
    n = len(points)
    trim = (n + 190) // 200
    low, high = ordered[trim], ordered[-1 - trim]
    axes = np.flatnonzero(numeric & (high > low))
    if not len(axes) or n < 20:
        return axes[:0], low[:0], low[:0]
    ordered, low, high = ordered[:, axes], low[axes], high[axes]
    # The long tail is on the side away from the median. The width is the way from the other end to the next rows.
    rising = ordered[n // 2] - low <= high - ordered[n // 2]
    anchors = np.where(rising, low, high)
    offsets = np.abs(np.clip(points.take(axes, axis=1), low, high) - anchors)
    lengths = sorted_axes(offsets)
    n_ties = (lengths == 0).sum(axis=0)
    widths = lengths[n_ties + ((n - n_ties) * 0.2).astype(int), np.arange(len(axes))]
    scaled = offsets / widths
    roots = np.sqrt(1 + scaled**2)  # They give the arcsinh and its slope, in a third of the time.
    plain, warped = (
        np.log(class_residuals(z, labels).var(axis=0) + 1e-6 * z.var(axis=0)) for z in (scaled, np.log(scaled + roots))
    )
    gain = (plain - warped) / 2 - np.log(roots).mean(axis=0)
    better = (gain > _LEAST_GAIN) & (in_runs | (high - low > _LEAST_WIDTHS * widths))
    return axes[better], anchors[better], widths[better]
