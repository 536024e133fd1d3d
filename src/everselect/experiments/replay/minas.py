"""MINAS from the streamndr package as a rival. It also shows what any rival that discovers classes can offer.

De Faria, de Carvalho and Gama, "MINAS: multiclass learning algorithm for novelty detection in data streams".
"""

from __future__ import annotations

import sys
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import StandardScaler

from everselect.geometry.arrays import Array, Floats, Integers

_STEP = 50  # streamndr sees a micro-cluster that it has made only from its next call on.


class Minas:
    """Standardises the rows, never forgets, and answers with the nearest micro-cluster where MINAS says unknown."""

    def __init__(self, random_state: int = 0, **settings: Any) -> None:
        defaults = {"kini": 3, "min_short_mem_trigger": 60, "min_examples_cluster": 20}
        self._settings = defaults | {"window_size": sys.maxsize, "random_state": random_state} | settings

    def fit(self, X: Floats, y: Array) -> Self:
        names, codes = np.unique(y, return_inverse=True)
        self._names, self._scaler, self._period = dict(enumerate(names)), StandardScaler().fit(X), 0
        # k-means needs at least k rows of each class.
        rows = np.repeat(np.arange(len(y)), np.ceil(self._settings["kini"] / np.bincount(codes)).astype(int)[codes])
        self._minas = import_module("streamndr.model").Minas(**self._settings)
        self._minas.learn_many(self._scaler.transform(X)[rows], codes[rows])
        return self

    def partial_fit(self, X: Floats) -> Self:
        points, known = self._scaler.transform(X), self._patterns()
        online = np.concatenate([self._minas.predict_many(points[i : i + _STEP]) for i in range(0, len(X), _STEP)])
        self.unknown_, self.labels_ = ~np.isin(online, known), self.predict(X)
        self._last, self._period = self._patterns()[self._nearest(X)[0]], self._period + 1
        self._novelty = self.novelty_score(X)
        return self

    def predict(self, X: Floats) -> Array:
        return np.array([self._name(pattern) for pattern in self._patterns()], object)[self._nearest(X)[0]]

    def novelty_score(self, X: Floats) -> Floats:
        nearest, distances = self._nearest(X)
        radii = np.array([cluster.radius for cluster in self._minas.microclusters])
        return np.asarray(distances / np.maximum(radii[nearest], 1e-9))

    def suggest(self, n: int) -> list[SimpleNamespace]:
        """Ask for the most central row of the largest nameless patterns: a name is all that MINAS can be taught."""
        patterns = [pattern for pattern in np.unique(self._last).tolist() if pattern not in self._names]
        patterns.sort(key=lambda pattern: -np.sum(self._last == pattern))
        rows = (np.where(self._last == pattern, self._novelty, np.inf).argmin() for pattern in patterns[:n])
        return [SimpleNamespace(row=self._last[row], period=self._period, position=row) for row in rows]

    def label(self, answers: dict[int, str]) -> None:
        self._names |= answers

    @property
    def classes_(self) -> list[str]:
        return list(dict.fromkeys(map(self._name, self._patterns())))

    def _name(self, pattern: int) -> str:
        return str(self._names.get(pattern, f"pattern {pattern}"))

    def _patterns(self) -> Integers:
        return np.array([cluster.label for cluster in self._minas.microclusters])

    def _nearest(self, X: Floats) -> tuple[Integers, Floats]:
        centres = np.array([cluster.centroid for cluster in self._minas.microclusters])
        nearest, distances = pairwise_distances_argmin_min(self._scaler.transform(X), centres)
        return nearest, distances
