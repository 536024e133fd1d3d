"""A logarithmic scale for columns whose spread grows with their level, such as counts of bytes or concentrations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.statistics import class_residuals, scattered

_MOST_CELLS = 40_000
_LEAST_ROWS = 150
_LEAST_GAIN = 0.05  # In log-likelihood per row.
_LEAST_WIDTHS = 20  # A slighter bend tames the offsets of runs, but only blurs independent rows.


class Warp(NamedTuple):
    """On the given axes x becomes asinh((x - anchor) / width): straight within the width, logarithmic beyond it."""

    warped: Integers
    anchors: Floats
    widths: Floats

    @classmethod
    def none(cls) -> Warp:
        return cls(np.empty(0, np.int64), np.empty(0), np.empty(0))

    def __call__(self, points: Floats) -> Floats:
        if not len(self.warped):
            return points
        points = points.copy()
        points[:, self.warped] = np.arcsinh((points[:, self.warped] - self.anchors) / self.widths)
        return points


def fit_warp(points: Floats, labels: Integers, numeric: Mask, in_runs: bool) -> Warp:
    """Warp the axes on which normal classes of one spread then explain the rows markedly better, as Box and Cox did."""
    rows = scattered(len(points), max(_LEAST_ROWS, _MOST_CELLS // points.shape[1]))
    points, labels = points[rows], labels[rows]
    ordered = np.sort(points, axis=0)
    n = len(points)
    trim = (n + 190) // 200
    low, high = ordered[trim], ordered[-1 - trim]
    axes = np.flatnonzero(numeric & (high > low))
    if not len(axes) or n < 20:
        return Warp.none()
    ordered, low, high = ordered[:, axes], low[axes], high[axes]
    # The long tail is on the side away from the median. The width is the way from the other end to the next rows.
    rising = ordered[n // 2] - low <= high - ordered[n // 2]
    anchors = np.where(rising, low, high)
    offsets = np.clip(points[:, axes], low, high) - anchors
    lengths = np.sort(np.abs(offsets), axis=0)
    n_ties = (lengths == 0).sum(axis=0)
    widths = lengths[n_ties + ((n - n_ties) * 0.2).astype(int), np.arange(len(axes))]
    scaled = offsets / widths
    plain, warped = (
        np.log(class_residuals(z, labels).var(axis=0) + 1e-6 * z.var(axis=0)) for z in (scaled, np.arcsinh(scaled))
    )
    gain = (plain - warped - np.log1p(scaled**2).mean(axis=0)) / 2
    better = (gain > _LEAST_GAIN) & (in_runs | (high - low > _LEAST_WIDTHS * widths))
    return Warp(axes[better], anchors[better], widths[better])
