"""The state of a knowledge base and the news of a period, in words and as JSON."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from everselect.cli.console import say, say_json, say_table, this_run, warn
from everselect.wording import counted, in_flags, listing, named, percent, sureness

if TYPE_CHECKING:
    from everselect.knowledge.base import KnowledgeBase
    from everselect.knowledge.findings import Finding
    from everselect.knowledge.reasons import ClassReason
    from everselect.knowledge.records import PeriodRecord
    from everselect.learning.columns.estimate import ClassRecall


def overview(kb: KnowledgeBase) -> dict[str, Any]:
    """Return what the JSON of every command says about the knowledge base."""
    keys = "id", "name", "discovered", "period", "size", "former_names", "merged", "confidence"
    classes = [{key: item[key] for key in keys} for item in map(asdict, kb.classes.items)]
    return {"selected": kb.selected_names, "classes": classes}


def say_recalls(classes: Sequence[ClassRecall]) -> None:
    """Show each class's recall with the selected columns and with all, and name those that the selection gives up."""
    headers = ["class", "recall, selected", *["all columns"] * any(item.all for item in classes)]
    say_table(headers, ([item.name, *map(str, filter(None, (item.selected, item.all)))] for item in classes))
    say("In brackets: 95% intervals.")
    if sacrificed := [item.name for item in classes if item.sacrificed]:
        say(f"The selection sacrifices {listing(sacrificed)}: all columns do much better there.", bold=True)


def class_lines(reason: ClassReason) -> Iterator[str]:
    """Say what a discovered class is, then how it differs from its nearest class."""
    nearest = "" if reason.nearest is None else f", nearest to {reason.nearest}"
    sure = "" if reason.confidence is None else f", {sureness(reason.confidence)}"
    yield f"{reason.name}: {counted(reason.size, 'row')}{nearest}{sure}"
    yield from (f"  {difference.text}" for difference in reason.differences)
    if nearest and not reason.differences:
        yield "  No column stands out, by its level or by its spread."


def doubt_line(finding: Finding) -> str:
    return f"In doubt: {in_flags(finding.message)}"


def period_lines(kb: KnowledgeBase) -> Iterator[str]:
    """Tell the news of the last period."""
    from everselect.knowledge.reasons import class_reasons

    record = kb.history[-1]
    rows = counted(record.n_rows, "row")
    share = f" ({percent(record.n_unknown / record.n_rows)})" if record.n_unknown else ""
    yield f"Period {record.period}, {record.source}: {rows}, {record.n_unknown:,} unknown{share}."
    reasons = {reason.name: reason for reason in class_reasons(kb)} if record.new_classes else {}
    sure = {name: reason.confidence or 0 for name, reason in reasons.items()}
    for name in sorted(record.new_classes, key=lambda name: -sure.get(name, 0)):
        first, *differences = class_lines(reasons[name]) if name in reasons else [f"{name}, from the labels"]
        yield f"  New class {first}"
        yield from (f"  {line}" for line in differences[:3])
    yield from (f"  {doubt_line(finding)}" for finding in record.findings if finding.kind == "doubt")
    told = ("new_class", "doubt", "new_feature")
    yield from (
        f"  {in_flags(finding.message)}" for finding in record.findings if finding.news and finding.kind not in told
    )
    if record.dropped_features:
        yield f"  Dropped from the selection: {named(record.dropped_features)}"
    if record.added_features:
        yield f"  Added to the selection: {named(record.added_features)}"
    if not (record.new_classes or record.added_features):
        yield "  No new class, and no column added."
    if record.n_pending:
        yield f"  {pending(kb)}"


def pending(kb: KnowledgeBase) -> str:
    return f"Pending: {counted(kb.pool.n_rows, 'unknown row')} in no class yet."


def warn_of(findings: Iterable[Finding], kb_path: Path, table: str | None = None) -> None:
    """Print the findings that are warnings, with their advice as commands."""
    for finding in findings:
        if not finding.news:
            warn(f"{table}: " * bool(table) + finding.worded(str(kb_path), table))


def finding_documents(findings: Iterable[Finding], kb_path: Path, table: str | None = None) -> list[dict[str, Any]]:
    return [
        {
            **{key: getattr(finding, key) for key in ("kind", "classes", "columns", "news", "settled", "confidence")},
            "text": finding.worded(str(kb_path), table),
            "advice": [{"purpose": a.purpose, "command": a.worded(str(kb_path), table)} for a in finding.advice],
        }
        for finding in findings
    ]


def period_documents(records: Iterable[PeriodRecord], kb_path: Path) -> list[dict[str, Any]]:
    documents = []
    for record in records:
        findings = finding_documents(record.findings, kb_path, record.source)
        documents.append(
            asdict(record) | {"findings": findings, "warnings": [f["text"] for f in findings if not f["news"]]}
        )
    return documents


def step_documents(kb: KnowledgeBase, kb_path: Path) -> list[dict[str, Any]]:
    findings = (kb.findings_of(step) if step.kind == "edit" else [] for step in kb.log)
    return [asdict(s) | {"findings": finding_documents(f, kb_path)} for s, f in zip(kb.log, findings, strict=True)]


def conclude(kb: KnowledgeBase, lines: Iterable[str], result: dict[str, Any]) -> None:
    """End a command that changes the knowledge base, with its `result` as JSON or its `lines` as text."""
    dry_run = this_run().dry_run
    if this_run().as_json:
        say_json({"dry_run": dry_run, **result, **overview(kb)})
        return
    for line in lines:
        say(line)
    listed = f": {named(kb.selected_names)}" if kb.selected else "."
    say(f"Selected {len(kb.selected):,} of {counted(kb.schema.n_candidates, 'column')}{listed}")
    if dry_run:
        say("This was a dry run, so nothing was written.")
