"""How far a class's mean has shifted in each column, and whether chance explains it.

Rows are not taken to be independent. Neighbours in time may be alike, and each batch may have an offset of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from everselect.geometry.arrays import Floats, Mask, median_present, sorted_axes

FALSE_ALARMS = 0.01  # The chance that some column of some class counts as shifted in a period in which none has.
LEAST_ROWS = 5

_CLIPPED = 0.05  # At either end, so that stray values move nothing.
_CLIPPED_VARIANCE = 0.83  # What that leaves of a normal variance.
_MEDIAN_SQUARE = 0.455  # Of a standard normal.
_NO_SPREAD, _LEAST_SPREAD = 1e-13, 1e-6  # Of the column's range. A class that is constant counts as having the second.
_LEAST_STEPS, _LEAST_STEPS_ALONE = 3, 5
_FIRST_WANDER = 0.7
_LASTING = 0.6


class Run(NamedTuple):
    """Per column, of some rows in their order: how many have a value, their moments, and their lag-1 correlation."""

    sizes: Floats
    means: Floats
    variances: Floats
    memory: Floats

    @classmethod
    def of(cls, points: Floats) -> Run:
        present = ~np.isnan(points)
        sizes, ordered, axes = present.sum(axis=0), sorted_axes(points), np.arange(points.shape[1])
        cut = np.ceil(_CLIPPED * (sizes - 2)).astype(int)
        clipped = np.where(present, np.clip(points, ordered[cut, axes], ordered[sizes - 1 - cut, axes]), 0)
        n = np.maximum(sizes, 2).astype(np.float64)
        means = clipped.sum(axis=0) / n
        residuals = (clipped - means) * present
        squares = np.einsum("ij,ij->j", residuals, residuals)
        memory = 1 - np.square(np.diff(residuals, axis=0)).sum(axis=0) / (2 * np.maximum(squares, 1e-300))
        memory = np.where(squares > 0, np.clip(memory + (1 + 3 * memory) / n, 0, 0.99), 0)  # Kendall's correction
        return cls(n, np.where(sizes >= LEAST_ROWS, means, np.nan), squares / (n - 1) / _CLIPPED_VARIANCE, memory)

    def mean_variance(self, memory: Floats) -> Floats:
        """Return the variance of the mean of so many steps of an autoregression, over that of one step."""
        n = self.sizes
        return ((1 + memory) / (1 - memory) - 2 * memory * (1 - memory**n) / (n * (1 - memory) ** 2)) / n


class Shift(NamedTuple):
    """Per column: the shift in standard deviations, its variance by chance, and the degrees of freedom behind both."""

    sizes: Floats
    variances: Floats
    freedom: Floats

    @classmethod
    def between(cls, old: Run, new: Run) -> Shift:
        shares = old.sizes / (old.sizes + new.sizes), new.sizes / (old.sizes + new.sizes)
        memory = shares[0] * old.memory + shares[1] * new.memory
        # A short run that happens to stay put shows too little of both memory and spread, so others vouch for it.
        own, lasting = memory, memory > _LASTING
        memory = np.maximum(own, lasting * np.median(own[lasting])) if lasting.any() else own
        of_old, of_new = old.mean_variance(memory), new.mean_variance(memory)
        # A run that remembers shows only a part of its variance.
        shown = sum(
            s * (1 - v) / (1 - 1 / r.sizes) for s, v, r in zip(shares, (of_old, of_new), (old, new), strict=True)
        )
        spread = np.sqrt((shares[0] * old.variances + shares[1] * new.variances) / shown * (1 - own) / (1 - memory))
        freedom = np.maximum((old.sizes + new.sizes) * (1 - memory**2) / (1 + memory**2) - 2, LEAST_ROWS)
        return cls(
            (new.means - old.means) / np.where(spread > _NO_SPREAD, spread, _LEAST_SPREAD), of_old + of_new, freedom
        )

    def beyond_chance(self, wander: Floats | float, n_tests: int) -> Mask:
        """`wander` is the variance that batches add. Student's t, with Bonferroni's correction."""
        scores = np.abs(self.sizes) / np.sqrt(self.variances + wander)
        beyond: Mask = scores > -ndtri(chance := FALSE_ALARMS / (2 * n_tests))  # Student's bar is higher, and dear.
        beyond[beyond] = scores[beyond] > -stdtrit(self.freedom[beyond], chance)
        return beyond


def wander(steps: Sequence[Sequence[Shift]]) -> Floats:
    """Return per column how much more than by chance means vary from batch to batch, from each class's last steps.

    Medians leave out the real moves. Before a few periods have passed, a move of everything at once looks just like
    restless batches, so the estimate is capped.
    """
    flat = [step for own in steps for step in own]
    squares = np.array([step.sizes**2 for step in flat]) / _MEDIAN_SQUARE - [step.variances for step in flat]
    squares[np.array([step.sizes == 0 for step in flat])] = np.nan  # A constant column says nothing about the others.
    n_steps, overall = max(map(len, steps)), max(0, float(median_present(squares.ravel())))
    if n_steps < _LEAST_STEPS:
        overall = min(overall, _FIRST_WANDER**2)
    return np.maximum(median_present(squares) * (n_steps >= _LEAST_STEPS_ALONE), overall)
