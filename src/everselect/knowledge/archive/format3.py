"""Format 3 marked the rows of a doubt with its confidence, less a trace that told equal ones apart."""

from dataclasses import replace
from itertools import count

import numpy as np

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.undo import as_earlier, earlier_states

_TRACE = 1e-6


def with_numbered_doubts(kb: KnowledgeBase) -> KnowledgeBase:
    states = [_numbered(state) for state in (kb, *earlier_states(kb))]
    return replace(states[0], earlier=tuple(map(as_earlier, states[1:], states)))


def _numbered(kb: KnowledgeBase) -> KnowledgeBase:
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
