"""A table that comes again: it is skipped, unless it comes with the answer to a warning that it drew."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from everselect.cli.inputs import Move
    from everselect.io.tables import Table
    from everselect.knowledge.base import KnowledgeBase
    from everselect.knowledge.records import PeriodRecord
    from everselect.selector import ContinualFeatureSelector


class Repeated(Exception):
    """Ends a period, which then changes nothing, because an earlier one had its table."""

    def __init__(self, record: PeriodRecord) -> None:
        self.record = record


def repeat_check(selector: ContinualFeatureSelector, table: Table, move: Move) -> Callable[[], None]:
    """Return a call that raises `Repeated`. After a pass over the table, it costs no other."""
    from everselect.cli.inputs import fingerprint

    def check() -> None:
        if same := _applied_before(selector.knowledge_, table, fingerprint(table, move)):
            raise Repeated(same)

    return check


def check_ahead(
    check: Callable[[], None],
    selector: ContinualFeatureSelector,
    table: Table,
    columns: Collection[str],
    labelled: bool,
) -> list[str]:
    """Let a repeated table through if it answers a warning, and say so."""
    try:
        check()
    except Repeated as repeat:
        if not _answers_a_warning(repeat.record, columns):
            raise
        return [f"Applying {table.name} again: {_make_way(selector, repeat.record.period, labelled)}."]
    return []


def _applied_before(kb: KnowledgeBase, table: Table, fingerprint: str) -> PeriodRecord | None:
    """Return the last period that had this table. One from a file of format 1 has a digest of another kind."""
    from everselect.io.tables.fingerprint import row_count

    known, n_rows = {fingerprint}, row_count(fingerprint)
    if any(record.fingerprint and record.digest is None and record.n_rows == n_rows for record in kb.records):
        known.add(table.format_1_fingerprint())
    return next((record for record in kb.history[::-1] if record.fingerprint in known), None)


def _answers_a_warning(record: PeriodRecord, columns: Collection[str]) -> bool:
    """Whether accepting or adding these columns deals with a warning of that period which still stands."""
    return any(not (f.news or f.settled) and not set(columns).isdisjoint(f.columns) for f in record.findings)


def _make_way(selector: ContinualFeatureSelector, period: int, labelled: bool) -> str:
    """Take the earlier period back, if nothing but it would be lost, and say what becomes of it."""
    from everselect.knowledge.rows import Source

    kb = selector.knowledge_
    is_last = (kb.log[-1].kind, kb.log[-1].period) == ("period", period)
    had_labels = ((kb.sample.periods == period) & (kb.sample.sources == Source.GIVEN)).any()
    if is_last and (labelled or not had_labels) and any(state.kb.step == kb.step - 1 for state in kb.earlier):
        selector.undo(to=kb.step - 1)
        return f"it takes the place of period {period}"
    return f"period {period} stays, so its rows count twice"
