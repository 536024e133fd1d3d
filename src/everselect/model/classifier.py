"""Growing the classifier on the stored rows, and calibrating it on runs that its trees have not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, totals
from everselect.geometry.compute import map_blocks
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.model import Model, Trees
from everselect.knowledge.rows import Rows, Source, rank_in_group
from everselect.knowledge.schema import Schema
from everselect.model.impute import completed
from everselect.model.trees import grow, vote

N_TREES = 64
N_FOLDS = 4  # Tree t never sees fold t % N_FOLDS, so every row has trees that can be tested on it.
_ROWS_PER_TREE = 1500
_SOURCE_WEIGHTS = {Source.GIVEN: 1.0, Source.PROPAGATED: 0.5, Source.INFERRED: 0.2, Source.SUMMARY: 1.0}
_SUBSET_WEIGHT = 0.4  # Trees that read only the selected columns say less, since `max_features` may have starved them.
_CLASS_SIZE_EXPONENT = 0.6
_CLASS_SIZE_PRIOR = 5  # Rows. It keeps a class of a row or two from taking its neighbours' space.
_CALIBRATION_ROWS = 600
_FLOORS, _POWERS = np.array([0.003, 0.02, 0.08]), np.geomspace(0.4, 3, 10)


class Training(NamedTuple):
    """The stored rows as trees take them. `columns` has a line per axis, and `labels` count the classes from 0.

    `trust` is the weight of each label's source, and `chances` how likely a tree is to get the row.
    """

    columns: Floats
    labels: Integers
    folds: Integers
    trust: Floats
    chances: Floats

    @classmethod
    def of(cls, schema: Schema, rows: Rows, rows_per_tree: int = _ROWS_PER_TREE) -> Training:
        """A tree gets an even share of rows from each class, and prefers those whose label it can trust."""
        labels = np.unique(rows.labels, return_inverse=True)[1].astype(np.int32)
        trust = np.select([rows.sources == source for source in _SOURCE_WEIGHTS], list(_SOURCE_WEIGHTS.values()))
        sizes, best = totals(labels, trust), np.zeros(labels.max() + 1)
        np.maximum.at(best, labels, trust)
        chances = trust * np.minimum(max(rows_per_tree / len(sizes), 20) / sizes, 1 / best)[labels]
        return cls(np.array(schema.encode(rows.values).T, np.float32, order="C"), labels, folds(rows), trust, chances)

    def grow(self, axes: Sequence[Integers], seed: int) -> Trees:
        """Grow a tree on each of these sets of axes. The trees are not calibrated."""
        rng = np.random.default_rng(seed)
        order, seeds = rng.permutation(len(self.labels)), rng.integers(2**62, size=len(axes))
        lots, chances, own_folds = rng.random((len(axes), len(order))), self.chances[order], self.folds[order]
        drawn = (lots < chances) & (own_folds != np.arange(len(axes))[:, None] % N_FOLDS)

        def grow_some(first: int, last: int) -> list[tuple[Integers, Floats, Integers]]:
            return [grow(self.columns, self.labels, order[drawn[t]], axes[t], seeds[t]) for t in range(first, last)]

        split_axes, thresholds, children = zip(*chain(*map_blocks(grow_some, len(axes), 16)), strict=True)
        sizes = list(map(len, children))
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        return Trees(
            roots,
            rng.uniform(0.9, 1.1, len(axes)),
            np.concatenate(split_axes),
            np.concatenate(thresholds),
            np.concatenate(children) + np.repeat(roots, sizes),
            (totals(self.labels, self.chances) + _CLASS_SIZE_PRIOR) ** -_CLASS_SIZE_EXPONENT,
            np.array([0.0, 1.0]),
        )

    def held_out_shares(self, trees: Trees, rows: Integers) -> Floats:
        """Return the shares of the votes on these rows, each from the trees that did not see its fold."""
        shares = np.empty((len(rows), len(trees.class_weights)))
        for fold in range(N_FOLDS):
            blind = trees._replace(roots=trees.roots[fold::N_FOLDS], weights=trees.weights[fold::N_FOLDS])
            own = self.folds[rows] == fold
            shares[own] = vote(blind, self.columns.T[rows[own]])
        return shares

    def calibration(self, trees: Trees) -> Floats:
        """Choose the floor and the power with the least log loss on held-out rows. Each class weighs the same."""
        ranks = rank_in_group(self.labels, -self.trust, np.arange(len(self.labels)) * 0.6180339887 % 1)
        tested = (ranks < max(_CALIBRATION_ROWS // len(trees.class_weights), 5)) & (self.folds < N_FOLDS)
        if not len(rows := np.flatnonzero(tested)):
            return np.array([_FLOORS[1], 1])
        labels, shares = self.labels[rows], self.held_out_shares(trees, rows).astype(np.float32)
        weights = self.trust[rows] / np.bincount(labels)[labels]
        logs = np.log(np.ascontiguousarray(shares.T) + _FLOORS[:, None, None], dtype="f4")
        logits = _POWERS.astype(np.float32)[:, None, None, None] * logs
        losses = (np.log(np.exp(logits).sum(axis=2)) - logits[..., labels, np.arange(len(rows))]) @ weights
        power, floor = np.unravel_index(losses.argmin(), losses.shape)
        return np.array([_FLOORS[floor], _POWERS[power]])


def folds(rows: Rows) -> Integers:
    """Cut each class, in the order of its recording, into `N_FOLDS` stretches. A group stays whole, unless it is alone.

    The rows of a class that is too small to spare any get the fold `N_FOLDS`, which every tree sees.
    """
    sizes = np.bincount(rows.labels)[rows.labels]
    places = (rank_in_group(rows.labels, rows.periods, rows.positions) + 0.5) / sizes
    for id in np.unique(rows.labels[~np.isnan(rows.groups)]):
        own = np.flatnonzero((rows.labels == id) & ~np.isnan(rows.groups))
        groups = np.unique(rows.groups[own], return_inverse=True)[1]
        if groups.any():
            middles = np.bincount(groups, places[own]) / np.bincount(groups)
            places[own] = ((np.argsort(np.argsort(middles)) + 0.5) / len(middles))[groups]
    return np.where(sizes < N_FOLDS, N_FOLDS, places * N_FOLDS).astype(np.int64)


def with_model(kb: KnowledgeBase) -> KnowledgeBase:
    """Grow the classifier anew, unless it was grown on just these rows and columns."""
    old = kb.model
    if old is not None and old.sample is kb.sample and old.schema is kb.schema and old.selected == kb.selected:
        return kb
    training, source = Training.of(kb.schema, completed(kb, kb.sample)), kb.schema.source
    halves = np.arange(len(source)), np.flatnonzero(np.isin(source, kb.selected))
    trees = training.grow([halves[2 * t // N_TREES] for t in range(N_TREES)], kb.seed)
    trees = trees._replace(weights=trees.weights * np.repeat([1, _SUBSET_WEIGHT], N_TREES // 2))
    trees = trees._replace(calibration=training.calibration(trees))
    model = Model(trees, trees.calibration, kb.schema, kb.sample, kb.selected)
    return replace(kb, model=model._replace(partial_calibration=training.calibration(model.partial)))


@dataclass(frozen=True)
class Classifier:
    """Chooses among the known classes, which have these `ids`, for each row on its own. Workers get a copy."""

    schema: Schema
    trees: Trees
    ids: Integers

    @classmethod
    def of(cls, kb: KnowledgeBase, unwatched: Sequence[int] = ()) -> Classifier:
        """Return the classifier for rows that lack the `unwatched` columns. Only a selected one calls for new trees."""
        if set(unwatched) & set(kb.selected):
            return cls.of(replace(kb, schema=kb.schema.without(unwatched)))
        model = with_model(kb).model
        assert model is not None
        is_partial = bool(set(unwatched) & set(kb.schema.source.tolist()))
        return cls(kb.schema, model.partial if is_partial else model.trees, np.unique(kb.sample.labels))

    def classes(self, values: Floats) -> Integers:
        """Return the id of each row's likeliest class."""
        return np.asarray(self.ids[self._shares(values, until_decided=True).argmax(axis=1)])

    def probabilities(self, values: Floats) -> Floats:
        floor, power = self.trees.calibration
        odds = (self._shares(values) + floor) ** power
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _shares(self, values: Floats, until_decided: bool = False) -> Floats:
        def block(start: int, stop: int) -> Floats:
            return vote(self.trees, self.schema.encode(values[start:stop]), until_decided)

        size = max(512, (1 << 18) // len(self.schema.source))
        return np.concatenate([np.empty((0, len(self.ids))), *map_blocks(block, len(values), size)])
