"""A column that holds its usual values, but in the wrong rows, as after a sort of one column or a bad join."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.geometry.nearest import neighbors, other_neighbors
from everselect.learning.checks.changes import NEARLY_ALL, Comparison
from everselect.model.reference import Reference

_MOST_PARTNERS = 200
_MOST_SUSPECTS = 3
_BEYOND_LUCK = 3  # Standard errors.
_NO_LUCK = 5  # The same, where any of many columns may be the lucky one.
_KEPT = 0.4  # Of a column's usual correlation with the others.
_LEAST_USUAL = 0.35  # A correlation.
_LEAST_ROWS = 20
_CLEAR = 2.5  # Standard errors.
_ODD = 0.4  # In standard deviations over all classes, from the values of all donors.
_LEAST_ODD = 0.08


def shuffled(
    reference: Reference, values: Floats, points: Floats, suspects: Sequence[int], exempt: Sequence[int]
) -> list[int]:
    """Return the shuffled columns among the `suspects` and among those that have lost their partners.

    Of two columns that go only with each other, either may be the one, so both are returned.
    """
    partners = _loosened(reference, points, exempt)
    proofs = {j: _proof(reference, values, points, j) for j in sorted({*partners, *suspects})}
    if firm := [j for j, proof in proofs.items() if proof == "odd rows"]:
        return firm
    found = [j for j, proof in proofs.items() if proof]
    return sorted({*found, *(j for j, partner in partners.items() if partner in found and partners.get(partner) == j)})


def is_shuffled(reference: Reference, values: Floats, points: Floats, column: int) -> bool:
    return _proof(reference, values, points, column) == "odd rows"


def _loosened(reference: Reference, points: Floats, exempt: Sequence[int]) -> dict[int, int]:
    """Return the few columns that have kept least of their correlation with the others, each with its closest."""
    source, partners = reference.schema.source, np.argsort(-reference.relevance, kind="stable")[:_MOST_PARTNERS]
    before, now = (
        unit.T @ unit[:, partners] for unit in map(_unit_length, (reference.points, reference.clipped(points)))
    )
    before *= (np.abs(before) > _BEYOND_LUCK / np.sqrt(len(reference.points))) & (source[:, None] != source[partners])
    usual, kept = (np.bincount(source, (before * other).sum(axis=1)) for other in (before, now))
    shares = np.where((usual > 0) & ~np.isin(np.arange(len(usual)), exempt), np.abs(kept) / np.maximum(usual, 1e-9), 1)
    lowest = np.argsort(shares, kind="stable")[:_MOST_SUSPECTS]
    closest = {int(j): partners[np.abs(before[source == j]).max(axis=0).argmax()] for j in lowest if shares[j] < _KEPT}
    return {j: int(source[axis]) for j, axis in closest.items()}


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
    if not reference.is_late.any():  # Each class has one row.
        return 0.0
    known, points = (
        reference.points[:, reference.schema.source == column],
        reference.points * reference.weights([column]),
    )
    expected = np.empty_like(known)
    for half in (reference.is_late, ~reference.is_late):
        expected[half] = known[~half][neighbors(points[half], points[~half], 15)[0]].mean(axis=1)
    return _correlation(known, expected)


def _proof(reference: Reference, values: Floats, points: Floats, column: int) -> Literal["odd rows", "mix"] | None:
    """A shuffled column has the usual values, which no longer follow the other columns and are odd for some classes.

    Odd values in one class alone are what a new class would bring. Then it takes a batch whose mix of values and of
    classes is as ever, so that the other classes have lost just what that one has gained.
    """
    axes = reference.schema.source == column
    cells, known = reference.clipped(points)[:, axes], reference.points[:, axes]
    spread = _spread(known)
    inside = ((cells >= known.min(axis=0) - spread / 2) & (cells <= known.max(axis=0) + spread / 2)).all(axis=1)
    if inside.mean() < NEARLY_ALL or not 0.5 * spread < _spread(cells) < 2 * spread:
        return None
    comparison = Comparison(reference, values, points, [column])
    rows = comparison.alike[comparison.classes] | comparison.near  # What a new class should hold, no donor knows.
    if rows.sum() < _LEAST_ROWS:
        return None
    own, donors, classes = cells[rows], comparison.neighbors[rows], comparison.classes[rows]
    theirs, error = known[donors], 1 / np.sqrt(len(own))
    if not _has_come_loose(reference, column, own, theirs) or _follows_the_batch(reference, points, column):
        return None

    odd = np.linalg.norm(theirs - own[:, None], axis=2).min(axis=1) > _ODD * spread
    n_odd = np.bincount(classes, odd)
    hit = np.flatnonzero(n_odd >= np.maximum(2, _LEAST_ODD * np.bincount(classes)))
    if comparison.any_apart(hit.tolist(), 0):
        return "odd rows"
    in_hit, new = np.isin(classes, hit), cells[~comparison.near]
    if n_odd[hit].sum() < _LEAST_ROWS / 4 or (~in_hit).sum() < _LEAST_ROWS:
        return None
    if len(new) >= _LEAST_ROWS and _spread(new) > 0.7 * _spread(own) and _score(new - own.mean(axis=0)) < _CLEAR:
        return "odd rows"  # The rows of a new class hold the same mixture.
    weights = reference.row_weights[donors, None]
    gains = own - (weights * theirs).sum(axis=1) / weights.sum(axis=1)
    usual_share = np.average(np.isin(reference.classes, hit), weights=reference.row_weights)
    as_ever = max(_score(gains), _score(in_hit[:, None] - usual_share), abs(_correlation(own, own - gains)) / error)
    return "mix" if as_ever < _CLEAR < _score(gains[~in_hit]) else None


def _has_come_loose(reference: Reference, column: int, own: Floats, theirs: Floats) -> bool:
    """Whether the rows' `own` values are unrelated to their donors', where they used to follow them."""
    # A donor is as much like the next donors as the row itself should be.
    expected, error = theirs[:, 1:].mean(axis=1), _BEYOND_LUCK / np.sqrt(len(own))
    usual, now = _correlation(theirs[:, 0], expected), _correlation(own, expected)
    # A shift would move the values away from the donors', and a shuffle leaves them the same on average.
    moved = np.linalg.norm(own.mean(axis=0) - expected.mean(axis=0)) > _spread(own) * (0.5 + error)
    if moved or abs(now) > error or now > _KEPT * usual or usual - now < error:
        return False
    return bool(
        _across_halves(reference, column) >= max(_LEAST_USUAL, now + error, _NO_LUCK / np.sqrt(len(reference.points)))
    )


def _follows_the_batch(reference: Reference, points: Floats, column: int) -> bool:
    """A new run may relate its columns in a new way. A shuffle leaves no relation, even among the batch's own rows."""
    points = reference.clipped(points)
    cells, near = (
        points[:, reference.schema.source == column],
        other_neighbors(points * reference.weights([column]), 3)[0],
    )
    # Two rows are often each other's neighbours, so about half of the pairs are independent.
    rows = np.repeat(np.arange(len(near)), near.shape[1])
    return bool(_correlation(cells[rows], cells[near.ravel()]) > _CLEAR / np.sqrt(near.size / 2))


def _spread(cells: Floats) -> float:
    return float(np.sqrt(cells.var(axis=0).sum()))


def _score(gains: Floats) -> float:
    """Return by how many standard errors the mean differs from 0."""
    return float(np.linalg.norm(gains.mean(axis=0)) / np.sqrt(gains.var(axis=0).sum() / len(gains) + 1e-24))
