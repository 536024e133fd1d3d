"""Finding new classes: places where the batch has rows and the sample has next to none."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Integers, Mask
from everselect.geometry.graph import communities
from everselect.methods.adaptive.clustering import cluster
from everselect.methods.adaptive.drift import drifting
from everselect.methods.adaptive.evidence import outnumbered, set_apart
from everselect.methods.adaptive.neighborhood import Neighborhood, survey
from everselect.methods.adaptive.tuning import P
from everselect.methods.protocol import UNKNOWN, Context, Cover, Members


def discover(batch: Members, known: Members, cover: Cover, context: Context) -> Integers:
    hood = survey(batch, known, cover, context)
    groups = communities(hood.to_batch + hood.to_batch.T, P.get("res", 1.5))
    apart = set_apart(hood, groups)
    on_the_move = drifting(hood, apart[groups])
    # The front of a drifting class is thinly sampled, so a few rows there may seem to lie apart.
    apart &= (np.bincount(groups) >= 10) | (np.bincount(groups, on_the_move) == 0)
    found = outnumbered(hood, groups, apart, on_the_move)
    is_new = _settle_borders(hood, found[groups] | ((hood.copies >= 5) & (hood.novelty > 1.5)))

    waiting = (hood.novelty > 1) & ((hood.ages < 8) | (hood.novelty > 1.5))
    if P.get("lone_flag") and is_new.any():
        share = hood.to_known.sum(axis=1)
        waiting = (waiting & ((share < P.get("lf2", 2)) | (hood.novelty > 1.3))) | (hood.unusual & (share < P["lone_flag"]) & (hood.ages == 0))
    labels = np.where(waiting, UNKNOWN, hood.hosts)
    if is_new.any():
        classes = cluster(hood.batch[is_new], hood.copies[is_new], int(np.clip(len(hood.known) // P.get('mdiv', 30), P.get('mlo', 3), P.get('mhi', 5))))
        labels[is_new] = np.where(classes == UNKNOWN, labels[is_new], -2 - classes)
    return labels[hood.copy_of]


def _settle_borders(hood: Neighborhood, core: Mask) -> Mask:
    """Decide row by row: a row is new if it has more new neighbours than the known ones around it would explain."""
    n_known = hood.n_known
    known_share = hood.to_known.sum(axis=1)
    is_new = core
    for _ in range(P.get("it", 6)):
        batch_per_known = (np.bincount(hood.hosts, ~is_new, len(n_known)) + 1) / (n_known + 1)
        new_share = hood.to_batch @ is_new.astype(float)
        outweighs = new_share > P.get("lam", 1.5) * batch_per_known[hood.hosts] * known_share
        is_new = ((outweighs & (new_share > P.get("maj", 0.3) * (1 - known_share))) | (core & (hood.novelty > 1))) & ~hood.seen
    return is_new
