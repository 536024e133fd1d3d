"""Stored rows that a batch brings anew, known by their ids or as those of a repeated period. They count once."""

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.io.batches.reading import NO_LABEL, Labels, unpadded
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.knowledge.records import PeriodRecord
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import code
from everselect.learning.checks.repeats import stored_rows_of
from everselect.learning.classes import without_empty_classes
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample


def find_replaced(
    period: Period, kb: KnowledgeBase, sample: BatchSample, repeated: PeriodRecord | None
) -> tuple[KnowledgeBase, BatchSample, Mask]:
    """Pass the given labels of the replaced rows to the batch, and take the pending ones out of the pool.

    Mark the rows of `kb.sample` that go once the batch has been judged. A labelled one that its sample lacks stays.
    """
    if not (repeated or sample.resent):
        return kb, sample, np.zeros(kb.sample.n_rows, bool)
    if repeated:
        places, rows = stored_rows_of(kb, sample, repeated.period)
    else:
        sample = _with_stored_ids(kb, sample)
        places, rows = _by_id(period, kb, sample)
    stored, gone = kb.stored, np.isin(np.arange(kb.sample.n_rows + kb.pool.n_rows), places)
    values, priorities = stored.values.copy(), sample.rows.priorities.copy()
    codes, names = sample.given.codes.copy(), dict(sample.given.names)
    is_number = [column.kind == "number" for column in sample.watched.schema.columns]
    for place, row in zip(places.tolist(), rows.tolist(), strict=True):
        if stored.sources[place] != Source.GIVEN or place >= kb.sample.n_rows:
            continue
        if row < 0:
            gone[place] = False
            values[place] = np.where(is_number, sample.resent.get(stored.ids[place], values[place]), values[place])
            continue
        name, priorities[row] = kb.classes[stored.labels[place]].name, stored.priorities[place]
        if codes[row] == NO_LABEL:
            codes[row] = code(as_text(name))
            names.setdefault(int(codes[row]), name)
    in_sample, in_pool = np.split(gone, [kb.sample.n_rows])
    kb = kb.with_stored(stored._replace(values=values).measured())
    sample = sample.with_rows(priorities=priorities)._replace(given=Labels(codes, names))
    return replace(kb, pool=kb.pool.take(~in_pool)), sample, in_sample


def _with_stored_ids(kb: KnowledgeBase, sample: BatchSample) -> BatchSample:
    """Spell ids as they are stored, where a trip through a spreadsheet or a number type has changed their zeros."""
    stored = set(filter(None, kb.stored.ids))
    padded = {unpadded(id): id for id in sorted(stored)}
    spelled = {id: id if id in stored else padded[unpadded(id)] for id in sample.resent}
    ids = np.array([spelled.get(id, id) for id in sample.rows.ids], object)
    resent = {spelled[id]: values for id, values in sample.resent.items()}
    return sample.with_rows(ids=ids)._replace(resent=resent)


def _by_id(period: Period, kb: KnowledgeBase, sample: BatchSample) -> tuple[Integers, Integers]:
    """Like `stored_rows_of`, for the stored rows whose ids the batch has."""
    stored = kb.stored
    places = np.flatnonzero([id in sample.resent for id in stored.ids])
    if _are_the_same(stored, places, np.array([sample.resent[id] for id in stored.ids[places]])):
        period.tell("resent", n=len(places))
    else:
        columns = [column.name for column in kb.schema.columns if column.kind == "row_id"]
        period.tell("reused_ids", [], columns, ids=stored.ids[places[:3]].tolist())
        places = places[:0]
    rows = {id: row for row, id in enumerate(sample.rows.ids)}
    return places, np.array([rows.get(id, -1) for id in stored.ids[places]], np.int64)


def _are_the_same(stored: Rows, places: Integers, values: Floats) -> bool:
    """Whether, in half the columns, the new values are much nearer to their namesakes than to their classmates."""
    order = np.lexsort((stored.priorities, stored.labels))
    classmates = np.empty(stored.n_rows, np.int64)
    classmates[order] = np.roll(order, 1)
    own, other = (np.nansum(np.abs(values - stored.values[rows]), axis=0) for rows in (places, classmates[places]))
    varying = (own > 0) | (other > 0)
    return bool(2 * np.sum(varying & (own <= other / 2)) >= varying.sum())


def drop_replaced(
    period: Period, kb: KnowledgeBase, sample: BatchSample, gone: Mask, repeated: PeriodRecord | None
) -> tuple[KnowledgeBase, BatchSample]:
    """Take the earlier copies out of the sample and of the counts, and forget a class that was only they."""
    labels = kb.sample.labels
    if repeated:
        kb, lost = _uncounted(kb, repeated.period)
        lost = np.maximum(lost, np.bincount(labels[gone], minlength=len(lost)))  # Some joined from the pool later.
        # Those are beyond the period's own count if it stored none of the rows that it counted.
        excess = kb.classes.sizes().sum() - lost.sum() + kb.pool.n_rows - sum(record.n_rows for record in kb.records)
        late = labels[gone][: int(np.clip(excess, 0, repeated.n_pending))]
        lost += np.bincount(late, minlength=len(lost))
    elif gone.any():
        lost = np.asarray(np.bincount(labels[gone], kb.row_counts()[: len(gone)][gone], kb.classes.next_id), float)
        # A stored row stands for many, but a batch of only the corrected rows replaces no more than it has.
        lost *= min(1, sample.weights[sample.in_batch].sum() / max(lost.sum(), 1))
    else:
        return kb, sample
    rest = _without(kb.sample, gone, sample.rows, sample.quality.unwatched)
    kb = replace(kb, classes=kb.classes.grow(-np.minimum(lost, kb.classes.sizes()[: len(lost)])), sample=rest)
    kb = without_empty_classes(period, kb, np.append(rest.labels, sample.rows.labels))
    return kb, sample._replace(balls_stale=True)


def _uncounted(kb: KnowledgeBase, number: int) -> tuple[KnowledgeBase, Floats]:
    """Return the knowledge base in which this period has no rows, and how many it had of each class id."""
    lost, records = np.zeros(kb.classes.next_id), list(kb.records)
    for id, n in kb.history[number].class_rows:
        lost[id] = n
    records[number] = replace(records[number], n_rows=0, n_unknown=0, class_rows=[])
    return replace(kb, records=tuple(records)), lost


def _without(sample: Rows, gone: Mask, batch: Rows, unwatched: list[int]) -> Rows:
    """A copy with columns that the batch lacks stays and takes the new values, unless its class has changed."""
    stays = gone & ~sample.unmeasured[:, unwatched].all(axis=1)
    values, places = sample.values.copy(), {id: row for row, id in enumerate(batch.ids) if id}
    for place in np.flatnonzero(stays):
        if (row := places.get(sample.ids[place])) is not None:
            stays[place] = batch.labels[row] == sample.labels[place]
            values[place] = np.where(batch.unmeasured[row], values[place], batch.values[row])
    return sample._replace(values=values).measured().take(~gone | stays)
