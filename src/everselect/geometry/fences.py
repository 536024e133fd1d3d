"""The nearest centre for many rows, where the centres come in groups that lie apart.

A row is first measured against the group whose mean is nearest. Every other group lies behind a plane, its *fence*, at
right angles to the line between the two means. If all fences are farther than the centre found, that is the answer.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel
from everselect.geometry.nearest import nearest, rough_middle

_LEAST_ROWS_PER_GROUP = 100
_LEAST_GROUPS = 3
_LEAST_CENTERS = 256
_PROBES = 48


def nearest_in_groups(points: Floats, centers: Floats, groups: Integers) -> tuple[Integers, Floats]:
    """Return just what `nearest` does. The points are float32 below 1e15, and each group is a run of centres."""
    starts = np.flatnonzero(np.diff(groups, prepend=groups[0] - 1))
    if not _LEAST_GROUPS <= len(starts) <= len(points) // _LEAST_ROWS_PER_GROUP or len(centers) < _LEAST_CENTERS:
        return nearest(points, centers)
    fences, probes = _Fences(centers, starts), points[:: len(points) // _PROBES]
    if np.mean(fences.room(probes)[1] > nearest(probes, centers)[1]) < 0.5:
        return nearest(points, centers)
    homes, room = fences.room(points)
    indices, distances = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    for home, (start, stop) in enumerate(zip(starts, [*starts[1:], len(centers)], strict=True)):
        if len(rows := np.flatnonzero(homes == home)):
            found, distances[rows] = nearest(points.take(rows, axis=0), centers[start:stop])
            indices[rows] = start + found
    if len(rows := np.flatnonzero(~(room > distances))):
        indices[rows], distances[rows] = nearest(points.take(rows, axis=0), centers)
    return indices, distances


class _Fences:
    """For groups a and c, every centre b of c has `(m_c - m_a) · b >= levels[a, c]`, where m is a group's mean."""

    def __init__(self, centers: Floats, starts: Integers) -> None:
        self._origin = rough_middle(centers).astype(np.float64)
        moved, sizes = centers - self._origin, np.diff(starts, append=len(centers))
        self._means = np.add.reduceat(moved, starts) / sizes[:, None]
        scores = self._means @ moved.T
        own = scores[np.repeat(np.arange(len(starts)), sizes), np.arange(len(centers))]
        scale = np.abs(moved).max() * np.sqrt(moved.shape[1])
        # The margins cover the rounding of these products, and of the float32 distances that they are compared with.
        self._levels = np.minimum.reduceat(own - scores, starts, axis=1) - 1e-9 * scale**2
        np.fill_diagonal(self._levels, np.inf)
        lengths = np.linalg.norm(self._means[:, None] - self._means, axis=2)
        self._lengths = (1.001 + moved.shape[1] * 2.0**-22) * lengths + 1e-9 * scale + 1e-30

    def room(self, points: Floats) -> tuple[Integers, Floats]:
        """Return each row's home group, and a distance within which no centre of another group lies."""
        scores = (points - self._origin) @ self._means.T
        homes, room = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
        _room(scores, np.square(self._means).sum(axis=1) / 2, self._levels, 1 / self._lengths, homes, room)
        return homes, room - 1e-18  # Float32 squares underflow below that.


@kernel
def _room(scores: Floats, halves: Floats, levels: Floats, scales: Floats, homes: Integers, room: Floats) -> None:
    for i in range(len(scores)):
        home, best, least = 0, -np.inf, np.inf
        for group in range(len(halves)):
            score = scores[i, group] - halves[group]
            home, best = (group, score) if score > best else (home, best)
        for group in range(len(halves)):
            gap = (levels[home, group] - scores[i, group] + scores[i, home]) * scales[home, group]
            least = gap if gap < least else least
        homes[i], room[i] = home, least
