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

_LEAST_VALUES, _LEAST_SHARE = 10, 0.05


def all_but_empty(values: Floats, labels: Integers) -> list[int]:
    """Return the columns with too few values to show what is usual, unless those are a small class's own."""
    present = ~np.isnan(values)
    few = np.flatnonzero(present.sum(axis=0) < min(_LEAST_VALUES, max(1, _LEAST_SHARE * len(values))))
    shares = [present[np.ix_(labels == label, few)].mean(axis=0) for label in np.unique(labels)]
    return [int(j) for j in few[np.max(shares, axis=0) < 0.5]]


def take_first_values(kb: KnowledgeBase, sample: BatchSample) -> tuple[KnowledgeBase, BatchSample, list[int]]:
    """Start the connected columns again, as added ones, and blank stray values. Return all columns that have filled."""
    values = sample.rows.values
    blank = [j for j in sample.watched.schema.read if kb.schema.columns[j].is_empty]
    if not (blank := [j for j in blank if not np.isnan(values[:, j]).all()]):
        return kb, sample, []
    stray = [blank[i] for i in all_but_empty(values[:, blank], sample.given.codes)]
    values = np.where(np.isin(np.arange(values.shape[1]), stray), np.nan, values)
    filled = {j: ~np.isnan(values[:, j]) for j in blank if j not in stray}
    connected = [
        j
        for j, rows in filled.items()
        if rows.mean() >= NEARLY_ALL or Scatter(sample.watched, values, j).spans_classes(rows)
    ]
    if connected:
        kb = replace(kb, schema=kb.schema.without(connected, "blank")).with_stored(kb.stored.without(connected))
    return kb, sample._replace(rows=sample.rows._replace(values=values)), list(filled)
