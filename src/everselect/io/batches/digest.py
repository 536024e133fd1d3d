"""A digest of rows that depends neither on their order nor on how they are cut into chunks."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Array, Floats
from everselect.geometry.compute import lean_kernel


def sum_of_hashes(values: Floats) -> int:
    """Hash each row, and add the hashes up modulo 2**64. So the digests of parts add up to that of the whole."""
    bits = np.ascontiguousarray(values, np.float64).view(np.uint64)
    bits.flags.writeable = False  # The user's memory may be so, and each kind of array would be compiled for.
    return int(_sum_of_hashes(bits))


@lean_kernel
def _sum_of_hashes(bits: Array) -> np.uint64:
    total, sign, infinity = np.uint64(0), np.uint64(1 << 63), np.uint64(0x7FF << 52)
    for row in bits:
        own = np.uint64(0)
        for j in range(len(row)):
            size = row[j] & ~sign
            # A missing value adds nothing, so a column that is not read does not count. -0.0 is 0.0.
            cell = ((row[j] if size else size) + np.uint64(j + 1)) * np.uint64(0x9E3779B97F4A7C15)
            own += np.uint64(0) if size > infinity else (cell ^ (cell >> np.uint64(32))) * np.uint64(2 * j + 1)
        own = (own ^ (own >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        total += (own ^ (own >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return total
