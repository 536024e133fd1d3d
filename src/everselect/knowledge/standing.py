"""Old findings in today's terms: under the columns' current names, and marked if they have been dealt with."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.records import PeriodRecord, Step
from everselect.knowledge.schema import Schema


@dataclass(frozen=True)
class Hindsight:
    """What has happened to the columns since."""

    schema: Schema
    selected: Collection[str]
    records: Sequence[PeriodRecord]
    log: Sequence[Step]

    def record(self, record: PeriodRecord) -> PeriodRecord:
        period = record.period
        step = next((s.step for s in self.log if s.period == period), len(self.log)) if record.warnings else 0
        return replace(
            record,
            added_features=self._names(record.added_features, period),
            settled_columns=self._names(record.settled_columns, period),
            findings=[self.finding(finding, period, step) for finding in record.findings],
        )

    def finding(self, finding: Finding, period: int, step: int) -> Finding:
        advice = [self._advice(item, period) for item in finding.advice]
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

    def _advice(self, advice: Advice, period: int) -> Advice:
        if advice.action == "retire":
            return replace(advice, arguments=tuple(self._names(list(map(str, advice.arguments)), period)))
        if isinstance(accepted := advice.options.get("accept"), list):
            return replace(advice, options=advice.options | {"accept": self._names(accepted, period)})
        return advice

    def _names(self, names: Sequence[str], period: int) -> list[str]:
        return [self.schema.current_name(name, period) for name in names]
