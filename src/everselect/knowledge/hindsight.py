"""The past in today's terms.

A stored finding never changes. From its topic, ids and facts it is told again with today's names, with advice that
works today, and with the mark `settled`.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from everselect.knowledge.classes import UNKNOWN, Classes, Name
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.records import Drift, Move, PeriodRecord, Step
from everselect.knowledge.schema import Schema
from everselect.knowledge.sentences import COLUMN_FACTS, TOPICS, worded
from everselect.wording import in_sd, reading

_MOST_TOLD = 3


@dataclass(frozen=True)
class Hindsight:
    """What has happened since. `undo` can return to the `reachable` steps."""

    schema: Schema
    classes: Classes
    selected: Collection[str]
    records: Sequence[PeriodRecord]
    log: Sequence[Step]
    reachable: Collection[int]

    def record(self, record: PeriodRecord) -> PeriodRecord:
        period, rows = record.period, Counter[int]()
        for id, n_rows in record.class_rows:
            rows[int(self.classes.successors[id])] += n_rows
        del rows[UNKNOWN]
        measured = (item for item in record.drift if item.class_id in self.classes)
        drift = {item.class_id: item for item in measured if (period, item.class_id) not in self._withdrawn}
        step = self._steps.get(period, len(self.log))
        return replace(
            record,
            new_classes=[self.classes[id].name for id in self.classes.born_in(period)],
            class_rows=sorted(rows.items()),
            added_features=self._names(record.added_features, period),
            dropped_features=self._names(record.dropped_features, period),
            settled_columns=self._names(record.settled_columns, period),
            findings=[self.finding(finding, period, step) for finding in self._with_moves(record, drift)],
            drift=list(drift.values()),
        )

    def finding(self, finding: Finding, period: int, step: int) -> Finding:
        # A class that was gone by the end of its step has no id, and nor have those of edits in old files.
        has_ids = len(finding.classes) == len(finding.class_ids)
        ids = dict(zip(finding.classes, finding.class_ids, strict=True)) if has_ids else {}
        columns = self._names(finding.columns, period)
        heirs = {name: heir for name, id in ids.items() for heir in self.classes.current_names([id])}
        renamed = dict(zip(finding.columns, columns, strict=True))
        today = replace(
            finding,
            message=self._message(finding, ids, columns, period),
            classes=self.classes.current_names(finding.class_ids) or finding.classes,
            columns=columns,
            advice=[item.renamed(heirs if item.action == "merge" else renamed) for item in finding.advice],
        )
        settled = finding.settled if finding.news else self._is_settled(today, period, step)
        return replace(today, advice=list(self._still_possible(today.advice, step)), settled=settled)

    def _message(self, finding: Finding, ids: dict[Name, int], columns: list[str], period: int) -> str:
        """A merged class keeps its last name here, since what was said of it need not hold for its heir."""
        names, facts = self.classes.last_names, finding.facts
        classes = [names.get(ids.get(name, UNKNOWN), name) for name in finding.classes]
        facts = facts | {key: self._names(facts[key], period) for key in COLUMN_FACTS & facts.keys()}
        facts |= {"nearest": names.get(facts["nearest_id"])} if "nearest_id" in facts else {}
        is_stale = (classes, columns, facts) != (finding.classes, finding.columns, finding.facts)
        is_stale &= finding.topic in TOPICS
        return worded(finding.topic, classes, columns, facts) if is_stale else finding.message

    @cached_property
    def _steps(self) -> dict[int, int]:
        return {step.period: step.step for step in self.log if step.kind != "edit"}

    @cached_property
    def _withdrawn(self) -> set[tuple[int, int]]:
        return {pair for step in self.log for pair in step.withdrawn}

    def _with_moves(self, record: PeriodRecord, drift: dict[int, Drift]) -> Iterator[Finding]:
        """A move's finding goes with its measure. Files of format 2 have only the words."""
        for finding in record.findings:
            if finding.kind != "drift" or not finding.class_ids:
                yield finding
            elif measure := next((drift[id] for id in finding.class_ids if id in drift), None):
                name = self.classes[measure.class_id].name
                yield replace(finding, message=_worded(name, measure, self.schema.names)) if measure.moves else finding

    def _is_settled(self, finding: Finding, period: int, step: int) -> bool:
        columns, actions = set(finding.columns), [item.action for item in finding.advice]
        if "merge" in actions:
            return sum(self.classes.find(name) is not None for name in finding.classes) < 2
        if finding.kind == "selection":
            cap_changed = any(
                {"max_features", "max_cost"} & later.earlier_arguments.keys() for later in self.log[step + 1 :]
            )
            return cap_changed or ("prune" in actions and not columns <= set(self.selected))
        dealt_with = {column.name for column in self.schema.columns if column.kind == "retired"}
        for later in self.records[period + 1 :]:
            dealt_with.update(self._names(later.settled_columns, later.period))
        if any("add" in item.options for item in finding.advice):  # They may have turned out to be new names, too.
            dealt_with.update(self.schema.names)
        return bool(columns) and columns <= dealt_with

    def _still_possible(self, advice: list[Advice], step: int) -> Iterator[Advice]:
        for item in advice:
            if item.action == "undo":  # Without its step, it would take back whatever came last.
                if step - 1 in self.reachable:
                    yield Advice(f"{item.purpose} (this takes back any later step too)", "undo", (), {"to": step - 1})
            elif item.action != "merge" or sum(self.classes.find(name) is not None for name in item.arguments) > 1:
                yield item

    def _names(self, names: Sequence[str], period: int) -> list[str]:
        return [self.schema.current_name(name, period) for name in names]


def ends(move: Move) -> tuple[str, str, str]:
    """Spell where a move began, where it ended and its length, down to the second digit of that."""
    change = move.after - move.before
    digits = 1 - int(np.floor(np.log10(abs(change) or 1)))
    before, after = round(move.before, digits), round(move.after, digits)
    return reading(before, 15), reading(after, 15), "+" * (change > 0) + reading(round(after - before, digits), 15)


def _worded(name: Name, drift: Drift, columns: Sequence[str]) -> str:
    """Word a reported move. `columns` are the names by id."""
    parts = [
        "{!r} from {} to {}, by {} ({})".format(columns[move.column_id], *ends(move), in_sd(move.size))
        for move in drift.moves[:_MOST_TOLD]
    ]
    lesser = [columns[move.column_id] for move in drift.moves[_MOST_TOLD:]]
    return worded("drift", [name], [], {"since": drift.since or None, "moves": "; ".join(parts), "lesser": lesser})
