"""Signs that a class holds two: a column in which its rows form two heaps, with a valley between them."""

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
    """Cut each axis by 2-means. With one heap, the middle third between the means is no emptier than their own.

    A NaN is a value that was not measured, and counts for nothing.
    """
    n, axes = np.sum(~np.isnan(points), axis=0), np.arange(points.shape[1])
    means, least = np.nansum(points, axis=0) / np.maximum(n, 1), np.clip(n // 4, 1, _LEAST_HEAP)
    centered = np.nan_to_num(np.sort(points, axis=0) - means)
    sums, below = np.cumsum(centered, axis=0), np.arange(1, len(points) + 1)[:, None]
    explained = sums**2 * n / np.maximum(below * (n - below), 1) * ((below >= least) & (below <= n - least))
    n_below = explained.argmax(axis=0) + 1
    low, high = (means + sums[n_below - 1, axes] / size for size in (n_below, np.minimum(n_below - n, -1)))
    middle, gaps = (low + high) / 2, high - low
    lower, valley, upper = ((np.abs(points - place) <= gaps / 6).sum(axis=0) for place in (low, middle, high))
    heap = np.minimum(lower, upper)
    wide = gaps >= _LEAST_GAP * spreads
    real = wide & (bdtr(valley, valley + heap, 0.5) < _FALSE_VALLEYS / max(1, wide.sum()))
    return Cuts(middle, gaps, explained.max(axis=0) / (np.square(centered).sum(axis=0) + 1e-12), real)
