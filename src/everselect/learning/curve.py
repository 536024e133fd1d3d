"""What accuracy to expect of the first column, the first two, and so on, and what they cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.costs import Costs
from everselect.knowledge.rows import Rows, rank_in_group
from everselect.model.classifier import examples
from everselect.model.impute import completed, well_measured
from everselect.model.training import N_FOLDS, Training

_SCREEN, _SEARCH, _ESTIMATE = (240, 1), (700, 2), (2400, 6)  # The most rows, and the trees on each half of them.
_LEAST_GIVEN = 20  # A class with so many labels from a person is scored on those alone.
_TRIALS_PER_STEP = 12
_SHORTLIST = 32
_FIRST = 3  # For so many places, every column of the shortlist is tried again.
_LOOKALIKES = 4
_ALIKE = 0.5  # A correlation.
_NOISE = 0.01


@dataclass(frozen=True)
class CurvePoint:
    """One column, together with all before it.

    Attributes
    ----------
    column : str
    accuracy : float
        The share of the stored rows that the classifier gets right with these columns, when it has learned from the
        other half of each class's runs. It takes discovered classes for true, and foresees no new kind of drift.
    cost : float
        What these columns cost.
    selected : bool
    stand_in : str or None
        For a selected column, the unselected one that would best take its place, if any would be of use.
    stand_in_accuracy : float or None
        The accuracy of the whole selection after that exchange.
    """

    column: str
    accuracy: float
    cost: float
    selected: bool
    stand_in: str | None = None
    stand_in_accuracy: float | None = None


def curve(kb: KnowledgeBase, costs: Costs, n: int | None = None) -> list[CurvePoint]:
    """Return the selected columns and then others: `n` in all, or else ten, or five more than are selected."""
    n = max(10, len(kb.selected) + 5) if n is None else n
    judge = Judge(kb, costs)
    spare = [j for j in judge.varying if j not in kb.selected]
    order = judge.extended(judge.order_of(kb.selected), spare, n)[:n]
    return [
        CurvePoint(
            kb.schema.names[j],
            judge.accuracy(order[:i]),
            costs.total(order[:i]),
            j in kb.selected,
            *judge.stand_in(j, spare),
        )
        for i, j in enumerate(order, 1)
    ]


class Judge:
    """Compares sets of columns on the stored rows, whatever the method."""

    def __init__(self, kb: KnowledgeBase, costs: Costs) -> None:
        self._kb, self._costs = kb, costs
        self._mean_cost = costs.total(kb.schema.read) / len(kb.schema.read) or 1
        rows = completed(kb, kb.sample).take(well_measured(kb, kb.schema.read))
        self._points = _standardized(kb.schema.encode(rows.values))
        self.varying: list[int] = np.unique(kb.schema.source[self._points.any(axis=0)]).tolist()
        # The estimate takes other rows than the search, if there are enough.
        lots = np.random.default_rng(kb.seed).random(rows.n_rows)
        self._screen, self._search, self._estimate = (
            _Halves(kb, rows.take(np.argsort(rank_in_group(rows.labels, sign * lots), kind="stable")[:n_rows]), n_trees)
            for (n_rows, n_trees), sign in ((_SCREEN, 1), (_SEARCH, 1), (_ESTIMATE, -1))
        )

    def order_of(self, selected: Sequence[int]) -> list[int]:
        """Order selected columns by worth. Those that the user keeps come first, since no cut removes them."""
        kept = [feature.column for feature in self._kb.features if feature.kept and feature.column in selected]
        return self.extended(self.extended([], kept, len(kept)), [j for j in selected if j not in kept], len(selected))

    def extended(self, order: list[int], candidates: Sequence[int], n: int) -> list[int]:
        """Add, until there are `n`, the candidate that gains most for its cost."""
        order = list(order)
        if len(order) >= n or not candidates:
            return order
        if len(candidates) > max(_SHORTLIST, n - len(order)):
            rough = self._worths(self._screen, candidates, order)
            candidates = sorted(rough, key=lambda j: -rough[j])[: max(_SHORTLIST, n - len(order))]
        worths = dict.fromkeys(candidates, np.inf)
        while worths and len(order) < n:
            # Gains mostly shrink as columns are added, so only those that were highest are measured again.
            ranked = sorted(worths, key=lambda j: -worths[j])
            tried = ranked if np.isinf(worths[ranked[0]]) or len(order) < _FIRST else ranked[:_TRIALS_PER_STEP]
            worths |= self._worths(self._search, tried, order)
            order.append(best := max(tried, key=worths.__getitem__))
            del worths[best]
        return order

    def accuracy(self, columns: Sequence[int]) -> float:
        return self._estimate.accuracy(columns)

    def stand_in(self, j: int, spare: Sequence[int]) -> tuple[str, float] | tuple[()]:
        """Of the spare columns most like a selected one, take the first that does about as well as any."""
        schema, selected = self._kb.schema, self._kb.selected
        if j not in selected or j not in self.varying or not spare:
            return ()
        others, likeness = [k for k in selected if k != j], np.zeros(len(schema.columns))
        correlations = np.abs(self._points[:, schema.source == j].T @ self._points).max(axis=0) / len(self._points)
        np.maximum.at(likeness, schema.source, correlations)
        lookalikes = sorted(spare, key=lambda k: -likeness[k])[:_LOOKALIKES]
        shares = {k: self._search.share([*others, k]) for k in lookalikes}
        best = next(k for k in lookalikes if shares[k] >= max(shares.values()) - _NOISE)
        if likeness[best] < _ALIKE:
            bare, whole = self._search.share(others), self._search.share(selected)
            if min(shares[best], whole) - bare <= max(_NOISE, (whole - bare) / 2):
                return ()
        return schema.names[best], self.accuracy([*others, best])

    def _worths(self, halves: _Halves, columns: Sequence[int], paid: Sequence[int]) -> dict[int, float]:
        before = halves.share(paid)
        gains = {j: halves.share([*paid, j]) - before for j in columns}
        return {j: min(gain, gain / (1 + self._costs.extra([j], paid) / self._mean_cost)) for j, gain in gains.items()}


class _Halves:
    """The classifier learns from the earlier half of each class and is tested on the later one, and the reverse.

    Shorter stretches have neighbours on both sides to learn from, which flatters. Classes weigh by their sizes.
    """

    def __init__(self, kb: KnowledgeBase, rows: Rows, n_trees: int) -> None:
        self._source, self._seed, self._n_trees = kb.schema.source, kb.seed, n_trees
        self._points, self._examples = kb.schema.encode(rows.values), examples(rows)
        self._rows = np.flatnonzero(self._examples.folds < N_FOLDS)
        self._labels = self._examples.labels[self._rows]
        weights = np.maximum(kb.classes.sizes(), 1)[rows.labels[self._rows]] / np.bincount(self._labels)[self._labels]
        self._weights = weights / weights.sum()

    def share(self, columns: Sequence[int]) -> float:
        """Return the mean share of the votes that goes to the right class, which is smoother than the accuracy."""
        return float(self._votes(columns)[np.arange(len(self._labels)), self._labels] @ self._weights)

    def accuracy(self, columns: Sequence[int]) -> float:
        return min(1.0, float((self._votes(columns).argmax(axis=1) == self._labels) @ self._weights))

    def _votes(self, columns: Sequence[int]) -> Floats:
        points = self._points[:, np.isin(self._source, columns)]
        odds = Training(points, self._examples, self._seed, self._n_trees).held_out_odds(self._rows)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _standardized(points: Floats) -> Floats:
    """Put axes in standard deviations, with the farthest hundredth pulled in so that it does not set them."""
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    points = np.where(high > low, np.clip(points, low, high), points)
    spread = points.std(axis=0)
    return np.asarray((points - points.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf))
