"""Training the classifier: trees and a linear discriminant, calibrated on rows that they did not see."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, as_lines, totals
from everselect.geometry.compute import map_blocks
from everselect.geometry.scores import Scale, marker_order
from everselect.geometry.statistics import golden_sequence
from everselect.knowledge.folds import N_FOLDS
from everselect.knowledge.rows import rank_in_group
from everselect.model.linear import fit_discriminant, linear_factors
from everselect.model.trees import Nodes, Trees, grow, vote

_ROWS_PER_TREE = 1500
_MOST_TREE_AXES, _MOST_LINEAR_AXES = 1000, 300
_CLASS_SIZE_EXPONENT = 0.6
_CLASS_SIZE_PRIOR = 5  # Rows. It keeps a class of a row or two from taking its neighbours' space.
_CALIBRATION_ROWS = 600
_POWERS = np.geomspace(0.3, 3, 20)
VOTE_FLOOR = 0.02  # What a class has without any tree's vote.
_LINEAR_WEIGHT = 0.2
LEAST_LOG_FACTOR = -1.2  # The discriminant cannot overrule trees that are sure, since it knows only straight borders.


class Model(NamedTuple):
    """Chooses among classes that count from 0. The discriminant reads the `linear_axes`, in their `scale`.

    A class's odds are its votes from the trees, times a factor from the discriminant, to the calibrated `power`.
    Each row's probabilities are then moved towards even ones, by the mean of the classes' `distrust` under them.
    """

    trees: Trees
    linear_axes: Integers
    scale: Scale
    slopes: Floats
    offsets: Floats
    power: float = 1.0
    distrust: Floats | float = 0.0

    def classes(self, points: Floats) -> Integers:
        return np.asarray(self.odds(points, until_decided=True).argmax(axis=1))

    def probabilities(self, points: Floats) -> Floats:
        odds = self.odds(points) ** self.power
        chances = odds / odds.sum(axis=1, keepdims=True)
        spread = (chances * self.distrust).sum(axis=1, keepdims=True)
        return np.asarray((1 - spread) * chances + spread / chances.shape[1])

    def odds(self, points: Floats, until_decided: bool = False) -> Floats:
        factors = linear_factors(points, self.linear_axes, self.scale, self.slopes, self.offsets, LEAST_LOG_FACTOR)
        return vote(self.trees, points, VOTE_FLOOR, factors, until_decided)


class Examples(NamedTuple):
    """Labels that count from 0, each row's fold or else `N_FOLDS`, and how much each row counts within its class."""

    labels: Integers
    folds: Integers
    weights: Floats
    n_folds: int = N_FOLDS

    def in_halves(self) -> Examples:
        return self._replace(folds=np.where(self.folds < N_FOLDS, 2 * self.folds // N_FOLDS, N_FOLDS), n_folds=2)

    def tested(self, most: int) -> Integers:
        """Return about so many rows that have a fold, from each class alike and the weightiest first."""
        ranks = rank_in_group(self.labels, -self.weights, golden_sequence(len(self.labels)))
        return np.flatnonzero((ranks < max(most // (self.labels.max() + 1), 5)) & (self.folds < N_FOLDS))


class Training:
    """Each fold is left out by its share of the trees and by one discriminant, so every row can be tested."""

    def __init__(self, points: Floats, examples: Examples, seed: int, trees_per_fold: int = 16) -> None:
        self._points, self._examples, self._rng = points, examples, np.random.default_rng(seed)
        labels, folds, weights, n_folds = examples
        self._n_folds = n_folds
        sizes, heaviest = totals(labels, weights), np.zeros(labels.max() + 1)
        np.maximum.at(heaviest, labels, weights)
        # A tree gets an even share of rows from each class, and prefers those that count most.
        self._chances = weights * np.minimum(max(_ROWS_PER_TREE / len(sizes), 20) / sizes, 1 / heaviest)[labels]
        orders = [
            marker_order(points, labels, weights * (folds != fold))
            if points.shape[1] > _MOST_LINEAR_AXES
            else np.arange(points.shape[1])
            for fold in range(n_folds)
        ]
        self._trees = self._grow([order[:_MOST_TREE_AXES] for order in orders], n_folds * trees_per_fold)
        self._fit_discriminants([order[:_MOST_LINEAR_AXES] for order in orders])

    def model(self) -> Model:
        """Return the whole model, with the power that has the least log loss on held-out rows."""
        discriminant = self._slopes.mean(axis=0), self._offsets.mean(axis=0)
        model = Model(self._trees, self._linear_axes, self._scale, *discriminant)
        if not len(rows := self._examples.tested(_CALIBRATION_ROWS)):
            return model
        labels = self._examples.labels[rows]
        logits = _POWERS[:, None, None].astype(np.float32) * np.log(
            self.held_out_odds(rows).T, dtype=np.float32, order="C"
        )
        losses = np.log(np.exp(logits).sum(axis=1)) - logits[:, labels, np.arange(len(rows))]
        weights = self._examples.weights[rows] / np.bincount(labels)[labels]
        return model._replace(power=float(_POWERS[np.argmin(losses @ weights)]))

    def held_out_odds(self, rows: Integers) -> Floats:
        """Judge rows that have a fold, each by the trees and the discriminant that did not see it."""
        trees, odds = self._trees, np.empty((len(rows), len(self._trees.class_weights)))
        for fold in range(n_folds := self._n_folds):
            roots, weights = trees.roots[fold::n_folds].copy(), n_folds * trees.weights[fold::n_folds]
            blind = trees._replace(roots=roots, weights=weights)
            model = Model(blind, self._linear_axes, self._scale, self._slopes[fold], self._offsets[fold])
            own = self._examples.folds[rows] == fold
            odds[own] = model.odds(self._points[rows[own]])
        return odds

    def _grow(self, axes_by_fold: list[Integers], n_trees: int) -> Trees:
        (labels, folds, _, n_folds), rng = self._examples, self._rng
        order, seeds = rng.permutation(len(labels)), rng.integers(2**62, size=n_trees)
        chances = np.where(folds[order] != np.arange(n_folds)[:, None], self._chances[order], 0)
        drawn = (rng.random((n_trees // n_folds, *chances.shape), np.float32) < chances).reshape(n_trees, -1)
        used = np.unique(np.concatenate(axes_by_fold))
        lines, places = as_lines(self._points.take(used, axis=1)), [np.searchsorted(used, a) for a in axes_by_fold]

        def grow_some(first: int, last: int) -> list[Nodes]:
            return [
                grow(lines, labels, order.compress(drawn[t]), places[t % n_folds], seeds[t]) for t in range(first, last)
            ]

        class_weights = (totals(labels, self._chances) + _CLASS_SIZE_PRIOR) ** -_CLASS_SIZE_EXPONENT
        class_weights /= np.average(class_weights, weights=totals(labels, self._chances))
        grown = chain(*map_blocks(grow_some, n_trees, 16))
        trees = Trees.of(grown, rng.uniform(0.9, 1.1, n_trees) / n_trees, class_weights)
        trees.axes[trees.axes >= 0] = used[trees.axes[trees.axes >= 0]]
        return trees

    def _fit_discriminants(self, axes_by_fold: list[Integers]) -> None:
        (labels, folds, weights, n_folds), n_classes = self._examples, len(self._trees.class_weights)
        self._linear_axes = np.unique(np.concatenate(axes_by_fold))
        self._scale = Scale.of(points := self._points.take(self._linear_axes, axis=1))
        scores = self._scale(points)
        self._slopes = np.zeros((n_folds, n_classes, len(self._linear_axes)), np.float32)
        self._offsets = np.zeros((n_folds, n_classes))
        for fold, axes in enumerate(axes_by_fold):
            rows, places = np.flatnonzero(folds != fold), np.searchsorted(self._linear_axes, axes)
            slopes, offsets = fit_discriminant(scores.take(places, 1)[rows], labels[rows], weights[rows], n_classes)
            self._slopes[fold][:, places], self._offsets[fold] = _LINEAR_WEIGHT * slopes, _LINEAR_WEIGHT * offsets
