"""What the paper's framework does alike for both base models: find classes by clustering, and enhance the subset."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.density import dbscan
from everselect.geometry.reduction import RegionBuilder, reduce_columns
from everselect.methods.protocol import UNKNOWN, Choice, Context, Cover, Members

# Settings of scikit-learn's clusterers that are also the fewest rows on which they run.
_ROW_MINIMA = ("n_clusters", "n_components", "min_samples", "min_cluster_size")


class PaperMethod(BaseEstimator, ABC):  # type: ignore[misc]
    """Lines 14 and 16-24 of Algorithm 1. A subclass supplies the balls."""

    clusterer: Any

    @abstractmethod
    def _builder(self, context: Context) -> RegionBuilder:
        """Return the base model."""

    def discover(self, batch: Members, known: Members, cover: Cover, context: Context) -> Integers:
        """Give each cluster of unknown rows a new class. Rows that the clusterer calls noise stay unknown.

        Parameters
        ----------
        batch, known : Members
        cover : Cover
        context : Context
        """
        labels = batch.labels.astype(np.int64)
        unknown = np.flatnonzero(labels == UNKNOWN)
        clusters = self._cluster(batch.points[unknown], context.rng)
        labels[unknown[clusters >= 0]] = -2 - np.unique(clusters[clusters >= 0], return_inverse=True)[1]
        return labels

    def select(
        self, members: Members, selected: Sequence[int], candidates: Sequence[int], context: Context
    ) -> Sequence[Choice]:
        """Return the candidates that are not redundant beside the selected columns and each other, Eq. (14).

        Parameters
        ----------
        members : Members
        selected, candidates : sequence of int
        context : Context
        """
        build = self._builder(context)
        needed = reduce_columns(
            build, members.points, members.labels, context.source, selected, candidates, until_stable=True
        )
        ranked = sorted(needed, key=lambda column: (-needed[column].share, column))
        return [Choice(int(column), *needed[column]) for column in ranked]

    def _check_clusterer(self) -> None:
        given = self.clusterer
        if given is not None and (isinstance(given, type) or not hasattr(given, "fit_predict")):
            raise InputError(
                f"clusterer is {given!r}. Give an object with fit_predict, such as scikit-learn's DBSCAN()."
            )

    def _cluster(self, points: Floats, rng: np.random.Generator) -> Integers:
        if self.clusterer is None:
            return dbscan(points, radius=0.3, min_rows=10)
        self._check_clusterer()
        clusterer = clone(self.clusterer, safe=False)
        minima = [getattr(clusterer, name, None) for name in _ROW_MINIMA]
        if len(points) < max([2, *(int(least) for least in minima if isinstance(least, Integral))]):
            return np.full(len(points), -1)
        if getattr(clusterer, "random_state", 0) is None:
            clusterer.random_state = int(rng.integers(2**31))
        try:
            return np.asarray(clusterer.fit_predict(points))
        except ValueError as error:
            raise InputError(
                f"The clusterer failed on {len(points)} unknown rows: {error} Change its settings, or give another."
            ) from error
