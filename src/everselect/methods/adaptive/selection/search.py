"""Eq. (14) with a price per column: add columns while they pay for themselves, then drop any that no longer do."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.geometry.statistics import class_evidence, class_residuals, standardized
from everselect.methods.adaptive.selection.region import Region
from everselect.methods.protocol import Choice, Context, Members

_SHORTLIST = 16
_STEPS_PER_SHORTLIST = 4
_LOOK_AHEAD = 2
_RELEVANT = 2.5  # A normal score. A column below it must gain `_BEYOND_LUCK` standard errors.
_BEYOND_LUCK = 3
_FULL_PRICE_ROWS = 4000
_MOST_PADDED = 16
_FLAT_SHARE = 0.5  # Of the usual price, what a free column pays: it must be of use too.
_MOST_COUNTED_IN_RUNS = 25  # A wide margin gains from every near copy of a column, so none may come cheap.


def select(members: Members, selected: Sequence[int], candidates: Sequence[int], context: Context) -> list[Choice]:
    counts = np.unique(members.labels, return_counts=True)[1]
    if len(counts) < 2:
        return []
    search = _Search(Region(members, selected, candidates, context), selected, candidates, context)
    search.grow()
    while search.add_interacting_pair():
        search.grow()
    search.drop_redundant()
    search.switch_to_bundles()
    n_rows = counts.sum()
    if (n_rows < 200 and counts.min() < 10) or (n_rows < 150 and search.region.size < 0.9):
        search.pad_small_subset()
    return search.choices


class _Search:
    """The columns chosen so far in this period, and those still in the running."""

    def __init__(self, region: Region, selected: Sequence[int], candidates: Sequence[int], context: Context) -> None:
        self.region = region
        self.choices: list[Choice] = []
        self._selected, self._candidates, self._source = list(selected), list(candidates), context.source
        # `tolerance` is the price of a tenth of the columns. Few rows understate a gain, so they pay less.
        discount = min(1, len(region.labels) / _FULL_PRICE_ROWS) ** 0.35
        n_columns = float(np.clip(len(region.axes), 10, 250))
        counted = min(n_columns, _MOST_COUNTED_IN_RUNS) if region.in_runs else n_columns
        self._price: float = discount * 10 * context.tolerance / counted
        self._costs = context.costs
        read = np.unique(context.source).tolist()
        # The higher price in runs raises the minimum gain, not the costs.
        self._mean_cost = context.costs.total(read) / len(read) * (n_columns / counted)
        self._unit_points = standardized(region.points)
        self._varies = self._unit_points.any(axis=0)
        self._twins: dict[int, set[int]] = {}
        points, labels = region.points, region.labels
        within = class_residuals(points, labels).var(axis=0)
        evidence = class_evidence(points.var(axis=0), within, len(points), len(np.unique(labels)))
        self._relevant = set(context.source[evidence > _RELEVANT].tolist())

    @property
    def _subset(self) -> list[int]:
        return [*self._selected, *(choice.column for choice in self.choices)]

    def grow(self) -> None:
        """Add the best column again and again, look a little past the best subset, and go back to it."""
        best_length, best_value = len(self.choices), self._value() if self._subset else -np.inf
        shortlist: list[int] = []
        while len(self.choices) < best_length + _LOOK_AHEAD and best_value + self._spent() + self._price < 1:
            remaining = self._remaining()
            shortlist = [j for j in shortlist if j in remaining]
            if len(remaining) <= 2 * _SHORTLIST:
                shortlist = remaining
            elif len(shortlist) <= _SHORTLIST - _STEPS_PER_SHORTLIST or len(self._subset) < _STEPS_PER_SHORTLIST:
                estimates = self.region.gains(remaining, max(120, 20_000 // len(remaining)))
                shortlist = [column for column, _ in self._ranked(remaining, estimates)[:_SHORTLIST]]
            column = self._best_of(shortlist)
            if column is None:
                break
            self._add([column])
            if self._value() > best_value:
                best_length, best_value = len(self.choices), self._value()
        if len(self.choices) > best_length:
            self.region.remove([choice.column for choice in self.choices[best_length:]])
            del self.choices[best_length:]

    def add_interacting_pair(self) -> bool:
        """Look for two columns that tell nothing alone, by how differently they correlate in two confused classes."""
        axes = np.flatnonzero(np.isin(self._source, self._remaining()))[:2000]
        first, second, share = self.region.worst_pair()
        if share > 0.8 or len(axes) < 2:
            return False
        sides = [standardized(self.region.points[self.region.labels == id][:1000, axes]) for id in (first, second)]
        contrast = np.abs(sides[0].T @ sides[0] - sides[1].T @ sides[1])
        contrast[self._source[axes, None] == self._source[axes]] = 0
        pair = self._source[axes[list(np.unravel_index(contrast.argmax(), contrast.shape))]].tolist()
        if contrast.max() < 4 * np.sqrt(1 / len(sides[0]) + 1 / len(sides[1])):
            return False
        gain, error = self.region.gain(pair)
        if gain <= max(self._price * self._weight(pair), _BEYOND_LUCK * error):
            return False
        self._add(pair)
        return True

    def drop_redundant(self) -> None:
        """Eq. (8): remove added columns whose loss would cost less than their price."""
        n_before = len(self.choices) + 1
        while 1 < len(self.choices) < n_before:
            n_before = len(self.choices)
            self._drop_bundles()
            columns = [choice.column for choice in self.choices]
            losses = -self.region.gains(columns, 4 * len(self.region.shares) if len(columns) < 4 else 1000, -1)
            for i in np.argsort(losses, kind="stable"):
                if losses[i] < 2 * self._price * self._weight([columns[i]]):
                    self._drop_unless_worth([columns[i]])

    def _drop_bundles(self) -> None:
        """Only the last column of a bundle saves its cost, so its columns are also judged together."""
        for bundle, _ in sorted(self._costs.bundles, key=lambda item: -item[1]):
            if len(columns := [choice.column for choice in self.choices if choice.column in bundle]) > 1:
                self._drop_unless_worth(columns)

    def _drop_unless_worth(self, columns: list[int]) -> None:
        if len(self._subset) > len(columns) and -self.region.gain(columns, -1)[0] < self._price * self._weight(columns):
            self.region.remove(columns)
            self.choices = [choice for choice in self.choices if choice.column not in columns]

    def switch_to_bundles(self) -> None:
        """Let a bundle's columns stand in for chosen ones, if that is cheaper in all.

        The greedy search cannot see this, since it prices a column before it knows which bundles it will pay for.
        """
        for bundle in (bundle for bundle, _ in self._costs.bundles if len(bundle) > 1):
            choices, value, cost = list(self.choices), self._value(), self._costs.total(self._subset)
            for old in (choice for choice in choices if choice.column not in bundle):
                self._try_stand_in(old, [j for j in self._candidates if j in bundle and j not in self._subset])
            if self.choices != choices and (self._value() <= value or self._costs.total(self._subset) >= cost):
                self.region.remove([choice.column for choice in self.choices if choice not in choices])
                self.region.add([choice.column for choice in choices if choice not in self.choices])
                self.choices = choices

    def _try_stand_in(self, old: Choice, offered: list[int]) -> None:
        """Swap in the best of the offered columns, if it loses less than the old one's price."""
        if not offered:
            return
        least = self.region.size - self._price * self._weight([old.column])
        self.region.remove([old.column])
        best = offered[int(self.region.gains(offered, 800).argmax())]
        column = best if self.region.size + self.region.gain([best])[0] > least else old.column
        self.region.add([column])
        self.choices[self.choices.index(old)] = old._replace(column=column)

    def pad_small_subset(self) -> None:
        """So few rows cannot show what is needed. Top the subset up with the columns that carry most structure."""
        partners = slice(None, None, 1 + len(self._source) // 1000)
        across = self._source[:, None] != self._source[partners]
        links = (self._unit_points.T @ self._unit_points[:, partners]) ** 2 * across
        spare = np.isin(self._source, self._remaining()) & self._varies
        if _are_noise(links[across & spare[:, None] & spare[partners]], len(self._unit_points)):
            return
        shared = np.sqrt(np.sort(links, axis=1)[:, -3:].mean(axis=1))
        structure = np.bincount(self._source, self.region.points.var(axis=0) * shared)
        wanted = min(_MOST_PADDED, np.ceil(0.9 * len(self.region.axes)))
        while len(self._subset) < wanted and (remaining := [j for j in self._remaining() if self._weight([j]) < 1.01]):
            self._add([max(remaining, key=structure.__getitem__)])

    def _value(self) -> float:
        return self.region.size - self._spent()

    def _spent(self) -> float:
        return self._price * self._weight([choice.column for choice in self.choices])

    def _weight(self, columns: list[int]) -> float:
        """Return as how many average columns these count, beside the rest of the subset."""
        if not self._costs.bundles or not self._mean_cost:
            return len(columns)
        dearness = self._costs.extra(columns, set(self._subset).difference(columns)) / self._mean_cost
        return max(dearness, _FLAT_SHARE * len(columns) + (1 - _FLAT_SHARE) * dearness)

    def _ranked(self, columns: list[int], gains: Floats) -> list[tuple[int, float]]:
        """Put first the columns that pay for themselves, by gain for their price, and then those that lose least."""
        weights = np.array([self._weight([j]) for j in columns])
        surplus = gains - self._price * weights
        order = np.argsort(-np.where(surplus > 0, gains / weights, surplus), kind="stable")
        return [(columns[i], float(gains[i])) for i in order]

    def _best_of(self, columns: list[int]) -> int | None:
        gains: Floats = self.region.gains(columns, 800) if columns else np.empty(0)
        for column, estimate in self._ranked(columns, gains):
            if column in self._relevant or not self._subset:
                return column
            if estimate > self._price * self._weight([column]):
                gain, error = self.region.gain([column])
                if gain > _BEYOND_LUCK * error:
                    return column
        return None

    def _add(self, columns: list[int]) -> None:
        size, is_first = self.region.size, not self._subset
        pairs = self.region.add(columns)
        # Before the first column every class is as near as any other, so there are no rivals to speak of.
        gain = (self.region.size - size) / len(columns)
        self.choices += [Choice(j, gain, () if is_first else pairs) for j in columns]

    def _remaining(self) -> list[int]:
        """Return the candidates that are neither in the subset nor a copy, in any unit, of a column that is."""
        subset = self._subset
        if unchecked := sorted(set(subset) - self._twins.keys()):
            axes = [self.region.axes[j] for j in unchecked]
            likeness = np.abs(self._unit_points[:, np.concatenate(axes)].T @ self._unit_points)
            for j, own in zip(unchecked, np.split(likeness, np.cumsum([*map(len, axes)])[:-1]), strict=True):
                differs = (own.max(axis=0) < 0.9999) & self._varies
                self._twins[j] = {j, *np.flatnonzero(np.bincount(self._source, differs) == 0).tolist()}
        excluded = set().union(*(self._twins[j] for j in subset))
        return [j for j in self._candidates if j not in excluded]


def _are_noise(squared_correlations: Floats, n_rows: int) -> bool:
    """Whether columns are as unrelated as independent ones would be. Each pair is given twice."""
    excess = ((n_rows - 1) * squared_correlations - 1).sum()
    return bool(n_rows >= 50 and excess <= _BEYOND_LUCK * 2 * np.sqrt(len(squared_correlations)))
