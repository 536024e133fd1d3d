"""Granular-ball updating, and feature subset enhancement."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows, Source, bound_sample, rank_in_group
from everselect.knowledge.schema import Schema
from everselect.learning.columns.choosing import cut_to_budget, reselect
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample, Quality
from everselect.methods.protocol import Members
from everselect.model.impute import never_measured, unseen

_LEAST_FOR_NEW_CLASS = 100
_ASKED_OF_DOUBT = 3  # So many of its rows must stay in the sample, to be asked about.
_LEAST_POOL = 200
_CAUTION_WITHOUT_NEWS = 2  # Every labelled batch gets a try at a swap, so each try must be the surer.
_HANDFUL = 100
_GIVEN_PRIORITY = 0.25  # A person's label is worth more than the method's, so such rows stay longer.


class Update(NamedTuple):
    """What `enhance_subset` needs to know of the new sample."""

    members: Members  # As the method sees it.
    changed: list[int]  # The classes that are new, or that labels have corrected.
    sighted: list[int]  # The columns in which some class has now been seen for the first time.
    has_outgrown: bool  # The subset rested on a handful of rows, and there are now markedly more to check it against.


def update_balls(period: Period, kb: KnowledgeBase, sample: BatchSample) -> tuple[KnowledgeBase, BatchSample, Update]:
    """Store the rows that have a class and cover them with balls. The others become the pending pool."""
    rows, weights, quality, old = sample.rows, sample.weights, sample.quality, sample.identifier
    ids, new_ids, n_before = rows.labels.copy(), kb.classes.born_in(period.number), kb.sample.n_rows
    is_new, in_own_ball, was_unseen = np.isin(ids, new_ids), ids == old.classes(sample.verdict), unseen(kb)
    has_reason = ~np.isin(ids, kb.sample.labels) | ~sample.in_batch | _worth_storing(kb, rows, in_own_ball, was_unseen)
    joining = (ids != UNKNOWN) & has_reason
    held = joining & in_own_ball

    # The old balls are built on only if the rows were judged by them, in a space that has not changed since.
    previous = None
    schema, rows = _with_first_values(kb, sample, joining)
    if kb.cover is old.cover and schema is kb.schema and not (sample.balls_stale or old.stand_in):
        previous = replace(kb.cover, balls=kb.cover.balls.absorb(sample.verdict.balls[held], weights[held]))
    admitted = rows._replace(labels=np.where(joining, ids, UNKNOWN))
    kb, members = admit(period, replace(kb, schema=schema), admitted, weights, held)
    if joining.any() or sample.balls_stale or not quality.unwatched:
        kb = period.cover(kb, members, previous)

    pending = ids == UNKNOWN
    if is_new.any() and pending.any():  # The new balls may hold rows that the clustering left over.
        identifier = period.identifier(period.narrowed(kb, quality.absent, quality.broken))
        placed = identifier.classes(identifier.identify(rows.values[pending]))
        ids[pending] = np.where(np.isin(placed, new_ids), placed, UNKNOWN)
    pool = _bounded_pool(period, rows.take(ids == UNKNOWN).measured())
    changed = np.unique(ids[is_new | ((rows.sources == Source.GIVEN) & joining & ~held)]).tolist()
    sighted = np.flatnonzero((was_unseen & ~unseen(kb)).any(axis=0)).tolist()
    update = Update(members, changed, sighted, n_before < _HANDFUL and kb.sample.n_rows >= 1.5 * n_before)
    return replace(kb, pool=pool), sample.with_rows(labels=ids), update


def _bounded_pool(period: Period, rows: Rows) -> Rows:
    """Keep the latest pending rows."""
    if (size := period.settings.sample_size) is None:
        return rows
    most = max(size // 4, _LEAST_POOL, 2 * (period.settings.min_class_size or 0))
    return rows.take(np.sort(np.lexsort((rows.priorities, -rows.periods))[:most]))


def _worth_storing(kb: KnowledgeBase, rows: Rows, in_own_ball: Mask, was_unseen: Mask) -> Mask:
    """A row that lacks some columns would push a whole one out of the sample, so it needs a reason to join.

    That is a label that corrects its class, a column in which the class is yet to be seen, or a class that has few
    rows and no whole ones.
    """
    lacking, unseen_here = rows.unmeasured & ~kb.sample.unmeasured.all(axis=0), was_unseen[rows.labels]
    is_small = np.bincount(kb.sample.labels, minlength=len(was_unseen))[rows.labels] < _LEAST_FOR_NEW_CLASS
    return np.asarray(
        ~(lacking & ~(unseen_here & is_small[:, None])).any(axis=1)
        | ((rows.sources == Source.GIVEN) & ~in_own_ball)
        | (unseen_here & ~rows.unmeasured).any(axis=1)
    )


def _with_first_values(kb: KnowledgeBase, sample: BatchSample, joining: Mask) -> tuple[Schema, Rows]:
    """A new column gets its axes only now that the rows have their classes, so it cannot have looked like news."""
    schema, rows = kb.schema, sample.rows
    for j in never_measured(kb):
        measured = ~rows.unmeasured[:, j] & sample.in_batch
        if (measured & joining).any():
            schema = schema.put({j: schema.columns[j].extended(rows.values[measured, j], sample.texts.get(j, {}))})
        else:  # Rows without a class do not show what is usual.
            rows = rows.without([j])
    return schema, rows


def admit(
    period: Period, kb: KnowledgeBase, rows: Rows, weights: Floats, held: Mask | None = None
) -> tuple[KnowledgeBase, Members]:
    """Add the rows that have a class to the bounded sample. As members, they are fresh unless `held` by a ball."""
    which = np.flatnonzero(rows.labels != UNKNOWN)
    priorities = np.where(rows.sources == Source.GIVEN, _GIVEN_PRIORITY, 1) * rows.priorities
    priorities[(rows.doubts > 0) & (rank_in_group(rows.doubts, priorities) < _ASKED_OF_DOUBT)] *= _GIVEN_PRIORITY**3
    labels, sizes = rows.labels[which], kb.classes.sizes()
    totals, squares = (np.bincount(labels, w[which], len(sizes)) for w in (weights, weights**2))
    # The first pass oversamples odd rows. Taking only a class's effective sample size, by priority, evens that out.
    usable = np.maximum(np.ceil(totals**2 / np.maximum(squares, 1e-9)), np.where(sizes == 0, _LEAST_FOR_NEW_CLASS, 0))
    which = which[rank_in_group(labels, priorities[which]) < usable[labels]]

    joined = kb.sample.join(rows._replace(priorities=priorities).take(which).measured())
    fresh = np.append(np.zeros(kb.sample.n_rows, bool), np.ones(len(which), bool) if held is None else ~held[which])
    kept = bound_sample(joined, period.settings.sample_size)
    kb = replace(kb, sample=joined.take(kept))
    # Until the second pass has counted, the weights say how much each class has grown.
    return kb, replace(period.members(kb, sizes + np.round(totals).astype(np.int64)), fresh=fresh[kept])


def enhance_subset(period: Period, kb: KnowledgeBase, update: Update, quality: Quality) -> KnowledgeBase:
    """Select again only if the period gave a reason to."""
    kb = cut_to_budget(period, kb)  # Files before format 4 may hold more than theirs allows.
    sound = sorted(set(kb.schema.read).difference(quality.unwatched))
    if update.changed or set(quality.lost) & set(kb.selected) or update.has_outgrown:
        caution = 1 if kb.classes.born_in(period.number) or quality.lost else _CAUTION_WITHOUT_NEWS
        return reselect(period, kb, update.members, sound, update.changed, caution)
    return reselect(period, kb, update.members, update.sighted) if update.sighted else kb
