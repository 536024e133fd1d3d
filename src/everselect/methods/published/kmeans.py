"""The two uses of k-means in GBNRS: halving impure balls, and refining all balls together.

scikit-learn's `KMeans` is too slow for both, which run once per candidate column. On 4,000 rows of pendigits and of
letter, with one thread, it took 200 and 500 times as long to halve the balls, since most hold a few rows and each is a
call of its own, and 12 times as long to refine them, since it measures every row against every centre.
"""

from functools import partial

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.compute import kernel, map_blocks, vector_kernel

_MAX_ITERATIONS = 300
_BLOCK_ROWS = 4096


def means(points: Floats, groups: Integers) -> Floats:
    """Return the mean of each group; an empty group gets NaN."""
    return _means(points, groups, int(groups.max()) + 1)


def k_means(points: Floats, groups: Integers, iterations: int = _MAX_ITERATIONS) -> Integers:
    """Assign rows to the nearest group mean; then, up to `iterations` times, move the means and assign again.

    Ties go to the lowest group. A group left without rows is dropped, and the others are numbered without holes.
    """
    groups = groups.astype(np.int64)
    centers = np.full((int(groups.max()) + 1, points.shape[1]), np.nan)
    block = max(1, len(centers) * _BLOCK_ROWS // len(points))
    for _ in range(iterations + 1):
        before, centers = centers, _means(points, groups, len(centers))
        order, bounds = _by_group(groups, len(centers))
        rivals, axes, n_moved, n_alive = _line_up(before, centers, bounds)
        if not n_moved:
            break
        contest = partial(_contest, points, order, bounds, centers, rivals, axes, n_moved, n_alive, groups)
        map_blocks(contest, n_alive, block)
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


@kernel
def _means(points: Floats, groups: Integers, n_groups: int) -> Floats:
    sums, sizes = np.zeros((n_groups, points.shape[1])), np.zeros(n_groups)
    for i in range(len(points)):
        group = groups[i]
        sizes[group] += 1
        for axis in range(points.shape[1]):
            sums[group, axis] += points[i, axis]
    for group in range(n_groups):
        for axis in range(points.shape[1]):
            sums[group, axis] /= sizes[group]
    return sums


@kernel
def _by_group(groups: Integers, n_groups: int) -> tuple[Integers, Integers]:
    """A counting sort: the rows of group g are `order[bounds[g]:bounds[g + 1]]`."""
    order, bounds = np.empty(len(groups), np.int64), np.zeros(n_groups + 2, np.int64)
    for group in groups:
        bounds[group + 2] += 1
    for group in range(n_groups):
        bounds[group + 2] += bounds[group + 1]
    for row, group in enumerate(groups):
        order[bounds[group + 1]] = row
        bounds[group + 1] += 1
    return order, bounds


@kernel
def _line_up(before: Floats, centers: Floats, bounds: Integers) -> tuple[Integers, Floats, int, int]:
    """List the groups that have rows, those whose centre moved first; with a column per centre, and both counts."""
    rivals, axes = np.empty(len(centers), np.int64), np.empty((centers.shape[1], len(centers)))
    n_moved, n_alive = 0, 0
    for wanted in (True, False):
        n_moved = n_alive
        for group in range(len(centers)):
            moved = False
            for axis in range(len(axes)):
                moved |= centers[group, axis] != before[group, axis]
            if moved == wanted and bounds[group + 1] > bounds[group]:
                rivals[n_alive] = group
                for axis in range(len(axes)):
                    axes[axis, n_alive] = centers[group, axis]
                n_alive += 1
    return rivals, axes, n_moved, n_alive


@kernel
def _contest(
    points: Floats,
    order: Integers,
    bounds: Integers,
    centers: Floats,
    rivals: Integers,
    axes: Floats,
    n_moved: int,
    n_alive: int,
    groups: Integers,
    first: int,
    last: int,
) -> None:
    """Give the rows of the groups `rivals[first:last]` to centres that are nearer.

    By the triangle inequality, a rival can win a row only if it lies within twice that row's distance of the centre.
    A row whose centre stayed can be won only by a centre that moved, and soon few do.
    """
    gaps, close, own = np.empty(n_alive), np.empty(n_alive, np.int64), np.empty(len(points))
    for place in range(first, last):
        group, n_rivals = rivals[place], n_alive if place < n_moved else n_moved
        start, size, farthest = bounds[group], bounds[group + 1] - bounds[group], 0.0
        for i in range(size):
            own[i] = _square(points, order[start + i], centers, group)
            farthest = max(farthest, own[i])
        gaps[:n_rivals] = 0.0
        for axis in range(len(axes)):
            value = centers[group, axis]
            for j in range(n_rivals):
                gaps[j] += (axes[axis, j] - value) ** 2
        n_close = 0
        for j in range(n_rivals):
            if gaps[j] <= 4.000001 * farthest and rivals[j] != group:
                gaps[n_close], close[n_close] = gaps[j], rivals[j]
                n_close += 1
        for i in range(size if n_close else 0):
            row, winner, least, reach = order[start + i], group, own[i], 4.000001 * own[i]
            for j in range(n_close):
                if gaps[j] <= reach:
                    square = _square(points, row, centers, close[j])
                    if square < least or (square == least and close[j] < winner):
                        winner, least = close[j], square
            groups[row] = winner


@vector_kernel
def _square(points: Floats, row: int, centers: Floats, group: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[row, axis] - centers[group, axis]) ** 2
    return total


@vector_kernel
def _two_means(rows: Floats, first_draw: float, second_draw: float) -> Mask:
    """Return which rows go to the second of two clusters, from a k-means++ start. None does if all are identical."""
    n_rows, n_axes = rows.shape
    sides, reach = np.zeros(n_rows, np.bool_), np.empty(n_rows)
    centers, sums = np.empty((2, n_axes)), np.zeros((2, n_axes))
    first, total = int(first_draw * n_rows), 0.0
    for i in range(n_rows):
        for axis in range(n_axes):
            total += (rows[i, axis] - rows[first, axis]) ** 2
            sums[0, axis] += rows[i, axis]
        reach[i] = total
    if total == 0:
        return sides
    second = 0
    while second < n_rows - 1 and reach[second] <= second_draw * total:
        second += 1
    for axis in range(n_axes):
        centers[0, axis], centers[1, axis] = rows[first, axis], rows[second, axis]
    normal, middle, n_second = np.empty(n_axes), np.empty(n_axes), 0
    for _ in range(_MAX_ITERATIONS):
        for axis in range(n_axes):
            normal[axis] = centers[1, axis] - centers[0, axis]
            middle[axis] = (centers[1, axis] + centers[0, axis]) / 2
        changed = False
        for i in range(n_rows):
            lean = 0.0
            for axis in range(n_axes):
                lean += (rows[i, axis] - middle[axis]) * normal[axis]
            if (lean > 0) != sides[i]:
                sides[i], changed, sign = lean > 0, True, 1 if lean > 0 else -1
                n_second += sign
                for axis in range(n_axes):
                    sums[0, axis] -= sign * rows[i, axis]
                    sums[1, axis] += sign * rows[i, axis]
        if not changed or n_second == 0 or n_second == n_rows:
            break
        for axis in range(n_axes):
            centers[0, axis], centers[1, axis] = sums[0, axis] / (n_rows - n_second), sums[1, axis] / n_second
    return sides


@kernel
def split_until_pure(rows: Floats, labels: Integers, purity: float, draws: Floats) -> Integers:
    """Halve every impure ball by 2-means, and return each row's ball. `rows` is reordered."""
    n_rows = len(rows)
    order, groups, ends = np.arange(n_rows), np.empty(n_rows, np.int64), np.empty(n_rows + 1, np.int64)
    counts = np.empty(labels.max() + 1, np.int64)
    # Balls are runs of `rows`. The one at hand begins at `start`, and the ends of those to come are stacked.
    start, depth, n_groups, n_splits = 0, 0, 0, 0
    ends[0] = n_rows
    while start < n_rows:
        stop = ends[depth]
        counts[:] = 0
        for i in range(start, stop):
            counts[labels[order[i]]] += 1
        if counts.max() / (stop - start) < purity:
            sides = _two_means(rows[start:stop], draws[n_splits, 0], draws[n_splits, 1])
            n_splits += 1
            cut = start
            for i in range(start, stop):
                if not sides[i - start]:
                    order[i], order[cut] = order[cut], order[i]
                    for axis in range(rows.shape[1]):
                        rows[i, axis], rows[cut, axis] = rows[cut, axis], rows[i, axis]
                    cut += 1
            if start < cut < stop:
                depth += 1
                ends[depth] = cut
                continue
            # Identical rows cannot be halved, so they leave one by one until the rest is pure.
            while counts.max() / (stop - start) < purity:
                counts[labels[order[start]]] -= 1
                groups[order[start]] = n_groups
                start, n_groups = start + 1, n_groups + 1
        for i in range(start, stop):
            groups[order[i]] = n_groups
        start, depth, n_groups = stop, depth - 1, n_groups + 1
    return groups
