"""A column that holds its usual values, but in the wrong rows, as after a sort of one column or a bad join."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.geometry.nearest import neighbors
from everselect.quality.changes import NEARLY_ALL, Comparison
from everselect.quality.reference import Reference

_MOST_PARTNERS = 200
_MOST_SUSPECTS = 3
_BEYOND_LUCK = 3  # Standard errors.
_KEPT = 0.4  # Of a column's usual correlation with the others.
_LEAST_USUAL = 0.4  # A correlation.
_ODD = 0.4  # In standard deviations over all classes, from the values of all donors.
_LEAST_ODD = 0.08


def shuffled(
    reference: Reference, values: Floats, points: Floats, suspects: Sequence[int], exempt: Sequence[int]
) -> list[int]:
    """Return the shuffled columns among the `suspects` and among those that have lost their partners.

    Of two columns that go only with each other, either may be the one, so both are returned.
    """
    columns = sorted({*_loosened(reference, points, exempt), *suspects})
    return [column for column in columns if is_shuffled(reference, values, points, column)]


def _loosened(reference: Reference, points: Floats, exempt: Sequence[int]) -> list[int]:
    """Return the few columns that have kept least of their correlation with the others."""
    source, partners = reference.schema.source, np.argsort(-reference.relevance, kind="stable")[:_MOST_PARTNERS]
    before, now = (
        unit.T @ unit[:, partners] for unit in map(_unit_length, (reference.points, reference.clipped(points)))
    )
    before *= (np.abs(before) > _BEYOND_LUCK / np.sqrt(len(reference.points))) & (source[:, None] != source[partners])
    usual, kept = (np.bincount(source, (before * other).sum(axis=1)) for other in (before, now))
    shares = np.where((usual > 0) & ~np.isin(np.arange(len(usual)), exempt), np.abs(kept) / np.maximum(usual, 1e-9), 1)
    lowest = np.argsort(shares, kind="stable")[:_MOST_SUSPECTS]
    return [int(j) for j in lowest if shares[j] < _KEPT]


def _unit_length(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12))


def _correlation(first: Floats, second: Floats) -> float:
    """Pooled over the axes of one column."""
    first, second = (_unit_length((part - part.mean(axis=0)).reshape(-1, 1)) for part in (first, second))
    return float(np.sum(first * second))


def _across_halves(reference: Reference, column: int) -> float:
    """Return how well the column follows the others from one half of the past to the other.

    Within a run it may seem to, merely because neighbours in time are alike in everything.
    """
    known, points = (
        reference.points[:, reference.schema.source == column],
        reference.points * reference.weights([column]),
    )
    expected = np.empty_like(known)
    for half in (reference.is_late, ~reference.is_late):
        expected[half] = known[~half][neighbors(points[half], points[~half], 7)[0]].mean(axis=1)
    return _correlation(known, expected)


def is_shuffled(reference: Reference, values: Floats, points: Floats, column: int) -> bool:
    """The values are the usual ones, but no longer follow the other columns, and are odd in two separate classes.

    Odd values in one class alone are what a new class would bring.
    """
    axes = reference.schema.source == column
    own, known = reference.clipped(points)[:, axes], reference.points[:, axes]
    spread = np.sqrt(known.var(axis=0).sum())
    inside = ((own >= known.min(axis=0) - spread / 2) & (own <= known.max(axis=0) + spread / 2)).all(axis=1)
    if inside.mean() < NEARLY_ALL or not 0.5 * spread < np.sqrt(own.var(axis=0).sum()) < 2 * spread:
        return False
    comparison = Comparison(reference, values, points, [column])
    rows = comparison.alike[comparison.classes]  # What a new class should hold, no donor knows.
    if rows.sum() < 20:
        return False
    own, theirs, classes = own[rows], known[comparison.neighbors[rows]], comparison.classes[rows]
    # A donor is as much like the next donors as the row itself should be.
    expected = theirs[:, 1:8].mean(axis=1)
    usual, now = _correlation(theirs[:, 0], expected), _correlation(own, expected)
    error = 1 / np.sqrt(len(own))
    if abs(now) > _BEYOND_LUCK * error or now > _KEPT * usual or usual - now < _BEYOND_LUCK * error:
        return False
    if _across_halves(reference, column) < max(_LEAST_USUAL, now + _BEYOND_LUCK * error):
        return False
    # A shift would move the values away from the donors', and a shuffle leaves them the same on average.
    if np.linalg.norm(own.mean(axis=0) - theirs.mean(axis=(0, 1))) > spread * (0.5 + _BEYOND_LUCK * error):
        return False
    odd = np.linalg.norm(theirs - own[:, None], axis=2).min(axis=1) > _ODD * spread
    n_odd, sizes = np.bincount(classes, odd), np.bincount(classes)
    return comparison.any_apart(np.flatnonzero(n_odd >= np.maximum(2, _LEAST_ODD * sizes)).tolist(), 0)
