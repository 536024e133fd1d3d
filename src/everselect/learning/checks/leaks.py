"""Columns that restate the label, such as the repair that followed a fault. Later rows will not have them in time."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.statistics import distinct
from everselect.knowledge.classes import UNKNOWN, Classes, as_text
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Column, Schema

_LEAST_ROWS_PER_VALUE = 5
_MOST_NUMBERS_PER_CLASS = 3
_AGREEMENT = 0.95
_AGREEMENT_OF_TWO = 0.99  # An honest yes-or-no column may well come near with two classes.
_MOST_COPIES = 3  # More such columns are how the classes differ.
_PAIRS = 200
_MOST_CLASSES = 20
_LEAST_APART = 0.75


def find_label_copies(schema: Schema, rows: Rows, classes: Classes) -> tuple[list[int], list[int]]:
    """Return the columns whose few values each name one class: those to leave out, and those that may be honest.

    One may be honest if it does not spell the label, and the other columns cannot tell the classes apart at all.
    """
    values, labels = (part[rows.labels != UNKNOWN] if UNKNOWN in rows.labels else part for part in rows[:2])
    if len(classes.items) < 2:
        return [], []
    found = [j for j in _suspects(schema, values, labels) if _restates(schema.columns[j], values[:, j], labels)]
    rest = schema.without(found)
    if not 1 <= len(found) <= _MOST_COPIES or not len(rest.source):
        return [], []
    points = rest.encode(values)
    if len(distinct(points).counts) <= 2 * len(classes.items):  # Each class is one row, which any column restates.
        return [], []
    if _are_apart(points, labels):
        return found, []
    spelled = [j for j in found if _spells(schema.columns[j], values[:, j], labels, classes)]
    return spelled, [j for j in found if j not in spelled]


def _suspects(schema: Schema, values: Floats, labels: Integers) -> list[int]:
    """A glance at some pairs of rows: in a copy, those of two classes seldom share a value, and those of one often."""
    rng, order = np.random.default_rng(0), np.argsort(labels, kind="stable")
    first, second = rng.integers(len(labels), size=(2, _PAIRS))
    near = np.minimum(first + 1, len(labels) - 1)
    shares = []
    for a, b, is_same in ((first, second, False), (order[first], order[near], True)):
        pairs = (labels[a] == labels[b]) == is_same
        equal = ~((values[a[pairs]] < values[b[pairs]]) | (values[a[pairs]] > values[b[pairs]]))
        shares.append((equal & (np.isnan(values[a[pairs]]) == np.isnan(values[b[pairs]]))).sum(0) / max(1, pairs.sum()))
    is_text = np.array([column.kind == "category" for column in schema.columns])
    return [int(j) for j in np.flatnonzero((shares[0] < 0.3) & (is_text | (shares[1] > 0.15)) & ~schema.unread)]


def _restates(column: Column, cells: Floats, labels: Integers) -> bool:
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    levels, cells = np.unique(cells, return_inverse=True)
    most, is_two = len(labels) // _LEAST_ROWS_PER_VALUE, len(sizes) == 2
    if column.kind != "category":
        most = min(most, len(sizes) * (1 if is_two else _MOST_NUMBERS_PER_CLASS))
    if not len(sizes) <= len(levels) <= most:
        return False
    table = np.zeros((len(levels), len(sizes)))
    np.add.at(table, (cells, classes), 1)
    named = (table.argmax(axis=1)[cells] == classes) & (table.sum(axis=1)[cells] > 1)
    return bool(np.mean(np.bincount(classes, named) / sizes) >= (_AGREEMENT_OF_TWO if is_two else _AGREEMENT))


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

    return bool(np.mean([*map(spells, cells.tolist(), labels.tolist())]) >= _AGREEMENT)
