"""The log of steps, and the way back through the last of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from numbers import Integral
from typing import Any

import numpy as np

from everselect.errors import InputError
from everselect.knowledge.base import EarlierState, KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.records import Step, StepKind
from everselect.knowledge.rows import RowChanges, Rows, shared_rows

UNDO_STEPS = 10
_REFUTING = 0.25  # The share of its rows that must have left a class.


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def log_step(
    kb: KnowledgeBase,
    before: KnowledgeBase | None,
    kind: StepKind,
    text: str,
    findings: Sequence[Finding] = (),
    joined: bool = False,
    earlier_arguments: dict[str, Any] | None = None,
) -> KnowledgeBase:
    """Log the step that led from `before` to `kb`, and keep the way back."""
    log = before.log if before else ()
    step = Step(len(log), kind, text, len(kb.records) - 1, now(), joined, tuple(findings), earlier_arguments or {})
    kb = kb.noting(log=(*log, _with_effects(step, before, kb) if before and kind == "edit" else step))
    if before is None:
        return kb
    kb = kb.noting(earlier=(as_earlier(before, kb), *before.earlier))
    recent = tuple(state for state in kb.earlier if state.kb.step >= kb.step - UNDO_STEPS)
    # Joined steps are undone together however many they are, so the state before the first of them stays too.
    start = kb.first_joined(recent[-1].kb.step + 1) - 1
    if start < recent[-1].kb.step and any(state.kb.step == start for state in kb.earlier):
        recent += (as_earlier(undo(kb, start), undo(kb, recent[-1].kb.step)),)
    return kb.noting(earlier=recent)


def _with_effects(step: Step, before: KnowledgeBase, after: KnowledgeBase) -> Step:
    """Note what an edit did besides what it was asked to."""
    withdrawn = tuple(_refuted_drift(before, after))
    told = {(r.period, id) for r in before.records for f in r.findings if f.kind == "drift" for id in f.class_ids}
    refuted = ((period, id) for period, id in withdrawn if (period, id) in told and id in after.classes)
    findings = [Finding.of("withdrawn", [after.classes[id].name], period=period) for period, id in refuted]
    return replace(
        step,
        findings=tuple(finding.with_ids(after.classes) for finding in (*step.findings, *findings)),
        added_features=tuple(after.schema.names[j] for j in after.selected if j not in before.selected),
        dropped_features=tuple(before.schema.names[j] for j in before.selected if j not in after.selected),
        withdrawn=withdrawn,
    )


def _refuted_drift(before: KnowledgeBase, after: KnowledgeBase) -> Iterator[tuple[int, int]]:
    """Yield each period and class id whose drift was measured on rows that an edit has shown to be of other classes."""
    was, now = shared_rows(before.sample, after.sample)
    periods, old, new = before.sample.periods[was], before.sample.labels[was], after.sample.labels[now]
    for period in np.unique(periods[old != new]).tolist():
        for drift in before.history[period].drift:
            had = (periods == period) & (old == drift.class_id)
            if np.sum(new[had] != old[had]) > _REFUTING * had.sum():
                yield period, drift.class_id


def effects(kb: KnowledgeBase, step: Step) -> list[Finding]:
    """Say what a step did to the classes and to the selection, in the names of its time."""
    doer, findings = step if step.kind == "edit" else kb.records[step.period], [f for f in step.findings if f.news]
    if step.kind == "period" and (new := kb.records[step.period].new_classes):
        findings.append(Finding.of("new_classes", new, what="classes" if new[1:] else "class"))
    changes = {"dropped": doer.dropped_features, "new_feature": doer.added_features}
    return findings + [Finding.of(topic, [], names) for topic, names in changes.items() if names]


def as_earlier(kb: KnowledgeBase, later: KnowledgeBase) -> EarlierState:
    none = Rows.none(len(kb.schema.columns))
    bare = replace(kb, sample=none, pool=none, earlier=())
    return EarlierState(bare, kb.sample.n_rows, RowChanges.between(kb.stored, later.stored))


def earlier_states(kb: KnowledgeBase) -> Iterator[KnowledgeBase]:
    """Yield the states that are kept, whole, the latest first."""
    while kb.earlier:
        state = kb.earlier[0]
        rows = state.changes.restore(kb.stored)
        kb = replace(state.kb, earlier=kb.earlier[1:]).with_stored(rows, state.n_sample)
        yield kb


def undo(kb: KnowledgeBase, to: int | None = None) -> KnowledgeBase:
    """Return the state just after step `to`, or else the one before the last step and those that it is joined to."""
    if to is None:
        if not kb.earlier:
            raise InputError("There is nothing to undo: no earlier state is kept.")
        to = kb.first_joined(kb.step) - 1
    kept = sorted([kb.step, *(state.kb.step for state in kb.earlier)])
    if isinstance(to, bool) or not isinstance(to, Integral) or to not in kept:
        raise InputError(f"The state after step {to!r} is not kept. Give one of the steps {', '.join(map(str, kept))}.")
    return kb if to == kb.step else next(state for state in earlier_states(kb) if state.step == to)


def undoable(kb: KnowledgeBase, to: int | None = None) -> str | None:
    """Say what `undo` would take back, if anything."""
    steps = kb.log[kb.first_joined(kb.step) if to is None else to + 1 :]
    if not kb.earlier or not steps:
        return None
    first, last = steps[0], steps[-1]
    if all(step.kind == "period" for step in steps):
        return f"period {last.period}" if first is last else f"periods {first.period} to {last.period}"
    return last.text if first is last else f"steps {first.step} to {last.step}"
