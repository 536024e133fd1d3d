"""The judge's first model: a normal law for each class and fold, fitted on the other folds.

The Cholesky factor of each covariance gains a line per chosen axis. Given those lines, one pass over the rows says how
likely each class is with any one axis more, so all candidates can be tried at every step.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from everselect.geometry.arrays import Arrays, Floats, Integers
from everselect.geometry.compute import lean_kernel, map_blocks
from everselect.geometry.statistics import group_sums
from everselect.knowledge.folds import N_FOLDS
from everselect.methods.adaptive.selection.sample import Sample

_OWN_SHARE = 0.25  # Of a class's covariance. The rest is that of all classes, which many more rows agree on.
_LEAST_VARIANCE = np.float32(0.02)
_LARGEST_SQUARE = np.float32(25)  # A row that is five standard deviations off is no less likely for being farther.
_TEMPERING = 0.1  # Per unit. The more columns a normal law has, the surer it is beyond what it should be.
_BLOCK_CELLS = 1 << 19
_SPARE_LINES = 16


class _Moments:
    """Means and covariances, by fold and class, of the rows outside that fold."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._cells = sample, sample.folds * len(sample.ids) + sample.labels
        self._sizes = np.maximum(self._sums(np.ones((len(self._cells), 1), np.float32)), 1e-6)
        freedom = np.maximum(self._sizes - 1, 1e-6)
        share, say = _OWN_SHARE * freedom / (freedom + 4), np.minimum(freedom, 20)
        self._own, self._others = share / np.maximum(freedom, 1), 1 - share
        self._pooling = np.swapaxes(say / say.sum(axis=1, keepdims=True) / np.maximum(freedom, 1), 1, 2)
        self.means = self._sums(sample.scores) / self._sizes
        self.variances = self._shrunk(self._sums(sample.scores**2), self.means) + _LEAST_VARIANCE

    def covariances(self, axis: int) -> Floats:
        """Return those of this axis with all."""
        scores = self._sample.scores
        covariances = self._shrunk(self._sums(scores, scores[:, axis]), self.means[..., axis, None])
        covariances[..., axis] = self.variances[..., axis]
        return covariances

    def _sums(self, points: Floats, factors: Floats | float = 1) -> Floats:
        n_cells = (N_FOLDS + 1) * len(self._sample.ids)
        inside = group_sums(points, self._cells, n_cells, self._sample.weights * factors)
        inside = inside.reshape(N_FOLDS + 1, len(self._sample.ids), points.shape[1])
        return np.asarray(inside.sum(axis=0) - inside[:N_FOLDS])

    def _shrunk(self, products: Floats, means: Floats) -> Floats:
        scatter = products - self._sizes * means * self.means
        return np.asarray(self._own * scatter + self._others * (self._pooling @ scatter))


@dataclass(frozen=True)
class Normal:
    """The laws in the `chosen` axes. The arrays go by fold, then class, and end in axes or in the fold's rows.

    `lines` has one for each chosen axis: the Cholesky factor's over all axes, and then the rows' residuals given the
    axes before it, in standard deviations. It has room for more, which the first law that is built on this one takes.
    """

    moments: _Moments
    rows: Floats  # By fold, axis and row.
    labels: Integers  # By fold and row.
    lines: Floats
    chosen: tuple[int, ...]
    written: list[int]  # The axes that have a line by now.
    variances: Floats  # Of all axes, given the chosen ones.
    deviances: Floats  # Minus twice the log-likelihood of each row.

    @classmethod
    def of(cls, sample: Sample, judged: Integers) -> Normal:
        """Start with no axis. `judged` has a line of rows for each fold."""
        moments, rows = _Moments(sample), np.ascontiguousarray(sample.scores[judged].transpose(0, 2, 1))
        deviances = np.zeros((N_FOLDS, len(sample.ids), judged.shape[1]), np.float32)
        lines = np.empty((N_FOLDS, len(sample.ids), 0, sum(rows.shape[1:])), np.float32)
        return cls(moments, rows, sample.labels[judged], lines, (), [], moments.variances, deviances)

    def plus(self, axes: Integers) -> Normal:
        chosen, lines, written = (*self.chosen, *axes.tolist()), self.lines, self.written
        n_before, n_axes = len(self.chosen), self.rows.shape[1]
        if len(written) > n_before or len(chosen) > lines.shape[2]:
            lines = np.empty((*lines.shape[:2], len(chosen) + _SPARE_LINES, lines.shape[3]), np.float32)
            lines[:, :, :n_before], written = self.lines[:, :, :n_before], []
        written[:] = chosen
        for place, axis in enumerate(axes, n_before):
            lines[:, :, place, :n_axes] = self.moments.covariances(axis)
            lines[:, :, place, n_axes:] = self.rows[:, None, axis] - self.moments.means[..., axis, None]
        variances, deviances = self.variances.copy(), self.deviances.copy()
        _condition(lines, np.array(chosen), n_before, variances, deviances)
        return replace(self, lines=lines, chosen=chosen, written=written, variances=variances, deviances=deviances)

    def probabilities(self, n_units: int) -> Floats:
        """Return a line per judged row, with the probability of each class."""
        odds = np.exp(np.maximum((self.deviances.min(axis=1, keepdims=True) - self.deviances) * _trust(n_units), -30))
        return np.concatenate(np.swapaxes(odds / odds.sum(axis=1, keepdims=True), 1, 2))

    def chances_with(self, trials: list[Integers], n_units: int) -> Floats:
        """Return a line per trial, with each judged row's probability of its own class if those axes were added."""
        factor, whitened = np.split(self.lines[:, :, : len(self.chosen)], [self.rows.shape[1]], axis=3)

        def some(start: int, stop: int) -> Floats:
            axes = np.concatenate(trials[start:stop])
            explained = np.swapaxes(factor[..., axes], 2, 3) @ whitened
            laws = self.moments.means.take(axes, 2), explained, self.variances.take(axes, 2)
            return self._chances(trials[start:stop], 1, n_units, self.rows.take(axes, 1), *laws)

        return np.concatenate(map_blocks(some, len(trials), 32 + _BLOCK_CELLS // self.deviances.size))

    def chances_without(self, trials: list[Integers], n_units: int) -> Floats:
        """The same if chosen axes were removed, from each one's residual given all the others."""
        factor, whitened = np.split(self.lines[:, :, : len(self.chosen)], [self.rows.shape[1]], axis=3)
        axes = np.concatenate(trials)
        inverse = np.linalg.inv(np.triu(factor[..., self.chosen])).take([*map(self.chosen.index, axes)], 2)
        variances = 1 / np.square(inverse).sum(axis=3)
        residuals, no_rows = inverse @ whitened * variances[..., None], 0 * self.rows.take(axes, 1)
        return self._chances(trials, -1, n_units, no_rows, 0 * variances, residuals, variances)

    def _chances(self, trials: list[Integers], sign: int, n_units: int, *laws: Floats) -> Floats:
        chances, ends = np.empty((len(trials), *self.labels.shape), np.float32), np.cumsum([0, *map(len, trials)])
        room = np.empty((self.deviances.shape[1] + 2, self.labels.shape[1]), np.float32)
        _try(ends, np.float32(sign), _trust(n_units), (self.deviances, self.labels), laws, chances, room)
        return chances.reshape(len(trials), -1)


def _trust(n_units: int) -> np.float32:
    """Return the log-odds that a unit of deviance is worth."""
    return np.float32(0.5 / (1 + _TEMPERING * n_units))


@lean_kernel
def _condition(lines: Floats, chosen: Integers, n_before: int, variances: Floats, deviances: Floats) -> None:
    """Take out of each new line what the lines before it explain, and bring the last two arguments up to date."""
    n_folds, n_classes, n_axes = variances.shape
    for cell in range(n_folds * n_classes):
        fold, label = divmod(cell, n_classes)
        own, left, deviance = lines[fold, label], variances[fold, label], deviances[fold, label]
        for place in range(n_before, len(chosen)):
            line, axis = own[place], chosen[place]
            for earlier in range(place):
                slope = own[earlier, axis]
                for i in range(len(line)):
                    line[i] -= slope * own[earlier, i]
            scale, residuals = np.float32(1) / np.sqrt(max(line[axis], _LEAST_VARIANCE)), line[n_axes:]
            log_variance = np.float32(-2) * np.log(scale)
            for i in range(len(line)):
                line[i] *= scale
            for i in range(n_axes):
                left[i] = max(left[i] - line[i] * line[i], _LEAST_VARIANCE)
            for i in range(len(residuals)):
                deviance[i] += min(residuals[i] * residuals[i], _LARGEST_SQUARE) + log_variance


@lean_kernel
def _try(
    ends: Integers, sign: np.float32, trust: np.float32, now: Arrays, laws: Arrays, chances: Floats, room: Floats
) -> None:
    """Fill in the chances. Trial t has the axes of the `laws` from `ends[t]` to `ends[t + 1]`."""
    (deviances, labels), (rows, means, explained, variances) = now, laws
    n_folds, n_classes, n_rows = deviances.shape
    own, total, one = room[n_classes], room[n_classes + 1], np.float32(1)
    for fold in range(n_folds):
        for trial in range(len(chances)):
            for label in range(n_classes):
                after = room[label]
                for i in range(n_rows):
                    after[i] = deviances[fold, label, i]
                for axis in range(ends[trial], ends[trial + 1]):
                    mean, precision = means[fold, label, axis], one / variances[fold, label, axis]
                    log_precision = np.log(precision)
                    for i in range(n_rows):
                        square = precision * (rows[fold, axis, i] - mean - explained[fold, label, axis, i]) ** 2
                        after[i] += sign * (min(square, _LARGEST_SQUARE) - log_precision)
            for i in range(n_rows):
                own[i], total[i] = room[labels[fold, i], i], 0
            for label in range(n_classes):
                for i in range(n_rows):
                    total[i] += _exp((own[i] - room[label, i]) * trust)
            for i in range(n_rows):
                chances[trial, fold, i] = one / total[i]


@lean_kernel
def _exp(power: np.float32) -> np.float32:
    """Taylor's series of a 32nd, squared five times, which runs in SIMD lanes. Beyond 30, nothing more changes."""
    x, one = min(max(power, np.float32(-30)), np.float32(30)) * np.float32(1 / 32), np.float32(1)
    return (one + x * (one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))) ** 32
