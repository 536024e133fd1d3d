"""Finding new classes: places where the batch has rows and the sample has next to none."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import communities
from everselect.methods.adaptive.census import outnumbered
from everselect.methods.adaptive.clustering import cluster
from everselect.methods.adaptive.drift import drifting
from everselect.methods.adaptive.gaps import ENOUGH_ROWS, set_apart
from everselect.methods.adaptive.neighborhood import Neighborhood, survey
from everselect.methods.protocol import UNKNOWN, Context, Cover, Members

_RESOLUTION = 1.5  # Above 1, so that a group seldom mixes new rows with known ones.
_PATIENCE = 8  # Periods after which a pending row that is barely unknown joins its nearest class.
_CLEARLY_UNKNOWN = 1.5


def discover(batch: Members, known: Members, cover: Cover, context: Context) -> Integers:
    hood = survey(batch, known, cover, context)
    groups = communities(hood.to_batch + hood.to_batch.T, _RESOLUTION)
    apart = set_apart(hood, groups)
    on_the_move = drifting(hood, apart[groups])
    # The front of a drifting class is thinly sampled, so a few rows there may seem to lie apart.
    apart &= (np.bincount(groups) >= ENOUGH_ROWS) | (np.bincount(groups, on_the_move) == 0)
    found = outnumbered(hood, groups, apart, on_the_move)
    repeated = (hood.copies >= 5) & (hood.novelty > _CLEARLY_UNKNOWN)
    is_new = _settle_borders(hood, found[groups] | repeated)

    labels = np.where(_doubtful(hood, is_new), UNKNOWN, hood.hosts)
    if is_new.any():
        least_rows = int(np.clip(len(hood.known) // 30, 3, 5))
        classes = cluster(_without_idle_axes(hood, is_new), hood.copies[is_new], least_rows)
        labels[is_new] = np.where(classes == UNKNOWN, labels[is_new], UNKNOWN - 1 - classes)
    return labels[hood.copy_of]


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
    outside = (hood.novelty > 1) & ((hood.ages < _PATIENCE) | (hood.novelty > _CLEARLY_UNKNOWN))
    expected_share = 1 / (1 + _batch_per_known(hood, is_new))
    lonely = hood.known_share < 0.4 * min(1, 2 * is_new.mean()) * expected_share
    return np.asarray(outside | (lonely & hood.unusual & (hood.ages == 0)))


def _batch_per_known(hood: Neighborhood, is_new: Mask) -> Floats:
    """Per row, how many batch rows its nearest known class has for each of its rows in the sample."""
    return ((np.bincount(hood.hosts, ~is_new, len(hood.n_known)) + 1) / (hood.n_known + 1))[hood.hosts]
