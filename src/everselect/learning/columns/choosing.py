"""Feature subset enhancement, Eq. (14), within a budget: adding columns, swapping them, and cutting them back."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, takewhile

import numpy as np

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.ranking import Rank
from everselect.knowledge.records import Feature
from everselect.learning.columns.estimate import Estimate
from everselect.learning.columns.order import Order
from everselect.learning.context import Period
from everselect.methods.adaptive.method import Adaptive
from everselect.methods.adaptive.selection.search import as_choices
from everselect.methods.protocol import Choice, Members
from everselect.wording import listing

_NOTABLE_LOSS = 0.05


def reselect(
    period: Period,
    kb: KnowledgeBase,
    members: Members,
    among: Sequence[int],
    involving: Sequence[int] = (),
    *,
    swap: bool = True,
) -> KnowledgeBase:
    """Add the columns that the classes need, and if the budget is full, swap where that clearly gains.

    Only columns `among` these come or go. `involving` are the classes that called for them.
    """
    order = Order(period, kb, members, among)
    if not order.candidates:
        return kb
    if not searches(period):
        return _with_columns(period, kb, _within_budget(period, order, _choices(period, order)), involving)
    before = order.selected if swap else [rank.columns for rank in order.of_selected]
    added = order.search.additions(before, order.offered)
    if not swap or order.selected == order.kept:  # The whole selection is then in the order of the curve.
        ranking = order.ranking([*order.of_selected, *added])
        return _with_columns(period, replace(kb, ranking=ranking), as_choices(added), involving)
    kb = _with_columns(period, replace(kb, ranking=None), as_choices(added), involving)
    return _swapped(period, kb, order, added, among, involving) if order.budget.is_limited else kb


def searches(period: Period) -> bool:
    """Whether the method selects by the search that also makes the curve. A subclass may select in its own way."""
    return type(period.method).select is Adaptive.select


def cut_to_budget(period: Period, kb: KnowledgeBase) -> KnowledgeBase:
    """Keep the first columns of the curve, as many as the budget allows."""
    if period.budget(kb).allows(kb.selected):
        return kb
    order = Order(period, kb)
    ranks, n_fitting = order.of_selected, len(order.of_selected)
    while not order.budget.allows([j for rank in ranks[:n_fitting] for j in rank.columns]):
        n_fitting -= 1
    after = _only(order, ranks[:n_fitting])
    estimate, costs = Estimate(order), order.budget.costs
    names = [kb.schema.names[j] for rank in ranks[n_fitting:] for j in rank.columns]
    message = (
        f"{order.budget} cuts {listing(names)}. On the stored rows, that takes the mean recall from "
        f"{estimate.recalls(kb.selected).mean():.0%} to {estimate.recalls(after.selected).mean():.0%}. "
        f"The cost falls from {costs.total(kb.selected):g} to {costs.total(after.selected):g}."
    )
    period.report(Finding("selection", message, columns=names, news=True))
    return after


def needed_only(period: Period, kb: KnowledgeBase) -> KnowledgeBase:
    """Drop the selected columns that are not worth their price. Those that stay keep their reasons."""
    if searches(period):
        order = Order(period, kb)
        kept, free = order.of_selected[: len(order.kept)], order.of_selected[len(order.kept) :]
        return _only(order, kept + order.search.worthwhile(order.kept, free))
    bare = replace(kb, features=tuple(feature for feature in kb.features if feature.kept))
    order = Order(period, bare, among=kb.selected)
    needed = {*bare.selected, *(choice.column for choice in (_choices(period, order) if order.candidates else ()))}
    return _without(kb, set(kb.selected) - needed)


def check_kept(period: Period, kb: KnowledgeBase) -> None:
    budget, kept = period.budget(kb), [feature.column for feature in kb.features if feature.kept]
    if not budget.allows(kept):
        price = "" if budget.max_cost is None else f" that cost {budget.costs.total(kept):g}"
        raise InputError(f"`keep` names {len(kept)} columns{price}, more than {budget} allows.")


def _choices(period: Period, order: Order) -> list[Choice]:
    context = period.context(order.kb)
    choices = list(period.method.select(order.members, context.selected, order.candidates, context))
    if len({choice.column for choice in choices}.intersection(order.candidates)) < len(choices):
        raise InputError(f"{type(period.method).__name__}.select must return candidates, each at most once.")
    return choices


def _within_budget(period: Period, order: Order, choices: list[Choice]) -> list[Choice]:
    columns = [choice.column for choice in choices]
    fits = (order.budget.allows([*order.kb.selected, *columns[:n]]) for n in range(1, len(columns) + 1))
    room = sum(takewhile(bool, fits))
    if held_back := [order.kb.schema.names[j] for j in columns[room:]]:
        message = f"{order.budget} holds back {listing(held_back)}, which the classes need to be told apart."
        period.report(Finding("selection", message, columns=held_back))
    return choices[:room]


def _swapped(
    period: Period, kb: KnowledgeBase, order: Order, added: list[Rank], among: Sequence[int], involving: Sequence[int]
) -> KnowledgeBase:
    """The search proposes the swaps, and the classifier that gives the answers must gain by them too."""
    units, sound = order.selected + [rank.columns for rank in added], set(among)
    fixed = [unit for unit in units if unit in order.kept or not sound.issuperset(unit)]
    exchanges = list(order.search.exchanges(units, fixed, [unit for unit in order.offered if unit not in units]))
    if not exchanges:
        return kb
    going = [j for units, _ in exchanges for j in chain(*units)]
    coming = as_choices(rank for _, ranks in exchanges for rank in ranks)
    after = _with_columns(period, _without(kb, going), coming, involving)
    estimate = Estimate(order)
    old, new = estimate.recalls(kb.selected), estimate.recalls(after.selected)
    if new.mean() <= old.mean():
        return kb

    came = [kb.schema.names[choice.column] for choice in coming]
    went = [kb.schema.names[j] for j in going if j in chain(*order.selected)]
    winner, loser = (estimate.classes[int(place)] for place in (np.argmax(new - old), np.argmin(new - old)))
    gain, loss = round(100 * (new - old).max()), round(100 * (old - new).max())
    message = (
        f"Swapped in {listing(came)} for {listing(went)}. On the stored rows, {winner.name!r} gains {gain} points of "
        f"recall, and the mean goes from {old.mean():.0%} to {new.mean():.0%}."
    )
    concerned = [winner.name, *[loser.name] * (loss >= 100 * _NOTABLE_LOSS)]
    message += f" {loser.name!r} loses {loss} points." * (len(concerned) - 1)
    if went:
        period.report(Finding("swap", message, concerned, came + went))
    return after


def _with_columns(
    period: Period, kb: KnowledgeBase, choices: Iterable[Choice], involving: Sequence[int]
) -> KnowledgeBase:
    contrasts = period.contrasts(kb)
    added = (
        Feature(
            int(column),
            period.number,
            None if gain is None else float(gain),
            contrasts.borne_out(column, [(int(a), int(b)) for a, b in pairs])
            or contrasts.separated_pairs(column, list(involving) or contrasts.ids),
        )
        for column, gain, pairs in choices
    )
    return replace(kb, features=(*kb.features, *added))


def _only(order: Order, ranks: Sequence[Rank]) -> KnowledgeBase:
    kb = _without(order.kb, set(order.kb.selected).difference(*(rank.columns for rank in ranks)))
    return replace(kb, ranking=order.ranking(ranks))


def _without(kb: KnowledgeBase, columns: Collection[int]) -> KnowledgeBase:
    return replace(kb, features=tuple(feature for feature in kb.features if feature.column not in columns))
