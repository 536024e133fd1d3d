"""What accuracy to expect of the first column, the first two, and so on, and what they cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.holdout import Holdout
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.costs import Costs
from everselect.knowledge.rows import Rows, rank_in_group
from everselect.quality.impute import completed, well_measured

_BLOCKS = 4
_SCREEN, _SEARCH, _ESTIMATE = (120, 800), (500, 1200), (1500, 4000)  # The most rows that are asked, and that vote.
_TRIALS_PER_STEP = 12
_SHORTLIST = 32
_LOOKALIKES = 4
_ALIKE = 0.5  # A correlation.
_NOISE = 0.01
_NO_AXES = np.empty(0, np.int64)


@dataclass(frozen=True)
class CurvePoint:
    """One column, together with all before it.

    Attributes
    ----------
    column : str
    accuracy : float
        The estimated share of new rows that these columns would put in the right class.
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
    stand_ins = judge.stand_ins(kb.selected, spare, order)
    return [
        CurvePoint(kb.schema.names[j], accuracy, costs.total(order[: i + 1]), j in kb.selected, *stand_ins.get(j, ()))
        for i, (j, accuracy) in enumerate(zip(order, judge.accuracies(order), strict=True))
    ]


class Judge:
    """Compares sets of columns on the stored rows, whatever the method."""

    def __init__(self, kb: KnowledgeBase, costs: Costs) -> None:
        self._kb, self._costs = kb, costs
        self._mean_cost = costs.total(kb.schema.read) / len(kb.schema.read) or 1
        self._rows = completed(kb, kb.sample).take(well_measured(kb, kb.schema.read))
        self._points, self._blocks = _standardized(kb.schema.encode(self._rows.values)), _blocks(self._rows)
        self.varying: list[int] = np.unique(kb.schema.source[self._points.any(axis=0)]).tolist()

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
            rough = self._worths(self._holdout(_SCREEN, order), candidates, order)
            candidates = sorted(rough, key=lambda j: -rough[j])[: max(_SHORTLIST, n - len(order))]
        search, worths = self._holdout(_SEARCH, order), dict.fromkeys(candidates, np.inf)
        while worths and len(order) < n:
            # Gains mostly shrink as columns are added, so only those that were highest are measured again.
            ranked = sorted(worths, key=lambda j: -worths[j])
            tried = ranked if np.isinf(worths[ranked[0]]) or len(order) < 4 else ranked[:_TRIALS_PER_STEP]
            worths |= self._worths(search, tried, order)
            order.append(best := max(tried, key=worths.__getitem__))
            search.add(self._axes([best]))
            del worths[best]
        return order

    def accuracies(self, order: Sequence[int]) -> list[float]:
        holdout, accuracies = self._holdout(_ESTIMATE, []), []
        for j in order:
            holdout.add(self._axes([j]))
            accuracies.append(holdout.accuracy(_NO_AXES, _NO_AXES))
        return accuracies

    def accuracy(self, columns: Sequence[int]) -> float:
        return self._holdout(_ESTIMATE, columns).accuracy(_NO_AXES, _NO_AXES)

    def stand_ins(
        self, selected: Sequence[int], spare: Sequence[int], among: Sequence[int]
    ) -> dict[int, tuple[str, float]]:
        """Of the spare columns most like a selected one, take the first that does about as well as any."""
        search, estimate, found = self._holdout(_SEARCH, selected), self._holdout(_ESTIMATE, selected), {}
        for j in (j for j in among if j in selected and j in self.varying and spare):
            own, likeness = self._axes([j]), np.zeros(len(self._kb.schema.columns))
            correlations = np.abs(self._points[:, own].T @ self._points).max(axis=0) / len(self._points)
            np.maximum.at(likeness, self._kb.schema.source, correlations)
            lookalikes = sorted(spare, key=lambda k: -likeness[k])[:_LOOKALIKES]
            shares = {k: search.share(self._axes([k]), own) for k in lookalikes}
            best = next(k for k in lookalikes if shares[k] >= max(shares.values()) - _NOISE)
            bare, whole = search.share(_NO_AXES, own), search.share(_NO_AXES, _NO_AXES)
            if likeness[best] >= _ALIKE or shares[best] - bare > max(_NOISE, (whole - bare) / 2):
                found[j] = self._kb.schema.names[best], estimate.accuracy(self._axes([best]), own)
        return found

    def _worths(self, holdout: Holdout, columns: Sequence[int], paid: Sequence[int]) -> dict[int, float]:
        before = holdout.share(_NO_AXES, _NO_AXES)
        gains = {j: holdout.share(self._axes([j]), _NO_AXES) - before for j in columns}
        return {j: min(gain, gain / (1 + self._costs.extra([j], paid) / self._mean_cost)) for j, gain in gains.items()}

    def _axes(self, columns: Sequence[int]) -> Integers:
        return np.flatnonzero(np.isin(self._kb.schema.source, columns))

    def _holdout(self, most: tuple[int, int], columns: Sequence[int]) -> Holdout:
        """Take rows evenly from the classes. The estimate asks other rows than the search, if there are enough."""
        labels = self._rows.labels
        lots = np.random.default_rng(self._kb.seed).random(len(labels)) * (-1 if most == _ESTIMATE else 1)
        order = np.argsort(rank_in_group(labels, lots), kind="stable")
        asked, voters = (order[:n] for n in most)
        holdout = Holdout(self._points, labels, np.maximum(self._kb.classes.sizes(), 1), self._blocks, asked, voters)
        holdout.add(self._axes(columns))
        return holdout


def _standardized(points: Floats) -> Floats:
    """Put axes in standard deviations, with the farthest hundredth pulled in so that it does not set them."""
    low, high = np.quantile(points, [0.005, 0.995], axis=0)
    points = np.where(high > low, np.clip(points, low, high), points)
    spread = points.std(axis=0)
    return np.asarray((points - points.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf))


def _blocks(rows: Rows) -> Integers:
    """Cut each class, in the order of its recording, into a few stretches. A group stays whole, unless it is alone."""
    ranks = rank_in_group(rows.labels, rows.periods, rows.positions)
    places = (ranks + 0.5) / np.bincount(rows.labels)[rows.labels]
    for id in np.unique(rows.labels):
        own = np.flatnonzero((rows.labels == id) & ~np.isnan(rows.groups))
        groups = np.unique(rows.groups[own], return_inverse=True)[1]
        if groups.any():
            middles = np.bincount(groups, places[own]) / np.bincount(groups)
            places[own] = ((np.argsort(np.argsort(middles)) + 0.5) / len(middles))[groups]
    return (places * _BLOCKS).astype(np.int64)
