"""Nearest centres and nearest neighbours.

A float32 matrix product only draws up a shortlist. Distances are then summed directly, so a row's answer depends
neither on the other rows nor on how BLAS rounds. Ties go to the lowest index.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel, map_blocks, vector_kernel

_LANES = 64
_TILE_CELLS = 1 << 17  # A tile of products stays in the second-level cache.
_BLOCK_WORK = 1 << 25
_LARGEST = 1e15  # Keeps float32 squares finite.


def nearest(points: Floats, centers: Floats) -> tuple[Integers, Floats]:
    """Return, per point, the index of the nearest centre and the Euclidean distance to it."""
    indices, distances = neighbors(points, centers, 1)
    return indices[:, 0], distances[:, 0]


def neighbors(points: Floats, centers: Floats, k: int) -> tuple[Integers, Floats]:
    """Return, per point, the indices of the `k` nearest centres and the distances to them, nearest first.

    Both inputs are rounded to float32. There are fewer than `k` columns if there are fewer centres.
    """
    centers = np.clip(centers, -_LARGEST, _LARGEST).astype(np.float32, order="C")
    n_centers, n_axes = centers.shape
    k = min(k, n_centers)
    origin = np.median(centers[:: max(1, n_centers // 15)], axis=0)
    rounding = np.float32((n_axes + 8) * 2.0**-23)
    factors = _factors(centers - origin, rounding)
    indices = np.empty((len(points), k), np.int64)
    distances = np.empty((len(points), k))
    tile = max(96, _TILE_CELLS // len(factors))

    def search(start: int, stop: int) -> None:
        rows = np.array(points[start:stop], np.float32, order="C")
        moved = np.ones((min(tile, len(rows)), n_axes + 1), np.float32)
        products = np.empty((len(moved), len(factors)), np.float32)
        for first in range(0, len(rows), tile):
            part = rows[first : first + tile]
            here = slice(start + first, start + first + len(part))
            _move(part, origin, moved)
            np.matmul(moved[: len(part)], factors.T, out=products[: len(part)])
            _pick(products, part, moved, centers, rounding, indices[here], distances[here])

    with np.errstate(over="ignore"):
        map_blocks(search, len(points), tile * max(1, _BLOCK_WORK // (tile * len(factors) * (n_axes + 16))))
    return indices, distances


def _factors(centers: Floats, rounding: np.float32) -> Floats:
    """Rows (-2c, |c|²), whose product with (x, 1) is at most |x - c|² - |x|² but for rounding that |x| bounds."""
    factors = np.zeros((-(-len(centers) // _LANES) * _LANES, centers.shape[1] + 1), np.float32)
    factors[: len(centers), :-1] = -2 * centers
    factors[: len(centers), -1] = np.einsum("ij,ij->i", centers, centers) * (1 - 2 * rounding)
    factors[len(centers) :, -1] = 3e38
    return factors


@kernel
def _move(rows: Floats, origin: Floats, moved: Floats) -> None:
    for i in range(rows.shape[0]):
        for axis in range(rows.shape[1]):
            rows[i, axis] = min(max(rows[i, axis], np.float32(-_LARGEST)), np.float32(_LARGEST))
            moved[i, axis] = rows[i, axis] - origin[axis]


@vector_kernel
def _pick(
    products: Floats,
    rows: Floats,
    moved: Floats,
    centers: Floats,
    rounding: np.float32,
    indices: Integers,
    distances: Floats,
) -> None:
    """Fill in each row's nearest centres, measuring only those whose product leaves them a chance."""
    n_centers, n_axes = centers.shape
    k = indices.shape[1]
    lowest = np.empty(_LANES, np.float32)
    for i in range(rows.shape[0]):
        bounds, row, found, squares = products[i], rows[i], indices[i], distances[i]
        for lane in range(_LANES):
            lowest[lane] = bounds[lane]
        for first in range(_LANES, len(bounds), _LANES):
            part = bounds[first : first + _LANES]
            for lane in range(_LANES):
                lowest[lane] = part[lane] if part[lane] < lowest[lane] else lowest[lane]
        norm = np.float32(0)
        for axis in range(n_axes):
            norm += moved[i, axis] * moved[i, axis]
        norm *= 1 - 2 * rounding
        for slot in range(k):
            squares[slot], found[slot] = np.inf, n_centers

        # Lanes with low minima go first, so that the limit tightens early and most lanes are skipped.
        limit = np.float32(2e38)
        while True:
            lane, least = 0, lowest[0]
            for other in range(1, _LANES):
                if lowest[other] < least:
                    lane, least = other, lowest[other]
            if not least <= limit:
                break
            lowest[lane] = np.inf
            reach = least if k == 1 else limit
            for sweep in range(2 if k == 1 else 1):
                for j in range(lane, n_centers, _LANES):
                    if bounds[j] > min(reach, limit) or (sweep == 1 and bounds[j] == least):
                        continue
                    square = np.float32(0)
                    for axis in range(n_axes):
                        gap = row[axis] - centers[j, axis]
                        square += gap * gap
                    slot = k
                    while slot and (
                        square < squares[slot - 1] or (square == squares[slot - 1] and j < found[slot - 1])
                    ):
                        if slot < k:
                            squares[slot], found[slot] = squares[slot - 1], found[slot - 1]
                        slot -= 1
                    if slot < k:
                        squares[slot], found[slot] = square, j
                        limit = min(limit, np.float32(squares[k - 1] * (1 + rounding) - norm))
                reach = limit
        for slot in range(k):
            squares[slot] = np.sqrt(squares[slot])
