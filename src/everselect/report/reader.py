"""Who reads a page: what may be shown to them, and what they would type."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from markupsafe import Markup

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.reasons import ClassReason
from everselect.knowledge.undo import undoable
from everselect.report.text import prose, without_values
from everselect.wording import listing

_KINDS_WITH_READINGS = ("sensor", "drift", "schema")
_SHEET = "ask.csv"

Commands = list[tuple[str, str]]
"""Each with its purpose first."""


@dataclass(frozen=True)
class Reader:
    """They have a shell if there is a `kb_path`, and else a selector; after a `trial`, nothing is left to act on."""

    kb: KnowledgeBase
    rows: bool = True
    kb_path: str | None = None
    trial: bool = False

    def message(self, finding: Finding) -> Markup:
        text = finding.message
        if not self.rows:
            text = without_values(text, self._quoted_names, numbers=finding.kind in _KINDS_WITH_READINGS)
        return prose(text, flags=self.trial or self.kb_path is not None)

    def commands(self, advice: Iterable[Advice], table: str | None = None) -> Commands:
        """Word the advice, and explain any placeholder."""
        commands = []
        for item in () if self.trial else advice:
            if item.action == "partial_fit" and not (self.kb_path and table):
                item = replace(item, purpose=f"{item.purpose}, with that batch as {'TABLE' if self.kb_path else 'X'}")
            commands.append((item.purpose, item.worded(self.kb_path, table)))
        return commands

    def class_commands(self, reason: ClassReason) -> Commands:
        advice = [Advice("To call it by the name that you put in place of NAME", "rename", (reason.name, "NAME"))]
        if reason.nearest is not None:
            advice.append(Advice("If it is part of its nearest class", "merge", (reason.nearest, reason.name)))
            advice.append(Advice("If it is no class", "reject", (reason.name,)))
        return self.commands(advice)

    def label_commands(self) -> Commands:
        if self.kb_path is None and not self.trial:
            return [
                ("List them, with all their values", "queries = selector.suggest()"),
                ("Answer, with the true class in place of NAME", "selector.label({queries[0].row: 'NAME'})"),
            ]
        write = Advice("Write them to a sheet, with all their values", "suggest", options={"output": _SHEET})
        return self.commands([write, Advice("Fill in its label column, and then", "label", (_SHEET,))])

    def prune_commands(self) -> Commands:
        return self.commands([Advice("To drop the columns that no class needs any more", "prune")])

    def undo_commands(self) -> Commands:
        change = undoable(self.kb)
        return self.commands([Advice(f"To take back {change}", "undo")] if change else [])

    @cached_property
    def _quoted_names(self) -> set[str]:
        """Every name that a column or a class has had, as messages quote it."""
        classes, columns = self.kb.classes, self.kb.schema.columns
        lineages = [*classes.rejected, *(former for item in classes.items for former in item.lineage)]
        findings = [f for holders in (self.kb.records, self.kb.log) for holder in holders for f in holder.findings]
        names = [
            *(name for column in columns for name in (column.name, *dict(column.former_names))),
            *(name for item in lineages for name in (item.name, *item.former_names)),
            *(name for finding in findings for name in (*finding.columns, *finding.classes)),
        ]
        return {quoted for name in names for quoted in (repr(name), listing([name]))}
