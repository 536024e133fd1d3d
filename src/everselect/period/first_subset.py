"""Lines 2-7 of Algorithm 1: the first subset, in which a copy of the label must not stand in for the measurements."""

from __future__ import annotations

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.methods.protocol import Members
from everselect.period.context import Period
from everselect.period.enhance_subset import add_columns
from everselect.quality.leaks import find_label_copies
from everselect.wording import listing


def first_subset(period: Period, kb: KnowledgeBase, members: Members) -> KnowledgeBase:
    schema = kb.schema
    texts = {j for j in schema.read if schema.columns[j].kind == "category"}
    copies = find_label_copies(kb.sample.values, kb.sample.labels, schema.read, texts)
    if copies := [j for j in copies if j not in kb.selected]:
        names = [schema.names[j] for j in copies]
        message = (
            f"The label is all but restated by {listing(names)}. Name such a column in `ignore` if it is known only "
            "once the label is, and else in `keep`."
        )
        period.report(Finding("schema", message, columns=names))
        if period.is_adaptive:
            kb = add_columns(period, kb, members, [j for j in schema.read if j not in copies])
    kb = add_columns(period, kb, members, schema.read)
    if not kb.features and len(kb.classes.items) > 1:
        message = "No column was selected, since none tells the classes apart. Check that the labels match the rows."
        period.report(Finding("selection", message))
    return kb
