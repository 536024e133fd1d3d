"""One step of the search: what could be added to a subset, and what it is worth."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.reasons import MOST_PAIRS
from everselect.knowledge.records import Rank
from everselect.methods.adaptive.selection.judge import Judge
from everselect.methods.adaptive.selection.pricing import Weigh
from everselect.methods.adaptive.selection.sample import NEAR_COPY, Sample, Unit
from everselect.methods.adaptive.selection.teams import best_team

_FINALISTS = 8  # The quick model tries all candidates, and both models try its best.
_CONTENDERS = 32
_STALLED, _CONFUSED = 0.1, 0.1  # Teams are tried if no unit gains this share of what is missing, and a class is so bad.


class Offer(NamedTuple):
    """Units that could be added, and their worth in all."""

    units: list[Unit]
    worth: float


class Offers:
    """Tries units on top of a judge's. `is_priced` says that they differ in cost."""

    def __init__(self, sample: Sample, is_priced: bool) -> None:
        self._sample, self._is_priced, self._team = sample, is_priced, cache(partial(best_team, sample))

    def contenders(self, judge: Judge, units: Sequence[Unit], weigh: Weigh) -> list[Unit]:
        """Return the units that deserve the next few steps' attention."""
        units = [unit for unit in units if self._sample.varies(unit)]
        if len(units) <= 2 * _CONTENDERS:
            return units
        order = self._by_merit(judge, units, judge.normal_credits_with(units), weigh)
        return [units[place] for place in order[:_CONTENDERS]]

    def best(self, judge: Judge, units: list[Unit], weigh: Weigh, partners: Sequence[Unit] = ()) -> list[Offer]:
        """Return what could be added, the best first. That is a team if no single unit helps a confused class."""
        credits = judge.normal_credits_with(units)
        finalists = self._by_merit(judge, units, credits, weigh)[:_FINALISTS]
        credits, units = credits[finalists], [units[place] for place in finalists]
        credits += judge.vote_credits_with(units)
        is_copy = self._sample.likeness(units, judge.units) > NEAR_COPY
        offers = [
            Offer([unit], self._worth(judge, line, is_plain=unit in self._sample.telling and not copy))
            for unit, line, copy in zip(units, credits, is_copy, strict=True)
        ]
        # These order the units that are worth nothing, with the copies last.
        gains = ((credits - judge.credits) @ judge.weights - is_copy).tolist()

        is_stalled = max(offer.worth for offer in offers) < _STALLED * (1 - judge.recall)
        if is_stalled and (team := self.team(judge)) and set(team.units) <= set(partners or units):
            offers.append(team)
            gains.append(-np.inf)

        def merit(place: int) -> tuple[float, float]:
            units, worth = offers[place]
            return max(worth, 0) / weigh(units, judge.units), gains[place]

        return [offers[place] for place in sorted(range(len(offers)), key=merit, reverse=True)]

    def team(self, judge: Judge) -> Offer | None:
        """Return what the subset lacks of the best team for the two classes that it confuses most."""
        errors = judge.confusions / np.maximum(judge.confusions.sum(axis=1, keepdims=True), 1e-12)
        np.fill_diagonal(errors, 0)
        team = self._team(*sorted(divmod(int(errors.argmax()), len(errors)))) if errors.max() > _CONFUSED else []
        team = [unit for unit in team if unit not in judge.units]
        return Offer(team, self._worth(judge, judge.plus(team).credits, is_plain=False)) if team else None

    def _by_merit(self, judge: Judge, units: Sequence[Unit], credits: Floats, weigh: Weigh) -> list[int]:
        """Order units by what they add to the quick model, beyond the poorest of them."""
        merits = credits @ judge.weights
        merits -= min(merits.min(), judge.credits @ judge.weights / 2)
        if self._is_priced:
            merits /= [weigh([unit], judge.units) for unit in units]
        return list(np.argsort(-merits, kind="stable"))

    def _worth(self, judge: Judge, credits: Floats, is_plain: bool) -> float:
        """A gain counts if the unit tells on its own and is no near copy, or else if it is beyond the best of luck."""
        if is_plain:
            return float((credits - judge.credits) @ judge.weights)
        gain, error = judge.gain(judge.credits + (credits - judge.credits) * judge.testable)
        return gain if gain > (1 + np.sqrt(2 * np.log(1 + self._sample.n_units))) * error else min(gain, 0)


def as_ranks(before: Judge, after: Judge, offer: Offer) -> list[Rank]:
    """The members of a team share its gain."""
    resolved = np.triu((change := before.confusions - after.confusions) + change.T, 1)
    best = np.argsort(-resolved, axis=None, kind="stable")[:MOST_PAIRS]
    best = best[resolved.flat[best] > 0.1 * resolved.max()] if before.units else best[:0]
    ids, n = before.sample.ids.tolist(), len(offer.units)
    pairs = tuple((ids[place // len(ids)], ids[place % len(ids)]) for place in best.tolist())
    return [Rank(unit, (after.recall - before.recall) / n, offer.worth / n, pairs) for unit in offer.units]
