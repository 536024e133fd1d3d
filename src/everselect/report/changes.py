"""What the periods brought, and what has become of it."""

from __future__ import annotations

from typing import NamedTuple

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Class
from everselect.knowledge.records import Drift, PeriodRecord
from everselect.wording import counted


class Course(NamedTuple):
    """A class's drift by period, and the periods in which it was reported to have moved."""

    item: Class
    drift: dict[int, Drift]
    reported: list[int]

    @property
    def last(self) -> int:
        return max(self.drift)

    @property
    def peak(self) -> int:
        return max(self.drift, key=lambda period: self.drift[period].size)


def courses(kb: KnowledgeBase) -> list[Course]:
    """Return the classes whose drift was measured, the one that went farthest first."""
    by_id = {item.id: Course(item, {}, []) for item in kb.classes.items}
    for record in kb.history:
        moved = {id for finding in record.findings if finding.kind == "drift" for id in finding.class_ids}
        for drift in record.drift:
            by_id[drift.class_id].drift[record.period] = drift
            by_id[drift.class_id].reported.extend([record.period] * (drift.class_id in moved))
    return sorted((course for course in by_id.values() if course.drift), key=lambda c: -c.drift[c.peak].size)


def outcome(kb: KnowledgeBase, record: PeriodRecord) -> str:
    """Say what a period brought at the time, although edits may have taken classes away since."""
    gone = _gone(kb, record)
    n_classes, n_columns = len(record.new_classes) + len(gone), len(record.added_features)
    if not (n_classes or n_columns):
        return "brought no new class, and the subset stayed as it was"
    classes = counted(n_classes, "new class") if n_classes else "no new class"
    since = f" ({fates(kb, record)})" if gone else ""
    return f"brought {classes}{since} and added {counted(n_columns, 'column') if n_columns else 'no column'}"


def fates(kb: KnowledgeBase, record: PeriodRecord) -> str:
    """Count the period's new classes that are classes no more."""
    gone = _gone(kb, record)
    return ", ".join(f"{gone.count(fate):,} since {fate}" for fate in ("rejected", "merged") if fate in gone)


def left_behind(kb: KnowledgeBase) -> list[str]:
    """Name the columns that came with a class that is gone, and that tell no other classes apart."""
    idle = (f for f in kb.features if not (f.pairs or f.kept))
    return [kb.schema.names[f.column] for f in idle if _gone(kb, kb.history[f.period])]


def _gone(kb: KnowledgeBase, record: PeriodRecord) -> list[str]:
    born = (id for finding in record.findings if finding.kind == "new_class" for id in finding.class_ids)
    return ["rejected" if kb.classes.successors[id] == UNKNOWN else "merged" for id in born if id not in kb.classes]
