"""The main directions of a cloud of float32 points: to shorten them, or to keep them alone."""

from __future__ import annotations

import numpy as np
from scipy.linalg import qr

from everselect.geometry.arrays import Floats
from everselect.geometry.statistics import scattered

_RANK = 48
_WHITENING = 0.7


def whitened(points: Floats, residuals: Floats) -> Floats:
    """Shorten, in place, the directions in which the residuals vary most, such as lighting or pitch.

    In a wide table, any few rows seem to vary much in directions of their own. So half of them find the directions,
    and the other half measures how much they vary.
    """
    residuals = _without_strays(residuals, 0.9)
    is_wide = len(residuals) < 10 * residuals.shape[1] and len(residuals) > 1
    finding, measuring = (residuals[::2], residuals[1::2]) if is_wide else (residuals, residuals)
    directions = _main_directions(finding, _RANK)
    variances = np.square(measuring @ directions).sum(axis=0) / max(len(measuring), 25)
    points -= (points @ (directions * (1 - 1 / np.sqrt(1 + _WHITENING * variances)))) @ directions.T
    return points


def principal(points: Floats) -> Floats:
    """Return a wide table in its main directions alone. The noise of all the others would drown its distances."""
    if points.shape[1] <= 1.5 * _RANK:
        return points
    points -= np.median(points[scattered(len(points), 51)], axis=0)
    return np.asarray(points @ _main_directions(_without_strays(points, 0.99), _RANK))


def _main_directions(rows: Floats, rank: int) -> Floats:
    """Return them as columns. Two power steps from evenly spaced rows come near enough."""
    if rows.shape[1] <= rank:
        return np.asarray(np.linalg.eigh(rows.T @ rows)[1])
    basis = rows[scattered(len(rows), rank)].T
    for _ in range(2):
        basis = qr(rows.T @ (rows @ basis), mode="economic", check_finite=False)[0]  # NumPy's works in float64.
    scores = rows @ basis
    return np.asarray(basis @ np.linalg.eigh(scores.T @ scores)[1])


def _without_strays(rows: Floats, quantile: float) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.asarray(rows * np.minimum(1, np.quantile(lengths, quantile) / (lengths + 1e-12)), np.float32)


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12))
