"""The real rows that a knowledge base keeps: the members' sample and the pending pool, and how both stay bounded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers, Mask

_RECENT_SHARE = 0.2


class Rows(NamedTuple):
    """Rows as values (see `schema`), with their class id, period of arrival and sampling priority.

    A priority is a seeded number in [0, 1), so the rows with the lowest are a uniform sample of any set.
    """

    values: Floats
    labels: Integers
    periods: Integers
    priorities: Floats

    @classmethod
    def none(cls, n_columns: int) -> Rows:
        return cls(np.empty((0, n_columns)), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    def take(self, which: Array) -> Rows:
        return Rows._make(part[which] for part in self)

    def join(self, other: Rows) -> Rows:
        return Rows._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


def rank_in_group(groups: Array, *keys: Array) -> Integers:
    """Return each item's place in its group when sorted by the keys, of which the first decides first."""
    order = np.lexsort((*reversed(keys), groups))
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def bound_sample(rows: Rows, size: int | None) -> Mask:
    """Choose at most `size` rows, shared evenly among the classes, but at least one of each.

    Most of a class's share is a uniform sample of its whole history. The rest is its latest rows, which follow drift.
    """
    if size is None or rows.n_rows <= size:
        return np.ones(rows.n_rows, bool)
    counts = np.bincount(rows.labels)
    ordered = np.sort(counts)
    left_for_larger = (size - (np.cumsum(ordered) - ordered)) // np.arange(len(ordered), 0, -1)
    share = max(1, int(left_for_larger[np.argmax(ordered > left_for_larger)]))
    lasting = rank_in_group(rows.labels, rows.priorities) < share - int(share * _RECENT_SHARE)
    return rank_in_group(rows.labels, ~lasting, -rows.periods, rows.priorities) < share


def bound_pool(rows: Rows, size: int | None) -> Rows:
    """Keep the `size` latest pending rows."""
    if size is None or rows.n_rows <= size:
        return rows
    return rows.take(np.sort(np.lexsort((rows.priorities, -rows.periods))[:size]))
