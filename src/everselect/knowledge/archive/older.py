"""What files of earlier formats lack, or held in another way.

Format 1 has one earlier state, no log, warnings as plain text, and rows without a source. Format 3 marked the rows of
a doubt with its confidence, less a trace that told equal ones apart.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.records import PeriodRecord, Step
from everselect.knowledge.rows import Source
from everselect.knowledge.sentences import FindingKind

_KINDS: dict[str, FindingKind] = {
    "Column ": "sensor",
    "Ignored": "schema",
    "Left out of the selection": "schema",
    "max_features": "selection",
}
_TRACE = 1e-6


def with_todays_keys(state: dict[str, Any]) -> dict[str, Any]:
    for column in state.get("schema", {}).get("columns", ()):
        if "has_gaps" in column:
            column["has_missing"] = column.pop("has_gaps")
    return state


def from_format_1(kb: KnowledgeBase, history: Sequence[dict[str, Any]], change: str) -> KnowledgeBase:
    """`kb` has the log of the state before it. Of the edits, only the last `change` has left a trace."""
    steps, rows = list(kb.log), kb.stored
    for record in kb.records[steps[-1].period + 1 if steps else 0 :]:
        joined = 0 < len(kb.log) < len(steps)
        steps.append(Step(len(steps), record.step_kind, record.headline, record.period, joined=joined))
    if not change.startswith(("the first fit", "period")):
        steps.append(Step(len(steps), "edit", change, len(kb.records) - 1))
    records = (_with_findings(kb, record, own["warnings"]) for record, own in zip(kb.records, history, strict=True))
    sources = np.where(rows.periods == 0, Source.GIVEN, Source.INFERRED).astype(np.int8)  # Only those are certain.
    rows = rows._replace(sources=sources, unmeasured=rows.unmeasured | kb.schema.unread)
    return replace(kb, log=tuple(steps), records=tuple(records)).with_stored(rows)


def _with_findings(kb: KnowledgeBase, record: PeriodRecord, warnings: list[str]) -> PeriodRecord:
    findings = []
    for text in warnings:
        kind: FindingKind = next((kind for start, kind in _KINDS.items() if text.startswith(start)), "labels")
        findings.append(Finding(kind, text, [], [n for n in kb.schema.names if kind != "labels" and repr(n) in text]))
    if record.period:
        findings += [Finding.of("new_class", [name]).with_ids(kb.classes) for name in record.new_classes]
        findings += [Finding.of("new_feature", [], [name]) for name in record.added_features]
    return replace(record, findings=findings)


def from_format_3(kb: KnowledgeBase) -> KnowledgeBase:
    rows, records, serial = kb.stored, [], count(1)
    numbers = np.zeros(rows.n_rows, np.int64)
    for record in kb.records:
        findings = [replace(f, doubt=next(serial)) if f.kind == "doubt" else f for f in record.findings]
        for finding in (f for f in findings if f.doubt and not f.settled):
            alike = (np.abs(rows.doubts - (finding.confidence or 1)) < _TRACE) & (rows.periods <= record.period)
            alike &= numbers == 0
            numbers[alike & (rows.doubts == rows.doubts[alike].max(initial=0))] = finding.doubt
        records.append(replace(record, findings=findings))
    return replace(kb, records=tuple(records)).with_stored(rows._replace(doubts=numbers))
