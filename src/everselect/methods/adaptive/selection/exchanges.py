"""Putting one unit in the place of another: swaps under a full budget, and stand-ins."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from everselect.knowledge.records import Rank
from everselect.methods.adaptive.selection.judge import Judge
from everselect.methods.adaptive.selection.offers import Offer, as_ranks
from everselect.methods.adaptive.selection.pricing import by_count
from everselect.methods.adaptive.selection.sample import Unit, columns_of
from everselect.methods.adaptive.selection.search import Search

LEAST_SWAP, _SWAP_ERRORS = 0.01, 2
_TRIED_IN_SWAP = 2
_ALIKE = 0.5  # A correlation.
_LOOKALIKES = 4


class Exchange(NamedTuple):
    going: list[Unit]
    coming: list[Rank]


def swaps(
    search: Search, selected: Sequence[Unit], fixed: Collection[Unit], offered: Sequence[Unit], caution: float
) -> list[Exchange]:
    """Exchange units for as long as that gains a point and two standard errors, both times the `caution`."""
    judge, fixed, exchanges = search.empty.plus(selected), set(fixed), list[Exchange]()
    contenders = search.offers.contenders(judge, offered, by_count)
    while contenders := [unit for unit in contenders if search.budget.allows(columns_of([*fixed, unit]))]:
        offers = search.offers.best(judge, contenders, by_count)[:_TRIED_IN_SWAP]
        if not (best := _best_exchange(search, judge, fixed, offers, caution)):
            break
        exchange, judge = best
        exchanges.append(exchange)
        fixed.update(rank.columns for rank in exchange.coming)
        contenders = [unit for unit in contenders if unit not in fixed]
    return exchanges


def room_for_team(search: Search, selected: Sequence[Unit], fixed: Collection[Unit]) -> list[Exchange]:
    """Columns that tell nothing alone come late in the order, so weaker ones may have filled the budget."""
    judge = search.empty.plus(selected)
    offer = search.offers.team(judge)
    if not offer or search.sample.telling.intersection(offer.units):
        return []
    best = _best_exchange(search, judge, set(fixed), [offer], 1)
    return [best[0]] if best else []


def most_wanted(search: Search, selected: Sequence[Unit], offered: Sequence[Unit]) -> Offer:
    """Return what would be added next, if there were room."""
    judge = search.empty.plus(selected)
    contenders = search.offers.contenders(judge, offered, by_count)
    return search.offers.best(judge, contenders, by_count)[0] if contenders else Offer([], 0)


def stand_ins(search: Search, selected: Sequence[Unit], asked: Iterable[Unit]) -> dict[Unit, Unit]:
    """Of the spare units most like each asked one, find the best in its place, if that is alike or of real use."""
    spare = [unit for unit in search.sample.axes if unit not in selected and search.sample.varies(unit)]
    judge, found = search.empty.plus(selected), {}
    for unit in filter(search.sample.varies, asked if spare else ()):
        others = [own for own in selected if own != unit]
        likeness = dict(zip(spare, search.sample.likeness(spare, [unit]).tolist(), strict=True))
        affordable = (other for other in spare if search.budget.allows(columns_of([*others, other])))
        lookalikes = sorted(affordable, key=lambda other: -likeness[other])[:_LOOKALIKES]
        changes = {other: judge.gain(judge.plus([other]).credits_without([unit])[0])[0] for other in lookalikes}
        if changes:
            best, loss = max(changes, key=changes.__getitem__), judge.gain(judge.credits_without([unit])[0])[0]
            if likeness[best] > _ALIKE or changes[best] > max(loss / 2, loss + LEAST_SWAP):
                found[unit] = best
    return found


def _best_exchange(
    search: Search, judge: Judge, fixed: set[Unit], offers: list[Offer], caution: float
) -> tuple[Exchange, Judge] | None:
    best, widest = None, 0.0
    for offer in offers:
        if offer.worth > 0 and search.budget.allows(columns_of([*fixed, *offer.units])):
            after = _within_budget(search, judge.plus(offer.units), fixed.union(offer.units))
            gain, error = judge.gain(after.credits)
            if (margin := gain - caution * max(LEAST_SWAP, _SWAP_ERRORS * error)) > widest:
                going = [unit for unit in judge.units if unit not in after.units]
                best, widest = (Exchange(going, as_ranks(judge, after, offer)), after), margin
    return best


def _within_budget(search: Search, judge: Judge, fixed: Collection[Unit]) -> Judge:
    """Eq. (8): drop the unit that is missed least for what it frees, until the budget holds."""
    while not search.budget.allows(columns_of(judge.units)):
        loose = [unit for unit in judge.units if unit not in fixed]
        if useless := [unit for unit in loose if not len(search.sample.axes[unit])]:
            going = useless[0]
        else:
            losses = (judge.credits - judge.credits_without(loose)) @ judge.weights
            prices = [search.pricing.dearness([unit], set(judge.units) - {unit}) for unit in loose]
            going = loose[int(np.argmin(losses / prices))]
        judge = search.empty.plus(unit for unit in judge.units if unit != going)
    return judge
