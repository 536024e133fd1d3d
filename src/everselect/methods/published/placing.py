"""The centre of least scaled distance.

A float32 matrix product gives a floor under every scaled square, which rules out most centres. The others are summed
in float64, axis by axis, so the answers are those of measuring every pair, also on the edge of a ball.
"""

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel, map_blocks
from everselect.geometry.nearest import rough_middle

_BLOCK_ROWS = 256
# Clipping to these keeps float32 finite, and can only lower a floor.
_LARGEST_VALUE = 1e6
_LARGEST_SCALE = 1e18
_UNDERFLOW = 1e-12  # More than float32 can lose near 0, at the largest scale.


def least_scaled(points: Floats, centers: Floats, scales: Floats) -> tuple[Integers, Floats]:
    """Return, per point, the centre with the least squared distance times scale, the first on a tie, and that value."""
    points, centers, scales = (np.require(part, np.float64, ["C", "W"]) for part in (points, centers, scales))
    # The product of (x, |x|², 1) and (-2c, 1, |c|²) is |x - c|².
    origin = rough_middle(centers).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
    left, right = _lift(points, origin), _lift(centers, origin)
    right = np.hstack([-2 * right[:, :-2], right[:, [-1, -2]]])
    right *= np.minimum(scales, _LARGEST_SCALE).astype(np.float32)[:, None]
    best, least = np.empty(len(points), np.int64), np.empty(len(points))

    def search(start: int, stop: int) -> None:
        rows, floors = slice(start, stop), left[start:stop] @ right.T
        _settle(floors, floors.argmin(axis=1), points[rows], centers, scales, best[rows], least[rows])

    map_blocks(search, len(points), _BLOCK_ROWS)
    return best, least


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
def _settle(
    floors: Floats, guesses: Integers, points: Floats, centers: Floats, scales: Floats, best: Integers, least: Floats
) -> None:
    """Measure each row against the centres whose floor gives them a chance to beat its guess."""
    for row, guess in enumerate(guesses):
        best[row], least[row] = guess, _square(points, row, centers, guess) * scales[guess]
        bound, n_open = np.float32(min(least[row] + _UNDERFLOW, 3e38)), 0
        for j in range(len(centers)):  # Counting runs in SIMD lanes, and mostly finds the guess alone.
            n_open += floors[row, j] <= bound
        for j in range(len(centers) if n_open > 1 else 0):
            if floors[row, j] <= bound:
                value = _square(points, row, centers, j) * scales[j]
                if value < least[row] or (value == least[row] and j < best[row]):
                    best[row], least[row] = j, value
