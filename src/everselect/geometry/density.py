"""DBSCAN in linear memory.

scikit-learn's stores every neighbourhood, which at the paper's wide radius is most pairs of rows. The labels are
the same.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel
from everselect.geometry.screening import some_within


def dbscan(points: Floats, radius: float, min_rows: int) -> Integers:
    """Return each row's cluster, or -1 for noise. A core row has `min_rows` within `radius`, itself included."""
    near = some_within(points, radius, min_rows)
    core = near[:, -1] >= 0
    cores, noise = np.ascontiguousarray(points[core], np.float64), len(points)
    labels = np.full(len(points) + 1, noise)  # The last entry answers for the unused places of `near`.
    labels[:-1][core] = _connect(cores, cores.T.copy(), float(radius) ** 2)
    # Any other row has all its neighbours listed, and joins the first cluster with a core row among them.
    labels = np.where(core, labels[:-1], labels[near].min(axis=1))
    return np.where(labels == noise, -1, labels)


@kernel
def _connect(points: Floats, axes: Floats, limit: float) -> Integers:
    """Grow a cluster from each free row in turn. The free rows are kept at the front of `axes`."""
    n_free, n_clusters = len(points), 0
    labels, free, stack = np.empty(n_free, np.int64), np.empty(n_free, np.int64), np.empty(n_free + 1, np.int64)
    squares = np.empty(n_free)
    for row in range(len(points)):
        labels[row], free[row] = -1, row
    for seed in range(len(points)):
        if labels[seed] >= 0:
            continue
        stack[0], depth = seed, 1
        while depth:
            depth -= 1
            for j in range(n_free):
                squares[j] = 0.0
            for axis in range(len(axes)):
                value = points[stack[depth], axis]
                for j in range(n_free):
                    squares[j] += (axes[axis, j] - value) ** 2
            for j in range(n_free - 1, -1, -1):
                if squares[j] <= limit:
                    labels[free[j]], stack[depth] = n_clusters, free[j]
                    depth += 1
                    n_free -= 1
                    free[j] = free[n_free]
                    for axis in range(len(axes)):
                        axes[axis, j] = axes[axis, n_free]
        n_clusters += 1
    return labels
