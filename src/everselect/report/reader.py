"""Who reads a page: what may be shown to them, and what they would type."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Protocol

from markupsafe import Markup

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.reasons import ClassReason
from everselect.knowledge.records import Step
from everselect.learning.columns.curve import CurvePoint
from everselect.report.text import prose
from everselect.wording import counted, listing, percent, sureness

_TOPICS = {
    "new_class": "A new class",
    "doubt": "A group may be a new class",
    "swap": "Columns were swapped",
    "drift": "A class has moved",
    "sensor": "A sensor may be broken",
    "schema": "On the table's columns or values",
    "labels": "On the labels",
}
_SHEET = "ask.csv"
_POINT = 0.01

Commands = list[tuple[str, str]]
"""Each with its purpose first."""


class Learned(Protocol):
    """What most plots read of a fitted `ContinualFeatureSelector`. A `Reader` has it too."""

    @property
    def knowledge_(self) -> KnowledgeBase: ...


class Fitted(Learned, Protocol):
    def curve(self, n: int | None = None) -> list[CurvePoint]: ...


@dataclass(frozen=True)
class Reader:
    """They have a shell if there is a `kb_path`, and else a selector; after a `trial`, nothing is left to act on.

    Any stored sentence may quote the table. So without `rows` none is shown, and the page words its own from names.
    """

    kb: KnowledgeBase
    rows: bool = True
    kb_path: str | None = None
    trial: bool = False

    @property
    def knowledge_(self) -> KnowledgeBase:
        return self.kb

    def message(self, finding: Finding) -> Markup:
        if self.rows:
            return prose(finding.message, flags=self.trial or self.kb_path is not None)
        topic = _TOPICS.get(finding.kind, "On the selection")
        odds = "" if finding.confidence is None else f" ({sureness(finding.confidence)})"
        concerned = (("Classes", finding.classes), ("Columns", finding.columns))
        return prose(f"{topic}{odds}." + "".join(f" {noun}: {listing(names)}." for noun, names in concerned if names))

    def deed(self, step: Step) -> Markup:
        """Say what a step was. An edit's text starts with its verb."""
        if step.kind != "edit":
            return prose(self.kb.records[step.period].headline)
        return prose(step.text if self.rows else step.text.split()[0])

    def advice(self, finding: Finding, table: str | None) -> Commands:
        return self.commands(finding.advice, table) if self.rows else []

    def commands(self, advice: Iterable[Advice], table: str | None = None) -> Commands:
        """Word the advice, and explain any placeholder."""
        commands = []
        for item in () if self.trial else advice:
            if item.action == "partial_fit" and not (self.kb_path and table):
                item = replace(item, purpose=f"{item.purpose}, with that batch as {'TABLE' if self.kb_path else 'X'}")
            commands.append((item.purpose, item.worded(self.kb_path, table)))
        return commands

    def warning_commands(self) -> Commands:
        if self.kb_path is None and not self.trial:
            return [("To read them in full", "[finding.text for finding in selector.standing_findings_]")]
        return self.commands([Advice("To read them in full, with the commands that settle them", "show")])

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

    def saved_commands(self) -> Commands:
        """The page's script puts the file's name in place of SHEET, or the answers in place of LABELS."""
        if self.kb_path is None:
            return [("Saved as a sheet among your downloads. To learn from these answers", "selector.label(LABELS)")]
        purpose = "Saved among your downloads. Move the file into the folder where this report was made, and run"
        return self.commands([Advice(purpose, "label", ("SHEET",))])

    def budget_commands(self, curve: Sequence[CurvePoint]) -> Commands:
        """Offer the fewest columns that the curve puts within a point of the best among the selected."""
        selected = [point for point in curve if point.selected]
        if not selected:
            return []
        best, n_kept = max(point.recall for point in selected), sum(feature.kept for feature in self.kb.features)
        sizes = accumulate(len(point.columns) for point in selected)
        near = ((n, p) for n, p in zip(sizes, selected, strict=True) if p.recall >= best - _POINT and n >= n_kept)
        n, point = next(near, (len(self.kb.features), selected[-1]))
        by_bundle = any(len(point.columns) > 1 for point in curve)
        limit = f"To spend at most {point.cost:g}" if by_bundle else f"To allow at most {counted(n, 'column')}"
        recalls = f" (a mean recall of {percent(point.recall)}, against {percent(selected[-1].recall)} now)"
        options: dict[str, Any] = {"max_cost": point.cost} if by_bundle else {"max_features": n}
        return self.commands([Advice(limit + (", as now" if point is selected[-1] else recalls), "set", (), options)])

    def undo_commands(self, step: Step) -> Commands:
        if all(state.kb.step != step.step - 1 for state in self.kb.earlier):
            return []
        later = [other.step for other in self.kb.log[step.step + 1 :]]
        others = "" if not later else f", step {later[0]}" if len(later) == 1 else f", steps {later[0]} to {later[-1]}"
        purpose = f"To take back this step{others} and any made since this report"
        return self.commands([Advice(purpose, "undo", options={"to": step.step - 1})])
