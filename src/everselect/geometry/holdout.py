"""How well the nearest rows tell a row's class in some axes, when its whole block of rows is left out."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers

_SOFTNESS = 1e-3  # A squared distance, in standard deviations. Rows that tie then vote as equals.


class Holdout:
    """Each of the `asked` rows gets a vote of weight / distance^8 from each of the `voters` in another block.

    Squared distances add by axis, so a trial costs one pass.
    """

    def __init__(
        self, points: Floats, labels: Integers, sizes: Integers, blocks: Integers, asked: Integers, voters: Integers
    ) -> None:
        self._asked, self._voters = (np.array(points[rows].T, np.float32, order="C") for rows in (asked, voters))
        self._labels = labels[asked]
        weights = sizes[self._labels] / np.bincount(self._labels)[self._labels]
        self._weights = weights / weights.sum()
        ballots = labels[voters, None] == np.arange(len(sizes))
        self._ballots = (ballots * sizes / sizes.sum() / np.maximum(ballots.sum(axis=0), 1)).astype(np.float32)
        self._heard = blocks[asked, None] != blocks[voters]
        self._squares = np.zeros(self._heard.shape, np.float32)

    def add(self, axes: Integers) -> None:
        self._squares = self._changed(axes, axes[:0])

    def share(self, added: Integers, removed: Integers) -> float:
        """Return the mean share of the votes that goes to the right class, which is smoother than the accuracy."""
        votes = self._votes(added, removed)
        return float(votes[np.arange(len(votes)), self._labels] / np.maximum(votes.sum(axis=1), 1e-37) @ self._weights)

    def accuracy(self, added: Integers, removed: Integers) -> float:
        return min(1.0, float((self._votes(added, removed).argmax(axis=1) == self._labels) @ self._weights))

    def _changed(self, added: Integers, removed: Integers) -> Floats:
        squares = self._squares.copy()
        for axes, combine in ((added, np.add), (removed, np.subtract)):
            for axis in axes:
                gaps = np.subtract.outer(self._asked[axis], self._voters[axis])
                combine(squares, np.square(gaps, out=gaps), out=squares)
        return squares

    def _votes(self, added: Integers, removed: Integers) -> Floats:
        closeness = self._changed(added, removed)
        np.clip(closeness, _SOFTNESS, 1e4, out=closeness)  # Either end keeps the votes within float32's range.
        np.divide(self._heard, closeness, out=closeness)
        for _ in range(2):
            np.square(closeness, out=closeness)
        return np.asarray(closeness @ self._ballots)
