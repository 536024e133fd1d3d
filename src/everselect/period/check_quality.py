"""Before anything is learned: take in the changes that the user accepts, and set broken columns aside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.period.columns import ColumnKey
from everselect.period.context import Period
from everselect.period.summarise import BatchSample
from everselect.quality.changes import NEARLY_ALL
from everselect.quality.faults import find_faults
from everselect.quality.impute import StandIn, completed, never_measured
from everselect.quality.recalibrate import recalibrate
from everselect.wording import listing


class Quality(NamedTuple):
    """The period is judged without the columns that are `absent` from the batch or `broken` in it.

    Of the `accepted` ones, the `lost` changed their meaning.
    """

    absent: list[int]
    broken: list[int]
    accepted: list[int]
    lost: list[int]

    @property
    def unwatched(self) -> list[int]:
        return [*self.absent, *self.broken]

    @property
    def intervened(self) -> bool:
        """The batch's values or the stored ones were changed, so the first pass's verdicts do not hold."""
        return bool(self.broken or self.accepted)


def check_quality(
    period: Period, kb: KnowledgeBase, sample: BatchSample, accept: Sequence[ColumnKey]
) -> tuple[KnowledgeBase, BatchSample, Quality]:
    """Return the knowledge base recalibrated, and the sample with its broken columns marked unmeasured."""
    accepted, absent = sorted({kb.schema.position(key) for key in accept}), sample.absent
    if unread := [kb.schema.names[j] for j in accepted if j not in kb.schema.read or j in absent]:
        raise InputError(f"{listing(unread)} is not read, so there is no change to accept.")
    period.settled += [kb.schema.names[j] for j in accepted]
    rows, witnesses, new = sample.rows, _witnesses(kb, sample), never_measured(kb)
    lost: list[int] = []
    if changed := [j for j in accepted if j not in new]:
        kb = replace(kb, schema=kb.schema.extended(rows.values, sample.texts, changed))
        kb, lost = recalibrate(kb, changed, witnesses if len(witnesses) else rows.values, absent)
        new = never_measured(kb)

    watched = replace(kb, schema=kb.schema.without([*absent, *new]))
    if len(witnesses) and (stand_in := StandIn.of(watched)):
        witnesses = stand_in(witnesses)
    broken, findings = find_faults(
        watched.schema, completed(watched, kb.sample), kb.classes.sizes(), witnesses, accepted
    )
    period.report(*findings)
    # A new column that comes empty has not been measured yet. Its first values will be no change.
    waiting = [j for j in new if np.isnan(rows.values[:, j]).all()]
    return kb, sample._replace(rows=rows.without([*broken, *waiting])), Quality(absent, broken, accepted, lost)


def _witnesses(kb: KnowledgeBase, sample: BatchSample) -> Floats:
    """Return an even sample of the batch in random order. Rows that the user calls a new class are no evidence."""
    rows = sample.rows
    evidence = ~sample.given.new_to(kb.classes) & (rows.priorities * sample.weights.max() <= 1)
    for outline in kb.rejected:  # A batch that is all of a rejected class has been looked into before.
        evidence &= np.mean(outline.holds(sample.watched.schema, rows.values)) < NEARLY_ALL
    return rows.values[np.flatnonzero(evidence)[np.argsort(rows.priorities[evidence])]]
