"""Groups that may be new classes but made none. Each has a number, in its finding and in `Rows.doubts`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.rows import Rows, Source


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


def settle(kb: KnowledgeBase, rows: Rows) -> tuple[KnowledgeBase, Rows]:
    """Settle each doubt of which an edit has labelled one row, or reached most. `rows` are `kb.stored` after it."""
    reached = (rows.labels != kb.stored_classes) | (rows.sources != kb.stored_keys.sources)
    is_labelled = np.bincount(rows.doubts, reached & (rows.sources == Source.GIVEN)) > 0
    is_settled = is_labelled | (2 * np.bincount(rows.doubts, reached) > np.bincount(rows.doubts))
    numbers = set(np.flatnonzero(is_settled).tolist()) - {0}
    records = tuple(
        replace(record, findings=[replace(f, settled=True) if f.doubt in numbers else f for f in record.findings])
        for record in kb.records
    )
    return replace(kb, records=records), rows._replace(doubts=rows.doubts * ~is_settled[rows.doubts])
