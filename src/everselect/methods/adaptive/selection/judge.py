"""How well a set of columns tells the classes apart, in runs or groups that were left out.

A row's *credit* grows with the probability that two quick models give its own class. The mean credit, with each class
weighing the same, is a smooth stand-in for the mean recall: it shows gains that would change no row's answer yet.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from everselect.geometry.arrays import Floats, Integers, totals
from everselect.geometry.statistics import group_sums
from everselect.knowledge.folds import N_FOLDS
from everselect.methods.adaptive.selection.normal import Normal
from everselect.methods.adaptive.selection.sample import Sample, Unit
from everselect.methods.adaptive.selection.voting import Vote

_ROWS, _ROWS_PER_CLASS, _MOST_ROWS = 600, 20, 1600
_LEAST_TO_TEST = 10  # Rows of a class.


@dataclass(frozen=True)
class Judge:
    """Judges the subset of these `units`, on some `rows` of the sample whose `weights` add up to 1."""

    sample: Sample
    rows: Integers
    weights: Floats
    normal: Normal
    vote: Vote
    units: tuple[Unit, ...] = ()

    @classmethod
    def of(cls, sample: Sample) -> Judge:
        """Return the judge of no columns."""
        n_rows = int(np.clip(_ROWS_PER_CLASS * len(sample.ids), _ROWS, _MOST_ROWS))
        parts = [sample.spread_over_classes(sample.folds == fold, n_rows // N_FOLDS) for fold in range(N_FOLDS)]
        # The folds are filled up to one length, with rows that have no weight.
        is_real = np.arange(max(1, *map(len, parts))) < np.array([[len(part)] for part in parts])
        judged = np.zeros(is_real.shape, np.int64)
        judged[is_real] = np.concatenate(parts)
        rows = judged.ravel()
        weights, labels = sample.weights[rows] * is_real.ravel(), sample.labels[rows]
        weights /= np.maximum(totals(labels, weights), 1e-9)[labels]
        voters = sample.spread_over_classes(np.ones(len(sample.labels), bool), max(n_rows, len(sample.ids) * 5))
        normal, vote = Normal.of(sample, judged), Vote.of(sample, judged, voters)
        return cls(sample, rows, weights / max(weights.sum(), 1e-9), normal, vote)

    def plus(self, units: Iterable[Unit]) -> Judge:
        units = tuple(units)
        axes = np.concatenate([self.rows[:0], *self._axes(units)])
        if not len(axes):
            return replace(self, units=self.units + units)
        return replace(self, normal=self.normal.plus(axes), vote=self.vote.plus(axes), units=self.units + units)

    @cached_property
    def labels(self) -> Integers:
        return np.asarray(self.sample.labels[self.rows])

    @cached_property
    def credits(self) -> Floats:
        own = np.arange(len(self.rows)), self.labels
        return np.asarray(sum(_credit(part[own]) for part in self._probabilities))

    @cached_property
    def confusions(self) -> Floats:
        """The weight of each class's rows, by the class that the two models together take them for."""
        n_classes, chances = len(self.sample.ids), np.add(*self._probabilities)
        likeliest = chances >= chances.max(axis=1, keepdims=True) - 1e-6
        return group_sums(likeliest.astype(float), self.labels, n_classes, self.weights / likeliest.sum(axis=1))

    @property
    def recall(self) -> float:
        return float(self.confusions.trace())

    def normal_credits_with(self, units: Sequence[Unit]) -> Floats:
        """Return a line per unit, with the first model's half of the credits if it were added. This is quick."""
        return _credit(self.normal.chances_with(self._axes(units), len(self.units) + 1))

    def vote_credits_with(self, units: Sequence[Unit]) -> Floats:
        return _credit(self.vote.chances(self._axes(units), 1, len(self.units) + 1))

    def credits_without(self, units: Sequence[Unit]) -> Floats:
        """Return a line per unit, with about the credits if it were removed."""
        trials, n_left = self._axes(units), len(self.units) - 1
        parts = self.normal.chances_without(trials, n_left), self.vote.chances(trials, -1, n_left)
        return np.asarray(sum(map(_credit, parts)))

    def gain(self, credits: Floats) -> tuple[float, float]:
        """Return by how much these credits exceed the present ones in the mean, and the standard error of that."""
        changes, labels = credits - self.credits, self.labels
        means = totals(labels, self.weights * changes) / np.maximum(totals(labels, self.weights), 1e-12)
        by_run = totals(self.sample.runs[self.rows], self.weights * (changes - means[labels]))
        return float(changes @ self.weights), float(np.sqrt(by_run @ by_run))

    @cached_property
    def testable(self) -> Floats:
        """Per row, the share of its error that is not due to a class of a few rows. Any noise can set those apart."""
        is_small, chances = np.bincount(self.sample.labels) < _LEAST_TO_TEST, np.add(*self._probabilities)
        chances[np.arange(len(self.rows)), self.labels] = 1e-9
        return np.asarray(~is_small[self.labels] * chances[:, ~is_small].sum(axis=1) / chances.sum(axis=1))

    @cached_property
    def _probabilities(self) -> tuple[Floats, Floats]:
        return self.normal.probabilities(len(self.units)), self.vote.probabilities(len(self.units))

    def _axes(self, units: Sequence[Unit]) -> list[Integers]:
        return [self.sample.axes[unit] for unit in units]


def _credit(chances: Floats) -> Floats:
    """Half of the chances to the power 3/4, so that lifting a hopeless class counts for more than perfecting one."""
    return np.asarray(np.sqrt(chances * np.sqrt(chances)) / 2)
