"""Groups that may be new classes but made none. Their stored rows are marked in `Rows.doubts` until a label comes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.records import PeriodRecord

_SAME = 1e-6  # Groups of equal confidence have marks that differ by less.


class Doubt(NamedTuple):
    """A group's `places` in `kb.stored`, and the place of its `finding` in the record of its period, if any."""

    period: int
    mark: float
    places: Integers
    finding: int | None


def open_doubts(kb: KnowledgeBase) -> list[Doubt]:
    """Return the groups that no label has settled: the latest period's first, and of those the likeliest."""
    marks, periods = np.append(kb.sample.doubts, kb.pool.doubts), np.append(kb.sample.periods, kb.pool.periods)
    for mark, period in set(zip(marks[marks > 0].tolist(), periods[marks > 0].tolist(), strict=True)):
        # A row that waited in the pool is older than the period that doubted it.
        doubting = (record.period for record in kb.records[period:] if _findings(record, mark))
        periods[(marks == mark) & (periods == period)] = next(doubting, period)
    doubts: list[Doubt] = []
    for period, mark in sorted(set(zip(periods[marks > 0].tolist(), marks[marks > 0].tolist(), strict=True)))[::-1]:
        taken = [doubt.finding for doubt in doubts if doubt.period == period]
        finding = next((i for i in _findings(kb.records[period], mark) if i not in taken), None)
        doubts.append(Doubt(period, mark, np.flatnonzero((marks == mark) & (periods == period)), finding))
    return doubts


def _findings(record: PeriodRecord, mark: float) -> list[int]:
    """A method without confidences marks its groups with 1."""
    unsettled = ((i, f) for i, f in enumerate(record.findings) if f.kind == "doubt" and not f.settled)
    return [i for i, finding in unsettled if abs((finding.confidence or 1) - mark) < _SAME]


def with_settled(kb: KnowledgeBase, doubts: Sequence[Doubt]) -> KnowledgeBase:
    """Mark the findings of these groups as settled."""
    records = list(kb.records)
    for doubt in doubts:
        findings = records[doubt.period].findings
        findings = [replace(f, settled=True) if i == doubt.finding else f for i, f in enumerate(findings)]
        records[doubt.period] = replace(records[doubt.period], findings=findings)
    return replace(kb, records=tuple(records))
