"""Before anything is learned: take in the changes that the user accepts, and stand in for broken columns."""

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
from everselect.quality.faults import find_faults
from everselect.quality.impute import Imputer, completed
from everselect.quality.recalibrate import recalibrate
from everselect.wording import listing


class Quality(NamedTuple):
    """`imputer` stands in for the broken columns, if any. Of the `accepted` ones, the `lost` changed their meaning."""

    imputer: Imputer | None
    accepted: list[int]
    lost: list[int]

    @property
    def broken(self) -> list[int]:
        return self.imputer.columns if self.imputer else []

    @property
    def intervened(self) -> bool:
        """The batch's values or the stored ones were changed, so the first pass's verdicts do not hold."""
        return bool(self.imputer or self.accepted)


def check_quality(
    period: Period, kb: KnowledgeBase, sample: BatchSample, accept: Sequence[ColumnKey]
) -> tuple[KnowledgeBase, BatchSample, Quality]:
    """Return the knowledge base recalibrated, and the sample with its broken columns imputed and marked unmeasured."""
    accepted = sorted({kb.schema.position(key) for key in accept})
    if unread := [kb.schema.names[j] for j in accepted if j not in kb.schema.read]:
        raise InputError(f"{listing(unread)} is not read, so there is no change to accept.")
    rows, witnesses = sample.rows, _witnesses(kb, sample)
    lost: list[int] = []
    if accepted:
        kb = replace(kb, schema=kb.schema.extended(rows.values, sample.texts))
        kb, lost = recalibrate(kb, accepted, witnesses if len(witnesses) else rows.values)

    known = completed(kb, kb.sample)
    broken, findings = find_faults(kb.schema, known, witnesses, accepted)
    period.report(*findings)
    imputer = Imputer(kb.schema, known, broken) if broken else None
    if imputer:
        sample = sample._replace(rows=rows.without(broken)._replace(values=imputer(rows.values)))
    return kb, sample, Quality(imputer, accepted, lost)


def _witnesses(kb: KnowledgeBase, sample: BatchSample) -> Floats:
    """Return an even sample of the batch in random order. Rows that the user calls a new class are no evidence."""
    rows, (codes, names) = sample.rows, sample.given
    evidence = ~np.isin(codes, [code for code, name in names.items() if kb.classes.find(name) is None])
    evidence &= rows.priorities * sample.weights.max() <= 1
    return rows.values[np.flatnonzero(evidence)[np.argsort(rows.priorities[evidence])]]
