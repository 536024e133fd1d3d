"""The other kind of evidence that a group of batch rows is new: a gap between it and the known rows.

It needs few rows, which may have come in different periods.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.methods.adaptive.clustering import cluster
from everselect.methods.adaptive.neighborhood import Neighborhood
from everselect.methods.adaptive.statistics import class_residuals

_FEWEST_ROWS = 4
ENOUGH_ROWS = 10
_SPLINTER_ROWS = 20


def set_apart(hood: Neighborhood, groups: Integers) -> Mask:
    """Return the groups of unknown rows with a gap between them and the known rows."""
    sizes = np.bincount(groups)
    # The pool keeps a tail's far end and the sample only part of the rest, which would look like a gap.
    far = hood.novelty > np.where(hood.ages > 0, 2, 1.15)
    odd = np.bincount(groups, far) > sizes / 2
    found = np.zeros(len(sizes), bool)
    if sizes[odd].sum() < _FEWEST_ROWS:
        return found
    residuals = class_residuals(hood.known, hood.known_labels)
    class_radius = float(np.quantile(np.linalg.norm(residuals, axis=1), 0.9))
    for group in np.flatnonzero(odd & (sizes >= _FEWEST_ROWS)):
        found[group] = _stands_apart(hood, np.flatnonzero(groups == group), class_radius, at_once=True)

    # A rare class may be in splinters, each too small to count alone.
    splinters = np.flatnonzero((odd & ~found & (sizes < _SPLINTER_ROWS))[groups] & far)
    if len(splinters) >= ENOUGH_ROWS:
        clumps = cluster(hood.batch[splinters], np.ones(len(splinters), np.int64), ENOUGH_ROWS)
        for clump in range(clumps.max() + 1):
            rows = splinters[clumps == clump]
            if _stands_apart(hood, rows, class_radius, at_once=False):
                found |= np.bincount(groups[rows], minlength=len(sizes)) > sizes / 2
    return found


def _stands_apart(hood: Neighborhood, rows: Integers, class_radius: float, at_once: bool) -> bool:
    """The fewer rows came at once, the closer together they must lie, so that scattered outliers are no class.

    Only a group that the batch's own graph formed may count as having come `at_once`.
    """
    points = hood.batch[rows]
    center = np.median(points, axis=0)
    radius = np.median(np.linalg.norm(points - center, axis=1))
    n_current = (hood.ages[rows] == 0).sum()
    n_odd_since = ((hood.ages <= hood.ages[rows].max()) & (hood.novelty > 1)).sum()
    sudden = n_current >= ENOUGH_ROWS or (n_current >= _FEWEST_ROWS and radius <= 2 * class_radius)
    gradual = len(rows) >= max(ENOUGH_ROWS, n_odd_since / 5) and radius <= 1.5 * class_radius
    return bool((sudden and at_once) or gradual) and _has_gap(hood, rows, center)


def _has_gap(hood: Neighborhood, rows: Integers, center: Floats) -> bool:
    """Look along the line from the nearest known rows to the group. A tail thins out steadily; a class does not."""
    nearest = hood.nearest_known[rows]
    classes = hood.known_labels[nearest]
    # The mean of rows from two classes would lie between them, in empty space.
    anchor = hood.known[nearest[classes == np.bincount(classes).argmax()]].mean(axis=0)
    direction = center - anchor
    length = float(np.linalg.norm(direction)) + 1e-12
    offsets = np.concatenate([hood.batch, hood.known]) - anchor
    along = offsets @ direction / length
    aside = np.einsum("ij,ij->i", offsets, offsets) - along**2
    inside = aside <= max(1.5 * np.quantile(aside[rows], 0.9), (0.4 * length) ** 2)
    weights = np.concatenate([hood.weights, np.ones(len(hood.known))]) * inside
    peak, valley = (weights[np.abs(along / length - middle) < 0.2].sum() for middle in (1, 0.55))
    n_peak = (np.abs(along[rows] / length - 1) < 0.2).sum()
    # The more odd rows there are, the more of them fall together by chance.
    n_odd = hood.weights[(hood.novelty > 1) & (hood.ages == 0)].sum()
    return bool(valley <= 0.2 * peak and n_peak * (1 - 3 * valley / max(peak, 1)) >= 1 + 1.2 * np.log2(n_odd + 1))
