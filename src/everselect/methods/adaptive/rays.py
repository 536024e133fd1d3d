"""Putting the parts of a new class together. A fault that grows, above all, leaves a string of groups along a ray.

`middles` are the groups' median rows, in the space of `remote`.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import between
from everselect.geometry.nearest import nearest
from everselect.methods.adaptive.knn_graph import Neighborhood
from everselect.methods.adaptive.remoteness import Remoteness, log_distance
from everselect.methods.adaptive.statistics import group_medians

_SAME_RAY = 0.97  # Cosines
_SAME_RAY_FOR_SPLINTER = 0.85
_SAME_RAY_IN_RUNS = 0.7
_SAME_MOVE = 0.5  # Of its length


def has_grown(hood: Neighborhood, middles: Floats, remote: Remoteness) -> Mask:
    """Return the groups that continue the ray of a discovered class, whose own place is vacant."""
    before = remote.centers[remote.hosts]
    origins = _origins(hood, remote, before)
    cosines = np.einsum("ij,ij->i", _unit(before - origins), _unit(middles - origins))
    return np.asarray((cosines > _SAME_RAY) & hood.discovered[remote.hosts] & (remote.contest == 0))


def moved_together(middles: Floats, remote: Remoteness) -> Mask:
    """Return the groups that stand in for their classes, if another class has moved the same way and as far."""
    moves = middles - remote.centers[remote.hosts]
    lengths, standing_in = np.linalg.norm(moves, axis=1), remote.contest == 0
    alike = cdist(moves, moves) < _SAME_MOVE * np.minimum.outer(lengths, lengths)
    return np.asarray(standing_in & (alike & standing_in & (remote.hosts[:, None] != remote.hosts)).any(axis=1))


def join_new(
    hood: Neighborhood, groups: Integers, middles: Floats, remote: Remoteness, new: Mask, steps: csr_array | None = None
) -> Integers:
    """Number the groups, the new ones alike if they lie on one ray.

    In runs, which have `steps`, so are those that follow each other smoothly or are nearer than any known class.
    """
    origins, sizes = _origins(hood, remote, middles), np.bincount(groups)
    rays = _unit(middles - origins)
    alike = rays @ rays.T > (_SAME_RAY if steps is None else _SAME_RAY_IN_RUNS)
    for group in np.flatnonzero(new):  # A splinter may be nearer to another known class than the rest of its own is.
        along = _unit(middles - origins[group]) @ rays[group] > _SAME_RAY_FOR_SPLINTER
        alike[group] |= along & (4 * sizes <= sizes[group])
    if steps is not None:
        alike |= between(steps, groups).toarray() > 0
        to_class = group_medians(remote.log_distances, groups).min(axis=1)
        for group in np.flatnonzero(new):
            to_group = log_distance(nearest(remote.batch, remote.batch[groups == group])[1])
            alike[group] |= group_medians(to_group, groups) < np.minimum(to_class, to_class[group])
    return np.asarray(connected_components(alike & new & new[:, None], directed=False)[1])


def _origins(hood: Neighborhood, remote: Remoteness, points: Floats) -> Floats:
    """Return, per point, the nearest centre of a class that was given."""
    given = remote.centers[(hood.n_known > 0) & (~hood.discovered | hood.discovered.all())]
    return np.asarray(given[nearest(points, given)[0]])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12))
