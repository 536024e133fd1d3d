"""Reweighting whole directions of the space, which a metric of single axes cannot do."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.methods.adaptive.statistics import class_residuals

_N_DAMPED = 16
_N_WHITENED = 48
_SHRINKAGE = 0.2
_BETWEEN = 2
_N_STRESSED = 24
_STRESS = 1.5


def sharpen(known: Floats, labels: Integers, batch: Floats) -> tuple[Floats, Floats]:
    """Return both sets of rows, moved so that neighbours are more often of one class."""
    both = np.concatenate([known, batch])
    _damp(both, class_residuals(known, labels)[:: 1 + len(known) // 1000])
    if both.shape[1] > 2 * _N_STRESSED and len(both) > 4 * _N_STRESSED:
        # In a wide table classes differ mostly along the main directions, and the many others add up as noise.
        directions = _main_directions(both - both.mean(axis=0), _N_STRESSED)
        both += _STRESS * (both @ directions) @ directions.T
    return both[: len(known)], both[len(known) :]


def whiten(residuals: Sequence[Floats], *tables: Floats) -> list[Floats]:
    """Return the tables' rows in units of the spread that the residuals show in each direction, shrunk toward 1."""
    pooled = np.concatenate([_trimmed(part) / np.float32(np.sqrt(max(len(part), 50))) for part in residuals])
    directions, variances = _spectrum(pooled, min(_N_WHITENED, len(pooled)))
    shrink = (np.sqrt(_SHRINKAGE / ((1 - _SHRINKAGE) * variances + _SHRINKAGE)) - 1).astype(np.float32)
    return [(rows + (rows @ (directions * shrink)) @ directions.T) / np.float32(np.sqrt(_SHRINKAGE)) for rows in tables]


def stress_between(centers: Floats, *tables: Floats) -> list[Floats]:
    """Lengthen the directions in which these classes differ. Runs differ in all, so a move lies mostly aside."""
    directions = np.linalg.svd(centers - centers.mean(axis=0), full_matrices=False)[2][: len(centers) - 1].T
    return [rows + np.float32(_BETWEEN - 1) * (rows @ directions) @ directions.T for rows in tables]


def _damp(points: Floats, residuals: Floats) -> None:
    """Shorten the few directions in which rows vary most within their classes, such as lighting or a voice's pitch."""
    residuals = _trimmed(residuals)
    rank, total = min(_N_DAMPED, len(residuals) // 5), (residuals**2).sum()
    if rank < 1 or not total:
        return
    directions, variances = _spectrum(residuals, rank)
    # Directions well below this level stay as they are. Its second term is what a small sample shows by chance.
    level = 0.3 * (variances @ variances) / total + total / len(residuals)
    shrink = (np.sqrt(level / (variances + level)) - 1).astype(np.float32)
    points += (points @ (directions * shrink)) @ directions.T


def _trimmed(residuals: Floats) -> Floats:
    lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
    return np.asarray(residuals * np.minimum(1, np.quantile(lengths, 0.9) / (lengths + 1e-12)))


def _spectrum(residuals: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return the leading principal directions, and the sum of squares along each."""
    n_axes = residuals.shape[1]
    basis = _main_directions(residuals, rank) if rank < n_axes else np.eye(n_axes, dtype=np.float32)
    scores = residuals @ basis
    squares, rotation = np.linalg.eigh(scores.T @ scores)
    return basis @ rotation, np.maximum(squares, 0)


def _main_directions(centred: Floats, rank: int) -> Floats:
    """Approximate the leading principal subspace by two power steps from evenly spaced rows."""
    basis = centred[:: len(centred) // rank][:rank].T
    for _ in range(2):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis
