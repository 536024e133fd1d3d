"""Summaries of a sample's axes that copies of a row and stray values do not upset."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask, as_lines, sorted_axes
from everselect.geometry.compute import lean_kernel, map_blocks

_BLOCK_CELLS = 1 << 17


class Distinct(NamedTuple):
    """The first of each set of equal rows, in order; for every row, which of those it equals; and their counts."""

    firsts: Integers
    copy_of: Integers
    counts: Integers


def distinct(points: Floats, labels: Integers | None = None) -> Distinct:
    """Find the rows that are equal, in label too if labels are given."""
    keys = hashes(points) if labels is None else hashes(points) + labels.astype(np.uint64)
    _, firsts, copy_of, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(firsts)
    return Distinct(firsts[order], np.argsort(order)[copy_of], counts[order])


def rows_at(points: Floats, places: Integers) -> Floats:
    """Return the rows at these rising places, without a copy if that is all of them."""
    return points if len(places) == len(points) else points[places]


def hashes(points: Floats) -> Integers:
    """Return a number per row, which only equal rows share."""
    found = np.empty(len(points), np.uint64)
    _hash_rows(np.ascontiguousarray(points, np.float64).view(np.uint64), found)
    return found


@lean_kernel
def _hash_rows(bits: Integers, found: Integers) -> None:
    """Each cell is scrambled with its axis, as in SplitMix64, and on its own, so that several can be at once."""
    for i in range(len(bits)):
        total = np.uint64(0)
        for axis in range(bits.shape[1]):
            mixed = bits[i, axis] + np.uint64(axis + 1) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += mixed ^ (mixed >> np.uint64(31))
        found[i] = total


class Extent(NamedTuple):
    """Per axis: the range without stray values, the median, and whether nearly all rows share that one value."""

    low: Floats
    high: Floats
    median: Floats
    flat: Mask
    two_valued: Mask

    @property
    def span(self) -> Floats:
        return self.high - self.low


def extent(*tables: Floats) -> Extent:
    """Measure tables without gaps as one. The range reaches at most half its core beyond the outermost 0.5% of rows."""
    n_rows = sum(map(len, tables))
    trim = (n_rows + 190) // 200

    def ranked(start: int, stop: int) -> Floats:
        ordered = sorted_axes(np.concatenate([table[:, start:stop] for table in tables]))
        has_third = ((ordered > ordered[0]) & (ordered < ordered[-1])).any(axis=0)
        return np.vstack([ordered[[0, trim, n_rows // 2, -1 - trim, -1]], has_third])

    blocks = map_blocks(ranked, tables[0].shape[1], 1 + _BLOCK_CELLS // n_rows)
    least, low, median, high, most, has_third = np.hstack(blocks)
    slack = np.where(high > low, (high - low) / 2, np.inf)
    return Extent(np.maximum(least, low - slack), np.minimum(most, high + slack), median, high == low, has_third == 0)


def asinh(values: Floats) -> Floats:
    """Return NumPy's `arcsinh` but for rounding near 0, in a fraction of its time."""
    sizes = np.abs(values)
    near = np.minimum(sizes, 1e9)  # From there on, the root is the size itself, whose square might overflow.
    sizes += np.maximum(np.sqrt(near * near + 1), sizes)
    return np.asarray(np.copysign(np.log(sizes, out=sizes), values, out=sizes))


def golden_sequence(length: int) -> Floats:
    """Spread numbers over [0, 1) by the golden ratio: a fixed step could hit just one of some alternating classes."""
    return np.arange(length) * 0.6180339887 % 1


def scattered(n_rows: int, most: int) -> Integers:
    """Pick at most so many rows, evenly."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.flatnonzero(np.bincount((golden_sequence(most) * n_rows).astype(np.int64)))


def group_means(points: Floats, groups: Integers, n_groups: int = 0, weights: Floats | None = None) -> Floats:
    """Return the mean of each group, counted from 0; zeros for an empty one."""
    sizes = np.bincount(groups, weights, n_groups)
    return group_sums(points, groups, len(sizes), (1 if weights is None else weights) / sizes[groups])


def group_sums(points: Floats, groups: Integers, n_groups: int, weights: Floats) -> Floats:
    """Return the weighted sum of each group's rows."""
    sums = np.zeros((n_groups, math.prod(points.shape[1:])), points.dtype)
    rows = np.ascontiguousarray(points).reshape(len(points), sums.shape[1])
    _add_up(rows, groups.astype(np.int64, copy=False), weights.astype(points.dtype), sums)
    return sums.reshape(n_groups, *points.shape[1:])


@lean_kernel
def _add_up(points: Floats, groups: Integers, shares: Floats, totals: Floats) -> None:
    for i in range(len(points)):
        group, share = groups[i], shares[i]
        for axis in range(points.shape[1]):
            totals[group, axis] += share * points[i, axis]


def group_medians(values: Floats, groups: Integers) -> Floats:
    """Return the median row of each group, counted from 0. None is empty."""
    small = groups.astype(np.min_scalar_type(len(groups)))  # Short integers are sorted in linear time.
    lines, ends = as_lines(values[np.argsort(small, kind="stable")]), np.cumsum(np.bincount(groups))
    starts = np.append(0, ends[:-1])
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        lines[..., start:end].sort()
    return np.array(lines[..., (starts + ends - 1) // 2].T, order="C")


def class_residuals(points: Floats, labels: Integers) -> Floats:
    """Return each row's offset from the mean of its class."""
    means = group_means(points, labels).take(labels, axis=0)
    return np.subtract(points, means, out=means)


def standardized(points: Floats) -> Floats:
    """Centre each axis and scale it to length 1, so that products of axes are correlations. Constant axes become 0."""
    centred = points - points[0]
    centred -= centred.mean(axis=0)
    centred /= np.maximum(np.sqrt(np.einsum("ij,ij->j", centred, centred)), 1e-20)
    return np.asarray(centred)


def fill_gaps(points: Floats, groups: Integers | None = None) -> Floats:
    """Replace NaN by the median of the row's group, or failing that of all rows."""
    gaps = np.isnan(points)
    if not gaps.any():
        return points
    axes = np.flatnonzero(gaps.any(axis=0))
    filled = points.copy()
    parts = [] if groups is None else [np.flatnonzero(groups == group) for group in np.unique(groups)]
    for rows in [*parts, np.arange(len(points))]:
        block = filled[np.ix_(rows, axes)]
        n_present = (~np.isnan(block)).sum(axis=0)
        medians = sorted_axes(block)[np.maximum(n_present - 1, 0) // 2, np.arange(len(axes))]
        filled[np.ix_(rows, axes)] = np.where(np.isnan(block), medians, block)
    return np.nan_to_num(filled, copy=False)


def class_evidence(total: Floats, within: Floats, n_rows: int, n_classes: int) -> Floats:
    """Return, as a normal score, how surely each axis's mean depends on the class, from its two variances."""
    if n_classes < 2 or n_rows <= n_classes:
        return np.zeros(len(total))
    total, within = total.astype(np.float64), within.astype(np.float64)
    between, residual = n_classes - 1, n_rows - n_classes
    f = (np.maximum(total - within, 0) / between) / (np.maximum(within, 1e-9 * total + 1e-30) / residual)
    # Paulson's approximation to the F distribution
    a, b = 2 / (9 * between), 2 / (9 * residual)
    return np.asarray(((1 - b) * np.cbrt(f) - (1 - a)) / np.sqrt(a + b * np.cbrt(f) ** 2))
