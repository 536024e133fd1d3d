"""Columns that restate the label, such as the repair that followed a fault."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from everselect.geometry.arrays import Floats, Integers

_LEAST_ROWS_PER_VALUE = 5
_MOST_NUMBERS_PER_CLASS = 3
_AGREEMENT = 0.95


def find_label_copies(values: Floats, labels: Integers, columns: list[int], texts: Collection[int]) -> list[int]:
    """Return the columns whose few values each name one class, in nearly all rows of nearly all classes."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return []
    found, per_class = [], _MOST_NUMBERS_PER_CLASS if len(sizes) > 2 else 1
    for j in columns:
        most = len(labels) // _LEAST_ROWS_PER_VALUE
        most = most if j in texts else min(most, per_class * len(sizes))
        if len({value for value in values[: 2 * most, j].tolist() if value == value}) > most:
            continue
        distinct, cells = np.unique(values[:, j], return_inverse=True)
        if len(sizes) <= len(distinct) <= most:
            table = np.bincount(cells * len(sizes) + classes, minlength=len(distinct) * len(sizes))
            table = table.reshape(len(distinct), len(sizes))
            named = (table.argmax(axis=1)[cells] == classes) & (table.sum(axis=1)[cells] > 1)
            if np.mean(np.bincount(classes, named) / sizes) >= _AGREEMENT:
                found.append(j)
    if not found or len(sizes) == 2 < len(found):  # Two classes may well differ in several yes-or-no columns.
        return []
    # Where each class is copies of one row, every column that tells anything is such a column.
    rest = np.nan_to_num(values[:, [j for j in columns if j not in found]])
    return found if len(np.unique(rest, axis=0)) > 2 * len(sizes) else []
