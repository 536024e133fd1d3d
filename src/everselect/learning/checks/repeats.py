"""Rows that come again count once.

A batch that was applied before is skipped, or takes its period's place if it brings more. Corrected rows, which are
known by their ids, replace the stored ones.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.statistics import distinct
from everselect.io.batches.digest import shares_of
from everselect.io.batches.frames import Frame
from everselect.io.batches.labelling import Labeller
from everselect.io.batches.reading import NO_LABEL, Chunk, Labels, read_values, unpadded
from everselect.io.batches.sources import Batch
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.knowledge.records import Digest, PeriodRecord
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Schema, code
from everselect.learning.classes import without_empty_classes
from everselect.learning.context import Period
from everselect.learning.last_batch import RowResults
from everselect.learning.reading import BatchSample, Request
from everselect.methods.protocol import Verdict
from everselect.model.predictor import Predictor

_FEW_ROWS, _FEW_VALUES = 10, 20  # Two batches with no more different ones may well be equal by chance.
_SELDOM = 0.01


class Repeat(NamedTuple):
    """The latest period that had the batch's rows.

    The batch `brings_more` with other labels or weights, with columns that were mended, added or accepted since, or
    with the answer to a warning of that period.
    """

    record: PeriodRecord
    brings_more: bool

    def can_be_undone(self, sample: BatchSample) -> bool:
        """Tell whether undoing the period would lose nothing that the batch does not bring again."""
        kb, period = sample.known, self.record.period
        is_last_step = (kb.log[-1].kind, kb.log[-1].period) == ("period", period)
        if not is_last_step or not any(state.kb.step == kb.step - 1 for state in kb.earlier):
            return False
        places, rows = stored_rows_of(kb, sample, period)
        labelled = rows[kb.stored.sources[places] == Source.GIVEN]
        return bool((labelled >= 0).all() and (sample.given.codes[labelled] != NO_LABEL).all())

    def request_anew(self, request: Request) -> Request:
        """Return the request for running the period anew, with all that it was told before."""
        settled = self.record.settled_columns
        return Request([*request.accept, *settled], [*settled, *request.add], request.partial, undone=self.record)


def find_repeat(sample: BatchSample, batch: Batch, request: Request) -> Repeat | None:
    """Return the latest period that had these rows, if any."""
    if request.force:
        return None
    kb, now = sample.known, sample.digest
    alike = [
        (record, then)
        for record in kb.records
        for then in record.digests
        if _agrees(then, now) and _is_no_chance(sample, then, now, _same_source(record, batch))
    ]
    records = [record for record, _ in alike] or _of_older_formats(sample, batch, now)
    if not records:
        return None
    record = kb.history[records[-1].period]
    asked = {kb.schema.names[kb.schema.position(key)] for key in [*request.accept, *request.add]}
    answers = any(asked.intersection(f.columns) for f in record.findings if not (f.news or f.settled))
    is_covered = not alike or any(_covers(then, now) for _, then in alike)
    was_broken = bool(alike) and alike[-1][1].n_columns < now.n_columns
    is_accepted = was_broken and any(f.kind == "sensor" and f.settled for f in record.findings)
    brings_more = answers or is_accepted or not is_covered or request.undone is not None
    return Repeat(record, brings_more or _has_other_weights(sample, record.period))


def _has_other_weights(sample: BatchSample, period: int) -> bool:
    """Tell whether the batch has weights that its stored rows lack. Only rows that are surely the same count."""
    if ((batch := sample.rows).weights == 1).all():
        return False
    places, rows = stored_rows_of(sample.known, sample, period)
    stored, equal = sample.known.stored_keys.take(places), distinct(_comparable(batch.values))
    same = (rows >= 0) & (stored.positions == batch.positions[rows]) & (equal.counts[equal.copy_of[rows]] == 1)
    return not np.allclose(stored.weights[same], batch.weights[rows[same]], rtol=1e-6, atol=0)


def results_of_skipped(period: Period, sample: BatchSample, batch: Batch, record: PeriodRecord) -> RowResults:
    """Give each row the class under which it is stored, or else its label, or else the predicted one."""
    kb, classes = sample.known, sample.known.classes
    places = _find_equal(sample.rows.values, kb.stored.values)
    by_code = {code: item.id for code, name in sample.given.names.items() if (item := classes.find(name))}
    stored = sample.rows.positions[places >= 0], kb.stored_classes[places[places >= 0]]
    predict = partial(_predict, period.predictor(kb, sample.quality.absent))
    labelled = batch.label(Labeller(*stored, by_code, classes.next_id, predict))
    first_new_id = min([classes.next_id, *(item.id for item in classes.items if item.period >= max(1, record.period))])
    return RowResults.of(labelled, first_new_id, is_skipped=True)


def _predict(predictor: Predictor, frame: Frame, _: Verdict | None) -> Integers:
    return predictor.predict(frame)


def _same_source(record: PeriodRecord, batch: Batch) -> bool:
    return record.source is not None and record.source == batch.name


def _shared(then: Digest, now: Digest) -> set[str]:
    return then.shares.keys() & now.shares.keys()


def _agrees(then: Digest, now: Digest) -> bool:
    """Tell whether the batches are alike in the columns that both have read in the same way."""
    if then.n_rows != now.n_rows:
        return False
    cells = [then.shares[key][0] == now.shares[key][0] for key in _shared(then, now)]
    return then.whole == now.whole or (bool(cells) and all(cells))


def _covers(then: Digest, now: Digest) -> bool:
    """Tell whether the earlier of two batches that agree had all that the later has."""
    has_lost_columns = then.shares.keys() != now.shares.keys() and then.n_columns >= now.n_columns
    labels = (now.shares[key][1] in (0, then.shares[key][1]) for key in _shared(then, now))
    return (then.whole == now.whole or has_lost_columns) and all(labels)


def _is_no_chance(sample: BatchSample, then: Digest, now: Digest, same_source: bool) -> bool:
    """A few different rows prove nothing where rows recur anyway. Then the table's name and the rows' ids decide."""
    schema, values = sample.watched.schema, sample.rows.values
    if then.whole == now.whole:
        columns, is_varied = schema.read, len(distinct(_comparable(values)).counts) > _FEW_ROWS
    else:
        columns = [j for key, own in shares_of(schema).items() if key in then.shares for j in own]
        is_varied = int(np.sum(np.diff(np.sort(values[:, columns], axis=0), axis=0) > 0)) > _FEW_VALUES
    if is_varied:
        return True
    has_other_ids = any(sample.rows.ids) and not sample.resent
    return not has_other_ids and (same_source or not _rows_recur(sample.known, columns))


def _rows_recur(kb: KnowledgeBase, columns: list[int]) -> bool:
    values = kb.stored.values[:, columns]
    return len(distinct(_comparable(values)).counts) < (1 - _SELDOM) * len(values)


def _of_older_formats(sample: BatchSample, batch: Batch, now: Digest) -> list[PeriodRecord]:
    """Up to format 3, a period has at most the digest of whole rows, which a change to the columns spoils.

    The rows that are stored of it then stand in, at the cost of another pass.
    """
    records = [record for record in sample.known.records[::-1] if record.n_rows == now.n_rows and not record.digests]
    if not records:
        return []
    kb, schema, stored = sample.known, sample.watched.schema, sample.known.stored
    changed = {j for j, column in enumerate(kb.schema.columns) if column.missing_codes or column.kind == "retired"}
    changed |= {kb.schema.position(name) for record in kb.history for name in record.settled_columns}
    for record in records:
        same_source = _same_source(record, batch)
        own = stored.take((stored.periods == record.period) & ~stored.drawn)
        if record.digest == now.whole and _is_no_chance(sample, now, now, same_source):
            return [record]
        columns = [j for j in schema.read if j not in changed and not own.unmeasured[:, j].any()]
        if not ((changed or not record.digest) and own.n_rows and columns):
            continue
        sought = partial(_count_found, schema, columns, own.values[:, columns])
        if (same_source or not _rows_recur(kb, columns)) and len(batch.count(sought)) == own.n_rows:
            return [record]
    return []


def _count_found(schema: Schema, columns: list[int], sought: Floats, chunk: Chunk) -> Counter[int]:
    found = _find_equal(sought, read_values(schema, chunk.frame)[0][:, columns])
    return Counter(np.flatnonzero(found >= 0).tolist())


def stored_rows_of(kb: KnowledgeBase, sample: BatchSample, period: int) -> tuple[Integers, Integers]:
    """Return the places of a period's stored rows, and the row of the batch's sample that each is, or -1."""
    stored = kb.stored
    places = np.flatnonzero((stored.periods == period) & ~stored.drawn)
    measured = ~stored.unmeasured[places].any(axis=0) & ~sample.watched.schema.unread
    return places, _find_equal(stored.values[places][:, measured], sample.rows.values[:, measured])


def _find_equal(sought: Floats, among: Floats) -> Integers:
    """Return for each sought row the first equal one, or -1."""
    equal = distinct(_comparable(np.concatenate([among, sought])))
    firsts = equal.firsts[equal.copy_of[len(among) :]]
    return np.where(firsts < len(among), firsts, -1)


def _comparable(values: Floats) -> Floats:
    """Give all missing values one bit pattern, and both zeros another."""
    return np.where(np.isnan(values), np.inf, values + 0.0)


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
        # Labels have moved some rows since, and others have joined from the pool.
        lost = np.maximum(lost * (not kb.stores_all), np.bincount(labels[gone], minlength=len(lost)))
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
