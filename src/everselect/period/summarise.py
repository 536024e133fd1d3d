"""The first pass: a batch of any size becomes a bounded, weighted sample, on which the period decides."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.io.batches.frames import Frame
from everselect.io.batches.reading import NO_LABEL, Labels, key_place
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summariser
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema, check_category_count
from everselect.methods.protocol import Verdict
from everselect.period.context import Period


class BatchSample(NamedTuple):
    """The sampled rows, how many each stands for, the user's labels, and where the known balls put them.

    `texts` spells the codes of categories, by column. `known` is what the pass began with, and `watched` the same
    without the `absent` columns. `digest` and `resent` are as in `Summary`.
    """

    rows: Rows
    weights: Floats
    given: Labels
    verdict: Verdict
    texts: dict[int, dict[float, str]]
    absent: list[int]
    known: KnowledgeBase
    watched: KnowledgeBase
    digest: str
    resent: dict[str, Floats]
    left_out: tuple[int, ...] = ()  # The positions of rows that get no class, and teach nothing.

    def without(self, which: Mask) -> BatchSample:
        if not which.any():
            return self
        return self._replace(
            rows=self.rows.take(~which),
            weights=self.weights[~which],
            given=self.given.take(~which),
            verdict=Verdict._make(part[~which] for part in self.verdict),
            left_out=(*self.left_out, *self.rows.positions[which].tolist()),
        )


def summarise(period: Period, kb: KnowledgeBase, batch: Batch, head: Frame, absent: list[int]) -> BatchSample:
    watched = period.narrowed(kb, absent)
    schema, classes = _with_declared_kinds(period, watched.schema), kb.classes
    if (row_id := schema.key("row_id")) and key_place(schema, head, "row_id") is None:
        message = f"The column of row ids, {row_id.name!r}, is absent, so these rows are known by position alone."
        period.report(Finding("schema", message, columns=[row_id.name]))

    size, stored_ids = period.settings.sample_size, frozenset(filter(None, [*kb.sample.ids, *kb.pool.ids]))
    summary = batch.summarise(Summariser(schema, period.identifier(watched), kb.seed, period.number, size, stored_ids))
    for j in summary.overflowing:
        check_category_count(schema.names[j], MAX_CATEGORIES + 1)
    # A spent name comes from an older `labels_`. Those rows find their class again, whatever it is called now.
    names = {c: n for c, n in summary.names.items() if not (classes.means_unknown(n) or classes.is_spent(n))}
    given = Labels(np.where(np.isin(summary.label_codes, list(names)), summary.label_codes, NO_LABEL), names)
    verdict = Verdict(summary.rows.balls, summary.rows.novelty)
    rows = summary.as_rows(schema, period.number)
    return BatchSample(
        rows, summary.weights, given, verdict, summary.texts, absent, kb, watched, summary.digest, summary.resent
    )


def _with_declared_kinds(period: Period, schema: Schema) -> Schema:
    """A column that is still to bring its first values is read as `categorical` says."""
    keys = {str(key) for key in period.settings.categorical}
    blank = (j for j, c in enumerate(schema.columns) if c.kind == "blank" and {c.name, str(j)} & keys)
    return schema.put({j: schema.columns[j].reset("category") for j in blank})
