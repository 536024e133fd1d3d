"""What `label` and `split` both end in: stored rows change class, and the sizes, the balls and the subset follow."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.knowledge.rows import Rows, Source, bound_sample
from everselect.learning.context import Period
from everselect.learning.updating import add_columns

# The subset never shrinks on its own, so it is not put to the test for a few rows at a border.
_MARKED_GROWTH, _MANY_ROWS = 0.25, 20


def relabel(period: Period, kb: KnowledgeBase, rows: Rows, counts: Floats) -> KnowledgeBase:
    """Take `rows` for `kb.stored`. Each stands for `counts` rows of the stream, which change class with it."""
    rows = rows._replace(sources=np.where(rows.drawn, Source.SUMMARY, rows.sources).astype(np.int8))
    before = kb.stored_classes
    moved, n_ids = rows.labels != before, kb.classes.next_id
    gained, lost = (np.bincount(ids[moved] + 1, counts[moved], n_ids + 1)[1:] for ids in (rows.labels, before))
    sample = rows.take(rows.labels != UNKNOWN)
    sample = sample.take(bound_sample(sample, period.settings.sample_size))
    classes = _at_least(kb.classes.grow(gained - lost), sample)
    kb = replace(kb, classes=classes, sample=sample, pool=rows.take(rows.labels == UNKNOWN))
    members = period.members(kb)
    n_now, n_new = (np.bincount(ids + 1, minlength=n_ids + 1)[1:] for ids in (rows.labels, rows.labels[moved]))
    if grown := np.flatnonzero(n_new > np.minimum(_MARKED_GROWTH * n_now, _MANY_ROWS)).tolist():
        kb = add_columns(period, kb, members, kb.schema.read, grown)
    return period.cover(kb, members)


def _at_least(classes: Classes, sample: Rows) -> Classes:
    return classes.grow(np.maximum(np.bincount(sample.labels, minlength=classes.next_id) - classes.sizes(), 0))
