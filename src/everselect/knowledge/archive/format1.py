"""Reading format 1, which has one earlier state, no log, warnings as plain text, and rows without an address."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from everselect.geometry.arrays import Array
from everselect.knowledge.archive.consistency import check
from everselect.knowledge.archive.values import Members, from_json, with_new_keys
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Classes
from everselect.knowledge.findings import Finding
from everselect.knowledge.kinds import FindingKind
from everselect.knowledge.records import Feature, PeriodRecord, Step
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Schema
from everselect.knowledge.undo import as_earlier

_KINDS: dict[str, FindingKind] = {
    "Column ": "sensor",
    "Ignored": "schema",
    "Left out of the selection": "schema",
    "max_features": "selection",
}


def read_format_1(document: Mapping[str, Any], arrays: dict[str, Array]) -> KnowledgeBase:
    state, previous, members = document["state"], document["previous"], Members(arrays, {})
    if previous is None:
        return _state(state, members, "", ())
    # A record of the earlier state is null if the later one has the same.
    history = [record or state["history"][period] for period, record in enumerate(previous["history"])]
    before = _state(previous | {"history": history}, members, "previous/", ())
    kb = _state(state, members, "", before.log)
    return replace(kb, earlier=(as_earlier(before, kb),))


def _state(state: dict[str, Any], members: Members, folder: str, log: tuple[Step, ...]) -> KnowledgeBase:
    schema, classes = from_json(Schema, with_new_keys(state)["schema"]), from_json(Classes, state["classes"])
    records = tuple(_record(record, schema, classes) for record in state["history"])
    kb = KnowledgeBase(
        schema,
        classes,
        members.cover(folder, state["method_arrays"]),
        from_json(tuple[Feature, ...], state["features"]),
        _rows(members.rows(f"{folder}sample/"), schema),
        _rows(members.rows(f"{folder}pool/"), schema),
        from_json(int, state["seed"]),
        records,
        _continued(log, records, from_json(str, state["change"])),
    )
    check(kb)
    return kb


def _rows(rows: Rows, schema: Schema) -> Rows:
    """Only of the first fit's rows is it certain that a person labelled them."""
    sources = np.where(rows.periods == 0, Source.GIVEN, Source.INFERRED).astype(np.int8)
    return rows._replace(sources=sources, unmeasured=rows.unmeasured | schema.unread)


def _record(stored: Mapping[str, Any], schema: Schema, classes: Classes) -> PeriodRecord:
    record: PeriodRecord = from_json(PeriodRecord, stored)
    findings = []
    for text in from_json(list[str], stored["warnings"]):
        kind: FindingKind = next((kind for start, kind in _KINDS.items() if text.startswith(start)), "labels")
        columns = [name for name in schema.names if kind != "labels" and repr(name) in text]
        findings.append(Finding(kind, text, columns=columns))
    if record.period:
        new = map(classes.require, record.new_classes)
        findings += [Finding("new_class", f"New class {c.name!r}.", [c.name], class_ids=[c.id]) for c in new]
        findings += [Finding("new_feature", f"Added to the selection: {n!r}.", [], [n]) for n in record.added_features]
    return replace(record, findings=findings)


def _continued(log: tuple[Step, ...], records: tuple[PeriodRecord, ...], change: str) -> tuple[Step, ...]:
    """Add a step for each further period, and for the last change if that was an edit. Older edits left no trace."""
    steps = list(log)
    for record in records[log[-1].period + 1 if log else 0 :]:
        joined = 0 < len(log) < len(steps)
        steps.append(Step(len(steps), record.step_kind, record.headline, record.period, joined=joined))
    if not change.startswith(("the first fit", "period")):
        steps.append(Step(len(steps), "edit", change, len(records) - 1))
    return tuple(steps)
