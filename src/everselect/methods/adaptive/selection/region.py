"""The soft positive region of a subset of columns, kept up to date while columns come and go."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.splitting import small_balls
from everselect.geometry.statistics import extent, fill_gaps
from everselect.knowledge.reasons import MOST_PAIRS
from everselect.methods.adaptive.selection.voting import Vote
from everselect.methods.adaptive.space.runs import come_in_runs, in_order
from everselect.methods.protocol import Context, Members

_ENOUGH_BALLS = 600
_SOFTNESS_IN_RUNS = 0.1  # Runs are few, however many rows they have, and the next will lie elsewhere.
_EVEN_SHARE = 0.1  # Of all weight, spread evenly over the classes, so that a rare class still gets its columns.
_EVEN_SHARE_IN_RUNS = 0.7  # How long a run lasted says little of how common its class will be.


class Region:
    """The weighted mean of the rows' vote shares (see `voting.py`), in columns scaled to their ranges.

    Attributes
    ----------
    points : ndarray of shape (n_rows, n_axes), float32
    axes : dict of column to its axes
    shares : ndarray of shape (n_rows,)
    """

    def __init__(self, members: Members, selected: Sequence[int], candidates: Sequence[int], context: Context) -> None:
        members = in_order(members)[0]
        self.labels, self._rng = members.labels, context.rng
        order = np.argsort(context.source, kind="stable")
        columns = np.array([*selected, *candidates], np.int64)
        bounds = np.searchsorted(context.source[order], [columns, columns + 1]).T.tolist()
        self.axes = {j: order[start:stop] for j, (start, stop) in zip(columns.tolist(), bounds, strict=True)}
        points = fill_gaps(members.points)
        limits = extent(points)
        scale = np.isin(context.source, list(self.axes)) / np.where(context.numeric & (limits.span > 0), limits.span, 1)
        self.points = ((np.clip(points, limits.low, limits.high) - limits.low) * scale).astype(np.float32)

        self.in_runs = come_in_runs(self.points, self.labels, members.periods)
        sizes, counts = np.bincount(self.labels, members.weights), np.bincount(self.labels)
        even = np.minimum(counts, 20)
        share = _EVEN_SHARE_IN_RUNS if self.in_runs else _EVEN_SHARE
        per_class = (1 - share) * sizes / sizes.sum() + share * even / even.sum()
        self._weights = per_class[self.labels] / counts[self.labels]

        n_rows = len(points)
        most_rows = int(np.clip(np.ceil(n_rows / _ENOUGH_BALLS), 1, 6))
        # Few rows are easily separated by luck, so the fewer there are, the wider the margin that the vote asks for.
        softness = float(np.clip(0.15 * (300 / n_rows) ** 1.7, 1e-3, 1))
        if self.in_runs:  # Among more columns, more separate those few by luck.
            softness = max(softness, _SOFTNESS_IN_RUNS * len(self.axes) ** 0.25)
        self._vote = Vote(self.points, *small_balls(self.points, self.labels, self._weights, most_rows), softness)
        self.shares = self._vote.change(self._axes_of(selected))

    @property
    def size(self) -> float:
        return float(self.shares @ self._weights)

    def add(self, columns: Sequence[int]) -> tuple[tuple[int, int], ...]:
        """Add columns, and return the pairs of classes that they set apart, the most helped first."""
        rows, weights = self._focus(300)
        before, rivals = self.shares[rows], self._vote.rivals(rows)
        self.shares = self._vote.change(self._axes_of(columns))
        pairs, indices = np.unique(np.sort([self.labels[rows], rivals], axis=0).T @ [1 << 32, 1], return_inverse=True)
        helped = np.bincount(indices, weights * (self.shares[rows] - before))
        best = np.argsort(-helped, kind="stable")[:MOST_PAIRS]
        return tuple(divmod(int(pairs[i]), 1 << 32) for i in best if helped[i] > 0.1 * max(helped.max(), 0))

    def remove(self, columns: Sequence[int]) -> None:
        self.shares = self._vote.change(self._axes_of(columns), -1)

    def gains(self, columns: Sequence[int], n_rows: int, sign: int = 1) -> Floats:
        """Estimate, from about `n_rows` rows, how the region changes if each column is added (or removed)."""
        rows, weights = self._focus(n_rows)
        shares = self._vote.shares(rows, [self.axes[j] for j in columns], sign)
        return np.asarray((shares - self.shares[rows]) @ weights)

    def gain(self, columns: Sequence[int], sign: int = 1) -> tuple[float, float]:
        """Return the exact change from adding (or removing) these columns together, and its standard error."""
        shares = self._vote.shares(np.arange(len(self.shares)), [self._axes_of(columns)], sign)[0]
        changes = (shares - self.shares) * self._weights
        return float(changes.sum()), float(np.sqrt(changes @ changes))

    def worst_pair(self) -> tuple[int, int, float]:
        """Return the class with the lowest mean share, the class that takes most of its votes, and that share."""
        counts = np.bincount(self.labels)
        means = np.where(counts >= 20, np.bincount(self.labels, self.shares) / np.maximum(counts, 1), np.inf)
        worst = int(np.argmin(means)) if np.isfinite(means.min()) else int(self.labels[0])
        rows = np.flatnonzero(self.labels == worst)[:300]
        return worst, int(np.bincount(self._vote.rivals(rows), 1 - self.shares[rows] + 1e-6).argmax()), means[worst]

    def _axes_of(self, columns: Sequence[int]) -> Integers:
        return np.concatenate([np.empty(0, np.int64), *(self.axes[j] for j in columns)])

    def _focus(self, n_rows: int) -> tuple[Integers, Floats]:
        """Draw rows, the doubtful ones most surely, with weights that undo the preference."""
        appeal = self._weights * (np.sqrt(np.clip(1 - self.shares, 0, 1)) + 0.05)
        chances = np.minimum(1, appeal * n_rows / appeal.sum())
        rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + self._rng.random()), prepend=0) > 0)
        return rows, self._weights[rows] / chances[rows]
