"""What waits for a person: the warnings that stand, and the classes that moved."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from markupsafe import Markup

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.records import Step
from everselect.report.reader import Commands, Reader
from everselect.wording import named


class Notice(NamedTuple):
    """A warning, a doubt or a class that moved. A `recent` one came with the last update or since."""

    kind: str
    origin: str
    message: Markup
    commands: Commands
    recent: bool


def notices(reader: Reader) -> list[Notice]:
    """Return the warnings that stand, the latest first, and recent drift and doubts. One that recurs is told once."""
    kb, alike = reader.kb, dict[object, list[tuple[Step, Finding]]]()
    for step, finding in reversed(kb.open_findings):
        key = (finding.kind, *finding.columns, *(item.action for item in finding.advice))
        alike.setdefault(key if finding.columns and finding.advice else finding.message, []).append((step, finding))
    recent = [step for step in kb.log[kb.last_update :] if step.kind != "edit"]
    news = [[(step, f)] for step in recent[::-1] for f in kb.findings_of(step) if f.kind in ("drift", "doubt")]
    news.sort(key=lambda group: -(group[0][1].confidence or 0))
    return [notice for group in (*alike.values(), *news) if (notice := _notice(reader, group))]


def _notice(reader: Reader, group: list[tuple[Step, Finding]]) -> Notice | None:
    kb, (step, finding) = reader.kb, group[0]
    if any(item.action == "merge" and len(_classes_now(kb, item.arguments)) < 2 for item in finding.advice):
        return None
    source = kb.records[step.period].source
    origin = {"fit": "First fit", "period": f"Period {step.period}", "edit": f"Edit, step {step.step}"}[step.kind]
    if source and step.kind != "edit":
        origin += f", {source}"
    if earlier := sorted({other.period for other, _ in group} - {step.period}, reverse=True):
        origin += f" · also in period{'s' * (len(earlier) > 1)} {named(earlier, 5)}"

    commands = reader.commands(_advice_now(kb, step, finding), None if source == "standard input" else source)
    return Notice(finding.kind, origin, reader.message(finding), commands, step.step >= kb.last_update)


def _advice_now(kb: KnowledgeBase, step: Step, finding: Finding) -> Iterator[Advice]:
    """Advice was given for the state of its time. Say what does the same today, if anything does."""
    for item in finding.advice:
        if item.action == "merge":
            yield replace(item, arguments=_classes_now(kb, item.arguments))
        elif item.action == "partial_fit" and step.step < kb.step:
            yield replace(item, purpose=f"{item.purpose} (its rows then count twice)")
        else:
            yield item


def _classes_now(kb: KnowledgeBase, names: tuple[Name, ...]) -> tuple[Name, ...]:
    heirs = {name: c.name for c in kb.classes.items for was in c.lineage for name in (was.name, *was.former_names)}
    heirs |= {item.name: item.name for item in kb.classes.items}
    return tuple(dict.fromkeys(heirs[name] for name in names if name in heirs))
