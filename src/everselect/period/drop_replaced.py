"""The stored rows that a corrected batch has brought again give way to it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.knowledge import edits
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.period.assign_classes import Assigned
from everselect.period.context import Period
from everselect.period.identify import Identified


def drop_replaced(
    period: Period, kb: KnowledgeBase, identified: Identified, assigned: Assigned, replaced: set[str]
) -> tuple[KnowledgeBase, Assigned]:
    """Take the earlier copies out of the sample and of the classes' sizes, and forget a class that was only they."""
    gone = np.array([id in replaced for id in kb.sample.ids], bool) if replaced else np.zeros(0, bool)
    # Rows that lack a column are seldom stored, so they replace none.
    if not gone.any() or (identified.rows.unmeasured[:1] & ~kb.sample.unmeasured[gone].all(axis=0)).any():
        return kb, assigned
    lost = np.bincount(kb.sample.labels[gone], kb.row_counts()[: len(gone)][gone], kb.classes.next_id)
    kb = replace(kb, classes=kb.classes.grow(-lost), sample=kb.sample.take(~gone))
    for item in kb.classes.items:
        if item.id not in kb.sample.labels and item.id not in assigned.ids:
            period.report(Finding("labels", f"No row of {item.name!r} is left, so it is no class any more.", news=True))
            kb = edits.reject(kb, item.id)
    return kb, assigned._replace(merged=True)
