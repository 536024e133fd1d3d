"""The second pass: every row of the batch gets its class, now that the period has decided from the sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from everselect.geometry.arrays import Integers
from everselect.io.batches.frames import Frame
from everselect.io.batches.identify import Identifier
from everselect.io.batches.labelling import Labeller
from everselect.io.batches.reading import read_values
from everselect.io.batches.sources import Batch, Labelled
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows
from everselect.methods.protocol import Verdict
from everselect.model.predictor import Predictor
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.identify import Identified


def label_first_rows(kb: KnowledgeBase, batch: Batch, rows: Rows, by_code: dict[int, int]) -> Labelled:
    return batch.label(Labeller(rows.positions, rows.labels, by_code, kb.classes.next_id))


def label_rows(
    period: Period,
    kb: KnowledgeBase,
    batch: Batch,
    identified: Identified,
    ids: Integers,
    by_code: dict[int, int],
    quality: Quality,
) -> Labelled:
    """The identified rows keep their `ids`, labelled rows get the id for their label, and the rest are predicted."""
    own, classes = identified.rows.periods == period.number, kb.classes
    after = Predictor(identified.identifier)  # Not asked, if every row was sampled.
    if identified.weights.max(initial=1) > 1 or identified.left_out:
        after = period.predictor(kb, quality.absent, quality.broken)
    new_ids = classes.born_in(period.number)
    rest = _Unsampled(identified.identifier, after, classes.successors, new_ids, quality, period.is_adaptive)
    labeller = Labeller(identified.rows.positions[own], ids[own], by_code, classes.next_id, rest)
    labelled = batch.label(labeller.leaving_out(identified.left_out))
    return labelled._replace(novelty=batch.map_rows(rest.before.novelty)) if quality.intervened else labelled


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
        before, after = self.before, self.after
        values = read_values(after.identifier.schema, frame)[0]
        if self.is_adaptive and after.classifier is None:
            return after.answer(values)[0]
        if verdict is None or self.quality.intervened:
            verdict = before.identify(values)
        unknown = verdict.novelty > 1
        placed = after.answer(values[unknown])[0]
        if self.is_adaptive:  # A row that was known stays so, which spares a second search among the balls.
            ids = after.answer(values, verdict)[0]
            ids[unknown] = placed
            return ids
        ids = self.successors[before.classes(verdict)]
        ids[unknown] = np.where(np.isin(placed, self.new_ids), placed, UNKNOWN)
        return ids
