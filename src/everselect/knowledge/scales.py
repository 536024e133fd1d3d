"""The scale that a number column takes from its first values, and the rounding errors that are no difference.

Such errors, or *dust*, part 0.1 + 0.2 from 0.3, and 0.3 from itself after a trip through float32. They matter only in a
column of a few values, where any other value would look like news. A column that varies is left alone, however small
its variation is beside its size.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask, sorted_axes

LARGEST = 1e300  # Differences of values up to this stay finite.

_BLOCK_CELLS = 1 << 18
_STRAY_RANGES = 1e4
_MOST_SPELLINGS = 24  # A column with more different values varies.
_DOUBLE = 2.0**-46  # Some dozens of rounding errors, or the fifteen digits that a spreadsheet keeps.
_SINGLE = 2.0**-21
_SINGLE_UP_TO = 1e5  # Beyond this, a few steps of float32 are a difference that people measure.


class Scale(NamedTuple):
    """A column's range and median; and if it has only a few values, not all whole, those `levels` without dust."""

    low: float
    high: float
    median: float
    levels: tuple[float, ...]


def sorted_columns(values: Floats, columns: list[int]) -> Iterator[tuple[list[int], Floats, Integers]]:
    """Yield some of the columns at a time, a line of sorted values for each, and how many precede its missing ones."""
    step = max(1, _BLOCK_CELLS // len(values))
    for block in (columns[first : first + step] for first in range(0, len(columns), step)):
        lines = sorted_axes(values.take(block, axis=1).clip(-LARGEST, LARGEST)).T
        yield block, lines, np.count_nonzero(lines == lines, axis=1)


def scales(values: Floats, columns: list[int]) -> Iterator[Scale]:
    """Yield each column's scale. The range leaves out strays so far off that the rest would round to one value."""
    for _, lines, sizes in sorted_columns(values, columns):
        each, trim = np.arange(len(lines)), (sizes + 90) // 100
        low, high = lines[each, trim], lines[each, sizes - 1 - trim]
        with np.errstate(over="ignore"):
            reach = np.where(high > low, _STRAY_RANGES * (high - low), np.inf)
        first = np.count_nonzero(lines < (low - reach)[:, None], axis=1)
        last = np.count_nonzero(lines <= (high + reach)[:, None], axis=1) - 1
        medians = (lines[each, (sizes - 1) // 2] + lines[each, sizes // 2]) / 2
        has_few = np.count_nonzero(lines[:, 1:] > lines[:, :-1], axis=1) < np.minimum(_MOST_SPELLINGS, sizes / 2)
        has_few[has_few] = _may_have_dust(lines[has_few])
        for i, (least, most, median) in enumerate(np.c_[lines[each, first], lines[each, last], medians].tolist()):
            levels = _levels(lines[i, : sizes[i]]) if has_few[i] else ()
            yield Scale(min(levels, default=least), max(levels, default=most), median, levels)


def _may_have_dust(lines: Floats) -> Mask:
    """Whole numbers gather none, and a column with values that stand alone is a sparse measurement."""
    with np.errstate(invalid="ignore"):
        rises = np.diff(lines, axis=1, append=np.inf) > _SINGLE * np.maximum(np.abs(lines), 1)
    return np.asarray((np.floor(lines) < lines).any(axis=1) & ~(rises[:, 1:] & rises[:, :-1]).any(axis=1))


def _levels(cells: Floats) -> tuple[float, ...]:
    """Return the commonest spelling of each value."""
    distinct, counts = np.unique(cells, return_counts=True)
    levels: list[float] = []
    for value in distinct[np.argsort(-counts, kind="stable")].tolist():
        if not is_dust(np.full(len(levels), value), np.array(levels)).any():
            levels.append(value)
    return tuple(levels)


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
