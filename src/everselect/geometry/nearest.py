"""Nearest centres and nearest neighbours.

A float32 matrix product only draws up a shortlist. Distances are then summed directly, so a row's answer depends
neither on the other rows nor on how BLAS rounds. Ties go to the lowest index.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Arrays, Floats, Integers, sorted_axes
from everselect.geometry.compute import lean_kernel, map_blocks

_LANES = 64
_TILE_CELLS = 1 << 20  # A tile of products stays in the cache.
_LEAST_TILE_WORK = 1 << 22
_BLOCK_WORK = 1 << 24
_MOST_BLOCKS = 128
_LARGEST = np.float32(1e15)  # Keeps float32 squares finite.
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
    with np.errstate(over="ignore"):
        centers = np.array(centers, np.float32, order="C")
    n_centers, n_axes = centers.shape
    k = min(k, n_centers)
    origin = np.minimum(np.maximum(rough_middle(centers), -_LARGEST), _LARGEST)
    rounding = np.float32((n_axes + 8) * 2.0**-23)
    n_lanes = _LANES * -(-3 * k // _LANES)
    factors = _factors(centers, origin, rounding, n_lanes)
    indices = np.empty((len(points), k), np.int64)
    distances = np.empty((len(points), k))
    tile = max(
        192,
        _LEAST_TILE_WORK // (len(factors) * (n_axes + 16)),
        min(2048, _TILE_CELLS // len(factors), -(-len(points) // 4)),
    )

    def search(start: int, stop: int) -> None:
        rows = np.empty((min(tile, stop - start), n_axes), np.float32)
        moved, norms = np.ones((len(rows), n_axes + 1), np.float32), np.empty(len(rows), np.float32)
        products = np.empty((len(rows), len(factors)), np.float32)
        bounds, lowest = products.reshape(len(rows), -1, n_lanes), np.empty(n_lanes + 1, np.float32)
        room = norms, lowest, lowest.view(np.int32), np.empty((2, len(factors) + 1), np.uint32)
        for first in range(start, stop, tile):
            n = min(tile, stop - first)
            here = slice(first, first + n)
            with np.errstate(over="ignore"):
                rows[:n] = points[here]
            _move(rows[:n], origin, moved, np.float32(1), norms)
            np.matmul(moved[:n], factors.T, out=products[:n])
            _pick(bounds, rows[:n], centers, rounding, indices[here], distances[here], room)

    tiles_per_block = max(1, _BLOCK_WORK // (tile * len(factors) * (n_axes + 16)), len(points) // (tile * _MOST_BLOCKS))
    map_blocks(search, len(points), tile * tiles_per_block)
    return indices, distances


def rough_distances(points: Floats, cloud: Floats) -> Floats:
    """Return each point's distance to the nearest row of the cloud, from the product alone. Both are float32.

    It is the faster for a small cloud, but a distance below a thousandth of the cloud's width is lost in rounding.
    """
    middle = rough_middle(cloud)
    points, cloud = points - middle, cloud - middle
    factors = np.column_stack([-2 * cloud, np.einsum("ij,ij->i", cloud, cloud)])
    lines = np.vstack([points.T, np.ones(len(points), np.float32)])

    def least(start: int, stop: int) -> Floats:
        return np.asarray((factors @ lines[:, start:stop]).min(axis=0))

    squares = np.concatenate(map_blocks(least, len(points), max(256, _TILE_CELLS // 8 // len(cloud))))
    return np.asarray(np.sqrt(np.maximum(squares + np.einsum("ij,ij->i", points, points), 0)), np.float64)


def rough_middle(centers: Floats) -> Floats:
    """Return the median of a few centres, to measure from: a product's rounding grows with the norms."""
    spaced = sorted_axes(centers[:: max(1, len(centers) // 15)])
    return np.array(spaced[len(spaced) // 2])


@lean_kernel
def _move(rows: Floats, origin: Floats, moved: Floats, scale: np.float32, norms: Floats) -> None:
    """Clip the rows, and fill in their offsets from the origin times `scale`, and the offsets' squared lengths."""
    for i in range(rows.shape[0]):
        norm = np.float32(0)
        for axis in range(rows.shape[1]):
            value = rows[i, axis]
            value = value if value < _LARGEST else _LARGEST
            value = rows[i, axis] = value if value > -_LARGEST else -_LARGEST
            offset = value - origin[axis]
            moved[i, axis] = scale * offset
            norm += offset * offset
        norms[i] = norm


def _factors(centers: Floats, origin: Floats, rounding: np.float32, n_lanes: int) -> Floats:
    """Rows (-2c, |c|²), whose product with (x, 1) is at most |x - c|² - |x|² but for rounding that |x| bounds."""
    n_centers, n_axes = centers.shape
    factors = np.zeros((-(-n_centers // n_lanes) * n_lanes, n_axes + 1), np.float32)
    norms = np.full(len(factors), 3e38, np.float32)
    _move(centers, origin, factors, np.float32(-2), norms)
    factors[:, -1] = norms * (1 - 2 * rounding)
    return factors


@lean_kernel
def _pick(
    bounds: Floats,
    rows: Floats,
    centers: Floats,
    rounding: np.float32,
    indices: Integers,
    distances: Floats,
    room: Arrays,
) -> None:
    """Fill in each row's nearest centres, measuring only those whose product leaves them a chance.

    The centres are dealt into lanes. The k-th lowest of the lanes' minima bounds the k-th lowest product, and only
    lanes whose minimum is within that bound are searched. `ordinals` are the bits of `lowest`, and `lists` has a
    line for the open lanes and one for the shortlist.
    """
    norms, lowest, ordinals, lists = room
    n_centers, n_axes = centers.shape
    k, depth, n_lanes = indices.shape[1], bounds.shape[1], bounds.shape[2]
    for i in range(rows.shape[0]):
        norm = norms[i]
        for lane in range(n_lanes):
            lowest[lane] = np.inf
        for level in range(0, depth, 4):
            a = np.uint64(level)
            b = a + np.uint64(level + 1 < depth)
            c = b + np.uint64(level + 2 < depth)
            d = c + np.uint64(level + 3 < depth)
            for lane in range(n_lanes):
                # Each choice is one instruction, which `min` is not, since it minds NaN.
                one, two, three, four = bounds[i, a, lane], bounds[i, b, lane], bounds[i, c, lane], bounds[i, d, lane]
                one, three = one if one < two else two, three if three < four else four
                low, least = (one if one < three else three) + norm, lowest[lane]
                lowest[lane] = low if low < least else least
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
        ordinals[n_lanes] = kth
        # The products fall short of the squared distances by less than this allows for.
        slack = np.float32(12) * rounding
        reach = (lowest[n_lanes] + slack * norm + _TINY) * (np.float32(1) + slack)
        limit = reach - norm

        # Listing without branches; an unsigned index needs no check for wrapping around.
        n_open = n_listed = 0
        for lane in range(n_lanes):
            lists[0, np.uint64(n_open)] = lane
            n_open += lowest[lane] <= reach
        for place in range(n_open):
            own = lists[0, place]
            for level in range(depth):
                lists[1, np.uint64(n_listed)] = level * n_lanes + own
                n_listed += bounds[i, level, own] <= limit

        for slot in range(k):
            distances[i, slot], indices[i, slot] = np.inf, n_centers
        for place in range(n_listed):
            j = lists[1, place]
            if j >= n_centers:
                continue
            square = np.float32(0)
            for axis in range(n_axes):
                gap = rows[i, axis] - centers[j, axis]
                square += gap * gap
            slot = min(k, place)
            while slot > 0 and square <= distances[i, slot - 1]:
                if square == distances[i, slot - 1] and j > indices[i, slot - 1]:
                    break
                if slot < k:
                    distances[i, slot], indices[i, slot] = distances[i, slot - 1], indices[i, slot - 1]
                slot -= 1
            if slot < k:
                distances[i, slot], indices[i, slot] = square, j
        for slot in range(k):
            distances[i, slot] = np.sqrt(distances[i, slot])
