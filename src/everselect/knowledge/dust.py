"""Rounding dust: 0.1 + 0.2 is 0.3, and so is 0.3 after a trip through float32.

Dust matters only beside a value that many rows share, where any other value would look like news. Columns that vary
are left alone, however small their variation is beside their size.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Mask

_DOUBLE = 2.0**-46  # Some dozens of rounding errors, or the fifteen digits that a spreadsheet keeps.
_SINGLE = 2.0**-21
_SINGLE_UP_TO = 1e5  # Beyond this, a few steps of float32 are a difference that people measure.
_MOST_SPELLINGS = 8  # More ways than these to spell one value in float32's precision are noise, and no dust.
_MOST_LEVELS = 12
_LEAST_ON_LEVELS = 0.9


def is_dust(values: Floats, levels: Floats | float) -> Mask:
    """Tell which values differ from their level by no more than rounding."""
    with np.errstate(over="ignore", invalid="ignore"):
        gaps, sizes = np.abs(values - levels), np.abs(levels)
        found: Mask = (gaps > 0) & (gaps <= _SINGLE * np.where(sizes == 0, 1, sizes))
        if found.any():
            value, level = values[found], np.broadcast_to(levels, values.shape)[found]
            whole = value == np.round(value), level == np.round(level)
            cast = (value == level.astype(np.float32)) | ((level == value.astype(np.float32)) & ~whole[1])
            rounded = (gaps[found] <= _DOUBLE * np.abs(level)) | (np.abs(level) < _SINGLE_UP_TO) | cast
            # What is left when two numbers cancel has only a few binary digits, unlike a reading in a small unit.
            cancelled = (np.frexp(value)[0] * 64 % 1 == 0) | (np.abs(value) < _DOUBLE / 16)
            found[found] = np.where(level == 0, cancelled, rounded & ~(whole[0] & whole[1]))
    return found


def find_levels(values: Floats) -> tuple[tuple[float, ...], Floats]:
    """Return the few values on which nearly all rows of a column sit, if any, and the column without their dust."""
    distinct, counts = np.unique(values, return_counts=True)
    if np.sort(counts)[-_MOST_LEVELS * _MOST_SPELLINGS :].sum() < _LEAST_ON_LEVELS * len(values):
        return (), values
    # Whole numbers seldom gather dust, and a table of counts would have thousands of levels to check in every row.
    majority = distinct[2 * counts > len(values)].tolist()
    if not (distinct % 1).any():
        return tuple(majority), values
    commonest = np.argsort(-counts, kind="stable")[: _MOST_LEVELS * _MOST_SPELLINGS]
    if counts[commonest[:_MOST_LEVELS]].sum() < len(values) / 2:
        return (), values
    levels: list[float] = []
    cleaned, taken, n_on_levels = distinct.copy(), np.zeros(len(distinct), bool), 0
    for i in commonest[counts[commonest] > 1]:
        if len(levels) < _MOST_LEVELS and not taken[i]:
            own = is_dust(distinct, distinct[i]) & ~taken
            if own.sum() >= _MOST_SPELLINGS and np.ptp(distinct[own]) > 2 * _DOUBLE * max(abs(distinct[i]), 1):
                return (), values
            own[i] = True
            cleaned[own], taken[own], n_on_levels = distinct[i], True, n_on_levels + counts[own].sum()
            levels.append(float(distinct[i]))
    if n_on_levels < _LEAST_ON_LEVELS * len(values):
        return (), values
    return tuple(levels), cleaned[np.searchsorted(distinct, values)]
