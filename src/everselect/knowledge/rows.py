"""The real rows that a knowledge base keeps, how they stay bounded, and how they differ from earlier ones."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers, Mask
from everselect.knowledge.classes import UNKNOWN

FIRST_SUMMARY = -2
_RECENT_SHARE = 0.2


class Source(IntEnum):
    """Where a row's label came from: the method, a person, a person's label on a row like it, or a summary."""

    INFERRED = 0
    GIVEN = 1
    PROPAGATED = 2
    SUMMARY = 3


class Rows(NamedTuple):
    """Rows as parallel arrays. A row's address is its period and its position.

    The position is -1 in a file of format 1, and `FIRST_SUMMARY` - n for a row drawn from the n-th absorbed summary.
    An unmeasured cell, unlike a missing one, says nothing about its row. It is NaN once it is stored.
    """

    values: Floats  # By row and column id; see `schema`.
    labels: Integers  # Class ids, or `UNKNOWN`.
    periods: Integers
    positions: Integers  # In the period's batch, from 0.
    priorities: Floats  # Seeded, in [0, 1). The rows with the lowest are a uniform sample of any set.
    groups: Floats  # The `code` of the row's group, or NaN.
    ids: Array  # The user's id as text, or None.
    sources: Integers  # The `Source` of the label.
    unmeasured: Mask  # By row and column id: the column was broken or not read.
    doubts: Integers  # The number of the doubt that the row is part of, or 0.
    weights: Floats  # The user's `sample_weight`: above 0, and 1 where none was given. Only the ratios matter.
    resting: Array  # The cells of the columns that rested when the row came, as `resting.pack` gives them, or None.

    @classmethod
    def of(cls, values: Floats, periods: Integers, priorities: Floats) -> Rows:
        """Return rows of which nothing else is known."""
        n = len(values)
        return cls(
            values=values,
            labels=np.full(n, UNKNOWN),
            periods=periods,
            positions=np.full(n, -1),
            priorities=priorities,
            groups=np.full(n, np.nan),
            ids=np.full(n, None),
            sources=np.full(n, Source.INFERRED, np.int8),
            unmeasured=np.zeros(values.shape, bool),
            doubts=np.zeros(n, np.int64),
            weights=np.ones(n),
            resting=np.full(n, None),
        )

    @classmethod
    def none(cls, n_columns: int) -> Rows:
        return cls.of(np.empty((0, n_columns)), np.empty(0, np.int64), np.empty(0))

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def drawn(self) -> Mask:
        """Which rows were made up from a summary's balls. They are never asked about, shown or passed on."""
        return self.positions <= FIRST_SUMMARY

    def take(self, which: Array | slice) -> Rows:
        is_all = isinstance(which, np.ndarray) and which.dtype == bool and which.all()
        return self if is_all else Rows._make(part[which] for part in self)

    def join(self, other: Rows) -> Rows:
        if not other.n_rows:
            return self
        return Rows._make(np.concatenate(pair) for pair in zip(self, other, strict=True))

    def measured(self) -> Rows:
        """Blank whatever was imputed."""
        return self._replace(values=np.where(self.unmeasured, np.nan, self.values)) if self.unmeasured.any() else self

    def without(self, columns: Sequence[int]) -> Rows:
        """Make these columns unmeasured."""
        return self._replace(unmeasured=self.unmeasured | np.isin(np.arange(self.values.shape[1]), columns)).measured()

    def with_columns(self, n_columns: int) -> Rows:
        """Keep the first columns, or add unmeasured ones."""
        if (n_more := n_columns - self.values.shape[1]) <= 0:
            return self._replace(values=self.values[:, :n_columns], unmeasured=self.unmeasured[:, :n_columns])
        padding = (0, 0), (0, n_more)
        values = np.pad(self.values, padding, constant_values=np.nan)
        return self._replace(values=values, unmeasured=np.pad(self.unmeasured, padding, constant_values=True))


def rank_in_group(groups: Array, *keys: Array) -> Integers:
    """Return each item's place in its group when sorted by the keys, of which the first decides first."""
    if groups.dtype.kind == "i" and np.abs(groups).max(initial=0) < 2**15:
        groups = groups.astype(np.int16)  # Short integers are sorted in linear time.
    order = np.lexsort((*reversed(keys), groups))
    ranks = np.empty(len(groups), np.int64)
    ordered, places = groups[order], np.arange(len(groups))
    ranks[order] = places - np.maximum.accumulate(places * (ordered != np.roll(ordered, 1)))
    return ranks


def bound_sample(rows: Rows, size: int | None) -> Mask:
    """Choose at most `size` rows, shared evenly among the classes, but at least one of each.

    Most of a class's share is its rows with a given label, then those from a summary, then a uniform sample of its
    whole history. The rest is its latest real rows, which follow drift. A tenth is open to a summary's in any case.
    """
    if size is None or rows.n_rows <= size:
        return np.ones(rows.n_rows, bool)
    counts = np.bincount(rows.labels)
    ordered = np.sort(counts)
    left_for_larger = (size - (np.cumsum(ordered) - ordered)) // np.arange(len(ordered), 0, -1)
    share = max(1, int(left_for_larger[np.argmax(ordered > left_for_larger)]))
    reserved = rows.drawn & (rank_in_group(rows.labels, ~rows.drawn, rows.priorities) < share // 10)
    claims = np.select([reserved, rows.sources == Source.GIVEN, rows.drawn], [0, 1, 2], 3)
    lasting = rank_in_group(rows.labels, claims, rows.priorities) < share - int(share * _RECENT_SHARE)
    return rank_in_group(rows.labels, ~lasting, rows.drawn, -rows.periods, rows.priorities) < share


class Patch(NamedTuple):
    """Some columns of one field of `Rows`, as they were. A field with one value per row has only column 0."""

    columns: Integers
    cells: Array


class RowChanges(NamedTuple):
    """`places` finds each earlier row among the later rows followed by the `dropped` ones. `patches` are by field."""

    places: Integers
    dropped: Rows
    patches: dict[str, Patch]

    @classmethod
    def between(cls, earlier: Rows, later: Rows) -> RowChanges:
        here, there = shared_rows(earlier, later)
        places = np.full(earlier.n_rows, -1, np.int32)
        places[here] = there
        gone = places < 0
        places[gone] = later.n_rows + np.arange(gone.sum())
        unpatched = cls(places, earlier.take(gone), {})
        patches = {}
        for name, *pair in zip(Rows._fields, earlier, unpatched.restore(later), strict=True):
            was, now = map(_as_table, pair)
            same = was == now
            if was.dtype.kind == "f":
                same |= np.isnan(was) & np.isnan(now)
            if not same.all():
                columns = np.flatnonzero(~same.all(axis=0))
                patches[name] = Patch(columns, was[:, columns])
        return unpatched._replace(patches=patches)

    def restore(self, later: Rows) -> Rows:
        rows = later.with_columns(self.dropped.values.shape[1]).join(self.dropped).take(self.places)
        for name, patch in self.patches.items():
            _as_table(getattr(rows, name))[:, patch.columns] = patch.cells
        return rows


def shared_rows(first: Rows, second: Rows) -> tuple[Integers, Integers]:
    """Return where the rows that both have are in each."""
    return np.intersect1d(_keys(first), _keys(second), return_indices=True)[1:]


def _keys(rows: Rows) -> Array:
    """A row without a position is known by its priority."""
    return np.asarray(rows.periods * 2.0**32 + np.where(rows.positions < 0, rows.priorities * 2.0**32, rows.positions))


def _as_table(array: Array) -> Array:
    return array[:, None] if array.ndim == 1 else array
