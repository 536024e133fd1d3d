"""The judge's first model: a normal law for each class and fold, fitted on the other folds.

The Cholesky factor of each covariance gains a line per chosen axis. Given those lines, one pass over the rows says how
likely each class is with any one axis more, so all candidates can be tried at every step.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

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
        cells = sample.folds * len(sample.ids) + sample.labels
        order = np.argsort(cells, kind="stable")
        roots = np.sqrt(sample.weights[order, None], dtype=np.float32)
        bounds = np.searchsorted(cells[order], np.arange(1, (N_FOLDS + 1) * len(sample.ids)))
        self._parts, roots_by_cell = np.split(sample.scores[order] * roots, bounds), np.split(roots, bounds)
        self._sizes = np.maximum(_outside([own.T @ own for own in roots_by_cell]), 1e-6)
        self._means = (
            _outside([own.T @ part for own, part in zip(roots_by_cell, self._parts, strict=True)]) / self._sizes
        )
        squares = _outside([np.einsum("ij,ij->j", part, part)[None] for part in self._parts])
        self.means = self._means[:, :, 0]
        self.variances = self._shrunk(squares - self._sizes * self._means**2)[:, :, 0] + _LEAST_VARIANCE

    def covariances(self, axes: Integers) -> Floats:
        """Return those of these axes with all."""
        scatter = _outside([part[:, axes].T @ part for part in self._parts])
        scatter -= self._sizes * self.means[..., axes, None] * self._means
        covariances = self._shrunk(scatter)
        covariances[:, :, np.arange(len(axes)), axes] = self.variances[..., axes]
        return covariances

    def _shrunk(self, scatter: Floats) -> Floats:
        freedom = np.maximum(self._sizes - 1, 1e-6)
        say, share = np.minimum(freedom, 20), _OWN_SHARE * freedom / (freedom + 4)
        scatter /= np.maximum(freedom, 1)
        pooled = np.einsum("fc,fcij->fij", (say / say.sum(axis=1, keepdims=True))[:, :, 0, 0], scatter)
        scatter -= pooled[:, None]
        scatter *= share
        scatter += pooled[:, None]
        return scatter


def _outside(sums: list[Floats]) -> Floats:
    """Turn sums over each fold's rows of each class into sums over the other folds."""
    inside = np.reshape(sums, (N_FOLDS + 1, len(sums) // (N_FOLDS + 1), *sums[0].shape))
    return np.asarray(inside.sum(axis=0) - inside[:N_FOLDS])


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

    def plus(self, axes: Integers) -> Normal:
        given = self.moments.covariances(axes) - np.swapaxes(self.factor[..., axes], 2, 3) @ self.factor
        root = np.linalg.cholesky(given[..., axes].astype(np.float64))
        inverse, spreads = np.linalg.inv(root).astype(np.float32), np.diagonal(root, axis1=2, axis2=3)
        lines, whitened = inverse @ given, inverse @ self._residuals(axes)
        deviances = np.minimum(whitened**2, _LARGEST_SQUARE) + 2 * np.log(spreads[..., None], dtype=np.float32)
        return replace(
            self,
            chosen=(*self.chosen, *axes.tolist()),
            factor=np.concatenate([self.factor, lines], axis=2),
            whitened=np.concatenate([self.whitened, whitened], axis=2),
            variances=np.maximum(self.variances - np.einsum("fcij,fcij->fcj", lines, lines), _LEAST_VARIANCE),
            deviances=self.deviances + deviances.sum(axis=2),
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
        inverse = np.linalg.inv(np.triu(self.factor[..., self.chosen]))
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
