"""Axes in standard deviations, and a cheap first order of them for tables that are too wide to search whole."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, sorted_axes
from everselect.geometry.statistics import group_means, rows_at, scattered

FARTHEST = 6  # Standard deviations.
_MOST_ROWS = 1500


class Scale(NamedTuple):
    """Each axis's mean and one over its standard deviation, or 0 if it is constant."""

    center: Floats
    slope: Floats

    @classmethod
    def of(cls, points: Floats) -> Scale:
        """Measure points without gaps. The outermost hundredth is pulled in, unless it is all that varies."""
        rows = sorted_axes(rows_at(points, scattered(len(points), _MOST_ROWS)))
        trim = len(rows) // 200
        rows[:trim], rows[len(rows) - trim :] = rows[trim], rows[-1 - trim]
        rare, center = np.flatnonzero(rows[0] == rows[-1]), rows.mean(axis=0)
        rows -= center
        spread = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
        center[rare], spread[rare] = points[:, rare].mean(axis=0), points[:, rare].std(axis=0)
        return cls(center, 1 / np.where(spread > 1e-14 * np.abs(center), spread, np.inf))

    def __call__(self, points: Floats) -> Floats:
        scores = points - self.center
        scores *= self.slope
        return np.clip(scores, -FARTHEST, FARTHEST, out=np.empty(scores.shape, np.float32))


def marker_order(points: Floats, labels: Integers, weights: Floats) -> Integers:
    """Order the axes so that the classes take turns, each naming the axis in which its mean stands out most.

    Rows of weight 0 have no say.
    """
    present = np.flatnonzero(np.bincount(labels, weights))
    means = group_means(points, labels, weights=weights + 1e-30)[present]
    shares = weights / (np.bincount(labels, weights) + 1e-30)[labels] / len(present)
    center = means.mean(axis=0)
    variances = np.einsum("i,ij,ij->j", shares.astype(points.dtype), points, points) - center**2
    contrasts = np.abs(means - center) / np.sqrt(np.maximum(variances, 1e-12))
    turns = np.argsort(np.argsort(-contrasts, axis=1), axis=1).min(axis=0)
    return np.lexsort((-contrasts.max(axis=0), turns))
