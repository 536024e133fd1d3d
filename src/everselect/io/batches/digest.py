"""Sums of hashes by which a batch is known when it comes again. Those of its parts add up, in any order of rows."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers
from everselect.geometry.compute import lean_kernel
from everselect.knowledge.records import Digest
from everselect.knowledge.schema import Schema, code

N_SHARES = 32  # Column j belongs to share j % N_SHARES.


class Hashes(NamedTuple):
    """The sum over whole rows; and per share of the columns, that over its cells, and that over their labels.

    Cells count to eight digits, since libraries differ in the last digit that they parse.
    """

    rows: int
    cells: Array
    labels: Array

    @classmethod
    def of(cls, values: Floats, label_codes: Integers) -> Hashes:
        values, shares = np.ascontiguousarray(values, np.float64).view(), np.zeros((2, N_SHARES), np.uint64)
        values.flags.writeable = False  # The user's memory may be so, and each kind of array would be compiled for.
        return cls(int(_add_up(values.view(np.uint64), label_codes.astype(np.uint64), *shares)), *shares)

    def plus(self, other: Hashes) -> Hashes:
        return Hashes((self.rows + other.rows) % 2**64, self.cells + other.cells, self.labels + other.labels)

    def digest(self, n_rows: int, schema: Schema, broken: Collection[int] = ()) -> Digest:
        """Leave out the shares with `broken` columns, so that the batch is still known once those are mended."""
        spoilt = {j % N_SHARES for j in broken}
        shares = {
            key: (int(self.cells[share]) >> 32, int(self.labels[share]) >> 32)
            for key, columns in shares_of(schema).items()
            if (share := columns[0] % N_SHARES) not in spoilt
        }
        return Digest(n_rows, f"{n_rows}:{self.rows:016x}", len(set(_hashed(schema)).difference(broken)), shares)


def _hashed(schema: Schema) -> list[int]:
    """Columns that woke later are left out, or a batch would not be known again after that."""
    return [j for j in schema.read if schema.n_first is None or j < schema.n_first]


def shares_of(schema: Schema) -> dict[str, list[int]]:
    """Return each share's columns, under a key that changes when they are no longer read as they were."""
    shares: dict[int, list[int]] = {}
    for j in _hashed(schema):
        shares.setdefault(j % N_SHARES, []).append(j)
    readings = ((own, [schema.columns[j].missing_codes for j in own]) for own in shares.values())
    return {f"{int(code.__wrapped__(repr(reading))) >> 16:x}": reading[0] for reading in readings}


@lean_kernel
def _add_up(bits: Array, label_codes: Array, cells: Array, labels: Array) -> np.uint64:
    """Saved knowledge bases hold these sums, so they must never change."""
    total, sign, infinity = np.uint64(0), np.uint64(1 << 63), np.uint64(0x7FF << 52)
    golden = np.uint64(0x9E3779B97F4A7C15)
    for i in range(len(bits)):
        row, own = bits[i], np.uint64(0)
        for j in range(len(row)):
            size = row[j] & ~sign
            if size > infinity:  # A missing value adds nothing, so a column that is not read does not count.
                continue
            value, place = row[j] if size else size, np.uint64(j + 1)  # -0.0 is 0.0.
            cell = (value + place) * golden
            own += (cell ^ (cell >> np.uint64(32))) * np.uint64(2 * j + 1)
            cell = (((value + np.uint64(1 << 23)) >> np.uint64(24)) + (place << np.uint64(40))) * golden
            cell = (cell ^ (cell >> np.uint64(32))) * golden
            cells[j % N_SHARES] += cell
            labels[j % N_SHARES] += cell * label_codes[i]
        own = (own ^ (own >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        total += (own ^ (own >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return total
