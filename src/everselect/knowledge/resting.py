"""The cells of a very wide table's resting columns, packed row by row.

A packed row is a bit for each of the table's columns that is not zero, then those values. So sparse counts stay small,
and moving rows about copies none of them. A cell that the batch lacked is infinite, and a row without any is None.
"""

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Array, Floats, Mask

LACKING = np.inf


def pack(cells: Floats) -> Array:
    packed = np.full(len(cells), None)
    for i, row in enumerate(cells):
        is_set = row != 0
        packed[i] = np.packbits(is_set).tobytes() + row[is_set].astype("<f8").tobytes()
    return packed


def unpack(row: bytes, width: int) -> tuple[Mask, Floats]:
    """Return which cells are not zero, and their values."""
    bits = np.frombuffer(row, np.uint8, -(-width // 8))
    return np.unpackbits(bits, count=width).view(bool), np.frombuffer(row, "<f8", offset=len(bits))


def cells_at(packed: Array, width: int, places: Sequence[int]) -> Floats:
    cells, wanted = np.full((len(packed), len(places)), LACKING), np.array(places, np.int64)
    for i, row in enumerate(packed):
        if row is not None:
            cells[i] = _dense(row, width)[wanted]
    return cells


def forget(packed: Array, width: int, places: Sequence[int]) -> Array:
    """Return the rows without their values in these columns."""
    packed, gone = packed.copy(), [place for place in places if place < width]
    for i, row in enumerate(packed):
        if row is not None and (cells := _dense(row, width))[gone].any():
            cells[gone] = 0
            packed[i] = pack(cells[None])[0]
    return packed


def are_whole(packed: Array, width: int) -> bool:
    parts = (unpack(row, width) for row in packed if row is not None)
    return all(np.count_nonzero(is_set) == len(values) for is_set, values in parts)


def _dense(row: bytes, width: int) -> Floats:
    cells, (is_set, values) = np.zeros(width), unpack(row, width)
    cells[is_set] = values
    return cells
