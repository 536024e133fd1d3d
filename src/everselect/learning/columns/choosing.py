"""Feature subset enhancement, Eq. (14), within a budget: adding columns, swapping them, and cutting them back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain, takewhile

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.reasons import Contrasts
from everselect.knowledge.records import Feature, Rank
from everselect.knowledge.schema import Schema
from everselect.learning.columns.estimate import Estimate
from everselect.learning.columns.news import cut, held_back, swap
from everselect.learning.columns.order import Order
from everselect.learning.context import Period
from everselect.methods.adaptive.selection.exchanges import LEAST_SWAP, Exchange, most_wanted, room_for_team, swaps
from everselect.methods.adaptive.selection.search import as_choices
from everselect.methods.protocol import Choice, Members


def reselect(
    period: Period,
    kb: KnowledgeBase,
    members: Members,
    among: Sequence[int],
    involving: Sequence[int] = (),
    caution: float = 1,
) -> KnowledgeBase:
    """Add the columns that the classes need, and if the budget is full, swap where that clearly gains.

    Only columns `among` these come or go. `involving` are the classes that called for them. A swap needs `caution`
    times the usual evidence.
    """
    order = Order(period, kb, members, among)
    if not (order.candidates and period.uses_search):
        return _by_the_method(period, order, involving)
    is_afresh, added = order.selected == order.kept, order.search.additions(order.selected, order.offered)
    ranking = order.ranking([*order.of_selected, *added]) if is_afresh else None
    kb = _with_columns(period, replace(kb, ranking=ranking), _bought(order, added), involving)
    if not order.budget.is_limited:
        return kb

    units, sound = order.selected + [rank.columns for rank in added], set(among)
    fixed = [unit for unit in units if unit in order.kept or not sound.issuperset(unit)]
    spare = [unit for unit in order.offered if unit not in units]
    if is_afresh:
        exchanges = room_for_team(order.search, units, fixed)
    else:
        exchanges = swaps(order.search, units, fixed, spare, caution)
    if exchanges and (after := _swapped(period, kb, order, exchanges, involving)):
        return after
    if newcomers := set(involving).intersection(kb.classes.born_in(period.number)):
        period.report(*held_back(kb, order, most_wanted(order.search, units, spare), newcomers))
    return kb


def fill(period: Period, kb: KnowledgeBase) -> KnowledgeBase:
    """Add the next columns of the curve, as far as they are worth their price and the budget allows."""
    order = Order(period, kb)
    if not (order.candidates and period.uses_search):
        return _by_the_method(period, order)
    added = order.search.additions([rank.columns for rank in order.of_selected], order.offered)
    kb = replace(kb, ranking=order.ranking([*order.of_selected, *added]))
    return _with_columns(period, kb, _bought(order, added), ())


def respend(period: Period, kb: KnowledgeBase) -> KnowledgeBase:
    """After classes have gone, or columns are no longer kept, a budget may be better spent."""
    is_due = period.budget(kb).is_limited and period.uses_search
    return reselect(period, kb, period.members(kb), kb.schema.read) if is_due else kb


def cut_to_budget(period: Period, kb: KnowledgeBase) -> KnowledgeBase:
    """Keep the first columns of the curve, as many as the budget allows."""
    if period.budget(kb).allows(kb.selected):
        return kb
    order = Order(period, kb)
    ranks, n_fitting = order.of_selected, len(order.of_selected)
    while not order.budget.allows([j for rank in ranks[:n_fitting] for j in rank.columns]):
        n_fitting -= 1
    after = _only(order, ranks[:n_fitting])
    period.report(cut(order, after))
    return after


def needed_only(period: Period, kb: KnowledgeBase) -> KnowledgeBase:
    """Drop the selected columns that are not worth their price. Those that stay keep their reasons."""
    if period.uses_search:
        order = Order(period, kb)
        kept, free = order.of_selected[: len(order.kept)], order.of_selected[len(order.kept) :]
        return _only(order, kept + order.search.pricing.worthwhile(order.kept, free))
    bare = replace(kb, features=tuple(feature for feature in kb.features if feature.kept))
    order = Order(period, bare, among=kb.selected)
    needed = {*bare.selected, *(choice.column for choice in _choices(period, order))}
    return _without(kb, set(kb.selected) - needed)


def check_kept(period: Period, kb: KnowledgeBase) -> None:
    budget, kept = period.budget(kb), [feature.column for feature in kb.features if feature.kept]
    if not budget.allows(kept):
        price = "" if budget.max_cost is None else f" that cost {budget.costs.total(kept):g}"
        raise InputError(f"`keep` names {len(kept)} columns{price}, more than {budget} allows.")


def _bought(order: Order, added: Sequence[Rank]) -> list[Choice]:
    """The rest of a kept column's bundle comes with it."""
    rest = set(chain(*order.kept)).difference(order.kb.selected)
    return [Choice(j, None, ()) for j in sorted(rest)] + as_choices(added)


def _choices(period: Period, order: Order) -> list[Choice]:
    if not order.candidates:
        return []
    context = period.context(order.kb)
    choices = list(period.method.select(order.members, context.selected, order.candidates, context))
    if len({choice.column for choice in choices}.intersection(order.candidates)) < len(choices):
        raise InputError(f"{type(period.method).__name__}.select must return candidates, each at most once.")
    return choices


def _by_the_method(period: Period, order: Order, involving: Sequence[int] = ()) -> KnowledgeBase:
    """Add what the method's own `select` asks for, until the budget is full."""
    choices = _choices(period, order)
    columns = [choice.column for choice in choices]
    fits = (order.budget.allows([*order.kb.selected, *columns[:n]]) for n in range(1, len(columns) + 1))
    room = sum(takewhile(bool, fits))
    if left_out := [order.kb.schema.names[j] for j in columns[room:]]:
        period.tell("over_budget", [], left_out, budget=str(order.budget))
    return _with_columns(period, order.kb, choices[:room], involving) if room else order.kb


def _swapped(
    period: Period, kb: KnowledgeBase, order: Order, exchanges: list[Exchange], involving: Sequence[int]
) -> KnowledgeBase | None:
    """The search proposes the swaps, and the classifier that gives the answers must gain a point by them too."""
    going = [unit for exchange in exchanges for unit in exchange.going]
    coming = [rank for exchange in exchanges for rank in exchange.coming]
    after = _with_columns(period, _without(kb, list(chain(*going))), as_choices(coming), involving)
    estimate = Estimate(order)
    gains = estimate.recalls(after.selected) - estimate.recalls(kb.selected)
    if gains.mean() <= LEAST_SWAP:
        return None
    if went := [unit for unit in going if unit in order.selected]:  # Others had only just been added.
        period.report(swap(kb.schema, [rank.columns for rank in coming], went, estimate.classes, gains))
    return after


def _with_columns(
    period: Period, kb: KnowledgeBase, choices: Sequence[Choice], involving: Sequence[int]
) -> KnowledgeBase:
    if not choices:
        return kb
    columns, added = [int(choice.column) for choice in choices], []
    schema = Schema(tuple(kb.schema.columns[j] for j in columns), kb.schema.named)  # The others take a while.
    values, unmeasured = kb.sample.values[:, columns], kb.sample.unmeasured[:, columns]
    contrasts = Contrasts(schema, kb.sample._replace(values=values, unmeasured=unmeasured))
    for place, (_, gain, pairs) in enumerate(choices):
        shown = contrasts.borne_out(place, [(int(a), int(b)) for a, b in pairs])
        shown = shown or contrasts.separated_pairs(place, list(involving) or contrasts.ids)
        added.append(Feature(columns[place], period.number, None if gain is None else float(gain), shown))
    return replace(kb, features=(*kb.features, *added))


def _only(order: Order, ranks: Sequence[Rank]) -> KnowledgeBase:
    kb = _without(order.kb, set(order.kb.selected).difference(*(rank.columns for rank in ranks)))
    return replace(kb, ranking=order.ranking(ranks))


def _without(kb: KnowledgeBase, columns: Collection[int]) -> KnowledgeBase:
    return replace(kb, features=tuple(feature for feature in kb.features if feature.column not in columns))
