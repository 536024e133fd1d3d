"""Columns that follow time and not the classes: ids, serial numbers and clocks."""

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.io.batches.summary import Summary
from everselect.knowledge.scales import sorted_columns
from everselect.knowledge.schema import Schema

_LEAST_RISING = 10  # Ten distinct numbers are in rising order by chance once in 3.6 million times.
_LEAST_TEXTS = 20
_LEAST_ROWS = 30
_LEAST_STEPS = 35  # Independent draws take so many short steps without a shorter one once in a million times.
_MOST_CLOCKS = 4
_LONGEST_TAILS = 2.5  # The middle 96% over the middle half: 1.92 if values are spread evenly, and 3.04 if normally.
_UNIX = 1.1e9, 2.2e9  # Seconds, from 2004 to 2039.
_SHORTEST_SECONDS = 30
_DIGITS = 19900101, 20400101  # Dates spelled as numbers, with or without a time.


def find_ids(schema: Schema, summary: Summary) -> list[int]:
    """Find text in which no value repeats, strictly rising integers, and other counters and clocks."""
    values, texts = summary.rows.values, summary.texts
    if len(values) < _LEAST_RISING:
        return []
    found = [j for j in texts if len(texts[j]) >= len(values) == len(np.unique(values[:, j])) >= _LEAST_TEXTS]
    numbers = [j for j in schema.read if j not in texts and not schema.columns[j].verbatim]
    with np.errstate(over="ignore"):
        for j in np.compress((np.diff(values[:_LEAST_RISING, numbers], axis=0) >= 1).all(axis=0), numbers).tolist():
            # Between sampled rows, strictly rising integers grow by at least the number of rows skipped.
            if (np.diff(values[:, j]) >= np.diff(summary.rows.positions)).all() and not (values[:, j] % 1).any():
                found.append(j)
    clocks = _clocks(values, summary.label_codes, numbers)
    # Many such columns are no clocks, but ranks or the grid of an experiment.
    return sorted({*found, *clocks * (len(clocks) <= min(_MOST_CLOCKS, max(1, len(numbers) / 2)))})


def _clocks(values: Floats, labels: Integers, columns: list[int]) -> list[int]:
    found = []
    for block, lines, _ in sorted_columns(values, columns):
        varied = np.flatnonzero(np.count_nonzero(lines[:, 1:] > lines[:, :-1], axis=1) + 1 >= _LEAST_ROWS)
        own, lines = np.take(block, varied), lines[varied]
        cells = values.take(own, axis=1)
        in_order = ~(cells[1:] < cells[:-1]).any(axis=0) | ~(cells[1:] > cells[:-1]).any(axis=0)
        regular = _n_regular_steps(lines)
        for i in np.flatnonzero((regular >= _LEAST_STEPS) | in_order | (lines[:, 0] >= _DIGITS[0])):
            if _is_clock(values[:, own[i]], labels, regular[i]):
                found.append(int(own[i]))
    return found


def _n_regular_steps(lines: Floats) -> Integers:
    """A counter keeps its distance, whereas a third of the short steps between independent draws are very short."""
    steps = np.diff(lines, axis=1)
    steps[~(steps > 0)] = np.inf
    steps.sort(axis=1)
    short = steps[np.arange(len(steps)), np.isfinite(steps).sum(axis=1) // 10, None]
    return np.asarray(np.sum(steps < 1.5 * short, axis=1) - 11 * np.sum(steps < 0.5 * short, axis=1))


def _is_clock(column: Floats, labels: Integers, n_regular_steps: int) -> bool:
    column, labels = column[present := ~np.isnan(column)], labels[present]
    distinct, counts = np.unique(column, return_counts=True)
    n_tied = len(counts) - np.bincount(counts).max()  # Several rows may share each tick, but then equally many.
    if n_regular_steps >= _LEAST_STEPS + 10 * n_tied or _spells_dates(distinct):
        return True
    in_order = (column[1:] >= column[:-1]).all() or (column[1:] <= column[:-1]).all()
    return bool(in_order or _in_unix_time(distinct)) and _has_no_tails(column, labels)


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
