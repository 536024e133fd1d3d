"""Old findings in today's terms: under the current names, marked if they were dealt with, and gone if refuted."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.moves import told
from everselect.knowledge.records import Drift, PeriodRecord, Step
from everselect.knowledge.schema import Schema


@dataclass(frozen=True)
class Hindsight:
    """What has happened since. `undo` can return to the `reachable` steps."""

    schema: Schema
    selected: Collection[str]
    records: Sequence[PeriodRecord]
    log: Sequence[Step]
    reachable: Collection[int]

    def record(self, record: PeriodRecord) -> PeriodRecord:
        """Take a record that is in terms of today's classes already."""
        period = record.period
        step = next((s.step for s in self.log if s.period == period), len(self.log)) if record.warnings else 0
        drift = {item.class_id: item for item in record.drift if (period, item.class_id) not in self._withdrawn}
        return replace(
            record,
            added_features=self._names(record.added_features, period),
            settled_columns=self._names(record.settled_columns, period),
            findings=[self.finding(finding, period, step) for finding in self._with_moves(record, drift)],
            drift=list(drift.values()),
        )

    @cached_property
    def _withdrawn(self) -> set[tuple[int, int]]:
        return {pair for step in self.log for pair in step.withdrawn}

    def _with_moves(self, record: PeriodRecord, drift: dict[int, Drift]) -> Iterator[Finding]:
        """A move is worded afresh from its measure, and goes with it."""
        for finding in record.findings:
            if finding.kind != "drift" or not finding.class_ids:
                yield finding
            elif measures := [drift[id] for id in finding.class_ids if id in drift]:
                if measures[0].moves:  # Older files have only the words.
                    finding = replace(finding, message=told(finding.classes[0], measures[0], self.schema.names))
                yield finding

    def finding(self, finding: Finding, period: int, step: int) -> Finding:
        advice = [
            self._advice(a, period, step) for a in finding.advice if a.action != "undo" or step - 1 in self.reachable
        ]
        finding = replace(finding, columns=self._names(finding.columns, period), advice=advice)
        return replace(finding, settled=finding.settled if finding.news else self._is_settled(finding, period, step))

    def _is_settled(self, finding: Finding, period: int, step: int) -> bool:
        columns = set(finding.columns)
        if finding.kind == "selection":
            cap_changed = any("max_features" in later.earlier_arguments for later in self.log[step + 1 :])
            was_pruned = any(item.action == "prune" for item in finding.advice) and not columns <= set(self.selected)
            return cap_changed or was_pruned
        dealt_with = {column.name for column in self.schema.columns if column.kind == "retired"}
        for later in self.records[period + 1 :]:
            dealt_with.update(self._names(later.settled_columns, later.period))
        if any("add" in item.options for item in finding.advice):  # They may have turned out to be new names, too.
            dealt_with.update(self.schema.names)
        return bool(columns) and columns <= dealt_with

    def _advice(self, advice: Advice, period: int, step: int) -> Advice:
        if advice.action == "undo":  # Without its step, it would take back whatever came last.
            return Advice(f"{advice.purpose} (this takes back any later step too)", "undo", options={"to": step - 1})
        if advice.action == "retire":
            return replace(advice, arguments=tuple(self._names(list(map(str, advice.arguments)), period)))
        if isinstance(accepted := advice.options.get("accept"), list):
            return replace(advice, options=advice.options | {"accept": self._names(accepted, period)})
        return advice

    def _names(self, names: Sequence[str], period: int) -> list[str]:
        return [self.schema.current_name(name, period) for name in names]
