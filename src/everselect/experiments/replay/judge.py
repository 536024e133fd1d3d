"""Scoring subsets of columns, all by the same classifier on the same rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from everselect.geometry.arrays import Integers
from everselect.io.batches.frames import as_frame
from everselect.io.batches.reading import read_values
from everselect.knowledge.schema import Schema

MOST_TRAINING_ROWS = 10_000
MOST_SCORED_ROWS = 4_000
_NEIGHBORS = 3


class Judge:
    """A 3-nearest-neighbour classifier that is told every true label, so that only the columns make a difference.

    `schema` gives the scales and categories, and must not have been learned from the scored rows.
    """

    def __init__(self, schema: Schema, training: tuple[Any, Integers], scored: tuple[Any, Integers]) -> None:
        self._source = schema.source
        self._known, self._asked = (
            schema.encode(read_values(schema, as_frame(table))[0]) for table, _ in (training, scored)
        )
        self._told, self._truth = training[1], scored[1]

    def accuracy(self, columns: Sequence[int]) -> float:
        """Return the share of scored rows that it gets right. With no column, it answers the largest class."""
        axes = np.isin(self._source, columns)
        if not axes.any():
            return float(np.mean(self._truth == np.argmax(np.bincount(self._told))))
        knn = KNeighborsClassifier(min(_NEIGHBORS, len(self._told)), algorithm="brute")
        return float(knn.fit(self._known[:, axes], self._told).score(self._asked[:, axes], self._truth))
