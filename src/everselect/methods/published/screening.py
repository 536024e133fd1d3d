"""The two searches of the paper's open stage: DBSCAN in linear memory, and the centre of least scaled distance.

A float32 matrix product gives a floor under every squared distance, which rules out most pairs. The others are
summed in float64, axis by axis, so the answers are those of measuring every pair, also on the edge of a ball.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel, map_blocks
from everselect.geometry.nearest import rough_middle

_BLOCK_ROWS = 256
_TILE_ROWS = 1024
_RUN = 64  # So many floors are compared at once, in SIMD lanes.
# Clipping to these keeps float32 finite, and can only lower a floor.
_LARGEST_VALUE = 1e6
_LARGEST_SCALE = 1e18
_UNDERFLOW = 1e-12  # More than float32 can lose near 0, at the largest scale.


def some_within(points: Floats, radius: float, most: int) -> Integers:
    """List, per row, up to `most` rows within `radius`, itself included. Unused places hold -1."""
    points, limit = np.require(points, np.float64, ["C", "W"]), float(radius) ** 2
    found, counts = np.full((len(points), most), -1, np.int64), np.zeros(len(points), np.int64)
    if not len(points):
        return found
    left, right = _factors(points, points, np.ones(len(points)))
    tiles = np.arange(0, len(points), _TILE_ROWS)

    def search(start: int, stop: int) -> None:
        rows = np.arange(start, stop)
        # The search starts at the rows themselves, because neighbours in a table are often neighbours in space.
        for first in np.roll(tiles, -(start // _TILE_ROWS)).tolist():
            _collect(left[rows] @ right[first : first + _TILE_ROWS].T, points, rows, first, limit, found, counts)
            rows = rows[counts[rows] < most]
            if not len(rows):
                break

    map_blocks(search, len(points), _BLOCK_ROWS)
    return found


def least_scaled(points: Floats, centers: Floats, scales: Floats) -> tuple[Integers, Floats]:
    """Return, per point, the centre with the least squared distance times scale, the first on a tie, and that value."""
    points, centers, scales = (np.require(part, np.float64, ["C", "W"]) for part in (points, centers, scales))
    left, right = _factors(points, centers, scales)
    best, least = np.zeros(len(points), np.int64), np.full(len(points), np.inf)

    def search(start: int, stop: int) -> None:
        rows, floors = slice(start, stop), left[start:stop] @ right.T
        _settle(floors, floors.argmin(axis=1), points[rows], centers, scales, best[rows], least[rows])

    map_blocks(search, len(points), _BLOCK_ROWS)
    return best, least


def _factors(points: Floats, centers: Floats, scales: Floats) -> tuple[Floats, Floats]:
    """Return rows (x, |x|², 1) and scale * (-2c, 1, |c|²), whose product is a floor under scale * |x - c|²."""
    origin = rough_middle(centers).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
    left, right = _lift(points, origin), _lift(centers, origin)
    right[:, :-2] *= -2
    right[:, -2:] = right[:, [-1, -2]]
    right *= np.minimum(scales, _LARGEST_SCALE).astype(np.float32)[:, None]
    return left, right


@kernel
def _lift(points: Floats, origin: Floats) -> Floats:
    """Rows (x, |x|², 1), with |x|² lowered by more than the rounding of the product can add."""
    n_rows, n_axes = points.shape
    lifted = np.ones((n_rows, n_axes + 2), np.float32)
    for row in range(n_rows):
        norm = 0.0
        for axis in range(n_axes):
            value = min(max(points[row, axis], -_LARGEST_VALUE), _LARGEST_VALUE) - origin[axis]
            lifted[row, axis] = value
            norm += value * value
        lifted[row, n_axes] = norm * (1 - (n_axes + 8) * 2.0**-22)
    return lifted


@kernel
def _square(points: Floats, row: int, others: Floats, other: int) -> float:
    """Summed in strict order, unlike in `kmeans`, since the last bit decides on the edge of a ball."""
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[row, axis] - others[other, axis]) ** 2
    return total


@kernel
def _shortlist(floors: Floats, row: int, limit: float, listed: Integers) -> int:
    """List in rising order the places where a row of floors leaves room for `limit`, and return how many."""
    bound, count, width = np.float32(min(limit + _UNDERFLOW, 3e38)), 0, floors.shape[1]
    for start in range(0, width, _RUN):
        # Unsigned indices spare the test for negative ones, which would keep the loop from SIMD.
        first, any_below = np.uint64(start), start + _RUN > width
        if not any_below:
            for step in range(np.uint64(_RUN)):
                any_below |= floors[row, first + step] <= bound
        if any_below:
            for place in range(first, np.uint64(min(start + _RUN, width))):
                if floors[row, place] <= bound:
                    listed[count] = place
                    count += 1
    return count


@kernel
def _collect(
    floors: Floats, points: Floats, rows: Integers, first: int, limit: float, found: Integers, counts: Integers
) -> None:
    """Add to the lists of `rows` their neighbours in the tile that begins at row `first`."""
    listed = np.empty(floors.shape[1], np.int64)
    for i, row in enumerate(rows):
        for j in range(_shortlist(floors, i, limit, listed)):
            if counts[row] == found.shape[1]:
                break
            if _square(points, row, points, first + listed[j]) <= limit:
                found[row, counts[row]] = first + listed[j]
                counts[row] += 1


@kernel
def _settle(
    floors: Floats, guesses: Integers, points: Floats, centers: Floats, scales: Floats, best: Integers, least: Floats
) -> None:
    """Measure each row against the centres whose floor gives them a chance to beat its guess."""
    listed = np.empty(len(centers), np.int64)
    for row, guess in enumerate(guesses):
        for j in range(_shortlist(floors, row, _square(points, row, centers, guess) * scales[guess], listed)):
            value = _square(points, row, centers, listed[j]) * scales[listed[j]]
            if value < least[row]:
                best[row], least[row] = listed[j], value


def dbscan(points: Floats, radius: float, min_rows: int) -> Integers:
    """Return each row's cluster, or -1 for noise. A core row has `min_rows` within `radius`, itself included.

    The labels are scikit-learn's, which stores every neighbourhood: at the paper's wide radius, most pairs of rows.
    """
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
