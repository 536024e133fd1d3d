"""What both of the paper's methods do alike: find classes by clustering, and remove redundant columns."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import BaseEstimator, clone

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.methods.protocol import UNKNOWN, Choice, Context, Cover, Members
from everselect.methods.published.density import dbscan

_PAIRS_NAMED = 3
# Settings of scikit-learn's clusterers that are also the fewest rows on which they run.
_ROW_MINIMA = ("n_clusters", "n_components", "min_samples", "min_cluster_size")


class Loss(NamedTuple):
    """What removing a column would cost: confusions per row, and the pairs of classes that suffer most."""

    share: float
    pairs: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, confusions: Integers, n_rows: int) -> Loss:
        """Summarise a matrix of how many more rows of one class lie in balls of another."""
        mutual = np.triu(confusions + confusions.T, 1)
        first, second = np.nonzero(mutual > 0)
        worst = np.argsort(-mutual[first, second], kind="stable")[:_PAIRS_NAMED]
        return cls(max(float(mutual.sum()), 0.0) / n_rows, tuple((int(first[i]), int(second[i])) for i in worst))


class Region(Protocol):
    """The generated positive region of some labelled rows, Eq. (7)."""

    def narrow(self, axes: Integers) -> Region | Loss:
        """Return the region rebuilt on these of its axes if Eq. (8) holds there, and otherwise what is lost."""


RegionBuilder = Callable[[Floats, Integers], Region]
"""Builds a region from points and class codes that count from 0 without holes."""


def reduce_columns(
    build: RegionBuilder,
    points: Floats,
    labels: Integers,
    source: Integers,
    held: Sequence[int],
    candidates: Sequence[int],
    *,
    until_stable: bool,
) -> dict[int, Loss]:
    """Start from the held and the candidate columns, drop redundant candidates in turn, and return the others.

    `source` gives the column of each axis. Removal is cumulative, or two copies of a needed column would both go.
    A removal can make an earlier column redundant: `until_stable` then visits it again, as the last condition of
    Eq. (14) demands. The only column left is never dropped.
    """
    if not len(candidates):
        return {}
    axes = np.isin(source, [*held, *candidates])
    classes, codes = np.unique(labels, return_inverse=True)
    region, source = build(points.compress(axes, axis=1), codes), source[axes]
    waiting = deque(candidates)
    needed: dict[int, Loss] = {}
    while waiting:
        column = waiting.popleft()
        others = np.flatnonzero(source != column)
        if len(others):
            outcome = region.narrow(others)
        else:
            sizes = np.bincount(codes)
            outcome = Loss(1 - float(sizes.max() / sizes.sum()), ())
        if isinstance(outcome, Loss):
            needed[column] = outcome._replace(pairs=tuple((int(classes[a]), int(classes[b])) for a, b in outcome.pairs))
        else:
            region, source = outcome, source[others]
            if until_stable:
                waiting.extend(needed)
                needed.clear()
    return needed


class PaperMethod(BaseEstimator, ABC):  # type: ignore[misc]
    """Lines 14 and 16-24 of Algorithm 1. A subclass supplies the balls."""

    clusterer: Any

    @abstractmethod
    def _builder(self, context: Context) -> RegionBuilder:
        """Return the base model."""

    def discover(self, batch: Members, known: Members, cover: Cover, context: Context) -> Integers:
        """Give each cluster of unknown rows a new class. Rows that the clusterer calls noise stay unknown."""
        labels = batch.labels.astype(np.int64)
        unknown = np.flatnonzero(labels == UNKNOWN)
        clusters = self._cluster(batch.points[unknown], context.rng)
        labels[unknown[clusters >= 0]] = -2 - np.unique(clusters[clusters >= 0], return_inverse=True)[1]
        return labels

    def select(
        self, members: Members, selected: Sequence[int], candidates: Sequence[int], context: Context
    ) -> Sequence[Choice]:
        """Return the candidates that are not redundant beside the selected columns and each other, Eq. (14)."""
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


def check_positive(name: str, value: float, at_most: float = math.inf) -> float:
    """Return the setting as a float, or refuse it unless it is finite, above 0 and no more than `at_most`."""
    given: object = value
    if not isinstance(given, Real) or not math.isfinite(value) or not 0 < value <= at_most:
        limit = f" and at most {at_most:g}" if math.isfinite(at_most) else ""
        raise InputError(f"{name} is {value!r}. Give a number above 0{limit}.")
    return float(value)
