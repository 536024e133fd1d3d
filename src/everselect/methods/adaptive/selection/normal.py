"""The judge's first model: a normal law for each class and fold, fitted on the other folds.

The Cholesky factor of each covariance gains a line per chosen axis. Given those lines, one pass over the rows says how
likely each class is with any one axis more, so all candidates can be tried at every step.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import map_blocks
from everselect.knowledge.folds import N_FOLDS
from everselect.methods.adaptive.selection.sample import Sample

_OWN_SHARE = 0.25  # Of a class's covariance. The rest is that of all classes, which many more rows agree on.
_LEAST_VARIANCE = np.float32(0.02)
_LARGEST_SQUARE = 25  # A row that is five standard deviations off in one axis is no less likely for being farther.
_TEMPERING = 0.1  # Per unit. The more columns a normal law has, the surer it is beyond what it should be.
_BLOCK_CELLS = 1 << 18


class _Moments:
    """Means and covariances, by fold and class, of the rows outside that fold."""

    def __init__(self, sample: Sample) -> None:
        self._scores, self._n_classes = sample.scores, len(sample.ids)
        self._cells, self._weights = sample.folds * self._n_classes + sample.labels, sample.weights.astype(np.float32)
        self._sizes = np.maximum(self._sums(self._weights, np.ones((len(self._cells), 1), np.float32)), 1e-6)
        self._freedom = np.maximum(self._sizes - 1, 1e-6)
        self.means = self._sums(self._weights, self._scores) / self._sizes
        self.variances = self._shrunk(self._sums(self._weights, self._scores**2), self.means**2) + _LEAST_VARIANCE
        self.covariances = cache(self._covariances)

    def _covariances(self, axis: int) -> Floats:
        products = self._sums(self._weights * self._scores[:, axis], self._scores)
        covariances = self._shrunk(products, self.means * self.means[..., [axis]])
        covariances[..., axis] = self.variances[..., axis]
        return covariances

    def _sums(self, factors: Floats, table: Floats) -> Floats:
        shape = len(factors), (N_FOLDS + 1) * self._n_classes
        sums = csr_array((factors, self._cells, np.arange(len(factors) + 1)), shape).T @ table
        sums = sums.reshape(N_FOLDS + 1, self._n_classes, -1)
        return np.asarray(sums.sum(axis=0) - sums[:N_FOLDS])

    def _shrunk(self, products: Floats, mean_products: Floats) -> Floats:
        own = (products - self._sizes * mean_products) / np.maximum(self._freedom, 1)
        say, share = np.minimum(self._freedom, 20), _OWN_SHARE * self._freedom / (self._freedom + 4)
        pooled = (say * own).sum(axis=1, keepdims=True) / say.sum(axis=1, keepdims=True)
        return np.asarray(share * own + (1 - share) * pooled)


@dataclass(frozen=True)
class Normal:
    """The laws in the `chosen` axes. The arrays go by fold, then class, and end in axes or in the fold's rows."""

    moments: _Moments
    rows: Floats  # By fold, axis and row.
    labels: Integers  # By fold and row.
    chosen: tuple[int, ...]
    factor: Floats  # The Cholesky factor's line for each chosen axis, continued over all axes.
    whitened: Floats  # For each chosen axis, the rows' residuals given the axes before it, in standard deviations.
    variances: Floats  # Of all axes, given the chosen ones.
    deviances: Floats  # Minus twice the log-likelihood of each row.

    @classmethod
    def of(cls, sample: Sample, judged: Integers) -> Normal:
        """Start with no axis. `judged` has a line of rows for each fold."""
        moments, rows = _Moments(sample), np.ascontiguousarray(sample.scores[judged].transpose(0, 2, 1))
        deviances = np.zeros((N_FOLDS, len(sample.ids), judged.shape[1]), np.float32)
        factor, whitened = (part[:, :, None][:, :, :0] for part in (moments.means, deviances))
        return cls(moments, rows, sample.labels[judged], (), factor, whitened, moments.variances, deviances)

    def plus(self, axis: int) -> Normal:
        spread = np.sqrt(self.variances[..., [axis]])
        whitened = self._residuals(np.array([axis])) / spread[..., None]
        line = self.moments.covariances(axis)[:, :, None] - self.factor[:, :, None, :, axis] @ self.factor
        line /= spread[..., None]
        return replace(
            self,
            chosen=(*self.chosen, axis),
            factor=np.concatenate([self.factor, line], axis=2),
            whitened=np.concatenate([self.whitened, whitened], axis=2),
            variances=np.maximum(self.variances - line[:, :, 0] ** 2, _LEAST_VARIANCE),
            deviances=self.deviances + np.minimum(whitened[:, :, 0] ** 2, _LARGEST_SQUARE) + 2 * np.log(spread),
        )

    def probabilities(self, n_units: int) -> Floats:
        """Return a line per judged row, with the probability of each class."""
        odds = _odds(self.deviances.copy(), n_units)
        return np.concatenate(np.swapaxes(odds / odds.sum(axis=1, keepdims=True), 1, 2))

    def chances_with(self, trials: list[Integers], n_units: int) -> Floats:
        """Return a line per trial, with each judged row's probability of its own class if those axes were added."""

        def some(start: int, stop: int) -> Floats:
            axes = np.concatenate(trials[start:stop])
            terms = _deviances(self._residuals(axes), self.variances[..., axes, None])
            return self._chances(terms, trials[start:stop], n_units)

        return np.concatenate(map_blocks(some, len(trials), 1 + _BLOCK_CELLS // self.deviances.size))

    def chances_without(self, trials: list[Integers], n_units: int) -> Floats:
        """The same if chosen axes were removed, from each one's residual given all the others."""
        places = [self.chosen.index(axis) for axis in np.concatenate(trials).tolist()]
        inverse = np.linalg.inv(np.triu(self.factor[..., self.chosen]) + 1e-3 * np.eye(len(self.chosen), dtype="f4"))
        inverse = inverse[:, :, places]
        variances = 1 / np.square(inverse).sum(axis=3, keepdims=True)
        return self._chances(-_deviances(inverse @ self.whitened * variances, variances), trials, n_units)

    def _residuals(self, axes: Integers) -> Floats:
        residuals = self.rows[:, None, axes] - self.moments.means[..., axes, None]
        if self.chosen:
            residuals -= np.swapaxes(self.factor[..., axes], 2, 3) @ self.whitened
        return np.asarray(residuals)

    def _chances(self, terms: Floats, trials: list[Integers], n_units: int) -> Floats:
        if terms.shape[2] > len(trials):
            terms = np.add.reduceat(terms, np.cumsum([0, *map(len, trials[:-1])]), axis=2)
        terms += self.deviances[:, :, None]
        odds = _odds(terms, n_units)
        own = np.take_along_axis(odds, self.labels[:, None, None], axis=1)[:, 0]
        return np.concatenate(own / odds.sum(axis=1), axis=1)


def _deviances(residuals: Floats, variances: Floats) -> Floats:
    """Overwrites the residuals, as `_odds` does its argument: these arrays are where the search spends its time."""
    residuals *= residuals
    residuals /= variances
    np.minimum(residuals, _LARGEST_SQUARE, out=residuals)
    residuals += np.log(variances)
    return residuals


def _odds(deviances: Floats, n_units: int) -> Floats:
    deviances -= deviances.min(axis=1, keepdims=True)
    deviances *= np.float32(-0.5 / (1 + _TEMPERING * n_units))
    return np.exp(np.maximum(deviances, -30, out=deviances), out=deviances)
