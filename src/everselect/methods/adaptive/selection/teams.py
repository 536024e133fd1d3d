"""Columns that tell two classes apart only together, such as two switches of which exactly one is on.

Their product has another mean in each class. Products are cheap to test, and the judge then tries the most telling.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.statistics import scattered, standardized
from everselect.methods.adaptive.selection.sample import Sample, Unit

_MOST_ROWS = 800  # Of each class.
_MOST_SQUARED, _MOST_TRIPLED = 1000, 128  # Axes. The time goes with their square, and their cube.


def best_team(sample: Sample, first: int, second: int) -> list[Unit]:
    """Return the two or three units whose product differs most between two classes, or none if chance explains it."""
    owners = [unit for unit, axes in sample.axes.items() for _ in axes]
    axes = np.concatenate(list(sample.axes.values()))
    units = np.unique(np.array([unit[0] for unit in owners], np.int64), return_inverse=True)[1]
    rows = [np.flatnonzero(sample.labels == label) for label in (first, second)]
    sides = [sample.scores[own[scattered(len(own), _MOST_ROWS)]][:, axes] for own in rows]
    error = np.sqrt(sum(1 / len(side) for side in sides))

    # With the squares, the middle one of three values can stand against the outer two, as in a genotype.
    sides = [standardized(side) for side in sides]
    terms = [np.hstack([side, standardized(side[:, :_MOST_SQUARED] ** 2)]) for side in sides]
    contrast, pair = _largest(terms[0].T @ terms[0] - terms[1].T @ terms[1], np.resize(units, terms[0].shape[1]))
    offers = [(contrast / error - _luck(terms[0].shape[1] ** 2), [place % len(axes) for place in pair])]
    for third in range(len(axes) if len(axes) <= _MOST_TRIPLED else 0):
        later = np.flatnonzero(units > units[third])
        one, other = (np.sqrt(len(side)) * (side[:, later].T * side[:, third]) @ side[:, later] for side in sides)
        if len(later):
            contrast, pair = _largest(one - other, units[later])
            offers.append((contrast / error - _luck(len(axes) ** 3), [third, *later[pair].tolist()]))
    excess, places = max(offers)
    return [owners[place] for place in places] if excess > 0 else []


def _largest(contrasts: Floats, units: Integers) -> tuple[float, list[int]]:
    sizes = np.abs(contrasts) * (units[:, None] != units)
    return float(sizes.max()), list(divmod(int(sizes.argmax()), len(units)))


def _luck(n_tests: int) -> float:
    """Return about the largest of so many normal scores."""
    return float(np.sqrt(2 * np.log(n_tests)))
