"""Rows that come in runs: a recording, a day or an individual, whose rows are more alike than those of their class."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.rows import rank_in_group
from everselect.methods.protocol import Members

_BEYOND_CHANCE = 4.5  # A normal score that shuffled rows reach once in 300,000 times.
_LEAST_LEAD = 0.4  # Seven rows in ten. A slighter likeness is better served by the keener test for independent rows.
_MOST_PAIRS = 1000


def in_order(members: Members) -> tuple[Members, Integers]:
    """Return the rows as they were recorded, with each group's together, and where each was before."""
    order = np.lexsort((members.positions, members.periods))
    if (members.groups >= 0).any():
        _, firsts, indices = np.unique(members.groups[order], return_index=True, return_inverse=True)
        starts = np.where(members.groups[order] >= 0, firsts[indices], np.arange(len(order)))
        order = order[np.lexsort((starts, members.periods[order]))]
    if (np.diff(order) == 1).all():
        return members, order
    return members.take(order), order


def come_in_runs(points: Floats, labels: Integers, periods: Integers) -> bool:
    """A sign test: is a row nearer to the next one of its class and period than to the one half their number on?"""
    cells = np.unique(labels * (periods.max(initial=0) + 1) + periods, return_inverse=True)[1]
    order = np.argsort(cells, kind="stable")
    sizes, starts = np.bincount(cells)[cells[order]], np.searchsorted(cells[order], cells[order])
    ranks = np.arange(len(order)) - starts
    rows = np.flatnonzero((ranks + 1 < sizes) & (sizes >= 4))
    rows = rows[:: 1 + len(rows) // _MOST_PAIRS]
    distant = starts[rows] + (ranks[rows] + sizes[rows] // 2) % sizes[rows]
    own, following, other = (points[order[places]] for places in (rows, rows + 1, distant.astype(np.int64)))
    near, far = (np.einsum("ij,ij->i", np.subtract(gaps, own, out=gaps), gaps) for gaps in (following, other))
    return bool(np.sign(far - near).sum() > max(_BEYOND_CHANCE * np.sqrt(len(rows)), _LEAST_LEAD * len(rows)))


def persistence(labels: Integers) -> float:
    """Return how much classes last from row to row: 1 if they never change, and 0 if no more than chance explains."""
    by_chance = np.square(np.bincount(labels) / max(len(labels), 1)).sum()
    excess = (np.sum(labels[1:] == labels[:-1]) / max(len(labels) - 1, 1) - by_chance) / max(1 - by_chance, 1e-9)
    return float(excess) if excess * np.sqrt(len(labels)) > _BEYOND_CHANCE else 0.0


def seldom_change(labels: Integers) -> bool:
    """Unlike `persistence` alone, this also holds of rows that are nearly all of one class."""
    return bool(persistence(labels) > 0.5 or np.count_nonzero(np.diff(labels)) <= len(labels) / 10)


def later_half(labels: Integers, groups: Integers) -> Mask:
    """Mark the later half of each class's rows, in whole groups if it has several.

    Either half, judged by the other, shows what to expect of rows that are yet to come.
    """
    shares = (rank_in_group(labels) + 0.5) / np.bincount(labels)[labels]
    keys = np.column_stack([labels, np.where(groups >= 0, groups, -1 - np.arange(len(groups)))])
    if (groups >= 0).any():
        runs = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        whole = (np.bincount(runs, shares) / np.bincount(runs))[runs] > 0.5
        n_later = np.bincount(labels, whole)
        return np.where(((n_later > 0) & (n_later < np.bincount(labels)))[labels], whole, shares > 0.5)
    return np.asarray(shares > 0.5)
