"""Rows that have come before: a whole batch again, or a corrected one whose rows carry their ids."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.io.batches.reading import NO_LABEL, Labels
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import code
from everselect.period.context import Period
from everselect.period.summarise import BatchSample
from everselect.wording import counted, listing

_FEW_ROWS = 10  # Two batches with no more different rows than this may well be equal by chance.


def recognise(period: Period, kb: KnowledgeBase, sample: BatchSample) -> tuple[KnowledgeBase, BatchSample, set[str]]:
    """Return the ids of the stored rows that the batch replaces. Their given labels pass to it; pending ones go."""
    same = next((record for record in kb.records if record.digest == sample.digest), None)
    if same and len({row.tobytes() for row in sample.rows.values}) > _FEW_ROWS:
        message = f"These rows were applied before, in period {same.period}."
        period.report(Finding("schema", message, advice=[Advice("If they should not count twice", "undo")]))
    stored, resent = kb.stored, sample.resent
    places = np.flatnonzero([id in resent for id in stored.ids])
    if not len(places):
        return kb, sample, set()
    if not _are_the_same(stored, places, np.array([resent[id] for id in stored.ids[places]])):
        message = (
            f"Ids such as {listing(stored.ids[places], 3)} were used before for quite other rows. Both are kept, "
            "and in labels an id means the latest. `row_id` should be a column whose values never repeat."
        )
        period.report(Finding("schema", message, columns=[c.name for c in kb.schema.columns if c.kind == "row_id"]))
        return kb, sample, set()

    message = f"Recognised by their ids, and replaced by this batch's: {counted(len(places), 'stored row')}."
    period.report(Finding("schema", message, news=True))
    answered = {stored.ids[place]: place for place in places if stored.sources[place] == Source.GIVEN}
    codes, names, priorities = sample.given.codes.copy(), dict(sample.given.names), sample.rows.priorities.copy()
    for row, id in enumerate(sample.rows.ids):
        if (place := answered.pop(id, None)) is not None:
            name, priorities[row] = kb.classes[stored.labels[place]].name, stored.priorities[place]
            if codes[row] == NO_LABEL:
                codes[row] = code(as_text(name))
                names.setdefault(int(codes[row]), name)
    # A labelled row that the batch's sample lacks stays, with its new values.
    values, numbers = kb.sample.values.copy(), [column.kind == "number" for column in sample.watched.schema.columns]
    for id, place in answered.items():
        values[place] = np.where(numbers, resent[id], values[place])
    pool = kb.pool.take(np.array([id not in resent for id in kb.pool.ids], bool))
    sample = sample._replace(rows=sample.rows._replace(priorities=priorities), given=Labels(codes, names))
    kb = replace(kb, sample=kb.sample._replace(values=values).measured(), pool=pool)
    return kb, sample, resent.keys() - answered


def _are_the_same(stored: Rows, places: Integers, values: Floats) -> bool:
    """Whether, in half the columns, the new values are much nearer to their namesakes than to their classmates."""
    order = np.lexsort((stored.priorities, stored.labels))
    classmates = np.empty(stored.n_rows, np.int64)
    classmates[order] = np.roll(order, 1)
    own, other = (np.nansum(np.abs(values - stored.values[rows]), axis=0) for rows in (places, classmates[places]))
    varying = (own > 0) | (other > 0)
    return bool(2 * np.sum(varying & (own <= other / 2)) >= varying.sum())
