"""Granular-ball updating: rows join the sample or the pending pool, and the balls follow."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows, Source, bound_pool, bound_sample, rank_in_group
from everselect.methods.protocol import Members
from everselect.period.assign_classes import Assigned
from everselect.period.context import Period
from everselect.period.identify import Identified

_LEAST_FOR_NEW_CLASS = 100
_LEAST_POOL = 200
_GIVEN_PRIORITY = 0.25  # A person's label is worth more than the method's, so such rows stay longer.


class Update(NamedTuple):
    """The new sample as the method saw it, and the classes that may need more columns.

    `ids` has the final class of each identified row, and `left_pool` that of each pending row that found one.
    """

    members: Members
    changed: list[int]
    ids: Integers
    left_pool: Integers


def update_balls(
    period: Period, kb: KnowledgeBase, identified: Identified, assigned: Assigned
) -> tuple[KnowledgeBase, Update]:
    rows, weights = identified.rows._replace(labels=assigned.ids, sources=assigned.sources), identified.weights
    ids, new_ids = assigned.ids.copy(), kb.classes.born_in(period.number)
    is_new, from_pool = np.isin(ids, new_ids), rows.periods < period.number
    # With a broken sensor, a row of a known class is partly imputed, and teaches nothing.
    trusted = from_pool | ~(rows.unmeasured & ~kb.schema.unread).any(axis=1)
    joining = (ids != UNKNOWN) & (trusted | is_new)
    held = joining & (ids == identified.rows.labels)

    previous = None
    if kb.cover is identified.identifier.cover and not assigned.merged:
        previous = replace(kb.cover, balls=kb.cover.balls.absorb(identified.verdict.balls[held], weights[held]))
    kb, members, fresh = admit(period, kb, rows._replace(labels=np.where(joining, ids, UNKNOWN)), weights, held)
    kb = period.cover(kb, members, previous, fresh)

    pending = ids == UNKNOWN
    if is_new.any() and pending.any():  # The new balls may hold rows that the clustering left over.
        identifier = period.identifier(kb)
        placed = identifier.classes(identifier.identify(rows.values[pending]))
        ids[pending] = np.where(np.isin(placed, new_ids), placed, UNKNOWN)
    size = period.settings.sample_size
    size = size and max(size // 4, _LEAST_POOL, 2 * (period.settings.min_class_size or 0))
    pool = bound_pool(rows.take((ids == UNKNOWN) & trusted).measured(), size)
    changed = np.unique(ids[is_new | ((rows.sources == Source.GIVEN) & joining & ~held)]).tolist()
    return replace(kb, pool=pool), Update(members, changed, ids, ids[from_pool & (ids != UNKNOWN)])


def admit(
    period: Period, kb: KnowledgeBase, rows: Rows, weights: Floats, held: Mask | None = None
) -> tuple[KnowledgeBase, Members, Mask]:
    """Add the rows that have a class to the bounded sample.

    Return the knowledge base, its sample as the method sees it, and which of that is new and not `held` by a ball.
    """
    which = np.flatnonzero(rows.labels != UNKNOWN)
    priorities = np.where(rows.sources == Source.GIVEN, _GIVEN_PRIORITY, 1) * rows.priorities
    labels, sizes = rows.labels[which], kb.classes.sizes()
    totals, squares = (np.bincount(labels, w[which], len(sizes)) for w in (weights, weights**2))
    # The summary holds too many of a class's odd rows. Its lowest priorities, up to the effective size, do not.
    usable = np.maximum(np.ceil(totals**2 / np.maximum(squares, 1e-9)), np.where(sizes == 0, _LEAST_FOR_NEW_CLASS, 0))
    which = which[rank_in_group(labels, priorities[which]) < usable[labels]]

    joined = kb.sample.join(rows._replace(priorities=priorities).take(which).measured())
    fresh = np.append(np.zeros(kb.sample.n_rows, bool), np.ones(len(which), bool) if held is None else ~held[which])
    kept = bound_sample(joined, period.settings.sample_size)
    kb = replace(kb, sample=joined.take(kept))
    # Until the second pass has counted, the weights say how much each class has grown.
    return kb, period.members(kb, sizes + np.round(totals).astype(np.int64)), fresh[kept]
