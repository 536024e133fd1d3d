"""The first pass: a batch of any size becomes a bounded, weighted sample, on which the period decides."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.batches.keys import key_place
from everselect.batches.reading import NO_LABEL, Labels, extra_columns
from everselect.batches.sources import Batch
from everselect.batches.summary import Summariser
from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import check_category_count
from everselect.methods.protocol import Verdict
from everselect.period.context import Period
from everselect.wording import listing


class BatchSample(NamedTuple):
    """The sampled rows, how many each stands for, the user's labels, and where the known balls put them.

    `texts` spells the codes of categories, by column.
    """

    rows: Rows
    weights: Floats
    given: Labels
    verdict: Verdict
    texts: dict[int, dict[float, str]]


def summarise(period: Period, kb: KnowledgeBase, batch: Batch) -> BatchSample:
    schema, classes, head = kb.schema, kb.classes, batch.head()
    if extra := extra_columns(schema, head):
        message = f"Ignored, as not among the columns of the first fit: {listing(extra)}."
        period.report(Finding("schema", message, columns=extra))
    if (row_id := schema.key("row_id")) and key_place(schema, head, "row_id") is None:
        message = f"The column of row ids, {row_id.name!r}, is absent, so these rows are known by position alone."
        period.report(Finding("schema", message, columns=[row_id.name]))

    size = period.settings.sample_size
    summary = batch.summarise(Summariser(schema, period.identifier(kb), kb.seed, period.number, size))
    for j in summary.overflowing:
        check_category_count(schema.names[j], MAX_CATEGORIES + 1)
    # A spent name comes from an older `labels_`. Those rows find their class again, whatever it is called now.
    names = {c: n for c, n in summary.names.items() if not (classes.means_unknown(n) or classes.is_spent(n))}
    given = Labels(np.where(np.isin(summary.label_codes, list(names)), summary.label_codes, NO_LABEL), names)
    verdict = Verdict(summary.rows.balls, summary.rows.novelty)
    return BatchSample(summary.as_rows(schema, period.number), summary.weights, given, verdict, summary.texts)
