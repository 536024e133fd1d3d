"""The recall of each class with a set of columns: the classifier is tested on stored rows that it has not seen."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from everselect.geometry.arrays import Floats, Mask, totals
from everselect.geometry.statistics import fill_gaps, standardized
from everselect.knowledge.classes import Name
from everselect.knowledge.folds import N_FOLDS
from everselect.learning.columns.order import Order
from everselect.methods.adaptive.space.runs import come_in_runs
from everselect.model.classifier import examples
from everselect.model.training import Training

_MOST_TESTED = 2400
_N_TREES = 32
_AXES_FOR_RUNS = 200
_Z = 1.96
_SACRIFICE = 0.1


@dataclass(frozen=True)
class Recall:
    """The share of a class's rows that get their class, and the two ends of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, share: float, n_rows: float) -> Recall:
        """Give a share of so many independent rows Wilson's interval."""
        if n_rows <= 0:
            return cls(share, 0.0, 1.0)
        half = _Z * np.sqrt(share * (1 - share) * n_rows + _Z**2 / 4)
        low, high = (share * n_rows + _Z**2 / 2 + np.array([-half, half])) / (n_rows + _Z**2)
        return cls(share, float(np.clip(low, 0, share)), float(np.clip(high, share, 1)))

    def __str__(self) -> str:
        return f"{self.value:.0%} ({100 * self.low:.0f} to {100 * self.high:.0f})"


@dataclass(frozen=True)
class ClassRecall:
    """What a set of columns costs one class.

    Attributes
    ----------
    name : str or number
    selected : Recall
        With those columns.
    all : Recall or None
        With all columns. None if the table had no others.
    sacrificed : bool
        The class loses ten points or more, and more than its interval explains.
    """

    name: Name
    selected: Recall
    all: Recall | None
    sacrificed: bool

    @classmethod
    def of(cls, name: Name, selected: Recall, all: Recall | None) -> ClassRecall:
        is_lost = all is not None and all.value - selected.value >= _SACRIFICE and all.value > selected.high
        return cls(name, selected, all, is_lost)


class Estimate:
    """Tests sets of columns on the same `rows` of the order's members. `classes` are in the order of the recalls."""

    def __init__(self, order: Order) -> None:
        kb, members = order.kb, order.members
        ids, labels = np.unique(members.labels, return_inverse=True)
        self._points, self._source, self._seed = fill_gaps(members.points), kb.schema.source, kb.seed
        self.examples = examples(kb.sample if order.compared.all() else kb.sample.take(order.compared))
        # In runs, a middle fold has neighbours on both sides to learn from, which later rows will not have.
        order_of_time = np.lexsort((members.positions, members.periods))
        points = standardized(self._points[:, :: 1 + len(self._source) // _AXES_FOR_RUNS][order_of_time])
        is_in_runs = (members.groups < 0).all() and come_in_runs(
            points, labels[order_of_time], members.periods[order_of_time]
        )
        self._training = self.examples.in_halves() if is_in_runs else self.examples
        self.rows = self.examples.tested(_MOST_TESTED)
        self._truth, self.folds = labels[self.rows], self.examples.folds[self.rows]
        # A class of one row cannot be tested, and is left out unless all are such.
        tested = np.unique(self._truth if len(self.rows) else labels)
        self.classes = [kb.classes[id] for id in ids[tested].tolist()]
        self._labels = np.searchsorted(tested, self._truth)

    def hits(self, columns: Collection[int], n_trees: int = _N_TREES) -> Mask:
        """Mark the rows that get their class from these columns."""
        is_used = np.isin(self._source, list(columns))
        points = self._points if is_used.all() else self._points[:, is_used]
        odds = Training(points, self._training, self._seed, n_trees // self._training.n_folds).held_out_odds(self.rows)
        return np.asarray(odds.argmax(axis=1) == self._truth)

    def recalls(self, columns: Collection[int]) -> Floats:
        return self.by_class(self.hits(columns))

    def by_class(self, hits: Mask) -> Floats:
        """Return each class's share of hits."""
        weights, n_classes = self.examples.weights[self.rows], len(self.classes)
        right, tested = (np.bincount(self._labels, part, n_classes) for part in (weights * hits, weights))
        return np.asarray(right / np.maximum(tested, 1e-300))

    def with_intervals(self, hits: Mask, optimism: Floats | float = 0) -> list[Recall]:
        """Where a class's folds differ more than chance explains, as runs do, its rows count as fewer."""
        recalls, n_classes = self.by_class(hits), len(self.classes)
        weights = self.examples.weights[self.rows]
        sums, squares = (np.bincount(self._labels, part, n_classes) for part in (weights, weights**2))
        sizes = sums**2 / np.maximum(squares, 1e-300)  # Kish's: rows of uneven weight tell as much as fewer even ones.
        misses = (hits - recalls[self._labels]) * weights * (sizes / np.maximum(sums, 1e-300))[self._labels]
        by_fold = totals(self._labels * N_FOLDS + self.folds, misses)
        variances = np.bincount(np.arange(len(by_fold)) // N_FOLDS, by_fold**2, n_classes) * N_FOLDS / (N_FOLDS - 1)
        inflation = np.maximum(1, variances / np.maximum(sizes * recalls * (1 - recalls), 1e-9))
        lowered = np.maximum(recalls - optimism, 0)
        return [Recall.of(*pair) for pair in zip(lowered.tolist(), (sizes / inflation).tolist(), strict=True)]
