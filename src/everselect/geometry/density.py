"""DBSCAN in linear memory.

scikit-learn's stores every neighbourhood, which at the paper's wide radius is most pairs of rows. The labels are
the same.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.compute import kernel, map_blocks

_STRIDE = 128


def dbscan(points: Floats, radius: float, min_rows: int) -> Integers:
    """Return each row's cluster, or -1 for noise. A core row has `min_rows` within `radius`, itself included."""
    points, axes = np.array(points, np.float64, order="C"), np.array(points.T, np.float64, order="C")
    core, limit = np.empty(len(points), np.bool_), float(radius) ** 2
    map_blocks(lambda start, stop: _mark_cores(points, axes, limit, min_rows, core, start, stop), len(points), 1024)
    return _spread(points, axes, limit, core)


@kernel
def _measure(points: Floats, row: int, axes: Floats, start: int, count: int, squares: Floats) -> None:
    # Unsigned indices spare the test for negative ones, which would keep the loop from SIMD.
    first = np.uint64(start)
    for j in range(count):
        squares[j] = 0.0
    for axis in range(len(axes)):
        value = points[row, axis]
        for j in range(np.uint64(count)):
            squares[j] += (axes[axis, first + j] - value) ** 2


@kernel
def _mark_cores(points: Floats, axes: Floats, limit: float, min_rows: int, core: Mask, first: int, last: int) -> None:
    squares, n_strides = np.empty(_STRIDE), -(-len(points) // _STRIDE)
    for row in range(first, last):
        n_near = 0
        # The search starts at the row itself, because neighbours in a table are often neighbours in space.
        for stride in range(row // _STRIDE, row // _STRIDE + n_strides):
            start = stride % n_strides * _STRIDE
            count = min(_STRIDE, len(points) - start)
            _measure(points, row, axes, start, count, squares)
            for j in range(count):
                n_near += int(squares[j] <= limit)
            if n_near >= min_rows:
                break
        core[row] = n_near >= min_rows


@kernel
def _spread(points: Floats, axes: Floats, limit: float, core: Mask) -> Integers:
    """Grow a cluster from each free core row in turn. The free rows are kept at the front of `axes`."""
    n_free, n_clusters = len(points), 0
    labels, free, stack = np.empty(n_free, np.int64), np.empty(n_free, np.int64), np.empty(n_free + 1, np.int64)
    squares = np.empty(n_free)
    for row in range(len(points)):
        labels[row], free[row] = -1, row
    for seed in range(len(points)):
        if labels[seed] >= 0 or not core[seed]:
            continue
        stack[0], depth = seed, 1
        while depth:
            depth -= 1
            _measure(points, stack[depth], axes, 0, n_free, squares)
            for j in range(n_free - 1, -1, -1):
                if squares[j] <= limit:
                    labels[free[j]], stack[depth] = n_clusters, free[j]
                    depth += int(core[free[j]])
                    n_free -= 1
                    free[j] = free[n_free]
                    for axis in range(len(axes)):
                        axes[axis, j] = axes[axis, n_free]
        n_clusters += 1
    return labels
