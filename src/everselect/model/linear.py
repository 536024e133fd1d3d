"""A linear discriminant. It sees what trees see poorly: many columns that each tell a little, or mark one class."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import spotrf, strtri

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import lean_kernel
from everselect.geometry.scores import Scale
from everselect.geometry.statistics import group_means

_RIDGE = 0.01


def fit_discriminant(scores: Floats, labels: Integers, weights: Floats, n_classes: int) -> tuple[Floats, Floats]:
    """Return the slopes, a line per class, and the offsets. The classes share one covariance, and weigh the same.

    The fewer rows there are for each axis, the less their correlations are believed.
    """
    means, n_axes = group_means(scores, labels, n_classes, weights), scores.shape[1]
    if not n_axes:  # LAPACK would complain.
        return means, np.zeros(n_classes)
    shares = weights / np.bincount(labels, weights)[labels] / n_classes
    residuals = scores - means[labels]
    residuals *= np.sqrt(shares, dtype=np.float32)[:, None]
    within = residuals.T @ residuals
    shrinkage = float(np.clip(n_axes / (n_axes + len(labels) / 2), 0.05, 0.9))
    ridge = shrinkage * within.diagonal() + _RIDGE
    # The precision is this triangle times its transpose, which takes a third of the time of a general inverse.
    root = strtri(spotrf((1 - shrinkage) * within + np.diag(ridge))[0], overwrite_c=True)[0]
    slopes = means @ root @ root.T
    # The error in a mean of few rows would make its class seem farther from every row.
    trace = (n_axes - ridge @ np.square(root).sum(axis=1)) / (1 - shrinkage)  # Of the precision times `within`.
    errors = trace * np.bincount(labels, (shares * n_classes) ** 2, n_classes)
    return slopes, (errors - (slopes * means).sum(axis=1)) / 2


def linear_factors(
    points: Floats, axes: Integers, scale: Scale, slopes: Floats, offsets: Floats, least_log: float
) -> Floats:
    """Return each class's odds against the row's likeliest class, but no less than exp(`least_log`)."""
    logs = np.empty((len(points), len(offsets)), np.float32)
    scores = scale(points if len(axes) == points.shape[1] else points.take(axes, axis=1))
    _log_odds(np.ascontiguousarray(scores), slopes, offsets, least_log, logs)
    return np.exp(logs, out=logs)


@lean_kernel
def _log_odds(scores: Floats, slopes: Floats, offsets: Floats, least: float, logs: Floats) -> None:
    """Unlike a matrix product, this rounds a row's sums the same way whichever rows are beside it."""
    for row in range(len(scores)):
        largest = np.float32(-np.inf)
        for label in range(len(offsets)):
            total = np.float32(0)
            for axis in range(scores.shape[1]):
                total += scores[row, axis] * slopes[label, axis]
            logs[row, label] = total + offsets[label]
            largest = max(largest, logs[row, label])
        for label in range(len(offsets)):
            logs[row, label] = max(logs[row, label] - largest, least)
