"""Rows of a rejected class that come back. They get no class, unless people have labelled such rows since."""

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Integers, Mask
from everselect.io.batches.reading import NO_LABEL
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.outlines import Ball, Border, Outline
from everselect.knowledge.rows import Source
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample

_LEAST_ROWS = 3


def not_rejected(
    period: Period, kb: KnowledgeBase, sample: BatchSample, groups: Integers
) -> tuple[KnowledgeBase, Mask]:
    """Return which rows are of no rejected class. `groups` are as the method returned them. Labels overrule."""
    unlabelled, kept = sample.given.codes == NO_LABEL, np.ones(len(groups), bool)
    for outline in kb.rejected:
        if _overruled(kb, outline, sample):
            kb = replace(kb, rejected=tuple(other for other in kb.rejected if other is not outline))
            period.tell("overruled", name=outline.name)
            continue
        back = np.zeros(len(groups), bool)
        for ball in outline.balls:
            back |= _returned(kb, ball, sample, groups) & unlabelled & kept
        if n_rows := round(sample.weights[back & sample.in_batch].sum()):
            period.tell("returned", [outline.name], n=n_rows)
        kept &= ~back
    return kb, kept


def _returned(kb: KnowledgeBase, ball: Ball, sample: BatchSample, groups: Integers) -> Mask:
    """Mark the rows beyond the border to one ball, as `predict` does, if some are strangers that lie within it."""
    values = sample.rows.values
    crossed = Border(kb.schema, kb.sample, ball).is_crossed(values, groups)
    is_strange = (groups <= UNKNOWN) | (sample.rows.labels == UNKNOWN)
    inside = crossed & is_strange & (ball.distances(kb.schema, values) <= 1)
    # The few rows that would be left of a new group are its tail, and no class.
    tails = [group for group in np.unique(groups[groups < UNKNOWN]) if crossed[groups == group].mean() >= 0.9]
    return crossed | np.isin(groups, tails) if inside.sum() >= _LEAST_ROWS else inside


def _overruled(kb: KnowledgeBase, outline: Outline, sample: BatchSample) -> bool:
    """Tell whether people have since labelled such rows: one as a new class, or several as an old one."""
    stored, (codes, names) = kb.sample, sample.given
    since = (stored.labels >= outline.next_id) | (stored.periods >= max(1, outline.period))
    stored = stored.take(since & (stored.sources == Source.GIVEN))
    known = {code: item.id for code, name in names.items() if (item := kb.classes.find(name))}
    told = codes[codes != NO_LABEL].tolist()
    values = np.concatenate([stored.values, sample.rows.values[codes != NO_LABEL]])
    ids = np.append(stored.labels, np.array([known.get(code, -code) for code in told], np.int64))
    is_old, inside = (ids >= 0) & (ids < outline.next_id), np.zeros(len(ids), bool)
    for ball in outline.balls:
        nearer = Border(kb.schema, kb.sample, ball).is_nearer(values, np.where(is_old, ids, UNKNOWN))
        inside |= (ball.distances(kb.schema, values) <= 1) & nearer
    _, classes, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    counts = np.bincount(classes, inside, len(sizes))
    needed = np.where(is_old, np.maximum(_LEAST_ROWS, sizes[classes] / 10), sizes[classes] / 2)
    return bool((counts[classes] >= needed).any())
