"""Granular-ball updating, and feature subset enhancement."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows, Source, bound_pool, bound_sample, rank_in_group
from everselect.knowledge.schema import Schema
from everselect.learning.classes import Assigned, Identified
from everselect.learning.columns.choosing import cut_to_budget, reselect
from everselect.learning.context import Period
from everselect.learning.reading import Quality
from everselect.methods.protocol import Members
from everselect.model.impute import never_measured, unseen

Texts = dict[int, dict[float, str]]

_LEAST_FOR_NEW_CLASS = 100
_ASKED_OF_DOUBT = 3  # So many of its rows must stay in the sample, to be asked about.
_LEAST_POOL = 200
_GIVEN_PRIORITY = 0.25  # A person's label is worth more than the method's, so such rows stay longer.


class Update(NamedTuple):
    """The new sample as the method saw it, and the classes that may need more columns.

    `ids` has the final class of each identified row, and `left_pool` that of each pending row that found one.
    `sighted` has the columns in which some class has now been seen for the first time. `earlier` is the old sample.
    """

    members: Members
    changed: list[int]
    ids: Integers
    left_pool: Integers
    sighted: list[int]
    earlier: Rows


def update_balls(
    period: Period, kb: KnowledgeBase, identified: Identified, assigned: Assigned, texts: Texts, quality: Quality
) -> tuple[KnowledgeBase, Update]:
    rows, weights = identified.rows._replace(labels=assigned.ids, sources=assigned.sources), identified.weights
    ids, new_ids = assigned.ids.copy(), kb.classes.born_in(period.number)
    is_new, from_pool = np.isin(ids, new_ids), rows.periods < period.number
    agreed, strangers = ids == identified.rows.labels, unseen(kb)
    joining = (ids != UNKNOWN) & (
        ~np.isin(ids, kb.sample.labels) | from_pool | _worth_storing(kb, rows, agreed, strangers)
    )
    held = joining & agreed

    previous, old, earlier = None, identified.identifier, kb.sample
    schema, rows = _with_first_values(kb, rows, joining, texts)
    if kb.cover is old.cover and schema is kb.schema and not (assigned.balls_stale or old.stand_in):
        previous = replace(kb.cover, balls=kb.cover.balls.absorb(identified.verdict.balls[held], weights[held]))
    admitted = rows._replace(labels=np.where(joining, ids, UNKNOWN))
    kb, members, fresh = admit(period, replace(kb, schema=schema), admitted, weights, held)
    if joining.any() or assigned.balls_stale or not quality.unwatched:
        kb = period.cover(kb, members, previous, fresh)

    pending = ids == UNKNOWN
    if is_new.any() and pending.any():  # The new balls may hold rows that the clustering left over.
        identifier = period.identifier(period.narrowed(kb, quality.absent, quality.broken))
        placed = identifier.classes(identifier.identify(rows.values[pending]))
        ids[pending] = np.where(np.isin(placed, new_ids), placed, UNKNOWN)
    size = period.settings.sample_size
    size = size and max(size // 4, _LEAST_POOL, 2 * (period.settings.min_class_size or 0))
    pool = bound_pool(rows.take(ids == UNKNOWN).measured(), size)
    changed = np.unique(ids[is_new | ((rows.sources == Source.GIVEN) & joining & ~held)]).tolist()
    sighted = np.flatnonzero((strangers & ~unseen(kb)).any(axis=0)).tolist()
    return replace(kb, pool=pool), Update(members, changed, ids, ids[from_pool & (ids != UNKNOWN)], sighted, earlier)


def _worth_storing(kb: KnowledgeBase, rows: Rows, agreed: Mask, strangers: Mask) -> Mask:
    """A row that lacks some columns would push a whole one out of the sample, so it needs a reason to join.

    That is a label that corrects its class, a column in which the class is yet to be seen, or a class that has few
    rows and no whole ones.
    """
    lacking, unseen_here = rows.unmeasured & ~kb.sample.unmeasured.all(axis=0), strangers[rows.labels]
    is_small = np.bincount(kb.sample.labels, minlength=len(strangers))[rows.labels] < _LEAST_FOR_NEW_CLASS
    return np.asarray(
        ~(lacking & ~(unseen_here & is_small[:, None])).any(axis=1)
        | ((rows.sources == Source.GIVEN) & ~agreed)
        | (unseen_here & ~rows.unmeasured).any(axis=1)
    )


def _with_first_values(kb: KnowledgeBase, rows: Rows, joining: Mask, texts: Texts) -> tuple[Schema, Rows]:
    """A new column gets its axes only now that the rows have their classes, so it cannot have looked like news."""
    schema = kb.schema
    for j in never_measured(kb):
        measured = ~rows.unmeasured[:, j] & (rows.periods == len(kb.records))
        if (measured & joining).any():
            schema = schema.put({j: schema.columns[j].extended(rows.values[measured, j], texts.get(j, {}))})
        else:  # Rows without a class do not show what is usual.
            rows = rows.without([j])
    return schema, rows


def admit(
    period: Period, kb: KnowledgeBase, rows: Rows, weights: Floats, held: Mask | None = None
) -> tuple[KnowledgeBase, Members, Mask]:
    """Add the rows that have a class to the bounded sample.

    Return the knowledge base, its sample as the method sees it, and which of that is new and not `held` by a ball.
    """
    which = np.flatnonzero(rows.labels != UNKNOWN)
    priorities = np.where(rows.sources == Source.GIVEN, _GIVEN_PRIORITY, 1) * rows.priorities
    priorities[(rows.doubts > 0) & (rank_in_group(rows.doubts, priorities) < _ASKED_OF_DOUBT)] *= _GIVEN_PRIORITY**3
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


def enhance_subset(period: Period, kb: KnowledgeBase, update: Update, quality: Quality) -> KnowledgeBase:
    """Select again only if the period gave a reason to."""
    kb = cut_to_budget(period, kb)  # Files before format 4 may hold more than theirs allows.
    sound = sorted(set(kb.schema.read).difference(quality.unwatched))
    if update.changed or set(quality.lost) & set(kb.selected) or _outgrew_first_guess(update.earlier, kb.sample):
        return reselect(period, kb, update.members, sound, update.changed)
    return reselect(period, kb, update.members, update.sighted) if update.sighted else kb


def _outgrew_first_guess(before: Rows, after: Rows) -> bool:
    """Whether the subset rested on a handful of rows, and there are now markedly more to check it against."""
    return before.n_rows < 100 and after.n_rows >= 1.5 * before.n_rows
