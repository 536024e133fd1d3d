"""Has one column changed in nearly all rows of a class? Which class a row is of, the other columns say."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.schema import LARGEST
from everselect.model.reference import Reference

NEARLY_ALL = 0.9
FIRM_CLASS = 10  # Rows that are evidence enough on their own.

_LEAST_ROWS = 3
_LEAST_KNOWN = 5
_NEIGHBORS = 15
_AS_NEAR = 1.5
_RARE = 0.04  # A share of a class that may be strays or wrong labels.
_CHANCE = 1e-4
_LARGEST_DEVIATION = 4
_APART = 3  # In standard deviations. The two halves of one normal cloud are 1.6 apart.


class Comparison:
    """A batch's rows beside their donors: the known rows that are most like them without the `suspects`."""

    def __init__(self, reference: Reference, values: Floats, points: Floats, suspects: Sequence[int]) -> None:
        self.suspects = list(suspects)
        self._reference, self._values, self._points = reference, values, points
        neighbors, distances = reference.donors(points, suspects, _NEIGHBORS)
        self.neighbors, self.donors = neighbors, neighbors[:, 0]
        self._next_classes = reference.classes[neighbors[:, 1:8]]
        self.classes: Integers = reference.classes[self.donors]
        # Classes that differ in a suspect alone are all possible for a row, whichever gave the donor.
        self._possible = np.zeros((len(reference.means), len(values)), bool)
        rows, ranks = np.nonzero(distances <= distances[:, :1] + _AS_NEAR)
        self._possible[reference.classes[neighbors[rows, ranks]], rows] = True
        self._sizes = np.bincount(self.classes, minlength=len(reference.means))

    def changed(self, column: int) -> list[int]:
        """Return the classes in nearly all of whose rows the column is not what it was."""
        reference = self._reference
        known, new = (np.clip(rows[:, column], -LARGEST, LARGEST) for rows in (reference.values, self._values))
        ordered = reference.schema.columns[column].kind == "number"
        old = [known[reference.classes == c] for c in range(len(self._possible))]
        usual = np.array([(_usual_numbers if ordered else _usual_levels)(part, new) for part in old])
        explained = (usual & self._possible).any(axis=0)
        unchanged: dict[int, float] = {}
        for c in np.flatnonzero(self._sizes >= _LEAST_ROWS).tolist():
            if len(old[c]) < _LEAST_KNOWN:
                continue
            rows = self.classes == c
            twins = [old[twin] for twin in np.flatnonzero(self._possible[:, rows].mean(axis=1) >= 0.5)]
            left = float(np.sum(explained[rows] & ~_crowd(twins, new[rows], ordered)))
            # A shift may land a class on its twin's place. Then its own is vacant, and the twin's rows are odd.
            vacated = left <= 0.7 * self._sizes[c] and usual[c, self._possible[c]].mean() <= _RARE / 2
            if vacated or (ordered and scaled_but_for_zeros(old[c], new[rows])):
                left = 0
            elif ordered and left <= 0.4 * self._sizes[c]:
                left = max(0, left - _flanking(old[c], new[rows]))
            if left <= 0.35 * self._sizes[c]:
                unchanged[c] = left
        # A class of a few rows may seem all changed by luck, so the mostly changed classes are judged together.
        if sum(unchanged.values()) <= (1 - NEARLY_ALL) * self.n_rows(list(unchanged)):
            return list(unchanged)
        return [c for c, left in unchanged.items() if left + 1 <= _RARE * self._sizes[c]]

    @cached_property
    def alike(self) -> Mask:
        """Per class, whether its rows look like it in the other columns, and are not merely nearest to it."""
        reference = self._reference
        deviations = (self._points - reference.means[self.classes]) / reference.spreads[self.classes]
        deviations = np.clip(deviations, -_LARGEST_DEVIATION, _LARGEST_DEVIATION) * reference.other_axes(self.suspects)
        n_axes = max(1, int(reference.other_axes(self.suspects).sum()))
        n_known = np.bincount(reference.classes)
        alike = np.zeros(len(self._sizes), bool)
        for c in np.flatnonzero(self._sizes >= _LEAST_ROWS):
            squares = deviations[self.classes == c].mean(axis=0) ** 2
            chance = 1 / self._sizes[c] + 1 / n_known[c]
            worst = 0.8 + np.sqrt(chance * (4 + 2 * np.log(n_axes)))
            alike[c] = squares.max() <= worst**2 and squares.sum() <= n_axes * (0.15 + 1.5 * chance) + 0.5 + 5 * chance
        return alike

    @property
    def near(self) -> Mask:
        """Per row, whether it is within the usual spread of its class in all other columns."""
        reference = self._reference
        deviations = np.abs(self._points - reference.means[self.classes]) / reference.spreads[self.classes]
        return np.asarray((deviations[:, reference.other_axes(self.suspects)] <= _LARGEST_DEVIATION).all(axis=1))

    def n_rows(self, classes: Sequence[int]) -> int:
        return int(self._sizes[list(classes)].sum())

    def any_apart(self, classes: Sequence[int], least_rows: int) -> bool:
        """Tell whether the other columns show two of these classes as two groups, and not as halves of one."""
        pairs = combinations([c for c in classes if self._sizes[c] >= least_rows], 2)
        return any(self._stay_among_their_own(*pair) or self._lie_apart(*pair) for pair in pairs)

    def _stay_among_their_own(self, first: int, second: int) -> bool:
        """Rows that strayed over from one class would be few, and have neighbours of both."""
        fewer, more = sorted(self._sizes[[first, second]])
        around = ((self._next_classes[self.classes == a], a, b) for a, b in ((first, second), (second, first)))
        return bool(fewer >= max(FIRM_CLASS, more / 3)) and all(
            np.sum(classes == own) > 3 * np.sum(classes == other) for classes, own, other in around
        )

    def _lie_apart(self, *pair: int) -> bool:
        reference = self._reference
        direction = (reference.means[pair[0]] - reference.means[pair[1]]) * reference.weights(self.suspects) ** 2
        first, second = (reference.clipped(self._points[self.classes == c]) @ direction for c in pair)
        known = sum((reference.points[reference.classes == c] @ direction).var() for c in pair)
        return bool(first.mean() - second.mean() > _APART * np.sqrt(max(known, first.var() + second.var()) / 2))


def _usual_range(present: Floats) -> tuple[float, float]:
    ordered, trim = np.sort(present), int(_RARE * len(present))
    low, high = float(ordered[trim]), float(ordered[-1 - trim])
    return low - (high - low) / 10, high + (high - low) / 10


def _usual_numbers(old: Floats, new: Floats) -> Mask:
    present = old[~np.isnan(old)]
    usual = np.isnan(new) & (len(present) < NEARLY_ALL * len(old))
    if len(present) > _RARE * len(old):
        low, high = _usual_range(present)
        usual |= (low <= new) & (new <= high)
    return usual


def _usual_levels(old: Floats, new: Floats) -> Mask:
    levels, counts = np.unique(np.nan_to_num(old, nan=np.inf), return_counts=True)
    common = counts > max(1, _RARE * len(old))
    # Among many rare categories, or after only a few rows, another one is no change.
    if counts[common].sum() < 0.8 * (len(old) + 3):
        return np.ones(len(new), bool)
    return np.isin(np.nan_to_num(new, nan=np.inf), levels[common])


def densest(values: Floats, ordered: bool) -> tuple[float, float] | None:
    """Return the shortest interval that holds nearly all values, missing ones counting as infinite, or else None.

    Among categories, which are not `ordered`, it must be a single one.
    """
    values = np.sort(np.nan_to_num(values, nan=np.inf))
    n_inside = int(np.ceil(NEARLY_ALL * len(values)))
    lows, highs = values[: len(values) - n_inside + 1], values[n_inside - 1 :]
    widths = np.subtract(highs, lows, out=np.zeros(len(lows)), where=highs != lows)
    best = np.argmin(widths)
    found = widths[best] == 0 or (ordered and np.isfinite(widths[best]))
    return (float(lows[best]), float(highs[best])) if found else None


def _crowd(olds: Sequence[Floats], new: Floats, ordered: bool) -> Mask:
    """Mark the new values that crowd together, if nearly all do so where each of these classes had few."""
    interval = densest(new, ordered)
    if interval is None or not olds:
        return np.zeros(len(new), bool)
    low, high = interval

    def inside(values: Floats, margin: float = 0) -> Mask:
        filled = np.nan_to_num(values, nan=np.inf)
        return (low - margin <= filled) & (filled <= high + margin)

    share = max((inside(old).sum() + 1) / (len(old) + 2) for old in olds)
    n_free = NEARLY_ALL * len(new) - (0 if low == high else 2)
    unlikely = share <= (0.6 if low == high else 0.25) and share**n_free * len(new) <= _CHANCE
    return inside(new, margin=0 if low == high else (high - low) / 2) & bool(unlikely)


def scaled_but_for_zeros(old: Floats, new: Floats) -> bool:
    """A smaller unit leaves zeros as they are, and takes the other values, no more than before, past all known."""
    before, now = (np.abs(part[np.abs(part) > 0]) for part in (old, new))
    if min(len(before), len(now)) < _LEAST_KNOWN or len(now) / len(new) > len(before) / len(old) + 0.2:
        return False
    return bool((old == 0).any() and np.mean(now > 2 * before.max()) >= NEARLY_ALL)


def _flanking(old: Floats, new: Floats) -> float:
    """Return how many new values the old range may hold merely as the middle of a far wider one, in a smaller unit."""
    if np.isnan(old).all():
        return 0
    low, high = _usual_range(old[~np.isnan(old)])
    below, _, above = np.histogram(new[~np.isnan(new)], [2 * low - high, low, high, 2 * high - low])[0]
    return 1.5 * float(min(below, above))
