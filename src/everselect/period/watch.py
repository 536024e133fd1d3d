"""What is known in the batch's sound columns, by which its rows are identified and grouped."""

from __future__ import annotations

from everselect.knowledge.base import KnowledgeBase
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.summarise import BatchSample


def watch(period: Period, kb: KnowledgeBase, sample: BatchSample, quality: Quality) -> KnowledgeBase:
    """The first pass's balls still serve, unless a step since has changed what is known or found a broken column."""
    if kb is sample.known and not quality.broken:
        return sample.watched
    return period.narrowed(kb, quality.absent, quality.broken)
