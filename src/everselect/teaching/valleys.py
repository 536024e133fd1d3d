"""Signs that a class holds two: a column in which its rows form two heaps, with a valley between them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from everselect.geometry.arrays import Floats, Mask

_FALSE_VALLEYS = 0.01  # How often a class of one heap may show a valley, in all its wide axes together.
_LEAST_HEAP = 5
_LEAST_GAP = 3  # In the spreads of the other classes. A yes-or-no column that varies in all of them gives 2.


class Cuts(NamedTuple):
    """Per axis, the best cut into two heaps, and the gap between their means.

    `shares` is how much of the variance the cut explains, and `real` says that the valley is beyond chance.
    """

    thresholds: Floats
    gaps: Floats
    shares: Floats
    real: Mask


def cuts(points: Floats, spreads: Floats) -> Cuts:
    """Cut each axis by 2-means. With one heap, the middle third between the means is no emptier than their own."""
    n, axes = len(points), np.arange(points.shape[1])
    if n < 2:
        return Cuts(axes * 0.0, axes * 0.0, axes * 0.0, np.zeros(len(axes), bool))
    least = max(1, min(_LEAST_HEAP, n // 4))
    ordered = np.sort(points, axis=0)
    sums, below = np.cumsum(ordered - ordered.mean(axis=0), axis=0), np.arange(least, n - least + 1)[:, None]
    explained = sums[least - 1 : n - least] ** 2 * n / (below * (n - below))
    n_below = explained.argmax(axis=0) + least
    low, high = (ordered.mean(axis=0) + sums[n_below - 1, axes] / size for size in (n_below, n_below - n))
    middle, gaps = (low + high) / 2, high - low
    lower, valley, upper = ((np.abs(points - place) <= gaps / 6).sum(axis=0) for place in (low, middle, high))
    heap = np.minimum(lower, upper)
    wide = gaps >= _LEAST_GAP * spreads
    real = wide & (bdtr(valley, valley + heap, 0.5) < _FALSE_VALLEYS / max(1, wide.sum()))
    return Cuts(middle, gaps, explained.max(axis=0) / (n * ordered.var(axis=0) + 1e-12), real)
