"""Columns that the first fit leaves out, since they would flatter it and fail later rows.

Ids, serial numbers and clocks follow time and not the classes. A copy of the label, such as the repair that followed a
fault, is not known in time.
"""

from itertools import combinations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.statistics import distinct
from everselect.io.batches.summary import Summary
from everselect.knowledge.classes import UNKNOWN, Classes, as_text
from everselect.knowledge.rows import Rows
from everselect.knowledge.scales import sorted_columns
from everselect.knowledge.schema import Column, Schema

_LEAST_RISING = 10  # Ten distinct numbers are in rising order by chance once in 3.6 million times.
_LEAST_TEXTS = 20
_LEAST_ROWS = 30
_LEAST_STEPS = 35  # Independent draws take so many short steps without a shorter one once in a million times.
_MOST_CLOCKS = 4
_LONGEST_TAILS = 2.5  # The middle 96% over the middle half: 1.92 if values are spread evenly, and 3.04 if normally.
_UNIX = 1.1e9, 2.2e9  # Seconds, from 2004 to 2039.
_SHORTEST_SECONDS = 30
_DIGITS = 19900101, 20400101  # Dates spelled as numbers, with or without a time.

_LEAST_ROWS_PER_VALUE = 5
_MOST_NUMBERS_PER_CLASS = 3
_RESTATES, _COMES_NEAR = 0.95, 0.4
_FEW_CLASSES = 3
_MOST_COPIES = 3  # More such columns are how the classes differ.
_GLANCED_ROWS = 300
_MOST_CLASSES = 20
_LEAST_APART = 0.75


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


def find_label_copies(schema: Schema, rows: Rows, classes: Classes) -> tuple[list[int], list[int]]:
    """Return the columns whose few values each name one class: those to leave out, and those that may be honest.

    One that does not spell the label may be honest if the other columns cannot tell the classes apart at all, or if
    there are few classes and other columns of few values come near, so that one of them may well be perfect.
    """
    rows = rows.take(rows.labels != UNKNOWN) if UNKNOWN in rows.labels else rows
    values, labels = rows.values, rows.labels
    if (n_classes := len(classes.items)) < 2:
        return [], []
    agreements = {j: _agreement(schema.columns[j], values[:, j], labels) for j in _suspects(schema, values, labels)}
    found = [j for j, agreement in agreements.items() if agreement >= _RESTATES]
    rest = schema.without(found)
    if not 1 <= len(found) <= _MOST_COPIES or not len(rest.source):
        return [], []
    points = rest.encode(values)
    if len(distinct(points).counts) <= 2 * n_classes:  # Each class is one row, which any column restates.
        return [], []
    may_be_luck = n_classes <= _FEW_CLASSES and any(_COMES_NEAR <= other < _RESTATES for other in agreements.values())
    if _are_apart(points, labels) and not may_be_luck:
        return found, []
    spelled = [j for j in found if _spells(schema.columns[j], values[:, j], labels, classes)]
    return spelled, [j for j in found if j not in spelled]


def _suspects(schema: Schema, values: Floats, labels: Integers) -> list[int]:
    """Return the categories, and the number columns in which rows of one class share a value more often than others."""
    mixed = np.random.default_rng(0).permutation(len(labels))[:_GLANCED_ROWS]
    by_class = mixed[np.argsort(labels[mixed], kind="stable")]
    cells = (np.where(np.isnan(values[rows]), np.inf, values[rows]) for rows in (mixed, by_class))
    by_chance, in_class = (np.mean(own[1:] == own[:-1], axis=0) for own in cells)
    is_text = np.array([column.kind == "category" for column in schema.columns])
    return [int(j) for j in np.flatnonzero((is_text | (1 - in_class < 0.85 * (1 - by_chance))) & ~schema.unread)]


def _agreement(column: Column, cells: Floats, labels: Integers) -> float:
    """Return how much of the way from chance to a perfect mean recall the column's values go, if they are few."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    levels, places = np.unique(cells, return_inverse=True)
    most = len(labels) // _LEAST_ROWS_PER_VALUE
    if len(levels) > (most if column.kind == "category" else min(most, _MOST_NUMBERS_PER_CLASS * len(sizes))):
        return 0.0
    table = np.zeros((len(levels), len(sizes)))
    np.add.at(table, (places, classes), 1)
    named = ((table / sizes).argmax(axis=1)[places] == classes) & (table.sum(axis=1)[places] > 1)
    return float((np.sum(np.bincount(classes, named) / sizes) - 1) / (len(sizes) - 1))


def _are_apart(points: Floats, labels: Integers) -> bool:
    """Tell whether most pairs of the largest classes differ in some axis by more than chance gives among so many."""
    ids, sizes = np.unique(labels, return_counts=True)
    parts = (points[labels == id] for id in ids[np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]])
    moments, spread = [(part.mean(axis=0), len(part)) for part in parts], points.std(axis=0) + 1e-12
    bar = np.sqrt(2 * np.log(points.shape[1])) + 2.5
    scores = [np.max(np.abs(a - b) / spread) / np.sqrt(1 / m + 1 / n) for (a, m), (b, n) in combinations(moments, 2)]
    return bool(np.mean(np.greater(scores, bar)) > _LEAST_APART)


def _spells(column: Column, cells: Floats, labels: Integers, classes: Classes) -> bool:
    """Tell whether the cells are their labels, or hold them as "code-idle" holds "idle"."""

    def spells(cell: float, id: int) -> bool:
        text, name = (as_text(part).casefold() for part in (column.shown(cell) or 0, classes[id].name))
        return text == name or (len(name) > 2 and name in text)

    return bool(np.mean([*map(spells, cells.tolist(), labels.tolist())]) >= _RESTATES)
