"""A small, even sample of the known classes, and the one scale in which stored rows are compared outside a method.

It serves the checks on a batch and the imputation, which judge a row without some columns, and the spread of labels.
"""

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask, sorted_axes
from everselect.geometry.nearest import neighbors
from everselect.geometry.statistics import asinh
from everselect.knowledge.rows import Rows, rank_in_group
from everselect.knowledge.schema import Schema

_LEAST_PER_CLASS = 15
_CLEARLY_FAR = 3.5  # In standard deviations of a class.
_LEAST_UNIT = 0.1  # Of an axis' whole spread, so that one axis that is constant within classes does not decide alone.
_NOISE_WEIGHT = 0.05
_PRIOR_ROWS = 2
_FLAT_WIDTH = 0.01  # Of the range, for an axis on which most rows share one value.
_LEAST_VARIANCE = 1e-24  # Below this, float32 cannot divide by the spread.


class Reference:
    """Up to `per_class` rows of each class, a third of them its latest, and about `most` in all.

    Classes are numbered from 0 here, without holes.

    Attributes
    ----------
    values, unmeasured, points : ndarray
        The rows, with the classes shuffled. Stray values are pulled in among the points.
    classes : ndarray of shape (n_rows,)
    ids : ndarray of shape (n_classes,)
        The class id behind each number.
    means, spreads : ndarray of shape (n_classes, n_axes)
    unit : ndarray of shape (n_axes,)
        The standard deviation within classes.
    total : ndarray of shape (n_axes,)
        The standard deviation over all classes, or 1 where there is none.
    relevance : ndarray of shape (n_axes,)
        Near 1 where the classes differ, small for noise, and 0 for a constant axis.
    """

    def __init__(self, schema: Schema, sample: Rows, per_class: int = 100, most: int = 900) -> None:
        self.schema = schema
        n_classes = int(np.count_nonzero(np.bincount(sample.labels)))
        share = min(per_class, max(_LEAST_PER_CLASS, most // n_classes))
        order = np.argsort(sample.priorities)
        labels = sample.labels[order]
        latest = rank_in_group(labels, -sample.periods[order]) < share // 3
        ranks = rank_in_group(labels, ~latest)
        chosen = np.flatnonzero(ranks < share)
        chosen = chosen[np.argsort(ranks[chosen], kind="stable")]
        self.values, self.unmeasured = sample.values[order[chosen]], sample.unmeasured[order[chosen]]
        self.ids, self.classes = np.unique(labels[chosen], return_inverse=True)
        counts = np.bincount(self.classes)

        points, n, trim = schema.encode(self.values), len(chosen), (len(chosen) + 90) // 100
        ends = sorted_axes(points)[[trim, -1 - trim, n // 10, n // 2, -1 - n // 10]]
        self._middle, widths = ends[3], ends[4] - ends[2]
        self._width = 2 * np.where(widths > 1e-20, widths, _FLAT_WIDTH)
        self.points, (low, high) = self._tamed(points), self._tamed(ends[:2])
        reach = np.where(high > low, high - low, 1) / 2
        self._low, self._high = low - reach, high + reach
        np.clip(self.points, self._low, self._high, out=self.points)

        counts = counts[:, None].astype(np.float32)
        averaging = (self.classes == np.arange(n_classes)[:, None]) / counts
        self.means = averaging @ self.points
        variances = averaging @ np.square(self.points - self.means[self.classes])
        within, between = variances.mean(axis=0), self.means.var(axis=0)
        varies = (np.ptp(self.points, axis=0) > 0) & (within + between > _LEAST_VARIANCE)
        self.total = np.where(varies, np.sqrt(within + between), 1)
        self.relevance = varies * np.sqrt(between / self.total**2 + _NOISE_WEIGHT)
        self.unit = np.maximum(np.sqrt(within), _LEAST_UNIT * self.total)
        self.spreads = np.sqrt((counts * variances + _PRIOR_ROWS * self.unit**2) / (counts + _PRIOR_ROWS))

    def encode(self, values: Floats) -> Floats:
        return self._tamed(self.schema.encode(values))

    def _tamed(self, points: Floats) -> Floats:
        """Keep the middle of each axis as it is, and make it logarithmic far outside."""
        return asinh(((points - self._middle) / self._width).astype(np.float32))

    def clipped(self, points: Floats) -> Floats:
        """Pull values in to near the known range, so that one wild column does not decide where a row belongs."""
        return np.clip(points, self._low, self._high)

    def other_axes(self, columns: Sequence[int]) -> Mask:
        return ~np.isin(self.schema.source, columns)

    def weights(self, without: Sequence[int]) -> Floats:
        """Return factors that put the axes in units of the spread within classes, play noise down and drop columns."""
        return np.asarray(self.relevance / self.unit * self.other_axes(without))

    def confusion(self, without: Sequence[int], k: int) -> Floats:
        """Return the share of each class's neighbours that is of each class, for `k` a row, without these columns."""
        near, counts = self.donors(self.points, without, k + 1)[0], np.zeros((len(self.ids), len(self.ids)))
        np.add.at(counts, (self.classes[:, None], self.classes[near[:, 1:]]), 1)
        return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))

    def stands_out(self, values: Floats) -> bool:
        """Tell whether some column sets this group of rows clearly apart from the classes most like them."""
        points = self.encode(values)
        classes = self.classes[self.donors(points, [])[0][:, 0]]
        deviations = np.median(np.abs(points - self.means[classes]) / self.spreads[classes], axis=0)
        return bool((deviations > _CLEARLY_FAR).any())

    def donors(self, points: Floats, without: Sequence[int], k: int = 1) -> tuple[Integers, Floats]:
        """Return each point's `k` nearest rows, and the distances to them, judged without the given columns."""
        weights = self.weights(without)
        return neighbors(self.clipped(points) * weights, self.points * weights, k)
