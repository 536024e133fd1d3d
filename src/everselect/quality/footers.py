"""Rows that are no records: the note or the totals under a table, and empty lines."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Mask

_RARE = 0.02
_FEW = 3
_LEAST_ROWS = 20


def find_footers(values: Floats, is_number: Mask) -> Mask:
    """Take rows in their order, in the columns that are read. Many rows with hardly a value are data after all."""
    present = ~np.isnan(values)
    filled, is_number = present.sum(axis=1), is_number & present.any(axis=0)
    usual = np.median(filled)
    most = usual // 2 if is_number.sum() >= 2 else int(usual >= 3)
    found: Mask = ~present[:, is_number].any(axis=1) & (filled <= most)
    if len(values) < _LEAST_ROWS or usual < 2 or found.sum() > max(_FEW, _RARE * len(values)):
        return np.zeros(len(values), bool)

    last = np.flatnonzero(~found)[-1]
    stated = is_number & present[last]
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.nansum(values[:last, stated], axis=0)
        if np.count_nonzero(totals) >= 2 and np.allclose(values[last, stated], totals, rtol=1e-3, atol=0):
            found[last] = True
    return found
