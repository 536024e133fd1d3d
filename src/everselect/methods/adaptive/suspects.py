"""Among independent rows, anything new shows as a place where the batch has rows and the sample has next to none."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import communities
from everselect.methods.adaptive.clustering import cluster
from everselect.methods.adaptive.knn_graph import Neighborhood
from everselect.methods.adaptive.two_sample import outnumbered
from everselect.methods.adaptive.valleys import CLEARLY_UNKNOWN, set_apart
from everselect.methods.protocol import UNKNOWN, Context

_RESOLUTION = 1.5  # Above 1, so that a group seldom mixes new rows with known ones.
_PATIENCE = 12  # Periods after which a pending row that is barely unknown joins its nearest class.


def find_suspects(hood: Neighborhood, context: Context) -> tuple[Integers, Mask]:
    """Return each row's cluster of suspects or `UNKNOWN`, and the rows that wait unless they are of a new class."""
    fine = communities(hood.to_batch + hood.to_batch.T, _RESOLUTION)
    apart, early = set_apart(hood, context.alarm_rate)
    found = outnumbered(hood, fine, np.bincount(fine, apart) > np.bincount(fine) / 2)
    suspect = _settle_borders(hood, found[fine]) | apart
    clusters = np.full(len(fine), UNKNOWN)
    if suspect.any():
        least_rows = min(context.min_class_size or 5, max(len(hood.known) // 30, 3), 5)
        clusters[suspect] = cluster(_without_idle_axes(hood, suspect), hood.copies[suspect], least_rows)
    return clusters, _doubtful(hood, suspect) | (early & (hood.ages < _PATIENCE))


def _settle_borders(hood: Neighborhood, core: Mask) -> Mask:
    """Decide row by row: a row is new if it has more new neighbours than the known ones around it would explain."""
    is_new = core
    for _ in range(6 if core.any() else 0):
        new_share = hood.to_batch @ is_new.astype(float)
        outweighs = new_share > 1.5 * _batch_per_known(hood, is_new) * hood.known_share
        is_new = (outweighs & (new_share > 0.3 * (1 - hood.known_share))) | (core & (hood.novelty > 1))
        is_new &= ~hood.seen
    return is_new


def _without_idle_axes(hood: Neighborhood, is_new: Mask) -> Floats:
    """Return the new rows, all but flat in the axes that vary in them just as they do in every known class.

    A yes-or-no column would otherwise cut a class cleanly in two.
    """
    points = hood.batch[is_new]
    axes = np.flatnonzero(hood.idle)
    known = hood.known[:, axes]
    as_usual = ((points[:, axes] - known.mean(axis=0)) ** 2).mean(axis=0) < 3 * known.var(axis=0)
    points[:, axes[as_usual]] *= 0.05
    return points


def _doubtful(hood: Neighborhood, is_new: Mask) -> Mask:
    """Return the rows that wait in the pool unless they are of a new class.

    The more of a batch is new, the likelier it is that an unusual row with few known neighbours is new too.
    """
    outside = (hood.novelty > 1) & ((hood.ages < _PATIENCE) | (hood.novelty > CLEARLY_UNKNOWN))
    expected_share = 1 / (1 + _batch_per_known(hood, is_new))
    lonely = hood.known_share < 0.4 * min(1, 2 * is_new.mean()) * expected_share
    return np.asarray(outside | (lonely & hood.unusual & (hood.ages == 0)))


def _batch_per_known(hood: Neighborhood, is_new: Mask) -> Floats:
    """Per row, how many batch rows its nearest known class has for each of its rows in the sample."""
    return ((np.bincount(hood.hosts, ~is_new, len(hood.n_known)) + 1) / (hood.n_known + 1))[hood.hosts]
