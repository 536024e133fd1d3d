"""Columns that follow time, and not the classes: clocks, serial numbers and calendars."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.statistics import group_means
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import LARGEST, Schema

_LEAST_ROWS = 30
_LEAST_STEPS = 35  # Independent draws take so many short steps without a shorter one once in a million times.
_MOST_CLOCKS = 4
_LONGEST_TAILS = 2.5  # The middle 96% over the middle half: 1.92 if values are spread evenly, and 3.04 if normally.
_UNIX = 1.1e9, 2.2e9  # Seconds, from 2004 to 2039.
_SHORTEST_SECONDS = 30
_DIGITS = 19900101, 20400101  # Dates spelled as numbers, with or without a time.
_MOST_LEVELS = 53  # The weeks of a year.
_LEAST_CHANGING = 0.4  # The share of rows at which chance would change it. A column below that is mostly one value.
_STAYING = 0.5  # The share of the changes that chance would bring from row to row, and that a calendar may have.


def find_clocks(values: Floats, labels: Integers, columns: list[int]) -> list[int]:
    """Take rows in their order. Many such columns are no clocks, but ranks or the grid of an experiment."""
    by_column = np.clip(values.T[columns], -LARGEST, LARGEST)
    clocks = [j for j, column in zip(columns, by_column, strict=True) if _is_clock(column, labels)]
    return clocks if len(clocks) <= min(_MOST_CLOCKS, max(1, len(columns) / 2)) else []


def stepwise(schema: Schema, rows: Rows) -> list[int]:
    """Return the columns that, like a month or a weekday, hold one of a few values for a stretch, whatever the class.

    One value in a whole batch is what such a column should have.
    """
    order = np.lexsort((rows.positions, rows.periods))
    order = order[rows.positions[order] >= 0]
    if len(order) < _LEAST_ROWS:
        return []
    probe = rows.values[order[:: 1 + len(order) // 100]]
    whole = [j for j in np.flatnonzero(((probe % 1 == 0) | np.isnan(probe)).all(axis=0)).tolist() if j in schema.read]
    values = rows.values[:, whole][order]
    changing = (values[1:] != values[:-1]).mean(axis=0)
    labels = np.unique(rows.labels[order], return_inverse=True)[1]
    # One value's shares already bound what chance would change, which rules out most counts at a glance.
    shares = group_means(1.0 * (values == np.sort(probe[:, whole], axis=0)[len(probe) // 2]), labels)
    steps = np.zeros((len(shares),) * 2)
    np.add.at(steps, (labels[1:], labels[:-1]), 1 / (len(labels) - 1))
    most = np.where(np.isnan(values).any(axis=0), 1, 1 - ((steps @ shares) * shares).sum(axis=0) + 1e-9)
    possible = (most >= _LEAST_CHANGING) & (changing < _STAYING * most)
    return [whole[i] for i in np.flatnonzero(possible) if _is_stepwise(values[:, i], labels)]


def _is_stepwise(column: Floats, labels: Integers) -> bool:
    present = ~np.isnan(column)
    (levels, codes), labels = np.unique(column[present], return_inverse=True), labels[present]
    if not 2 <= len(levels) <= _MOST_LEVELS or len(codes) < _LEAST_ROWS:
        return False
    shares = np.zeros((labels.max() + 1, len(levels)))
    np.add.at(shares, (labels, codes), 1 / np.bincount(labels)[labels])
    # A column that follows the classes stays put while they do, which is counted as chance here.
    by_chance = 1 - float((shares[labels[1:]] * shares[labels[:-1]]).sum(axis=1).mean())
    return bool(by_chance >= _LEAST_CHANGING and np.mean(codes[1:] != codes[:-1]) <= _STAYING * by_chance)


def _is_clock(column: Floats, labels: Integers) -> bool:
    present = ~np.isnan(column)
    column, labels = column[present], labels[present]
    distinct, counts = np.unique(column, return_counts=True)
    if len(distinct) < _LEAST_ROWS:
        return False
    is_large = distinct[0] >= _DIGITS[0]
    if _ticks(distinct, counts) or (is_large and _spells_dates(distinct)):
        return True
    in_order = (column[1:] >= column[:-1]).all() or (column[1:] <= column[:-1]).all()
    return bool(in_order or (is_large and _in_unix_time(distinct))) and _has_no_tails(column, labels)


def _ticks(distinct: Floats, counts: Integers) -> bool:
    """A counter keeps its distance, whereas a third of the short steps between independent draws are very short."""
    steps = np.sort(distinct[1:] - distinct[:-1])
    n_shorter, n_up_to = steps.searchsorted(steps[len(steps) // 10] * np.array([0.5, 1.5]))
    n_tied = len(counts) - np.bincount(counts).max()  # Several rows may share each tick, but then equally many.
    return bool(n_up_to - n_shorter >= _LEAST_STEPS + 10 * (n_shorter + n_tied))


def _in_unix_time(distinct: Floats) -> bool:
    first, last = distinct[[0, -1], None] / 1000.0 ** np.arange(4)
    return bool(((first > _UNIX[0]) & (last < _UNIX[1]) & (last - first > _SHORTEST_SECONDS)).any())


def _spells_dates(distinct: Floats) -> bool:
    """As 20240131 or 20240131235959 do. The steps from one month to the next are what no measurement has."""
    for days in (distinct // unit for unit in (1, 1e2, 1e4, 1e6)):
        if days[0] >= _DIGITS[0] and days[-1] < _DIGITS[1] and (distinct % 1 == 0).all():
            months, days_of_month = days // 100 % 100, days % 100
            is_date = (months >= 1) & (months <= 12) & (days_of_month >= 1) & (days_of_month <= 31)
            return bool(is_date.all())
    return False


def _has_no_tails(column: Floats, labels: Integers) -> bool:
    """Time passes evenly while a class is recorded, whereas a measurement thins out on either side."""
    ids, sizes = np.unique(labels, return_counts=True)
    parts = [column[labels == id] for id in ids[sizes >= _LEAST_ROWS]] or [column]
    first, lower, upper, last = np.array([np.quantile(part, [0.02, 0.25, 0.75, 0.98]) for part in parts]).T
    return bool(np.mean(last - first < _LONGEST_TAILS * (upper - lower)) > 0.5)
