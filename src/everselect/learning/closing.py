"""The second pass, which gives every row its class, and the period's record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from everselect.geometry.arrays import Integers
from everselect.io.batches.frames import Frame
from everselect.io.batches.identify import Identifier
from everselect.io.batches.labelling import Labeller
from everselect.io.batches.reading import read_values
from everselect.io.batches.sources import Batch, Labelled
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.reasons import class_reasons
from everselect.knowledge.records import Digest, Drift, Feature, PeriodRecord
from everselect.learning.context import Period
from everselect.learning.last_batch import RowResults
from everselect.learning.reading import BatchSample, Quality
from everselect.methods.protocol import Verdict
from everselect.model.predictor import Predictor


def label_rows(period: Period, kb: KnowledgeBase, batch: Batch, sample: BatchSample) -> Labelled:
    """The sampled rows keep their classes, labelled rows get the class of their label, and the rest are predicted."""
    own, classes, quality = sample.in_batch, kb.classes, sample.quality
    after = Predictor(sample.identifier)  # Not asked, if every row was sampled.
    if own.sum() < batch.n_rows:
        after = period.predictor(kb, quality.absent, quality.broken)
    new_ids = classes.born_in(period.number)
    rest = _Unsampled(sample.identifier, after, classes.successors, new_ids, quality, period.is_adaptive)
    labeller = Labeller(sample.rows.positions[own], sample.rows.labels[own], sample.label_ids, classes.next_id, rest)
    labelled = batch.label(labeller.leaving_out(sample.left_out))
    return labelled._replace(novelty=batch.map_rows(rest.before.novelty)) if quality.spoils_first_pass else labelled


@dataclass(frozen=True)
class _Unsampled:
    """Classifies the rows that the period did not see, by the knowledge `before` and `after` it. Workers get a copy."""

    before: Identifier
    after: Predictor
    successors: Integers
    new_ids: list[int]
    quality: Quality
    is_adaptive: bool

    def __call__(self, frame: Frame, verdict: Verdict | None) -> Integers:
        ids = self._classes(frame, verdict)
        return np.where(np.isin(ids, self.successors[self.quality.undecided]), UNKNOWN, ids)

    def _classes(self, frame: Frame, verdict: Verdict | None) -> Integers:
        before, after = self.before, self.after
        values = read_values(after.identifier.schema, frame)[0]
        if self.is_adaptive and after.classifier is None:
            return after.answer(values)[0]
        if verdict is None or self.quality.spoils_first_pass:
            verdict = before.identify(values)
        unknown = verdict.novelty > 1
        placed = after.answer(values[unknown])[0]
        if self.is_adaptive:  # A row that was known stays so, which spares a second search among the balls.
            ids = after.answer(values, verdict)[0]
            ids[unknown] = placed
            return ids
        # The paper's methods let an unknown row join a new class, but no old one.
        ids = self.successors[before.classes(verdict)]
        ids[unknown] = np.where(np.isin(placed, self.new_ids), placed, UNKNOWN)
        return ids


def commit(
    period: Period,
    kb: KnowledgeBase,
    batch: Batch,
    labelled: Labelled,
    digests: list[Digest],
    left_pool: Integers | None = None,
    drift: Sequence[Drift] = (),
    selected_before: Sequence[int] = (),
) -> tuple[KnowledgeBase, RowResults]:
    """Count the period's rows into their classes, and write its record. `left_pool` has the pending rows' new ids."""
    gained = labelled.tally[:-1] + (0 if left_pool is None else np.bincount(left_pool, minlength=kb.classes.next_id))
    kb = kb.noting(classes=kb.classes.grow(gained))
    new_ids = kb.classes.born_in(period.number)
    added = [feature for feature in kb.features if feature.period == period.number]
    first_new_id, is_later = min(new_ids, default=kb.classes.next_id), period.number > 0
    if is_later:
        _tell_news(period, kb, new_ids, added)
    record = PeriodRecord(
        period=period.number,
        n_rows=int(labelled.tally.sum()),
        n_unknown=int(labelled.tally[first_new_id:].sum()) * is_later,
        n_pending=kb.pool.n_rows,
        n_classes=len(kb.classes.items),
        n_selected=len(kb.features),
        new_classes=[kb.classes[id].name for id in new_ids],
        added_features=[kb.schema.names[feature.column] for feature in added],
        class_rows=[(int(id), int(gained[id])) for id in np.flatnonzero(gained)],
        source=batch.name,
        findings=[finding.with_ids(kb.classes) for finding in period.findings],
        settled_columns=period.settled,
        digest=digests[-1].whole,
        drift=list(drift),
        digests=digests,
        dropped_features=[kb.schema.names[j] for j in sorted(set(selected_before).difference(kb.selected))],
    )
    rows = RowResults.of(labelled, first_new_id)
    return kb.noting(records=(*kb.records, record)), rows._replace(unknown=rows.unknown & is_later)


def _tell_news(period: Period, kb: KnowledgeBase, new_ids: list[int], added: list[Feature]) -> None:
    for new in class_reasons(kb, new_ids):
        facts: dict[str, Any] = {"n": new.size, "confidence": new.confidence}
        facts["source"] = None if kb.classes[new.id].discovered else "labels"
        if new.nearest is not None:
            facts |= {"nearest": new.nearest, "nearest_id": kb.classes.require(new.nearest).id}
        period.tell("new_class", [new.name], [difference.column for difference in new.differences], **facts)
    for feature in added:
        pair = [kb.classes[id].name for ids in feature.pairs[:1] for id in ids]
        period.tell("new_feature", pair, [kb.schema.names[feature.column]])
