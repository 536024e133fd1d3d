"""The judge's second model, a soft form of the positive region of Eq. (5)-(7): nearby rows of other folds vote.

A voter at the squared distance D casts a vote of 1 / (D + softness)^8, and each class has the same say in all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, totals
from everselect.geometry.compute import lean_kernel, map_blocks
from everselect.knowledge.folds import N_FOLDS
from everselect.methods.adaptive.selection.sample import Sample

_SOFTNESS, _SOFTNESS_PER_UNIT = 1.0, 0.3


class Vote(NamedTuple):
    """`rows` and `voters` have a line per axis. The voters are in order of class, and each class has its `bounds`."""

    rows: Floats
    labels: Integers
    voters: Floats
    bounds: Integers
    weights: Floats  # Of each voter, by the fold of the row that it votes on.
    squares: Floats  # From each row to each voter, in the chosen axes.

    @classmethod
    def of(cls, sample: Sample, judged: Integers, voters: Integers) -> Vote:
        """Start with no axis. `judged` has a line of rows for each fold."""
        voters = voters[np.argsort(sample.labels[voters], kind="stable")]
        labels = sample.labels[voters]
        weights = sample.weights[voters] * (sample.folds[voters] != np.arange(N_FOLDS)[:, None])
        weights = np.array([line / np.maximum(totals(labels, line), 1e-9)[labels] for line in weights], np.float32)
        rows, lines = (np.ascontiguousarray(sample.scores[part].T) for part in (judged.ravel(), voters))
        bounds = np.searchsorted(labels, np.arange(len(sample.ids) + 1)).astype(np.uint64)
        squares = np.zeros((judged.size, len(voters)), np.float32)
        return cls(rows, sample.labels[judged.ravel()], lines, bounds, weights, squares)

    def plus(self, axes: Integers) -> Vote:
        rows, voters, ones = self.rows[axes], self.voters[axes], np.ones(max(self.squares.shape), np.float32)
        left = np.vstack([-2 * rows, np.square(rows).sum(axis=0), ones[: rows.shape[1]]])
        squares = left.T @ np.vstack([voters, ones[: voters.shape[1]], np.square(voters).sum(axis=0)])
        squares += self.squares
        return self._replace(squares=squares)

    def probabilities(self, n_units: int) -> Floats:
        """Return a line per judged row, with each class's share of the votes."""
        votes = np.empty((len(self.labels), len(self.bounds) - 1), np.float32)
        _count_all(self, _softness(n_units), votes)
        return np.asarray(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-37))

    def chances(self, trials: list[Integers], sign: int, n_units: int) -> Floats:
        """Return a line per trial, with the share of each row's own class if those axes were added, or removed."""
        shares = np.empty((len(trials), len(self.labels)), np.float32)

        def some(start: int, stop: int) -> None:
            axes, ends = np.concatenate(trials[start:stop]), np.cumsum([0, *map(len, trials[start:stop])])
            room = np.empty_like(self.squares[0])
            _try(self, axes, ends, np.float32(sign), _softness(n_units), shares[start:stop], room)

        map_blocks(some, len(trials), 8)
        return shares


def _softness(n_units: int) -> np.float32:
    return np.float32(_SOFTNESS + _SOFTNESS_PER_UNIT * n_units)


@lean_kernel
def _vote(square: np.float32, softness: np.float32) -> np.float32:
    closeness = np.float32(300) * softness / (square + softness)  # The factor centres the votes in float32's range.
    closeness = closeness if closeness > np.float32(1e-3) else np.float32(1e-3)  # Subnormal numbers are slow.
    closeness *= closeness
    closeness *= closeness
    return closeness * closeness


@lean_kernel
def _count_all(vote: Vote, softness: np.float32, votes: Floats) -> None:
    _, _, _, bounds, weights, squares = vote
    for row in range(len(squares)):
        fold = row * len(weights) // len(squares)
        for label in range(len(bounds) - 1):
            total = np.float32(0)
            for voter in range(bounds[label], bounds[label + 1]):
                total += weights[fold, voter] * _vote(squares[row, voter], softness)
            votes[row, label] = total


@lean_kernel
def _try(
    vote: Vote, axes: Integers, ends: Integers, sign: np.float32, softness: np.float32, shares: Floats, room: Floats
) -> None:
    """Fill in the shares. Trial t has the axes from `ends[t]` to `ends[t + 1]`."""
    rows, labels, voters, bounds, weights, squares = vote
    for row in range(len(squares)):
        own_weights = weights[row * len(weights) // len(squares)]
        for trial in range(len(shares)):
            before, last = squares[row], axes[ends[trial + 1] - 1]
            others = axes[ends[trial] : ends[trial + 1] - 1]
            if len(others):
                for voter in range(len(room)):
                    room[voter] = before[voter]
                before = room
            for axis in others:
                value, line = rows[axis, row], voters[axis]
                for voter in range(len(room)):
                    room[voter] += sign * (value - line[voter]) ** 2
            # The last axis is added on the fly, which spares most trials the copy.
            value, line, total, own = rows[last, row], voters[last], np.float32(1e-37), np.float32(0)
            for voter in range(len(room)):
                gap = value - line[voter]
                total += own_weights[voter] * _vote(before[voter] + sign * gap * gap, softness)
            for voter in range(bounds[labels[row]], bounds[labels[row] + 1]):
                gap = value - line[voter]
                own += own_weights[voter] * _vote(before[voter] + sign * gap * gap, softness)
            shares[trial, row] = own / total
