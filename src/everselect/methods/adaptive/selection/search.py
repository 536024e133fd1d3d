"""Eq. (14) as forward selection: add the best unit, again and again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from everselect.knowledge.costs import Budget
from everselect.knowledge.records import Rank
from everselect.methods.adaptive.selection.judge import Judge
from everselect.methods.adaptive.selection.offers import Offer, Offers, as_ranks
from everselect.methods.adaptive.selection.pricing import Pricing, Weigh, by_count
from everselect.methods.adaptive.selection.sample import Sample, Unit, columns_of
from everselect.methods.protocol import Choice

_FULL_TRIALS = (0, 1, 2, 4, 6, 9, 14, 21, 32, 48, 72, 100)  # Other steps try only the best of the last of these.
_DEEPEST = 130  # Units. Later ones come in the order of the screening.


class Search:
    """The order of the units depends on the sample and the costs, but on no limit until a unit exceeds it."""

    def __init__(self, sample: Sample, budget: Budget, tolerance: float) -> None:
        self.sample, self.budget, self.empty = sample, budget, Judge.of(sample)
        self.pricing, self.offers = Pricing(sample, budget, tolerance), Offers(sample, bool(budget.costs.bundles))

    def ranks(self, before: Sequence[Unit], offered: Iterable[Unit]) -> Iterator[Rank]:
        """Yield the offered units, each the best after those `before` it, whatever the budget."""
        return self._ranks(before, list(offered), Budget(), self.pricing.dearness)

    def additions(self, before: Sequence[Unit], offered: Sequence[Unit]) -> list[Rank]:
        """Return the units that are worth their price and within the budget."""
        # A greedy search may shy from a bundle that would pay off, or spend on cheap units what a dear one deserved.
        # Under `max_features` it goes the curve's way alone, so that it gives what the curve promised.
        ways: list[Weigh] = [self.pricing.dearness]
        if self.budget.costs.bundles and self.budget.max_features is None:
            ways += [self.pricing.share_of_price, by_count]
        plans = [self.pricing.worthwhile(before, self._ranks(before, offered, self.budget, way)) for way in ways]
        return max(plans, key=partial(self.pricing.surplus, before))

    def _ranks(self, before: Sequence[Unit], offered: Sequence[Unit], budget: Budget, weigh: Weigh) -> Iterator[Rank]:
        # With the contenders of the last full trial, a search that is taken up again goes on as it would have.
        n_early = _last_full_trial(len(before))
        at_full_trial = self.empty.plus(before[:n_early])
        judge, shortlist = at_full_trial.plus(before[n_early:]), None
        left = [unit for unit in offered if self.sample.varies(unit)] if len(self.sample.ids) > 1 else []
        while len(judge.units) < _DEEPEST and (left := _affordable(left, judge.units, budget)):
            if shortlist is None:
                since = judge.units[len(at_full_trial.units) :]
                shortlist = set(self.offers.contenders(at_full_trial, [*since, *left], weigh))
            contenders = [unit for unit in left if unit in shortlist] or left
            offer = self.offers.best(judge, contenders, weigh, left)[0]
            if not budget.allows(columns_of([*judge.units, *offer.units])):
                offer = Offer(offer.units[:1], 0)
            judge, earlier = judge.plus(offer.units), judge
            yield from as_ranks(earlier, judge, offer)
            if _last_full_trial(len(judge.units)) > len(at_full_trial.units):
                at_full_trial, shortlist = judge, None
        columns, wanted = columns_of(judge.units), set(offered).difference(judge.units)
        for unit in filter(wanted.__contains__, dict.fromkeys(chain(self.sample.screened, offered))):
            columns += unit
            if budget.allows(columns):
                yield Rank(unit)
            else:
                del columns[-len(unit) :]


def _affordable(units: list[Unit], taken: Sequence[Unit], budget: Budget) -> list[Unit]:
    columns, gone = columns_of(taken), set(taken)
    return [unit for unit in units if unit not in gone and (not budget.is_limited or budget.allows([*columns, *unit]))]


def as_choices(ranks: Iterable[Rank]) -> list[Choice]:
    """The columns of a bundle share its gain."""
    return [Choice(j, rank.gain / len(rank.columns), rank.pairs) for rank in ranks for j in rank.columns]


def _last_full_trial(step: int) -> int:
    return max(n for n in _FULL_TRIALS if n <= step)
