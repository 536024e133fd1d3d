"""The stored rows as the search takes them: a bounded number of axes, on one scale, and cut into folds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy.stats import false_discovery_control, norm

from everselect.geometry.arrays import Floats, Integers, Mask, totals
from everselect.geometry.scores import Scale, marker_order
from everselect.geometry.statistics import (
    asinh,
    class_evidence,
    class_residuals,
    fill_gaps,
    golden_sequence,
    group_means,
    scattered,
    standardized,
)
from everselect.knowledge.folds import N_FOLDS, folds
from everselect.knowledge.rows import rank_in_group
from everselect.methods.protocol import Members

Unit = tuple[int, ...]
"""Columns that are selected together: a single one, or a bundle."""

_AXES_TIMES_CLASSES, _FEWEST_AXES = 4000, 300  # The search's time goes with that product.
NEAR_COPY = 0.98  # A correlation.
_FALSE_DISCOVERIES = 0.01
_ROWS_FOR_CORRELATIONS = 500


class Sample:
    """The members in the columns of the `held` units, and of the `offered` ones that pass a first screening.

    Attributes
    ----------
    scores : ndarray of shape (n_rows, n_axes), float32
        With mean 0, variance 1 and long tails drawn in.
    axes : dict of unit to its axes
        None for a unit that is constant.
    labels, folds : ndarray of shape (n_rows,)
        Both count from 0. `ids` has the class id of each label.
    weights : ndarray of shape (n_rows,)
        They have a mean of 1 within each class.
    screened : list of unit
        The offered units, in the order of the screening.
    n_units : int
        Held and offered.
    """

    def __init__(self, members: Members, source: Integers, held: Sequence[Unit], offered: Sequence[Unit]) -> None:
        self.ids, self.labels = np.unique(members.labels, return_inverse=True)
        self.folds = folds(self.labels, members.periods, members.positions, members.groups)
        self.weights = members.weights * (np.bincount(self.labels) / totals(self.labels, members.weights))[self.labels]
        self._groups, points = members.groups, fill_gaps(members.points)

        units = [*held, *offered]
        owners = np.full(max(source.max(initial=0), *map(max, units), 0) + 1, len(units))
        owners[[j for unit in units for j in unit]] = np.repeat(np.arange(len(units)), list(map(len, units)))
        owners = owners[source]
        if not offered:
            points, owners = points[:, owners < len(units)], owners[owners < len(units)]
        order = owners[marker_order(points, self.labels, self.weights)]
        # Each unit is as good as its best axis. The screening is the same whichever units are held.
        ranked = np.array([place for place in dict.fromkeys(order.tolist()) if place < len(units)], np.int64)
        n_axes = max(_AXES_TIMES_CLASSES // len(self.ids), _FEWEST_AXES, 3 * len(self.ids))
        n_passing = np.searchsorted(np.cumsum(np.bincount(owners)[ranked]), n_axes) + 1
        self.n_units = len(ranked)
        self.screened = [units[place] for place in ranked.tolist() if place >= len(held)]

        used = np.flatnonzero(np.isin(owners, [*range(len(held)), *ranked[:n_passing]]))
        self.scores = _tamed(points.take(used, axis=1))
        self.axes: dict[Unit, Integers] = dict.fromkeys(held, used[:0])
        varying = np.flatnonzero(self.scores.any(axis=0))
        varying = varying[np.argsort(owners[used[varying]], kind="stable")]
        places, starts = np.unique(owners[used[varying]], return_index=True)
        for place, axes in zip(places.tolist(), np.split(varying, starts[1:]), strict=False):
            self.axes[units[place]] = self._uncorrelated(axes, len(units[place])) if len(axes) > 1 else axes

    def _uncorrelated(self, axes: Integers, n_columns: int) -> Integers:
        """Turn a unit's axes so that their evidence can be added up, and return those that still vary.

        The axes of a column of categories then count as much as a column of numbers.
        """
        block = self.scores[:, axes] * np.sqrt(min(1, 2 * n_columns / len(axes)), dtype=np.float32)
        residuals = class_residuals(block, self.labels)
        self.scores[:, axes] = block @ np.linalg.eigh(residuals.T @ residuals + 0.01 * block.T @ block)[1]
        return np.asarray(axes[self.scores[:, axes].std(axis=0) > 1e-3])

    def varies(self, unit: Unit) -> bool:
        """Whether the unit has passed the screening, and is not constant."""
        return len(self.axes.get(unit, ())) > 0

    def spread_over_classes(self, among: Mask, most: int) -> Integers:
        """Pick at most so many of these rows, from each class and fold alike."""
        return np.sort(self._in_turns[among[self._in_turns]][:most])

    @cached_property
    def _in_turns(self) -> Integers:
        turns = rank_in_group(self.labels * (N_FOLDS + 1) + self.folds, golden_sequence(len(self.labels)))
        return np.argsort(turns, kind="stable")

    def likeness(self, units: Sequence[Unit], others: Sequence[Unit]) -> Floats:
        """Return for each unit the mean of its axes' largest correlations with any axis of the others."""
        axes, sizes = np.concatenate([self.axes[unit] for unit in units]), [len(self.axes[unit]) for unit in units]
        theirs = np.concatenate([axes[:0], *(self.axes[other] for other in others)])
        largest = np.abs(self._directions[axes] @ self._directions[theirs].T).max(axis=1, initial=0)
        return totals(np.repeat(np.arange(len(units)), sizes), largest) / sizes

    @cached_property
    def _directions(self) -> Floats:
        return np.ascontiguousarray(standardized(self.scores[scattered(len(self.scores), _ROWS_FOR_CORRELATIONS)]).T)

    @cached_property
    def runs(self) -> Integers:
        """Number the parts that are independent of each other: each group of a class, and each row without one."""
        groups = np.where(self._groups >= 0, self._groups, -1 - np.arange(len(self.labels)))
        keys = np.unique(groups, return_inverse=True)[1] * len(self.ids) + self.labels
        runs = np.unique(keys, return_inverse=True)[1]
        return runs if runs.max() + 1 >= N_FOLDS * len(self.ids) else np.arange(len(runs))

    @cached_property
    def telling(self) -> set[Unit]:
        """The units whose mean depends on the class, by an F test. One in a hundred of them may be there by chance."""
        means, labels = group_means(self.scores, self.runs), np.empty(self.runs.max() + 1, np.int64)
        labels[self.runs] = self.labels
        evidence = class_evidence(means.var(0), class_residuals(means, labels).var(0), len(labels), len(self.ids))
        # Columns that failed the screening count as tested.
        chances = np.append(norm.sf(evidence), np.ones(max(0, self.n_units - len(evidence))))
        passes = false_discovery_control(chances) < _FALSE_DISCOVERIES
        return {unit for unit, axes in self.axes.items() if passes[axes].any()}


def columns_of(units: Iterable[Unit]) -> list[int]:
    return [j for unit in units for j in unit]


def _tamed(points: Floats) -> Floats:
    scores = asinh(Scale.of(points)(points))
    scores -= scores.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", scores, scores) / len(scores))
    return np.asarray(scores / np.where(spread > 1e-4, spread, np.inf), np.float32)
