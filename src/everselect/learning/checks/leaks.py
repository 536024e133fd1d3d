"""Columns that restate the label, such as the repair that followed a fault. Later rows will not have them in time."""

from itertools import combinations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.statistics import distinct
from everselect.knowledge.classes import UNKNOWN, Classes, as_text
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Column, Schema

_LEAST_ROWS_PER_VALUE = 5
_MOST_NUMBERS_PER_CLASS = 3
_RESTATES, _NEAR = 0.95, 0.4
_FEW_CLASSES = 3
_MOST_COPIES = 3  # More such columns are how the classes differ.
_GLANCED_ROWS = 300
_MOST_CLASSES = 20
_LEAST_APART = 0.75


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
    may_be_luck = n_classes <= _FEW_CLASSES and any(_NEAR <= other < _RESTATES for other in agreements.values())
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
