"""Has one column changed in nearly all rows of a class? Which class a row is of, the other columns say."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask, sorted_axes
from everselect.knowledge.scales import LARGEST
from everselect.model.reference import Reference

NEARLY_ALL = 0.9
FIRM_CLASS = 10  # Rows that are evidence enough on their own.

_LEAST_ROWS = 3
_LEAST_KNOWN = 5
_NEIGHBORS = 15
_AS_NEAR = 1.5
_RARE = 0.04  # A share of a class that may be strays or wrong labels.
_SELDOM = 0.25
_MOST_UNCHANGED = 0.35
_LARGEST_DEVIATION = 4
_APART = 3  # In standard deviations. The two halves of one normal cloud are 1.6 apart.


class Comparison:
    """A batch's rows beside their donors: the known rows that are most like them without the `suspects`."""

    def __init__(self, reference: Reference, values: Floats, suspects: Sequence[int]) -> None:
        self.suspects = list(suspects)
        self._reference, self._values, self._points = reference, values, reference.encode(values)
        neighbors, distances = reference.donors(self._points, suspects, _NEIGHBORS)
        self.donors, self._next_classes = neighbors[:, 0], reference.classes[neighbors[:, 1:8]]
        self.classes: Integers = reference.classes[self.donors]
        # Classes that differ in a suspect alone are all possible for a row, whichever gave the donor.
        self._possible = np.zeros((len(reference.means), len(values)), bool)
        rows, ranks = np.nonzero(distances <= distances[:, :1] + _AS_NEAR)
        self._possible[reference.classes[neighbors[rows, ranks]], rows] = True
        self._sizes = np.bincount(self.classes, minlength=len(reference.means))

    def changed(self, column: int) -> list[int]:
        """Return the classes in nearly all of whose rows the column holds what no possible class usually does."""
        reference, sizes = self._reference, self._sizes
        known, new = (np.clip(rows[:, column], -LARGEST, LARGEST) for rows in (reference.values, self._values))
        is_usual = _usual_numbers if reference.schema.columns[column].kind == "number" else _usual_levels
        usual = np.array([is_usual(known[reference.classes == c], new) for c in range(len(sizes))]) & self._possible
        n_unchanged = np.bincount(self.classes, usual.any(axis=0), len(sizes))
        # A shift may land a class on its twin's place. Then its own is vacant, and the twin's rows are odd.
        is_vacant = usual.sum(axis=1) <= _RARE / 2 * self._possible.sum(axis=1)
        n_unchanged[is_vacant & (n_unchanged <= 2 * _MOST_UNCHANGED * sizes)] = 0
        for c in np.flatnonzero(sizes >= FIRM_CLASS):  # Each value may be usual, and yet not all of them together.
            twins = self._possible[:, self.classes == c].mean(axis=1) >= 0.5
            n_unchanged[c] *= not seldom_at(reference, column, new[self.classes == c])[twins].all()
        mostly = (sizes >= _LEAST_ROWS) & (np.bincount(reference.classes) >= _LEAST_KNOWN)
        mostly &= n_unchanged <= _MOST_UNCHANGED * sizes
        # A class of a few rows may seem all changed by luck, so the mostly changed classes are judged together.
        if n_unchanged[mostly].sum() > (1 - NEARLY_ALL) * sizes[mostly].sum():
            mostly &= n_unchanged + 1 <= _RARE * sizes
        return np.flatnonzero(mostly).tolist()

    @cached_property
    def alike(self) -> Mask:
        """Per class, whether its rows look like it in the other columns, and are not merely nearest to it."""
        reference, others = self._reference, self._reference.other_axes(self.suspects)
        deviations = (self._points - reference.means[self.classes]) / reference.spreads[self.classes]
        deviations = np.clip(deviations, -_LARGEST_DEVIATION, _LARGEST_DEVIATION) * others
        n_axes, n_known = max(1, int(others.sum())), np.bincount(reference.classes)
        alike = np.zeros(len(self._sizes), bool)
        for c in np.flatnonzero(self._sizes >= _LEAST_ROWS):
            # Neither the worst axis nor all together may be off by more than chance and a little drift explain.
            squares = deviations[self.classes == c].mean(axis=0) ** 2
            chance = 1 / self._sizes[c] + 1 / n_known[c]
            worst = 0.8 + np.sqrt(chance * (4 + 2 * np.log(n_axes)))
            alike[c] = squares.max() <= worst**2 and squares.sum() <= n_axes * (0.15 + 1.5 * chance) + 0.5 + 5 * chance
        return alike

    def n_rows(self, classes: Sequence[int]) -> int:
        return int(self._sizes[list(classes)].sum())

    def any_apart(self, classes: Sequence[int], least_rows: int) -> bool:
        """Tell whether the other columns show two of these classes as two groups, and not as halves of one."""
        pairs = combinations([c for c in classes if self._sizes[c] >= least_rows], 2)
        return any(self._stay_among_their_own(*pair) or self._lie_apart(*pair) for pair in pairs)

    @property
    def spans_classes(self) -> bool:
        """Whether the rows look like two known classes that the other columns tell apart."""
        return self.any_apart(np.flatnonzero(self.alike).tolist(), _LEAST_ROWS)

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


def _usual_numbers(old: Floats, new: Floats) -> Mask:
    present = np.sort(old[~np.isnan(old)])
    usual = np.isnan(new) & (len(present) < NEARLY_ALL * len(old))
    if len(present) > _RARE * len(old):
        low, high = present[[trim := int(_RARE * len(present)), -1 - trim]]
        usual |= (low - (high - low) / 10 <= new) & (new <= high + (high - low) / 10)
    return usual


def _usual_levels(old: Floats, new: Floats) -> Mask:
    levels, counts = np.unique(np.nan_to_num(old, nan=np.inf), return_counts=True)
    common = counts > max(1, _RARE * len(old))
    # Among many rare categories, or after only a few rows, another one is no change.
    if counts[common].sum() < 0.8 * (len(old) + 3):
        return np.ones(len(new), bool)
    return np.isin(np.nan_to_num(new, nan=np.inf), levels[common])


def bulk(values: Floats) -> Floats:
    """Return the ends of the middle nine tenths of each column."""
    return np.clip(sorted_axes(values)[[len(values) // 20, -1 - len(values) // 20]], -LARGEST, LARGEST)


def seldom_at(reference: Reference, column: int, new: Floats) -> Mask:
    """Mark the classes that have few rows where the bulk of these values is.

    None is marked in a column of categories or of few values, such as a month, which may well stay on one.
    """
    (low, high), old = bulk(new), reference.values[:, column]
    is_measurement = reference.schema.columns[column].kind == "number" and not np.isnan(high)
    is_measurement &= len(np.unique(old)) >= max(FIRM_CLASS, len(old) / 10)
    shares = np.bincount(reference.classes, (low <= old) & (old <= high)) / np.bincount(reference.classes)
    return np.asarray((shares < _SELDOM) & is_measurement)


def sole_value(values: Floats) -> float | None:
    """Return the value of nearly all rows, if there is one. A missing value counts as infinite."""
    values = np.sort(np.nan_to_num(values, nan=np.inf))
    middle = float(values[len(values) // 2])
    return middle if np.mean(values == middle) >= NEARLY_ALL else None
