"""The stored rows that a corrected batch has brought again give way to it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Mask
from everselect.knowledge import edits
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.rows import Rows
from everselect.period.assign_classes import Assigned
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.identify import Identified


def drop_replaced(
    period: Period, kb: KnowledgeBase, identified: Identified, assigned: Assigned, replaced: set[str], quality: Quality
) -> tuple[KnowledgeBase, Assigned]:
    """Take the earlier copies out of the sample and of the classes' sizes, and forget a class that was only they."""
    gone = np.array([id in replaced for id in kb.sample.ids], bool) if replaced else np.zeros(0, bool)
    if not gone.any():
        return kb, assigned
    lost = np.bincount(kb.sample.labels[gone], kb.row_counts()[: len(gone)][gone], kb.classes.next_id)
    # A stored row stands for many, but a batch of only the corrected rows replaces no more than it has.
    lost *= min(1, identified.weights[identified.rows.periods == period.number].sum() / max(lost.sum(), 1))
    sample = _without(kb.sample, gone, identified.rows._replace(labels=assigned.ids), quality.unwatched)
    kb = replace(kb, classes=kb.classes.grow(-lost), sample=sample)
    for item in kb.classes.items:
        if item.id not in kb.sample.labels and item.id not in assigned.ids:
            period.report(Finding("labels", f"No row of {item.name!r} is left, so it is no class any more.", news=True))
            kb = edits.reject(kb, item.id)
    return kb, assigned._replace(balls_stale=True)


def _without(sample: Rows, gone: Mask, batch: Rows, unwatched: list[int]) -> Rows:
    """A copy with columns that the batch lacks stays and takes the new values, unless its class has changed."""
    stays = gone & ~sample.unmeasured[:, unwatched].all(axis=1)
    values, places = sample.values.copy(), {id: row for row, id in enumerate(batch.ids)}
    for place in np.flatnonzero(stays):
        if (row := places.get(sample.ids[place])) is not None:
            stays[place] = batch.labels[row] == sample.labels[place]
            values[place] = np.where(batch.unmeasured[row], values[place], batch.values[row])
    return sample._replace(values=values).measured().take(~gone | stays)
