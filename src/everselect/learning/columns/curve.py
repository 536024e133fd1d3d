"""What to expect of the first column, the first two, and so on, and what they cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.folds import N_FOLDS
from everselect.learning.columns.estimate import ClassRecall, Estimate
from everselect.learning.columns.order import Order, among_rows
from everselect.learning.context import Period
from everselect.methods.adaptive.selection.exchanges import stand_ins
from everselect.methods.adaptive.selection.sample import Unit

_MEASURED_AT = (1, 3, 6, 12, 25, 50, 100)  # The optimism changes slowly between these numbers of columns.
_TREES_FOR_ALL = 128


@dataclass(frozen=True)
class CurvePoint:
    """One column, together with all before it. Under `max_cost`, a whole bundle takes the place of a column.

    The estimates are of stored rows that the classifier has not seen, less what the columns owe to having been chosen
    on those rows. They take discovered classes for true, and foresee no new kind of drift.

    Attributes
    ----------
    column : str
        A bundle's names are joined by commas. `columns` lists them.
    accuracy : float
        The share of the rows that get their class.
    cost : float
        What these columns cost.
    selected : bool
    stand_in : str or None
        For a selected column, the unselected one that would best take its place, if any would be of use.
    stand_in_accuracy, stand_in_recall : float or None
        Of the whole selection after that exchange.
    recall : float
        The mean over the classes of the share of their rows that get their class.
    classes : list of ClassRecall
        The recall of each class with these columns, and with all.
    firmness : float or None
        For a selected column, the share of four searches that chose it too, each without a quarter of the rows.
    columns : list of str
    """

    column: str
    accuracy: float
    cost: float
    selected: bool
    stand_in: str | None = None
    stand_in_accuracy: float | None = None
    stand_in_recall: float | None = None
    recall: float = 0.0
    classes: list[ClassRecall] = field(default_factory=list)
    firmness: float | None = None
    columns: list[str] = field(default_factory=list)


def curve(period: Period, kb: KnowledgeBase, n: int | None = None) -> list[CurvePoint]:
    """Return the selected columns and then others: `n` in all, or else ten, or five more than are selected."""
    order = Order(period, kb)
    selected = order.selected
    units = [rank.columns for rank in islice(order, max(10, len(selected) + 5) if n is None else n)]
    estimate = Estimate(order)
    measured_at = _MEASURED_AT[: 1 + np.searchsorted(_MEASURED_AT, max(len(units), len(selected)))]
    reruns = [_rerun(order, estimate, fold, measured_at[-1]) for fold in range(N_FOLDS)]
    optimism = np.array([_optimism(estimate, [rerun[:size] for rerun in reruns]) for size in measured_at])
    with_all = estimate.with_intervals(estimate.hits(kb.schema.read, _TREES_FOR_ALL))
    sizes = [max(item.size, 1) for item in estimate.classes]

    def outlook(units: Sequence[Unit]) -> tuple[float, float, list[ClassRecall]]:
        too_high = np.array([np.interp(len(units), measured_at, line) for line in optimism.T])
        recalls = estimate.with_intervals(estimate.hits(list(chain(*units))), too_high)
        values = [recall.value for recall in recalls]
        classes = map(ClassRecall.of, (item.name for item in estimate.classes), recalls, with_all)
        return float(np.average(values, weights=sizes)), float(np.mean(values)), list(classes)

    def names(unit: Unit) -> list[str]:
        return [kb.schema.names[j] for j in unit]

    points, replacements = [], stand_ins(order.search, selected, [unit for unit in units if unit in selected])
    for n_units, unit in enumerate(units, 1):
        accuracy, recall, classes = outlook(units[:n_units])
        other = replacements.get(unit)
        swapped = outlook([other if own == unit else own for own in selected]) if other else (None, None, None)
        firmness = float(np.mean([unit in rerun[: len(selected)] for rerun in reruns])) if unit in selected else None
        cost, stand_in = order.budget.costs.total(chain(*units[:n_units])), ",".join(names(other)) if other else None
        head = ",".join(names(unit)), accuracy, cost, unit in selected
        points.append(CurvePoint(*head, stand_in, swapped[0], swapped[1], recall, classes, firmness, names(unit)))
    return points


def _rerun(order: Order, estimate: Estimate, fold: int, n: int) -> list[Unit]:
    """Return the first units of a search that has not seen a fold."""
    offered = sorted([*order.selected[len(order.kept) :], *order.offered])
    search = order.search_on(among_rows(order.members, estimate.examples.folds != fold), order.kept, offered)
    return list(islice(chain(order.kept, (rank.columns for rank in search.ranks(order.kept, offered))), n))


def _optimism(estimate: Estimate, reruns: list[list[Unit]]) -> Floats:
    """Return by class how much better the reruns' columns do on the rows that chose them than on the fold left out."""
    hits = np.array([estimate.hits(list(chain(*rerun))) for rerun in reruns])
    on_unseen = estimate.by_class(hits[estimate.folds, np.arange(hits.shape[1])])
    gaps = (sum(map(estimate.by_class, hits)) - on_unseen) / (N_FOLDS - 1) - on_unseen
    # A negative gap is chance, and so is as much of the positive ones.
    return np.asarray(np.maximum(gaps, 0) * max(gaps.sum(), 0) / max(np.maximum(gaps, 0).sum(), 1e-12))
