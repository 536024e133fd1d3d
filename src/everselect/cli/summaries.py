"""The state of a knowledge base and the news of a period, in words and as JSON."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from everselect.cli.console import Result, say, say_table, this_run, warn
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.reasons import ClassReason, class_reasons
from everselect.knowledge.records import PeriodRecord
from everselect.wording import counted, in_flags, listing, named, percent, sureness

if TYPE_CHECKING:
    from everselect.learning.columns.estimate import ClassRecall


def overview(kb: KnowledgeBase) -> dict[str, Any]:
    """Return what the JSON of every command says about the knowledge base."""
    keys = "id", "name", "discovered", "period", "size", "former_names", "merged", "confidence"
    classes = [{key: item[key] for key in keys} for item in map(asdict, kb.classes.items)]
    return {"selected": kb.selected_names, "classes": classes}


def say_recalls(classes: Sequence["ClassRecall"]) -> None:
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
    news = (finding for finding in record.findings if finding.kind not in told)
    yield from _news_lines(news, record.added_features, record.dropped_features)
    if not (record.new_classes or record.added_features):
        yield "  No new class, and no column added."
    if record.n_pending:
        yield f"  {pending(kb)}"


def _news_lines(findings: Iterable[Finding], added: Sequence[str], dropped: Sequence[str]) -> Iterator[str]:
    yield from (f"  {in_flags(finding.message)}" for finding in findings if finding.news)
    if dropped:
        yield f"  Dropped from the selection: {named(dropped)}"
    if added:
        yield f"  Added to the selection: {named(added)}"


def pending(kb: KnowledgeBase) -> str:
    return f"Pending: {counted(kb.pool.n_rows, 'unknown row')} in no class yet."


def warn_of(findings: Iterable[Finding], table: str | None = None) -> None:
    """Print the findings that are warnings, with their advice as commands."""
    for finding in findings:
        if not finding.news:
            warn(f"{table}: " * bool(table) + finding.worded(this_run().kb, table))


def finding_documents(findings: Iterable[Finding], table: str | None = None) -> list[dict[str, Any]]:
    return [
        {
            **{key: getattr(finding, key) for key in ("kind", "classes", "columns", "news", "settled", "confidence")},
            "text": finding.worded(this_run().kb, table),
            "advice": [{"purpose": a.purpose, "command": a.worded(this_run().kb, table)} for a in finding.advice],
        }
        for finding in findings
    ]


def period_documents(records: Iterable[PeriodRecord]) -> list[dict[str, Any]]:
    documents = [asdict(record) | {"findings": finding_documents(record.findings, record.source)} for record in records]
    return [own | {"warnings": [f["text"] for f in own["findings"] if not f["news"]]} for own in documents]


def conclude(kb: KnowledgeBase, lines: Iterable[str], result: Result) -> Result:
    """End a command that changes the knowledge base. Say its `lines`, and complete its `result`."""
    for line in lines:
        say(line)
    listed = f": {named(kb.selected_names)}" if kb.selected else "."
    say(f"Selected {len(kb.selected):,} of {counted(kb.schema.n_candidates, 'column')}{listed}")
    if this_run().dry_run:
        say("This was a dry run, so nothing was written.")
    return {"dry_run": this_run().dry_run, **result, **overview(kb)}


def conclude_edit(before: KnowledgeBase | None, after: KnowledgeBase, said: str | None, *more: str) -> Result:
    """Tell what the steps since `before` did. `said` stands in for their own words, and `more` lines follow."""
    steps = after.log[len(before.log) if before else 0 :]
    change = None if after is before else said or ", then ".join(step.text for step in steps)
    findings = [finding for step in steps for finding in after.findings_of(step)]
    warn_of(findings)
    earlier = before or after
    added = [after.schema.names[j] for j in after.selected if j not in earlier.selected]
    dropped = [earlier.schema.names[j] for j in earlier.selected if j not in after.selected]
    headline = f"{'Would be done' if this_run().dry_run else 'Done'}: {change}." if change else said
    lines = [headline or "Nothing has changed.", *_news_lines(findings, added, dropped), *more]
    result = {"change": change, "added_features": added, "dropped_features": dropped}
    return conclude(after, lines, result | {"findings": finding_documents(findings)})
