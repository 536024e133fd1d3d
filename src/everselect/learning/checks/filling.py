"""Columns that have been empty so far, and now bring values.

In rows of several classes, they come from a sensor that was just connected, and are no news. In the rows of one class,
as an alarm code is, they are evidence like any other.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.learning.checks.changes import NEARLY_ALL
from everselect.learning.checks.scatter import Scatter
from everselect.learning.reading import BatchSample

_FEW, _FEW_SHARE = 10, 0.05


def without_strays(values: Floats, labels: Integers, columns: list[int]) -> Floats:
    """Blank those of the columns that have too few values to show what is usual, unless they are a small class's."""
    present = ~np.isnan(values)
    n_values = present.sum(axis=0)
    few = np.intersect1d(np.flatnonzero((n_values > 0) & (n_values < min(_FEW, _FEW_SHARE * len(values)))), columns)
    if not len(few):
        return values
    shares = [present[np.ix_(labels == label, few)].mean(axis=0) for label in np.unique(labels)]
    return np.where(np.isin(np.arange(values.shape[1]), few[np.max(shares, axis=0) < 0.5]), np.nan, values)


def take_first_values(kb: KnowledgeBase, sample: BatchSample) -> tuple[KnowledgeBase, BatchSample, list[int]]:
    """Start the connected columns again, as added ones. Return all columns that have filled."""
    if not (empty := [j for j in sample.watched.schema.read if kb.schema.columns[j].is_empty]):
        return kb, sample, []
    values = without_strays(sample.rows.values, sample.given.codes, empty)
    filled = {j: rows for j in empty if (rows := ~np.isnan(values[:, j])).any()}
    connected = [
        j
        for j, rows in filled.items()
        if rows.mean() >= NEARLY_ALL or Scatter(sample.watched, values, j).spans_classes(rows)
    ]
    if connected:
        kb = replace(kb, schema=kb.schema.without(connected, "blank")).with_stored(kb.stored.without(connected))
    return kb, sample.with_rows(values=values), list(filled)
