"""The selected columns of a user's table, and back, as scikit-learn expects of a transformer."""

from typing import Any

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Mask
from everselect.io.batches.frames import as_frame
from everselect.io.batches.reading import locate
from everselect.io.batches.sources import is_lazy
from everselect.knowledge.base import KnowledgeBase


def selected_part(kb: KnowledgeBase, X: Any, output: str) -> Any:
    """`output` is the kind of table that scikit-learn will convert the result to."""
    if is_lazy(X):
        from everselect.io.batches.distributed import outline

        names = np.array(getattr(X, "columns", ()), object)
        positions = locate(kb.schema, outline(X), kb.schema.in_table_order(kb.selected))
        selected = X[names[positions].tolist()] if len(names) else X[:, positions]
    else:
        frame = as_frame(X)
        selected = frame.select(locate(kb.schema, frame, kb.schema.in_table_order(kb.selected)))
    if output == "pandas" and hasattr(selected, "to_pandas"):  # scikit-learn cannot convert an Arrow table.
        selected = selected.to_pandas()
    if not kb.schema.named and any(isinstance(name, str) for name in getattr(selected, "columns", ())):
        selected.columns = kb.selected_names  # Taken by position, so named as `get_feature_names_out` says.
    return selected


def put_back(support: Mask, X: Any) -> Array:
    """Return the columns of X at the places that `support` marks, with zeros in the others."""
    given = np.asarray(X)
    if given.ndim != 2 or given.shape[1] != support.sum():
        raise InputError(f"X has a different shape than during fitting: {given.shape}, for {support.sum()} selected.")
    restored = np.zeros((len(given), len(support)), given.dtype if given.dtype.kind in "biuf" else object)
    restored[:, support] = given
    return restored
