"""Nearest centres and nearest neighbours.

A float32 matrix product only draws up a shortlist. Distances are then summed directly, so a row's answer depends
neither on the other rows nor on how BLAS rounds. Ties go to the lowest index.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel, map_blocks, vector_kernel

_LANES = 64
_TILE_CELLS = 1 << 20  # A tile of products stays in the cache.
_BLOCK_WORK = 1 << 25
_MOST_BLOCKS = 128
_LARGEST = 1e15  # Keeps float32 squares finite.
_TINY = np.float32(1e-36)  # Below it, squares underflow.


def nearest(points: Floats, centers: Floats) -> tuple[Integers, Floats]:
    """Return, per point, the index of the nearest centre and the Euclidean distance to it."""
    indices, distances = neighbors(points, centers, 1)
    return indices[:, 0], distances[:, 0]


def other_neighbors(points: Floats, k: int) -> tuple[Integers, Floats]:
    """Return each of some distinct points' `k` nearest among the others, as `neighbors` does."""
    indices, distances = neighbors(points, points, k + 1)
    return indices[:, 1:], distances[:, 1:]


def neighbors(points: Floats, centers: Floats, k: int) -> tuple[Integers, Floats]:
    """Return, per point, the indices of the `k` nearest centres and the distances to them, nearest first.

    Both inputs are rounded to float32. There are fewer than `k` columns if there are fewer centres.
    """
    centers = np.clip(centers, -_LARGEST, _LARGEST).astype(np.float32, order="C")
    n_centers, n_axes = centers.shape
    k = min(k, n_centers)
    origin = rough_middle(centers)
    rounding = np.float32((n_axes + 8) * 2.0**-23)
    n_lanes = _LANES * -(-3 * k // _LANES)
    factors = _factors(centers, origin, rounding, n_lanes)
    indices = np.empty((len(points), k), np.int64)
    distances = np.empty((len(points), k))
    tile = max(192, min(2048, _TILE_CELLS // len(factors), -(-len(points) // 4)))

    def search(start: int, stop: int) -> None:
        rows = np.empty((min(tile, stop - start), n_axes), np.float32)
        moved = np.ones((len(rows), n_axes + 1), np.float32)
        products = np.empty((len(rows), len(factors)), np.float32)
        for first in range(start, stop, tile):
            n = min(tile, stop - first)
            here = slice(first, first + n)
            with np.errstate(over="ignore"):
                rows[:n] = points[here]
            _move(rows[:n], origin, moved)
            np.matmul(moved[:n], factors.T, out=products[:n])
            _pick(products, n_lanes, rows[:n], moved, centers, rounding, indices[here], distances[here])

    tiles_per_block = max(1, _BLOCK_WORK // (tile * len(factors) * (n_axes + 16)), len(points) // (tile * _MOST_BLOCKS))
    map_blocks(search, len(points), tile * tiles_per_block)
    return indices, distances


def rough_middle(centers: Floats) -> Floats:
    """Return the median of a few centres, to measure from: a product's rounding grows with the norms."""
    spaced = np.sort(centers[:: max(1, len(centers) // 15)], axis=0)
    return np.asarray(spaced[len(spaced) // 2])


@vector_kernel
def _factors(centers: Floats, origin: Floats, rounding: np.float32, n_lanes: int) -> Floats:
    """Rows (-2c, |c|²), whose product with (x, 1) is at most |x - c|² - |x|² but for rounding that |x| bounds."""
    n_centers, n_axes = centers.shape
    factors = np.zeros((-(-n_centers // n_lanes) * n_lanes, n_axes + 1), np.float32)
    for j in range(n_centers):
        norm = np.float32(0)
        for axis in range(n_axes):
            moved = centers[j, axis] - origin[axis]
            factors[j, axis] = np.float32(-2) * moved
            norm += moved * moved
        factors[j, n_axes] = norm * (1 - 2 * rounding)
    for j in range(n_centers, len(factors)):
        factors[j, n_axes] = 3e38
    return factors


@kernel
def _move(rows: Floats, origin: Floats, moved: Floats) -> None:
    cells, largest = rows.reshape(-1), np.float32(_LARGEST)
    for cell in range(len(cells)):
        cells[cell] = min(max(cells[cell], -largest), largest)
    for i in range(rows.shape[0]):
        for axis in range(rows.shape[1]):
            moved[i, axis] = rows[i, axis] - origin[axis]


@kernel
def _less(a: np.float32, b: np.float32) -> np.float32:
    """One instruction, which `min` is not, since it minds NaN."""
    return a if a < b else b


@vector_kernel
def _pick(
    products: Floats,
    n_lanes: int,
    rows: Floats,
    moved: Floats,
    centers: Floats,
    rounding: np.float32,
    indices: Integers,
    distances: Floats,
) -> None:
    """Fill in each row's nearest centres, measuring only those whose product leaves them a chance.

    The centres are dealt into lanes. The k-th lowest of the lanes' minima bounds the k-th lowest product, and only
    lanes whose minimum is within that bound are searched.
    """
    n_centers, n_axes = centers.shape
    k, depth = indices.shape[1], products.shape[1] // n_lanes
    bounds = products.reshape((len(products), depth, n_lanes))
    lowest, shortlist = np.empty(n_lanes, np.float32), np.empty(depth * n_lanes + 1, np.uint32)
    ordinals, open_lanes = lowest.view(np.int32), np.empty(n_lanes + 1, np.uint32)
    cell = np.empty(1, np.float32)
    bits = cell.view(np.int32)
    for i in range(rows.shape[0]):
        norm = np.float32(0)
        for axis in range(n_axes):
            norm += moved[i, axis] * moved[i, axis]
        for lane in range(n_lanes):
            lowest[lane] = np.inf
        for level in range(0, depth, 4):
            a, b = np.uint64(level), np.uint64(min(level + 1, depth - 1))
            c, d = np.uint64(min(level + 2, depth - 1)), np.uint64(min(level + 3, depth - 1))
            for lane in range(n_lanes):
                low = _less(bounds[i, a, lane], bounds[i, b, lane])
                low = _less(low, _less(bounds[i, c, lane], bounds[i, d, lane]))
                lowest[lane] = _less(lowest[lane], low + norm)
        for lane in range(n_lanes):
            ordinals[lane] = max(ordinals[lane], np.int32(0))

        # Floats from 0 up sort as their bits do, and a minimum of integers runs in SIMD lanes.
        kth = np.int32(0x7F7FFFFF)
        if k == 1:
            for lane in range(n_lanes):
                kth = min(kth, ordinals[lane])
        else:
            for lane in range(n_lanes):
                if ordinals[lane] < kth:
                    rank = np.int32(0)
                    for other in range(n_lanes):
                        rank = np.int32(rank + (ordinals[other] <= ordinals[lane]))
                    kth = ordinals[lane] if rank >= k else kth
        bits[0] = kth
        # The products fall short of the squared distances by less than this allows for.
        reach = (cell[0] + np.float32(12) * rounding * norm + _TINY) * (np.float32(1) + np.float32(12) * rounding)
        limit = reach - norm

        # Listing without branches; an unsigned index needs no check for wrapping around.
        n_open = n_listed = 0
        for lane in range(n_lanes):
            open_lanes[np.uint64(n_open)] = lane
            n_open += lowest[lane] <= reach
        for place in range(n_open):
            own = open_lanes[place]
            for level in range(depth):
                shortlist[np.uint64(n_listed)] = level * n_lanes + own
                n_listed += bounds[i, level, own] <= limit

        for slot in range(k):
            distances[i, slot], indices[i, slot] = np.inf, n_centers
        for place in range(n_listed):
            j = shortlist[place]
            if j >= n_centers:
                continue
            square = np.float32(0)
            for axis in range(n_axes):
                gap = rows[i, axis] - centers[j, axis]
                square += gap * gap
            slot = min(k, place)
            while slot > 0 and (square, j) < (distances[i, slot - 1], indices[i, slot - 1]):
                if slot < k:
                    distances[i, slot], indices[i, slot] = distances[i, slot - 1], indices[i, slot - 1]
                slot -= 1
            if slot < k:
                distances[i, slot], indices[i, slot] = square, j
        for slot in range(k):
            distances[i, slot] = np.sqrt(distances[i, slot])
