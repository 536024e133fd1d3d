"""What a knowledge base holds and what was done to it, as `show` and `log` tell it."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from everselect.cli.console import Result, say, say_table, this_run
from everselect.cli.summaries import class_lines, doubt_line, finding_documents, overview, pending, period_documents
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.doubts import open_doubts
from everselect.knowledge.reasons import class_reasons, feature_reasons
from everselect.knowledge.undo import effects, undoable
from everselect.wording import counted, gain, named

Item = TypeVar("Item")

_LEFT_OUT = {
    "id": "Left out as ids",
    "time": "Left out as timestamps",
    "copy": "Left out as copies of the label",
    "ignored": "Ignored",
    "retired": "Retired",
    "group": "Groups",
    "row_id": "Row ids",
}


def show(kb: KnowledgeBase, method: str, everything: bool) -> None:
    rows = counted(sum(record.n_rows for record in kb.history), "row")
    say(f"{this_run().kb}: {rows} in {counted(len(kb.history), 'period')}, method {method}.")
    for section in (_columns, _classes, _discoveries, _periods):
        section(kb, everything)


def document(kb: KnowledgeBase, method: str) -> Result:
    return {
        "method": method,
        **overview(kb),
        "unknown_label": kb.classes.unknown_name,
        "columns": [{"name": column.name, "kind": column.kind} for column in kb.schema.columns],
        "feature_reasons": [asdict(reason) for reason in feature_reasons(kb)],
        "class_reasons": [asdict(reason) for reason in class_reasons(kb)],
        "periods": period_documents(kb.history),
        "n_pending": kb.pool.n_rows,
        "undo": undoable(kb),
    }


def _latest(title: str, items: Sequence[Item], most: int, everything: bool) -> Sequence[Item]:
    """Start a section, and return the items that it has room for."""
    cut = not everything and len(items) > most
    say()
    say(f"{title} (the latest {most}; --all shows all)" if cut else title, bold=True)
    return items[-most:] if cut else items


def _columns(kb: KnowledgeBase, everything: bool) -> None:
    title = f"Selected columns: {len(kb.selected):,} of {kb.schema.n_candidates:,}"
    rows = [
        (
            reason.name,
            reason.period,
            "" if reason.gain is None else gain(reason.gain),
            "(kept on request)"
            if reason.kept
            else named(f"{a} / {b}" for a, b in reason.separates[: None if everything else 3]),
        )
        for reason in _latest(title, feature_reasons(kb), 40, everything)
    ]
    say_table(["column", "period", "gain", "best tells apart"], rows, right=["period", "gain"])
    for kind, heading in _LEFT_OUT.items():
        if names := [column.name for column in kb.schema.columns if column.kind == kind]:
            say(f"{heading}: {named(names, None if everything else 10)}")


def _classes(kb: KnowledgeBase, everything: bool) -> None:
    rows = [
        (item.name, f"{item.size:,}", item.period, "discovered" if item.discovered else "given")
        for item in _latest(f"Classes: {len(kb.classes.items):,}", kb.classes.items, 30, everything)
    ]
    say_table(["class", "rows", "period", "origin"], rows, right=["rows", "period"])
    if kb.pool.n_rows:
        say(pending(kb))


def _discoveries(kb: KnowledgeBase, everything: bool) -> None:
    if reasons := class_reasons(kb):
        latest = _latest("Discovered classes", reasons, 10, everything)
        for reason in sorted(latest, key=lambda reason: -(reason.confidence or 0)):
            for line in class_lines(reason):
                say(line)
    if doubts := sorted(open_doubts(kb), key=lambda doubt: doubt.period):
        for doubt in _latest("Groups that made no class", doubts, 10, everything):
            say(f"Period {doubt.period}. {doubt_line(doubt.finding)}")


def _periods(kb: KnowledgeBase, everything: bool) -> None:
    records = _latest("Periods", kb.history, 10, everything)
    most = None if everything else 4
    rows = [
        (
            record.period,
            record.source if everything and record.source else Path(record.source or "").name,
            f"{record.n_rows:,}",
            f"{record.n_unknown:,}",
            named(record.new_classes, most) if record.period else f"({record.n_classes:,} given)",
            named(record.added_features, most) if record.period else f"({record.n_selected:,} selected)",
        )
        for record in records
    ]
    headers = ["period", "source", "rows", "unknown", "new classes", "added columns"]
    say_table(headers, rows, right=["period", "rows", "unknown"])
    warnings = []
    for step, finding in kb.open_findings:
        origin = f"Step {step.step}" if step.kind == "edit" else f"Period {step.period}"
        warnings.append(f"{origin}: {finding.worded(this_run().kb, kb.records[step.period].source)}")
    if warnings:
        for line in _latest("Warnings", warnings, 5, everything):
            say(line)
    if change := undoable(kb):
        say()
        say(f"Undo would take back {change}.")


def log(kb: KnowledgeBase) -> Result:
    kept, rows, steps = sorted(state.kb.step for state in kb.earlier), list[tuple[str, ...]](), []
    for step in kb.log:
        rows.append((f"{'*' * (step.step in kept)} {step.step}", step.time or "", step.kind, step.text))
        rows += [("", "", "", f"  {finding.message}") for finding in effects(kb, step)]
        steps.append(
            asdict(step) | {"findings": finding_documents(kb.findings_of(step) if step.kind == "edit" else [])}
        )
    say_table(["step", "time", "kind", "what"], rows, right=["step"])
    legend = "* undo --to STEP returns to the state just after such a step, and takes back all later ones."
    say(legend if kept else "No earlier state is kept.")
    return {"steps": steps, "undo_to": kept}
