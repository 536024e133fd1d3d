"""From the user's X to a batch, here or on Dask, which is imported only if X needs it."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from everselect.errors import InputError
from everselect.geometry.arrays import Array
from everselect.io.batches.sources import Batch, Chunks, LocalBatch, is_lazy


def open_batch(X: Any, y: Any = None, weights: Any = None) -> Batch:
    if isinstance(X, Batch):
        return X
    if is_lazy(X):
        from everselect.io.batches.distributed import DaskBatch

        return DaskBatch(X, y, weights)
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):  # scikit-learn asks this of a classifier, word for word.
        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, stacklevel=3)
    return LocalBatch(X, *(given.compute() if is_lazy(given) else given for given in (y, weights)))


def open_labels(X: Any, y: Any) -> Mapping[Any, Any] | Batch:
    """Take what `label` is given: labels by key, as a dict or a pandas series, or whole rows with their labels."""
    if y is not None or isinstance(X, Chunks | Batch):
        return open_batch(X, y)
    if not hasattr(X, "items") or getattr(X, "ndim", 1) != 1:
        raise InputError("Give a dict from rows to labels, or a table and its labels.")
    return dict(X.items())


def look_up(table: Array, indices: Any) -> Array:
    """Return `table[indices]`, lazily if the indices are lazy."""
    found: Array = indices.map_blocks(partial(np.take, table), meta=table[:0]) if is_lazy(indices) else table[indices]
    return found
