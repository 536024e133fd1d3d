"""The array types that the package passes around, and helpers that need no compiler."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = tuple[Array, ...]
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def totals(groups: Integers, weights: Floats) -> Floats:
    """Sum the weights by group. NumPy's annotations take every `bincount` for a count."""
    return np.asarray(np.bincount(groups, weights), np.float64)


def median_present(values: Floats) -> Floats:
    """Return the medians along the first axis, leaving out NaN; 0 where there is nothing else."""
    return np.asarray(np.nanmedian(np.where(np.isnan(values).all(axis=0), 0, values), axis=0))


def as_lines(points: Floats) -> Floats:
    """Return a copy with a line per axis. Turned all at once, a wide table would miss the cache at every cell."""
    lines, step = np.empty(points.shape[::-1], points.dtype), 16 + 4096 * len(points) // (points.size + 1)
    for start in range(0, len(points), step):
        lines[..., start : start + step] = points[start : start + step].T
    return lines


def sorted_axes(points: Floats) -> Floats:
    """Return the table with each axis sorted on its own."""
    lines = as_lines(points)
    lines.sort()
    return lines.T
