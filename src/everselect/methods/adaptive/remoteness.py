"""Has a class moved, or is this another? A group's distance to its nearest class, set against three other distances.

With enough rows, any run differs significantly from the runs before it. What marks a new class is that it lies farther
from the nearest known one than that class's own runs lie from each other, that another group of the batch has a better
claim to be that class, and that the next class is hardly farther off. Remoteness is the product of the three ratios.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import rough_distances
from everselect.methods.adaptive.directions import stress_between, whiten
from everselect.methods.adaptive.knn_graph import Neighborhood
from everselect.methods.adaptive.statistics import group_medians

_SLACK = 2.0  # Standard deviations, added to each distance in quadrature, so that a ratio of two short ones is near 1.
_LEAST_AMBIGUITY = 0.6  # However far off the next class is, a group can be too far from its own.
_LEAST_CLAIM = 5  # Rows
_IDLE_WEIGHT = 0.15  # In runs, the tests that call an axis idle cannot be trusted.
_PROBES = 40


class Remoteness(NamedTuple):
    """The classes' centres and the batch in the space that was used, and the findings per group."""

    centers: Floats
    batch: Floats
    log_distances: Floats  # From each batch row to each class id.
    hosts: Integers
    contest: Floats  # The log of the second ratio: 0 for the group with the best claim to its host.
    scores: Floats


def remoteness(
    hood: Neighborhood, groups: Integers, earlier: Remoteness | None = None, passed: Mask | None = None
) -> Remoteness:
    """Score each group. Those that `passed` an `earlier` look count toward the spread within their classes."""
    labels, (known, batch), centers = hood.known_labels, hood.standardized, hood.spread.centers
    residuals = [hood.spread.residuals]
    if earlier is not None and passed is not None:
        rows = np.flatnonzero(passed[groups])
        residuals.append(batch[rows] - centers[earlier.hosts[groups[rows]]])
    if hood.in_runs:
        known, batch, centers = whiten(residuals, known, batch, centers)
        known, batch, centers = stress_between(centers[hood.spread.ids], known, batch, centers)
    else:
        weights = np.where(hood.idle, _IDLE_WEIGHT, 1).astype(np.float32)
        known, batch, centers = whiten([residuals[0] * weights], known * weights, batch * weights, centers * weights)

    distances = np.full((len(batch), len(hood.n_known)), np.inf)
    for id in np.flatnonzero(hood.n_known):
        distances[:, id] = log_distance(rough_distances(batch, known[labels == id]))
    by_class = group_medians(distances, groups)
    hosts, distance = by_class.argmin(axis=1), by_class.min(axis=1)

    claims = np.full(len(hood.n_known), np.inf)
    large = np.bincount(groups, hood.copies) >= _LEAST_CLAIM
    np.minimum.at(claims, hosts[large], distance[large])
    for id in np.unique(hosts[~large]):  # Rows that lie among the known ones need not lie near each other.
        if (rows := (~large & (hosts == id))[groups]).sum() >= _LEAST_CLAIM:
            claims[id] = min(claims[id], np.median(distances[rows, id]))
    contest = np.maximum(distance - claims[hosts], 0)

    # Two discovered classes may be parts of one, so lying between them says nothing.
    twins = (np.arange(len(claims)) == hosts[:, None]) | (hood.discovered & hood.discovered[hosts, None])
    ambiguity = np.maximum(distance - np.where(twins, np.inf, by_class).min(axis=1), np.log(_LEAST_AMBIGUITY))
    excess = distance - _between_runs(hood, known)[hosts] - (_overfit(hood) if hood.in_runs else 0)
    if earlier is not None:  # The groups that shaped this space are all too near in it.
        contest = np.minimum(contest, earlier.contest)
    return Remoteness(centers, batch, distances, hosts, contest, np.exp(excess + contest + ambiguity))


def log_distance(distances: Floats) -> Floats:
    return np.asarray(np.log(np.hypot(distances, _SLACK)))


def _between_runs(hood: Neighborhood, known: Floats) -> Floats:
    """Per class id, the log distance between the halves of its history, drawn halfway to that of the median class."""
    own = np.full(len(hood.n_known), np.nan)
    for id in np.flatnonzero(hood.n_known):
        halves = [known[(hood.known_labels == id) & side] for side in (hood.later, ~hood.later)]
        if min(map(len, halves)):
            found = [rough_distances(a[:: 1 + len(a) // _PROBES], b) for a, b in (halves, halves[::-1])]
            own[id] = np.median(log_distance(np.concatenate(found)))
    given = own[~hood.discovered & ~np.isnan(own)]
    usual = np.median(given) if len(given) else log_distance(np.zeros(1))[0]
    # A discovered class may be a single run, whose halves are all too alike.
    return np.asarray((np.where(hood.discovered | np.isnan(own), np.fmax(own, usual), own) + usual) / 2)


def _overfit(hood: Neighborhood) -> float:
    """Return the log of how much farther out runs lie that had no part in the whitening. It matters if runs are few."""
    later, residuals = hood.later[hood.spread.rows], hood.spread.residuals
    if later.all() or not later.any():
        return 0
    lengths = np.empty((2, len(later)))
    lengths[0] = np.linalg.norm(whiten([residuals], residuals)[0], axis=1)
    for side in (later, ~later):
        lengths[1, side] = np.linalg.norm(whiten([residuals[~side]], residuals[side])[0], axis=1)
    inside, held_out = log_distance(lengths)
    return max(0, float(np.median(held_out - inside))) / 2  # Half the rows overfit about twice as much.
