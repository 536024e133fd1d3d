"""Faults that show in a column's own values, however few of the batch's rows are of known classes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import LARGEST, Schema
from everselect.quality.changes import FIRM_CLASS, NEARLY_ALL, Comparison
from everselect.quality.reference import Reference

_LEAST_EMPTY = 5
_CHANCE = 1e-4
_FAR_RANGES = 2
_FADED = 0.1
_DONORS = 15
_MIXED = 1 / 3  # Of the spread between the known classes.


def emptied(schema: Schema, known: Rows, values: Floats) -> list[int]:
    """Return the columns that are empty in nearly all rows, which no known class would be by chance."""
    n_empty = np.isnan(values).sum(axis=0)
    columns = np.flatnonzero((n_empty >= max(_LEAST_EMPTY, NEARLY_ALL * len(values))) & ~schema.unread)
    missing = np.isnan(known.values[:, columns])
    share = np.max([missing[known.labels == id].mean(axis=0) for id in np.unique(known.labels)], axis=0)
    return [int(j) for j in columns[(share < 0.5) & (share ** n_empty[columns] <= _CHANCE)]]


def out_of_range(reference: Reference, known: Rows, values: Floats, points: Floats, exempt: Sequence[int]) -> list[int]:
    """Return the number columns that, in rows of several kinds, are far outside all that was seen, stuck or faded.

    In rows of one kind, each could be a new class.
    """
    schema = reference.schema
    numbers = np.setdiff1d(schema.source[schema.numeric], exempt).astype(np.int64)
    old, new = (np.clip(rows[:, numbers], -LARGEST, LARGEST) for rows in (known.values, values))
    low, high = np.fmin.reduce(old), np.fmax.reduce(old)
    reach = _FAR_RANGES * (high - low)
    wild = (((new < low - reach) | (new > high + reach)).mean(axis=0) >= NEARLY_ALL) & (reach > 0)
    usual = np.clip(reference.values[:, numbers], -LARGEST, LARGEST)
    gross, faded = wild | _stuck(reference, numbers, new), _faded(usual, new)
    if faded.any():  # The rows may just be of classes that vary little there.
        donors = reference.donors(points, numbers[gross | faded].tolist(), _DONORS)[0]
        faded &= _faded(usual[donors[:, 0]], new)
        faded[faded] = ~_are_at_home(reference.classes, donors, usual[:, faded], new[:, faded])
    columns = [int(j) for j in numbers[gross | faded]]
    # The other columns must remain the majority, or there is nothing left to judge by.
    if not 1 <= len(columns) <= len(schema.read) / 2:
        return []
    comparison = Comparison(reference, values, points, columns)
    apart = comparison.any_apart(range(len(reference.means)), FIRM_CLASS)
    return columns if apart or _are_mixed(reference, points, columns) else []


def _stuck(reference: Reference, numbers: Integers, new: Floats) -> Mask:
    """Nearly all rows have one value, which is rare in every class, in a column whose values seldom repeat."""
    middle = np.sort(new, axis=0)[len(new) // 2]
    stuck: Mask = (new == middle).mean(axis=0) >= NEARLY_ALL
    for i in np.flatnonzero(stuck):
        old = reference.values[:, numbers[i]]
        shares = np.bincount(reference.classes, old == middle[i]) / np.bincount(reference.classes)
        stuck[i] = shares.max() <= 1 - NEARLY_ALL and len(np.unique(old)) >= max(FIRM_CLASS, len(old) / 10)
    return stuck


def _faded(old: Floats, new: Floats) -> Mask:
    """Measurements still vary, but over a sliver of their range: a dying sensor, or a larger unit."""
    (low, high), (old_low, old_high) = _middle(new), _middle(old)
    n_levels = (np.diff(np.sort(new, axis=0), axis=0) > 0).sum(axis=0)
    return np.asarray((2 * n_levels >= len(new)) & (high > low) & (high - low < _FADED * (old_high - old_low)))


def _are_at_home(classes: Integers, donors: Integers, old: Floats, new: Floats) -> Mask:
    """Nearly all rows could be of a class that lies where they do. Its twin, far off in this column, is just absent."""
    low, high = _middle(new)
    lies_there = (classes == np.unique(classes)[:, None]) @ np.where((low <= old) & (old <= high), 1, -1) > 0
    return np.asarray(lies_there[classes[donors]].any(axis=1).mean(axis=0) >= NEARLY_ALL)


def _middle(values: Floats) -> Floats:
    return np.sort(values, axis=0)[[len(values) // 10, -1 - len(values) // 10]]


def _are_mixed(reference: Reference, points: Floats, without: Sequence[int]) -> bool:
    """Whether, in the other columns, the rows spread like several classes and not like one."""
    weights = reference.weights(without) ** 2
    within, between = np.square(reference.spreads).mean(axis=0) @ weights, reference.means.var(axis=0) @ weights
    excess = reference.clipped(points).var(axis=0) @ weights - within
    return bool(between > within / 4 and excess > _MIXED * between)
