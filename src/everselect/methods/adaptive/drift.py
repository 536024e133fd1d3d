"""Classes on the move. Their newest rows lie where the sample has few, just as a new class's would."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Mask
from everselect.knowledge.rows import rank_in_group
from everselect.methods.adaptive.neighborhood import Neighborhood
from everselect.methods.adaptive.statistics import group_means

_LATEST_ROWS = 60
_LEAST_ROWS = 10
_LONGEST_STEP = 0.9  # In standard deviations of the class along the step.


def drifting(hood: Neighborhood, taken: Mask) -> Mask:
    """Return the batch rows whose class has left its older rows behind, and is a short step from its latest ones.

    Rows that are `taken` for a new class do not count.
    """
    labels, n_ids = hood.known_labels, len(hood.n_known)
    rows = np.flatnonzero((hood.fair > 0) & ~taken)
    n_rows = np.bincount(hood.hosts[rows], hood.fair[rows], n_ids)
    asked = (n_rows >= _LEAST_ROWS) & (hood.n_known > _LATEST_ROWS)
    if not asked.any():
        return np.zeros(len(taken), bool)
    latest = rank_in_group(labels, -hood.known_periods) < _LATEST_ROWS
    now = group_means(hood.batch[rows], hood.hosts[rows], n_ids, hood.fair[rows])
    steps, means = now - group_means(hood.known[latest], labels[latest], n_ids), group_means(hood.known, labels)
    lengths = (steps**2).sum(axis=1)
    moving = asked & (lengths < 0.5 * ((now - means) ** 2).sum(axis=1))
    for id in np.flatnonzero(moving):
        residuals = hood.known[labels == id] - means[id]
        by_chance = (residuals**2).sum(axis=1).mean() * (1 / _LATEST_ROWS + 1 / n_rows[id])
        variance = ((residuals @ steps[id]) ** 2).mean() / (lengths[id] + 1e-12)
        moving[id] = lengths[id] - by_chance < _LONGEST_STEP**2 * variance
    return np.asarray(moving[hood.hosts])
