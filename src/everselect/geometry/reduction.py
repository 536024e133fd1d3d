"""Backward removal of redundant columns, Eq. (8) and (14), for any base model."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from everselect.geometry.arrays import Floats, Integers

_PAIRS_NAMED = 3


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
