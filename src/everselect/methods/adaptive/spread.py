"""Each class as one cloud. Among many columns, its centre says more than its nearest row, which is mostly noise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.nearest import nearest
from everselect.knowledge.rows import rank_in_group
from everselect.methods.adaptive.statistics import group_medians


class Spread(NamedTuple):
    """The median of each class id, some `rows` with their offsets from it, and the radius that holds 99.5% of them."""

    ids: Integers
    centers: Floats
    rows: Integers
    residuals: Floats
    radius: float

    def rehosted(self, points: Floats, hosts: Integers) -> Integers:
        """Move rows that lie outside their host's cloud to a class in whose cloud they lie, such as a young one."""
        outside = np.flatnonzero(np.linalg.norm(points - self.centers[hosts], axis=1) > self.radius)
        found, distances = nearest(points[outside], self.centers[self.ids])
        hosts = hosts.copy()
        hosts[outside] = np.where(distances <= self.radius, self.ids[found], hosts[outside])
        return hosts


def measure_spread(points: Floats, labels: Integers) -> Spread:
    """Use about a thousand rows, shared evenly among the classes."""
    counts, ids = np.bincount(labels), np.unique(labels)
    rows = np.flatnonzero(rank_in_group(labels) % (1 + counts // max(1000 // len(ids), 20))[labels] == 0)
    centers = np.zeros((len(counts), points.shape[1]), np.float32)
    centers[ids] = group_medians(points[rows], np.searchsorted(ids, labels[rows]))
    residuals = points[rows] - centers[labels[rows]]
    return Spread(ids, centers, rows, residuals, float(np.quantile(np.linalg.norm(residuals, axis=1), 0.995)))
