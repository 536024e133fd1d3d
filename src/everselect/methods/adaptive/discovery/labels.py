"""From groups back to rows: which are of a new group, which of a known class, and which wait."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Integers, Mask
from everselect.methods.adaptive.discovery.chance import suggestive
from everselect.methods.adaptive.discovery.decision import Judgement
from everselect.methods.adaptive.discovery.neighborhood import CLEARLY_UNKNOWN, Neighborhood
from everselect.methods.adaptive.space.runs import seldom_change
from everselect.methods.protocol import UNKNOWN

_LEAST_CONFIDENCE = 0.05  # Below it, a group is not worth a mention.
_LONGEST_GAP = 10  # Rows within a run of a new class that may look like another class.
_WAITING_ODDS, _MOST_WAITING = -1.0, 30  # A group that is likelier new than that, and smaller, waits for more rows.
_PATIENCE = 12  # Periods after which a pending row that is barely unknown joins its class.


def row_labels(hood: Neighborhood, judgement: Judgement) -> tuple[Integers, dict[int, float]]:
    """Return a label for each row as it was given, as `Method.discover` does, and the confidence of each new one."""
    groups, is_new = judgement.groups, judgement.confidence >= _LEAST_CONFIDENCE
    labels = np.where(_waiting(hood, judgement), UNKNOWN, hood.known.ids[hood.votes.argmax(axis=1)])
    members = np.where(is_new[groups], groups, -1)
    settled = _settled_borders(hood, members)
    members = _without_gaps(hood, np.where(members >= 0, members, settled)) if hood.in_runs else settled
    labels = np.where(members >= 0, UNKNOWN - 1 - members, labels)
    return labels[hood.places], {UNKNOWN - 1 - int(g): float(judgement.confidence[g]) for g in np.flatnonzero(is_new)}


def _waiting(hood: Neighborhood, judgement: Judgement) -> Mask:
    """Return the rows that stay pending unless they are of a new group: those beyond reach, or too few to judge."""
    settled = judgement.settled[judgement.groups]
    # Where rows have truly moved, one is unknown only if it is far out even beside the others.
    waits = hood.novelty > np.maximum(hood.reach, CLEARLY_UNKNOWN * hood.group_novelty[hood.fine] * settled)
    # If some rows of a class that is still too small joined a known class, they would draw the rest after them.
    may_grow = (judgement.evidence["new"] > _WAITING_ODDS) & (np.bincount(judgement.groups) < _MOST_WAITING)
    may_grow &= suggestive(hood, judgement.groups)
    waits |= (may_grow[judgement.groups] | (hood.links @ waits.astype(float) > 0.25)) & ~hood.is_stored & ~settled
    return np.asarray(waits & ((hood.ages < _PATIENCE) | (hood.novelty > CLEARLY_UNKNOWN)))


def _without_gaps(hood: Neighborhood, members: Integers) -> Integers:
    """Where classes last from row to row, the few rows between two of one new group are of that group too."""
    now = hood.ages == 0
    # This batch may mix its classes although the history did not. Its other rows show that.
    if not (hood.lasting and seldom_change(hood.votes[now & (members < 0)].argmax(axis=1))):
        return members
    new = np.flatnonzero((members >= 0) & now)
    bridged = (np.diff(members[new]) == 0) & (np.diff(new) > 1) & (np.diff(new) <= _LONGEST_GAP)
    for before, after in zip(new[:-1][bridged], new[1:][bridged], strict=True):
        members[before:after] = members[before]
    return members


def _settled_borders(hood: Neighborhood, members: Integers) -> Integers:
    """A row is new if it has more new neighbours than the known ones around it explain."""
    core = is_new = members >= 0
    if not core.any():
        return members
    for _ in range(4):
        new_share = hood.links @ is_new.astype(float)
        per_known_row = hood.votes @ ((~is_new @ hood.votes + 1) / (hood.known.sizes + 1))
        is_new = new_share > np.maximum(1.5 * per_known_row * hood.known_share, 0.3 * (1 - hood.known_share))
        is_new = (is_new | (core & (hood.novelty > 1))) & ~hood.is_stored
    groups = np.unique(members[core])
    pull = hood.links @ (members[:, None] == groups).astype(float)
    pull += hood.links @ pull
    return np.where(is_new & (core | pull.any(axis=1)), np.where(core, members, groups[pull.argmax(axis=1)]), -1)
