"""Class identification: the batch's sample and the pending pool, each row placed among the known balls."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.io.batches.identify import Identifier
from everselect.io.batches.reading import NO_LABEL, Labels
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.rows import Rows
from everselect.methods.protocol import Verdict
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.summarise import BatchSample
from everselect.quality.impute import completed


class Identified(NamedTuple):
    """The rows that a period decides on: the batch's sample, then the pool.

    Their labels are the class ids that follow from the `verdict` of the `identifier`. `given` has the user's labels.
    The batch's rows at the positions `left_out` are not among them, and get no class.
    """

    rows: Rows
    weights: Floats
    given: Labels
    verdict: Verdict
    identifier: Identifier
    left_out: tuple[int, ...]

    def without(self, which: Mask, period: int) -> Identified:
        """Leave out these rows. Those of earlier periods than this one thereby leave the pool."""
        if not which.any():
            return self
        return Identified(
            self.rows.take(~which),
            self.weights[~which],
            self.given.take(~which),
            Verdict._make(part[~which] for part in self.verdict),
            self.identifier,
            (*self.left_out, *self.rows.positions[which & (self.rows.periods == period)].tolist()),
        )


def identify(period: Period, kb: KnowledgeBase, sample: BatchSample, quality: Quality) -> Identified:
    """Judge by the balls of the first pass, so that a first category or missing value counts as new."""
    identifier, pool = period.identifier(kb if quality.intervened else sample.watched), completed(kb, kb.pool)
    own = identifier.identify(sample.rows.values) if quality.intervened else sample.verdict
    verdict = Verdict._make(map(np.concatenate, zip(own, identifier.identify(pool.values), strict=True)))
    return Identified(
        sample.rows.join(pool)._replace(labels=identifier.classes(verdict)),
        np.append(sample.weights, np.ones(pool.n_rows)),
        sample.given._replace(codes=np.append(sample.given.codes, np.full(pool.n_rows, NO_LABEL))),
        verdict,
        identifier,
        sample.left_out,
    )
