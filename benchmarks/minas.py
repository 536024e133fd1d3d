"""MINAS from the streamndr package as a rival. It also shows what any rival that discovers classes can offer.

It needs the packages of minas-requirements.txt.

De Faria, de Carvalho and Gama, "MINAS: multiclass learning algorithm for novelty detection in data streams".
"""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import StandardScaler

from everselect.geometry.arrays import Array, Floats, Integers

_STEP = 50  # streamndr sees a micro-cluster that it has made only from its next call on.


class Minas:
    """Standardises the rows, never forgets, and answers with the nearest micro-cluster where MINAS says unknown.

    Forgetting is off because classes return.
    """

    def __init__(self, random_state: int = 0, **settings: Any) -> None:
        from streamndr import model  # Here, so that the other rivals run without it.

        defaults = {"kini": 3, "min_short_mem_trigger": 60, "min_examples_cluster": 20}
        self._settings = defaults | {"window_size": sys.maxsize, "random_state": random_state} | settings
        self._minas = model.Minas(**self._settings)

    def fit(self, X: Floats, y: Array) -> Self:
        names, codes = np.unique(y, return_inverse=True)
        self._names, self._scaler, self._period = dict(enumerate(names)), StandardScaler().fit(X), 0
        # k-means needs at least k rows of each class.
        rows = np.repeat(np.arange(len(y)), np.ceil(self._settings["kini"] / np.bincount(codes)).astype(int)[codes])
        self._minas.learn_many(self._scaler.transform(X)[rows], codes[rows])
        self._labelled = set(range(len(self._minas.microclusters)))
        return self

    def partial_fit(self, X: Floats) -> Self:
        points, known = self._scaler.transform(X), self._patterns()
        online = np.concatenate([self._minas.predict_many(points[i : i + _STEP]) for i in range(0, len(X), _STEP)])
        self.unknown_, self.labels_ = ~np.isin(online, known), self.predict(X)
        (self._last, self._distances), self._period = self._nearest(X), self._period + 1
        return self

    def predict(self, X: Floats) -> Array:
        return np.array([self._name(pattern) for pattern in self._patterns()], object)[self._nearest(X)[0]]

    def novelty_score(self, X: Floats) -> Floats:
        nearest, distances = self._nearest(X)
        radii = np.array([cluster.radius for cluster in self._minas.microclusters])
        return np.asarray(distances / np.maximum(radii[nearest], 1e-9))

    def suggest(self, n: int) -> list[SimpleNamespace]:
        """Ask for the most central row of each micro-cluster that it made itself, the fullest first."""
        clusters, sizes = np.unique(self._last, return_counts=True)
        unasked = [cluster for cluster in clusters[np.argsort(-sizes)].tolist() if cluster not in self._labelled]
        rows = (np.where(self._last == cluster, self._distances, np.inf).argmin() for cluster in unasked[:n])
        return [SimpleNamespace(row=self._last[row], period=self._period, position=row) for row in rows]

    def label(self, answers: dict[int, str]) -> None:
        """The first answer on a pattern names it. One that disagrees moves its micro-cluster alone."""
        for place, name in answers.items():
            cluster = self._minas.microclusters[place]
            if self._names.setdefault(cluster.label, name) != name:
                cluster.label = max(self._patterns().max(), *self._names) + 1
                self._names[cluster.label] = name
            self._labelled.add(place)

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
