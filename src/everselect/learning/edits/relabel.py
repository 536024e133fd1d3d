"""What `label` and `split` both end in: stored rows change class, and the sizes, the balls and the subset follow."""

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.doubts import with_settled
from everselect.knowledge.rows import Rows, Source, bound_sample
from everselect.learning.columns.choosing import reselect
from everselect.learning.context import Period

# The subset never shrinks on its own, so it is not put to the test for a few rows at a border.
_MARKED_GROWTH, _MANY_ROWS = 0.25, 20


def relabel(period: Period, kb: KnowledgeBase, rows: Rows, counts: Floats) -> KnowledgeBase:
    """Take `rows` for `kb.stored`. Each stands for `counts` rows of the stream, which change class with it."""
    rows = rows._replace(sources=np.where(rows.drawn, Source.SUMMARY, rows.sources).astype(np.int8))
    before = kb.stored_classes
    moved, n_ids = rows.labels != before, kb.classes.next_id
    settled = _settled_doubts(kb.stored_keys, rows, moved)
    placed = np.flatnonzero(rows.labels != UNKNOWN)
    sample = rows.take(placed[bound_sample(rows.with_columns(0).take(placed), period.settings.sample_size)])
    classes = kb.classes.transfer(before, rows.labels, counts)
    kb = with_settled(replace(kb, classes=classes, sample=sample, pool=rows.take(rows.labels == UNKNOWN)), settled)
    if not moved.any() and np.isin(kb.cover.balls.labels, sample.labels).all():  # Nor have classes merged.
        return kb
    members = period.members(kb)
    n_now, n_new = (np.bincount(ids + 1, minlength=n_ids + 1)[1:] for ids in (rows.labels, rows.labels[moved]))
    if grown := np.flatnonzero(n_new > np.minimum(_MARKED_GROWTH * n_now, _MANY_ROWS)).tolist():
        kb = reselect(period, kb, members, kb.schema.read, grown)
    return period.cover(kb, members)


def _settled_doubts(before: Rows, after: Rows, moved: Mask) -> list[int]:
    """A doubt is settled by a label on one of its rows, or once a label or a split has reached most of them."""
    reached, settled = moved | (after.sources != before.sources), []
    for number in np.unique(before.doubts[before.doubts > 0]).tolist():
        own = before.doubts == number
        if (reached & (after.sources == Source.GIVEN))[own].any() or reached[own].mean() > 0.5:
            settled.append(number)
    return settled
