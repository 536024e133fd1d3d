"""What a unit must gain to be selected, given `tolerance` and the costs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from everselect.knowledge.costs import Budget
from everselect.knowledge.records import Rank
from everselect.methods.adaptive.selection.sample import NEAR_COPY, Sample, Unit, columns_of

# These were set on the streams and tables of the manual's figures.
_LOOK_AHEAD = 3
_FULL_PRICE_ROWS, _DISCOUNT_EXPONENT = 4000, 0.35
_FEW_ROWS, _CREDIT, _MOST_ON_CREDIT = 200, 0.04, 16
TOO_FEW_TO_TEST = 30  # Rows.

Weigh = Callable[[Sequence[Unit], Iterable[Unit]], float]
"""Says what a gain of some units is divided by, when the others are paid for."""


class Pricing:
    """`tolerance` is the price of a third of the columns. Few rows cannot show all that is needed, so they pay less."""

    def __init__(self, sample: Sample, budget: Budget, tolerance: float) -> None:
        self._sample, self._budget = sample, budget
        units = {*sample.axes, *sample.screened}
        self._mean_cost = budget.costs.total(columns_of(units)) / max(len(units), 1)
        discount = min(1, len(sample.labels) / _FULL_PRICE_ROWS) ** _DISCOUNT_EXPONENT
        self._price: float = discount * 3 * tolerance / float(np.clip(len(units), 10, 100))
        self._fills = tolerance == 0 and budget.is_limited

    def worthwhile(self, before: Sequence[Unit], ranks: Iterable[Rank]) -> list[Rank]:
        """Keep the first ranks, as many as gain most beyond their price. A few losses in a row end the search."""
        if self._fills:
            return list(ranks)
        taken, units, surplus, best, n_best = list[Rank](), list(before), 0.0, 0.0, 0
        for rank in ranks:
            price = self._price * self.dearness([rank.columns], units)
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

    def surplus(self, before: Sequence[Unit], ranks: Sequence[Rank]) -> float:
        return sum(rank.worth for rank in ranks) - self._price * self.dearness([rank.columns for rank in ranks], before)

    def dearness(self, units: Sequence[Unit], paid: Iterable[Unit]) -> float:
        """Return as how many units of average price these count. A free one counts a little, to be of use too."""
        if not self._budget.costs.bundles or not self._mean_cost:
            return len(units)
        dearness = self._budget.costs.extra(columns_of(units), columns_of(paid)) / self._mean_cost
        return max(dearness, 0.1 * len(units) + 0.9 * dearness)

    def share_of_price(self, units: Sequence[Unit], paid: Iterable[Unit]) -> float:
        """The same, if all columns of each unit's bundle were going to share its price."""
        costs = self._budget.costs
        sizes = [len(costs.bundles[place][0]) for j in columns_of(units) for place in costs.bundles_of.get(j, ())]
        return max(self.dearness(units, paid) * len(columns_of(units)) / max([len(columns_of(units)), *sizes]), 0.1)

    def _benefit_of_doubt(self, unit: Unit, others: Sequence[Unit]) -> float:
        """A few rows cannot show that a column is needless, so one that may tell on its own gets some credit."""
        sample = self._sample
        may_tell = unit in sample.telling or (len(sample.labels) < TOO_FEW_TO_TEST and self._sample.varies(unit))
        if len(sample.labels) >= _FEW_ROWS or len(others) >= _MOST_ON_CREDIT or not may_tell:
            return 0
        is_copy = sample.likeness([unit], others)[0] > NEAR_COPY
        return 0 if is_copy else _CREDIT * (1 - len(sample.labels) / _FEW_ROWS)


def by_count(units: Sequence[Unit], paid: Iterable[Unit]) -> float:
    return len(units)
