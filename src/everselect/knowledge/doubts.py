"""Groups that may be new classes but made none. Each has a number, in its finding and in `Rows.doubts`."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding


class Doubt(NamedTuple):
    """A group's period, its finding as `history` has it, and its `places` in `kb.stored`."""

    period: int
    finding: Finding
    places: Integers


def open_doubts(kb: KnowledgeBase) -> list[Doubt]:
    """Return the groups that a label can still settle: the latest period's first, and of those the likeliest."""
    numbers = np.append(kb.sample.doubts, kb.pool.doubts)
    marked = set(numbers[numbers > 0].tolist())
    return [
        Doubt(record.period, finding, np.flatnonzero(numbers == finding.doubt))
        for record in (reversed(kb.history) if marked else ())
        for finding in record.findings
        if finding.doubt in marked
    ]


def with_settled(kb: KnowledgeBase, numbers: Collection[int]) -> KnowledgeBase:
    """Take the marks off the rows of these groups, and mark their findings as settled."""
    if not numbers:
        return kb
    records = tuple(
        replace(record, findings=[replace(f, settled=True) if f.doubt in numbers else f for f in record.findings])
        for record in kb.records
    )
    sample, pool = (r._replace(doubts=r.doubts * ~np.isin(r.doubts, list(numbers))) for r in (kb.sample, kb.pool))
    return replace(kb, records=records, sample=sample, pool=pool)
