"""The paper's clustering of unknown rows: DBSCAN, in linear memory."""

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel
from everselect.geometry.nearest import neighbors

_SAMPLE_ROWS = 2000


def dbscan(points: Floats, radius: float, min_rows: int) -> Integers:
    """Return each row's cluster, or -1 for noise. A core row has `min_rows` within `radius`, itself included.

    The labels are scikit-learn's, which stores every neighbourhood: at the paper's wide radius, most pairs of rows.
    """
    if len(points) < min_rows:
        return np.full(len(points), -1)
    rest: Integers = np.arange(noise := len(points))
    # Most core rows have enough neighbours in a sample, which spares them the search of all rows.
    for step in sorted({max(1, len(points) // _SAMPLE_ROWS), 1}, reverse=True):
        rows = points[rest]
        near = step * neighbors(rows, points[::step], min_rows)[0]
        within = np.column_stack([np.square(rows - points[other]).sum(axis=1) <= radius**2 for other in near.T])
        rest, near, within = (part[~within.all(axis=1)] for part in (rest, near, within))
    core, labels = np.delete(np.arange(len(points)), rest), np.full(len(points), noise)
    cores = np.ascontiguousarray(points[core], np.float64)
    labels[core] = _connect(cores, cores.T.copy(), float(radius) ** 2)
    # Any other row has all its neighbours listed, and joins the first cluster with a core row among them.
    labels[rest] = np.where(within, labels[near], noise).min(axis=1)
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
