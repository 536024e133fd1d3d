"""Making room for what a batch is the first to bring: a category, a missing value, or a constant column's scale."""

from __future__ import annotations

from dataclasses import replace

from everselect.knowledge.base import KnowledgeBase
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.summarise import BatchSample
from everselect.quality.impute import never_measured


def extend_schema(period: Period, kb: KnowledgeBase, sample: BatchSample, quality: Quality) -> KnowledgeBase:
    """Balls belong to their space. If that changes, here or by a recalibration, the old ones are made again in it."""
    watched = sorted(set(kb.schema.read).difference(quality.unwatched, never_measured(kb)))
    schema = kb.schema.extended(sample.rows.values, sample.texts, watched)
    return kb if schema is kb.schema and not quality.accepted else period.cover(replace(kb, schema=schema))
