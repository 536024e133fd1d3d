"""What waits for a person: warnings, doubts, swaps and the classes that moved."""

from __future__ import annotations

from typing import NamedTuple

from markupsafe import Markup

from everselect.knowledge.doubts import open_doubts
from everselect.knowledge.findings import Finding
from everselect.knowledge.records import Step
from everselect.report.reader import Commands, Reader
from everselect.wording import named


class Notice(NamedTuple):
    """A warning, a doubt, a swap or a class that moved. A `recent` one came with the last update or since.

    `doubt` is a doubt's number, and else 0.
    """

    kind: str
    origin: str
    message: Markup
    commands: Commands
    recent: bool
    doubt: int


def notices(reader: Reader) -> list[Notice]:
    """Return the warnings that stand, the latest first and each once; then open doubts, recent swaps and moves."""
    kb, alike = reader.kb, dict[object, list[tuple[Step, Finding]]]()
    for step, finding in reversed(kb.open_findings):
        key = (finding.kind, *finding.columns, *(item.action for item in finding.advice))
        alike.setdefault(key if finding.columns and finding.advice else finding.message, []).append((step, finding))
    updates = [step for step in kb.log if step.kind != "edit"]
    doubts = [[(updates[doubt.period], doubt.finding)] for doubt in open_doubts(kb)]
    recent = kb.log[kb.last_update :][::-1]
    news = [[(step, f)] for step in recent for f in kb.findings_of(step) if f.kind in ("swap", "drift")]
    return [_notice(reader, group) for group in (*alike.values(), *doubts, *news)]


def _notice(reader: Reader, group: list[tuple[Step, Finding]]) -> Notice:
    kb, (step, finding) = reader.kb, group[0]
    source = kb.records[step.period].source
    origin = {"fit": "First fit", "period": f"Period {step.period}", "edit": f"Edit, step {step.step}"}[step.kind]
    if source and step.kind != "edit":
        origin += f", {source}"
    if earlier := sorted({other.period for other, _ in group} - {step.period}, reverse=True):
        origin += f" · also in period{'s' * (len(earlier) > 1)} {named(earlier, 5)}"

    commands = reader.advice(finding, None if source == "standard input" else source)
    return Notice(finding.kind, origin, reader.message(finding), commands, step.step >= kb.last_update, finding.doubt)
