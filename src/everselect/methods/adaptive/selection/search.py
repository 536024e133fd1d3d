"""Eq. (14) as forward selection: rank the columns, keep those that pay for themselves, and exchange under a budget."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.costs import Budget
from everselect.knowledge.ranking import Rank
from everselect.knowledge.reasons import MOST_PAIRS
from everselect.methods.adaptive.selection.judge import Judge
from everselect.methods.adaptive.selection.sample import Sample, Unit
from everselect.methods.adaptive.selection.teams import best_team
from everselect.methods.protocol import Choice

_FINALISTS = 8  # The quick model tries all candidates, and both models try its best.
_CONTENDERS = 32
_FULL_TRIALS = (0, 1, 2, 4, 6, 9, 14, 21, 32, 48, 72, 100)  # Other steps try only the best of the last of these.
_DEEPEST = 130  # Units. Later ones come in the order of the screening.
_LOOK_AHEAD = 3
_NEAR_COPY, _ALIKE = 0.98, 0.5  # Correlations.
_LOOKALIKES = 4
_STALLED, _CONFUSED = 0.1, 0.1  # Teams are tried if no unit gains this share of what is missing, and a class is so bad.
_LEAST_SWAP, _SWAP_ERRORS = 0.01, 2
_TRIED_IN_SWAP = 2
_FULL_PRICE_ROWS = 4000
_FEW_ROWS, _CREDIT, _MOST_ON_CREDIT = 200, 0.04, 16
TOO_FEW_TO_TEST = 30  # Rows.

Weigh = Callable[[Sequence[Unit], Iterable[Unit]], float]
"""Says what a gain of some units is divided by, when the others are paid for."""


class Offer(NamedTuple):
    """Units that could be added, and their worth in all."""

    units: list[Unit]
    worth: float


class Exchange(NamedTuple):
    going: list[Unit]
    coming: list[Rank]


class Search:
    """The order of the units depends on the sample and the costs, but on no limit until a unit exceeds it."""

    def __init__(self, sample: Sample, budget: Budget, tolerance: float) -> None:
        self._sample, self._budget, self._none = sample, budget, Judge.of(sample)
        units = {*sample.axes, *sample.screened}
        self._mean_cost = budget.costs.total(_columns(units)) / max(len(units), 1)
        # `tolerance` is the price of a fifth of the columns. Few rows cannot show all that is needed, so they pay less.
        discount = min(1, len(sample.labels) / _FULL_PRICE_ROWS) ** 0.35
        # Those constants were set on the streams and tables of the manual's figures.
        self._price: float = discount * 5 * tolerance / float(np.clip(len(units), 10, 100))
        self._fills = tolerance == 0 and budget.is_limited
        self._team = cache(partial(best_team, sample))

    def ranks(self, before: Sequence[Unit], offered: Iterable[Unit]) -> Iterator[Rank]:
        """Yield the offered units, each the best after those `before` it, whatever the budget."""
        return self._ranks(before, list(offered), limited=False, weigh=self._dearness)

    def additions(self, before: Sequence[Unit], offered: Sequence[Unit]) -> list[Rank]:
        """Return the units that are worth their price and within the budget."""
        # A greedy search may shy from a bundle that would pay off, or spend on cheap units what a dear one deserved.
        # Under `max_features` it goes the curve's way alone, so that it gives what the curve promised.
        ways: list[Weigh] = [self._dearness]
        if self._budget.costs.bundles and self._budget.max_features is None:
            ways += [self._share_of_price, _count]
        plans = [self.worthwhile(before, self._ranks(before, offered, limited=True, weigh=way)) for way in ways]

        def surplus(plan: list[Rank]) -> float:
            price = self._price * self._dearness([rank.columns for rank in plan], before)
            return sum(rank.worth for rank in plan) - price

        return max(plans, key=surplus)

    def worthwhile(self, before: Sequence[Unit], ranks: Iterable[Rank]) -> list[Rank]:
        """Keep the first ranks, as many as gain most beyond their price. A few losses in a row end the search."""
        if self._fills:
            return list(ranks)
        taken, units, surplus, best, n_best = list[Rank](), list(before), 0.0, 0.0, 0
        for rank in ranks:
            price = self._price * self._dearness([rank.columns], units)
            surplus += rank.worth - price + self._benefit_of_doubt(rank.columns, units)
            taken.append(rank)
            units.append(rank.columns)
            if surplus > best:
                best, n_best = surplus, len(taken)
            elif len(taken) >= n_best + _LOOK_AHEAD:
                break
        if before or n_best or len(self._sample.ids) == 1:
            return taken[:n_best]
        # No column at all would serve nobody: take the best if it is only too dear, and else the few best guesses.
        return taken[: 1 if taken and taken[0].worth > 0 else None]

    def _benefit_of_doubt(self, unit: Unit, others: Sequence[Unit]) -> float:
        """A few rows cannot show that a column is needless, so one that may tell on its own gets some credit."""
        sample = self._sample
        may_tell = unit in sample.telling or (len(sample.labels) < TOO_FEW_TO_TEST and self._is_searched(unit))
        if len(sample.labels) >= _FEW_ROWS or len(others) >= _MOST_ON_CREDIT or not may_tell:
            return 0
        is_copy = sample.likeness([unit], others)[0] > _NEAR_COPY
        return 0 if is_copy else _CREDIT * (1 - len(sample.labels) / _FEW_ROWS)

    def exchanges(
        self, selected: Sequence[Unit], fixed: Collection[Unit], offered: Sequence[Unit], caution: float
    ) -> list[Exchange]:
        """Exchange units for as long as that gains a point and two standard errors, both times the `caution`."""
        judge, fixed, exchanges = self._none.plus(selected), set(fixed), list[Exchange]()
        contenders = self._contenders(judge, offered, _count)
        while contenders := [unit for unit in contenders if self._budget.allows(_columns([*fixed, unit]))]:
            offers = self._offers(judge, contenders, _count)[:_TRIED_IN_SWAP]
            if not (best := self._best_exchange(judge, fixed, offers, caution)):
                break
            exchange, judge = best
            exchanges.append(exchange)
            fixed.update(rank.columns for rank in exchange.coming)
            contenders = [unit for unit in contenders if unit not in fixed]
        return exchanges

    def room_for_team(self, selected: Sequence[Unit], fixed: Collection[Unit]) -> list[Exchange]:
        """Columns that tell nothing alone come late in the order, so weaker ones may have filled the budget."""
        judge = self._none.plus(selected)
        team = self._team_for(judge)
        if not team or self._sample.telling.intersection(team):
            return []
        offer = Offer(team, self._worth(judge, judge.plus(team).credits, is_plain=False))
        best = self._best_exchange(judge, set(fixed), [offer], 1)
        return [best[0]] if best else []

    def most_wanted(self, selected: Sequence[Unit], offered: Sequence[Unit]) -> Offer:
        """Return what would be added next, if there were room."""
        judge = self._none.plus(selected)
        contenders = self._contenders(judge, offered, _count)
        return self._offers(judge, contenders, _count)[0] if contenders else Offer([], 0)

    def _best_exchange(
        self, judge: Judge, fixed: set[Unit], offers: list[Offer], caution: float
    ) -> tuple[Exchange, Judge] | None:
        best, widest = None, 0.0
        for offer in offers:
            if offer.worth > 0 and self._budget.allows(_columns([*fixed, *offer.units])):
                after = self._within_budget(judge.plus(offer.units), fixed.union(offer.units))
                gain, error = judge.gain(after.credits)
                if (margin := gain - caution * max(_LEAST_SWAP, _SWAP_ERRORS * error)) > widest:
                    going = [unit for unit in judge.units if unit not in after.units]
                    best, widest = (Exchange(going, self._as_ranks(judge, after, offer)), after), margin
        return best

    def stand_ins(self, selected: Sequence[Unit], asked: Iterable[Unit]) -> dict[Unit, Unit]:
        """Of the spare units most like each asked one, find the best in its place, if that is alike or of real use."""
        spare = [unit for unit in self._sample.axes if unit not in selected and self._is_searched(unit)]
        judge, found = self._none.plus(selected), {}
        for unit in filter(self._is_searched, asked if spare else ()):
            others = [own for own in selected if own != unit]
            likeness = dict(zip(spare, self._sample.likeness(spare, [unit]).tolist(), strict=True))
            affordable = (other for other in spare if self._budget.allows(_columns([*others, other])))
            lookalikes = sorted(affordable, key=lambda other: -likeness[other])[:_LOOKALIKES]
            changes = {other: judge.gain(judge.plus([other]).credits_without([unit])[0])[0] for other in lookalikes}
            if changes:
                best, loss = max(changes, key=changes.__getitem__), judge.gain(judge.credits_without([unit])[0])[0]
                if likeness[best] > _ALIKE or changes[best] > max(loss / 2, loss + _LEAST_SWAP):
                    found[unit] = best
        return found

    def _within_budget(self, judge: Judge, fixed: Collection[Unit]) -> Judge:
        """Eq. (8): drop the unit that is missed least for what it frees, until the budget holds."""
        while not self._budget.allows(_columns(judge.units)):
            loose = [unit for unit in judge.units if unit not in fixed]
            if useless := [unit for unit in loose if not len(self._sample.axes[unit])]:
                going = useless[0]
            else:
                losses = (judge.credits - judge.credits_without(loose)) @ judge.weights
                prices = [self._dearness([unit], set(judge.units) - {unit}) for unit in loose]
                going = loose[int(np.argmin(losses / prices))]
            judge = self._none.plus(unit for unit in judge.units if unit != going)
        return judge

    def _ranks(self, before: Sequence[Unit], offered: Sequence[Unit], limited: bool, weigh: Weigh) -> Iterator[Rank]:
        # With the contenders of the last full trial, a search that is taken up again goes on as it would have.
        n_early = _last_full_trial(len(before))
        at_full_trial = self._none.plus(before[:n_early])
        judge, shortlist = at_full_trial.plus(before[n_early:]), None
        left = [unit for unit in offered if self._is_searched(unit)] if len(self._sample.ids) > 1 else []
        while len(judge.units) < _DEEPEST and (left := self._affordable(left, judge.units, limited)):
            if shortlist is None:
                shortlist = set(
                    self._contenders(at_full_trial, [*judge.units[len(at_full_trial.units) :], *left], weigh)
                )
            contenders = [unit for unit in left if unit in shortlist] or left
            offer = self._offers(judge, contenders, weigh, left)[0]
            if limited and not self._budget.allows(_columns([*judge.units, *offer.units])):
                offer = Offer(offer.units[:1], 0)
            judge, earlier = judge.plus(offer.units), judge
            yield from self._as_ranks(earlier, judge, offer)
            if _last_full_trial(len(judge.units)) > len(at_full_trial.units):
                at_full_trial, shortlist = judge, None
        taken, wanted = list(judge.units), set(self._affordable(list(offered), judge.units, limited))
        for unit in dict.fromkeys(chain(self._sample.screened, offered)):
            if unit in wanted and (not limited or self._budget.allows(_columns([*taken, unit]))):
                taken.append(unit)
                yield Rank(unit)
                if limited and len(taken) == self._budget.max_features:
                    return

    def _affordable(self, units: list[Unit], taken: Sequence[Unit], limited: bool) -> list[Unit]:
        columns, gone = _columns(taken), set(taken)
        units = [unit for unit in units if unit not in gone]
        if limited and self._budget.max_cost is None:
            return units if len(columns) < (self._budget.max_features or np.inf) else []
        return [unit for unit in units if not limited or self._budget.allows([*columns, *unit])]

    def _is_searched(self, unit: Unit) -> bool:
        return len(self._sample.axes.get(unit, ())) > 0

    def _contenders(self, judge: Judge, units: list[Unit], weigh: Weigh) -> list[Unit]:
        if len(units := [unit for unit in units if self._is_searched(unit)]) <= 2 * _CONTENDERS:
            return units
        order = self._by_merit(judge, units, judge.normal_credits_with(units), weigh)
        return [units[place] for place in order[:_CONTENDERS]]

    def _by_merit(self, judge: Judge, units: Sequence[Unit], credits: Floats, weigh: Weigh) -> list[int]:
        """Order units by what they add to the quick model, beyond the poorest of them."""
        merits = credits @ judge.weights
        merits -= min(merits.min(), judge.credits @ judge.weights / 2)
        if self._budget.costs.bundles:
            merits /= [weigh([unit], judge.units) for unit in units]
        return list(np.argsort(-merits, kind="stable"))

    def _offers(self, judge: Judge, units: list[Unit], weigh: Weigh, partners: Sequence[Unit] = ()) -> list[Offer]:
        """Return what could be added, the best first. That is a team if no single unit helps a confused class."""
        credits = judge.normal_credits_with(units)
        finalists = self._by_merit(judge, units, credits, weigh)[:_FINALISTS]
        credits, units = credits[finalists], [units[place] for place in finalists]
        credits += judge.vote_credits_with(units)
        is_copy = self._sample.likeness(units, judge.units) > _NEAR_COPY
        offers = [
            Offer([unit], self._worth(judge, line, is_plain=unit in self._sample.telling and not copy))
            for unit, line, copy in zip(units, credits, is_copy, strict=True)
        ]
        # These order the units that are worth nothing, with the copies last.
        gains = ((credits - judge.credits) @ judge.weights - is_copy).tolist()

        is_stalled = max(offer.worth for offer in offers) < _STALLED * (1 - judge.recall)
        if is_stalled and (team := self._team_for(judge)) and set(team) <= set(partners or units):
            offers.append(Offer(team, self._worth(judge, judge.plus(team).credits, is_plain=False)))
            gains.append(-np.inf)

        def merit(place: int) -> tuple[float, float]:
            units, worth = offers[place]
            return max(worth, 0) / weigh(units, judge.units), gains[place]

        return [offers[place] for place in sorted(range(len(offers)), key=merit, reverse=True)]

    def _team_for(self, judge: Judge) -> list[Unit]:
        """Return what the subset lacks of the best team for the two classes that it confuses most."""
        errors = judge.confusions / np.maximum(judge.confusions.sum(axis=1, keepdims=True), 1e-12)
        np.fill_diagonal(errors, 0)
        team = self._team(*sorted(divmod(int(errors.argmax()), len(errors)))) if errors.max() > _CONFUSED else []
        return [unit for unit in team if unit not in judge.units]

    def _worth(self, judge: Judge, credits: Floats, is_plain: bool) -> float:
        """A gain counts if the unit tells on its own and is no near copy, or else if it is beyond the best of luck."""
        if is_plain:
            return float((credits - judge.credits) @ judge.weights)
        gain, error = judge.gain(credits)
        return gain if gain > (1 + np.sqrt(2 * np.log(1 + self._sample.n_units))) * error else min(gain, 0)

    def _dearness(self, units: Sequence[Unit], paid: Iterable[Unit]) -> float:
        """Return as how many units of average price these count. A free one counts a little, to be of use too."""
        if not self._budget.costs.bundles or not self._mean_cost:
            return len(units)
        dearness = self._budget.costs.extra(_columns(units), _columns(paid)) / self._mean_cost
        return max(dearness, 0.1 * len(units) + 0.9 * dearness)

    def _share_of_price(self, units: Sequence[Unit], paid: Iterable[Unit]) -> float:
        """The same, if all columns of each unit's bundle were going to share its price."""
        costs = self._budget.costs
        sizes = [len(costs.bundles[place][0]) for j in _columns(units) for place in costs.bundles_of.get(j, ())]
        return max(self._dearness(units, paid) * len(_columns(units)) / max([len(_columns(units)), *sizes]), 0.1)

    def _as_ranks(self, before: Judge, after: Judge, offer: Offer) -> list[Rank]:
        """The members of a team share its gain."""
        resolved = np.triu((change := before.confusions - after.confusions) + change.T, 1)
        best = np.argsort(-resolved, axis=None, kind="stable")[:MOST_PAIRS]
        best = best[resolved.flat[best] > 0.1 * resolved.max()] if before.units else best[:0]
        ids, n = self._sample.ids.tolist(), len(offer.units)
        pairs = tuple((ids[place // len(ids)], ids[place % len(ids)]) for place in best.tolist())
        return [Rank(unit, (after.recall - before.recall) / n, offer.worth / n, pairs) for unit in offer.units]


def _count(units: Sequence[Unit], paid: Iterable[Unit]) -> float:
    return len(units)


def as_choices(ranks: Iterable[Rank]) -> list[Choice]:
    """The columns of a bundle share its gain."""
    return [Choice(j, rank.gain / len(rank.columns), rank.pairs) for rank in ranks for j in rank.columns]


def _last_full_trial(step: int) -> int:
    return max(n for n in _FULL_TRIALS if n <= step)


def _columns(units: Iterable[Unit]) -> list[int]:
    return [j for unit in units for j in unit]
