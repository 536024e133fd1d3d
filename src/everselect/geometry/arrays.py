"""The array types that the package passes around."""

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
