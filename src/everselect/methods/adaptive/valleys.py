"""A class too rare for the two-sample test: unknown rows, perhaps of several periods, beyond a valley."""

from __future__ import annotations

import numpy as np
from scipy.special import pdtrc

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import nearest
from everselect.methods.adaptive.clustering import cluster
from everselect.methods.adaptive.knn_graph import Neighborhood

_CHANCE = 1e-4
_FEWEST_ROWS = 4
_ENOUGH_AT_ONCE = 10
CLEARLY_UNKNOWN = 1.5


def set_apart(hood: Neighborhood, alarm_rate: float) -> tuple[Mask, Mask]:
    """Return the rows beyond a valley that are enough for a class, and those that are too few as yet."""
    # A ball around one absorbed row would hide the rest of its class, but does not move the middle of its host.
    outlying = nearest(hood.standardized[1], hood.spread.centers[hood.spread.ids])[1] > hood.spread.radius
    odd = np.flatnonzero((hood.novelty > 1) | (outlying & ~hood.seen))
    found, early = np.zeros((2, len(hood.novelty)), bool)
    if hood.copies[odd].sum() < 2:
        return found, early
    n_odd = hood.weights[(hood.novelty > 1) & (hood.ages == 0)].sum()
    clumps = cluster(hood.standardized[1][odd], hood.copies[odd], 2)
    for clump in range(clumps.max() + 1):
        seeds = _core(hood.standardized[1], odd[clumps == clump])
        rows, valley = _look_along(hood, seeds)
        # The more odd rows there are, the more of them fall together by chance.
        enough = hood.copies[rows].sum() * (1 - 3 * valley) >= 1 + 1.5 * np.log2(n_odd + 1)
        if valley <= 0.2 and enough and is_beyond_chance(hood, rows, alarm_rate):
            found[rows] = True
        elif len(seeds) > 1 and len(rows) <= 2 * len(seeds) and valley <= 1:
            early[rows] = True
    return found, early


def _core(points: Floats, rows: Integers) -> Integers:
    """Leave out the false alarms that fell into a clump for want of nearer rows."""
    squares = np.square(points[rows] - np.median(points[rows], axis=0)).sum(axis=1)
    return np.compress(squares <= 2 * np.median(squares), rows)


def is_beyond_chance(hood: Neighborhood, rows: Integers, alarm_rate: float) -> bool:
    """Whether rows are too many to be false alarms: many came at once, or they keep coming, and to one place."""
    # Copies of a row that is barely unknown are one chance event.
    counts = np.where(hood.novelty[rows] > CLEARLY_UNKNOWN, hood.copies[rows], 1) * hood.weights[rows]
    ages = hood.ages[rows]
    if counts[ages == 0].sum() >= _ENOUGH_AT_ONCE:
        return True
    if counts.sum() < _FEWEST_ROWS:
        return False
    n_since = np.cumsum(np.bincount(ages, counts))
    n_seen = np.cumsum(hood.batch_sizes[: len(n_since)])
    too_many = np.where(n_since >= _FEWEST_ROWS, pdtrc(np.maximum(n_since - 1, 0), alarm_rate * n_seen), 1).min()
    # Or else the sample from before the first of them would have held some.
    none_before = (n_seen[-1] / (n_seen[-1] + np.sum(hood.known_ages > ages.max()))) ** n_since[-1]
    if min(too_many, none_before) >= _CHANCE:
        return False
    points = hood.standardized[1][rows]
    radius = np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))
    return bool(radius <= 1.5 * np.quantile(np.linalg.norm(hood.spread.residuals, axis=1), 0.9))


def _look_along(hood: Neighborhood, seeds: Integers) -> tuple[Integers, float]:
    """Look along the line from the nearest class to a clump. A tail thins out steadily; a class leaves a valley.

    Return the batch rows at the far end, unknown or not, and how full the valley is, as a share of their peak.
    """
    known, batch = hood.standardized
    beside = hood.nearest_known[seeds].ravel()
    classes = hood.known_labels[beside]
    # The mean of rows from two classes would lie between them, in empty space.
    anchor = known[np.unique(beside[classes == np.bincount(classes).argmax()])].mean(axis=0)
    offsets = np.concatenate([batch, known]) - anchor
    squares, direction = np.einsum("ij,ij->i", offsets, offsets), offsets[seeds].mean(axis=0)
    along = offsets @ direction
    aside = squares - along**2 / (direction @ direction + 1e-12)
    if len(seeds) > 1:  # In many dimensions, any rows lie far out on a line that they helped to draw.
        along[seeds] = (len(seeds) * along[seeds] - squares[seeds]) / (len(seeds) - 1)
        aside[seeds] *= (len(seeds) + 1) / (len(seeds) - 1)
    if (length := np.median(along[seeds])) <= 0:
        return seeds[:0], 2.0
    along /= length
    inside = aside <= max(2 * np.median(aside[seeds]), 0.16 * length)
    rows = np.flatnonzero((inside & (np.abs(along - 1) < 0.45))[: len(batch)])

    copies = np.where(hood.novelty > CLEARLY_UNKNOWN, hood.copies, 1)
    # The pool keeps a tail's far end for many periods, and the sample only a part of the rest.
    waited = np.where(hood.novelty > 1, 1, hood.ages[seeds].max() + 1)
    waited[rows] = 1
    weights = np.concatenate([hood.weights * copies * waited, np.ones(len(known))]) * inside
    bands = np.abs(along - np.array([[1], [0.55], [0.42]], np.float32)) < 0.2
    peak, *valleys = bands @ weights
    # Known rows at the far end show that it is a part of their class.
    valley = min(valleys) + weights[len(batch) :] @ bands[0, len(batch) :] * max(1, hood.weights.sum() / len(known))
    return rows, float(valley / max(peak, 1))
