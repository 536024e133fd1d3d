"""What the periods brought, and what has become of it."""

from typing import NamedTuple

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Class, Name
from everselect.knowledge.records import Drift, Move, PeriodRecord, Step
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
    def overall(self) -> dict[int, Move | Drift]:
        """The shift from its first rows. An older file has only that from its last reported move."""
        return {period: drift.overall or drift for period, drift in self.drift.items()}

    @property
    def farthest(self) -> float:
        return max(move.size for move in self.overall.values())


def courses(kb: KnowledgeBase) -> list[Course]:
    """Return the classes whose drift was measured, the one that went farthest first."""
    by_id = {item.id: Course(item, {}, []) for item in kb.classes.items}
    for record in kb.history:
        moved = {id for finding in record.findings if finding.kind == "drift" for id in finding.class_ids}
        for drift in record.drift:
            by_id[drift.class_id].drift[record.period] = drift
            by_id[drift.class_id].reported.extend([record.period] * (drift.class_id in moved))
    return sorted((course for course in by_id.values() if course.drift), key=lambda c: -c.farthest)


def outcome(kb: KnowledgeBase, record: PeriodRecord) -> str:
    """Say what a period brought at the time, although edits may have taken classes away since."""
    gone = _gone(kb, record)
    n_classes, n_columns = len(kb.records[record.period].new_classes), len(record.added_features)
    classes = counted(n_classes, "new class") if n_classes else "no new class"
    since = f" ({fates(kb, record)})" if gone else ""
    columns = counted(n_columns, "column") if n_columns else "no column"
    if record.dropped_features:
        return f"brought {classes}{since} and swapped in {columns} for {len(record.dropped_features):,}"
    return f"brought {classes}{since} and added {columns}"


def doer(kb: KnowledgeBase, step: Step) -> Step | PeriodRecord:
    """Return what holds a step's findings and its added and dropped columns."""
    return step if step.kind == "edit" else kb.records[step.period]


def fates(kb: KnowledgeBase, record: PeriodRecord) -> str:
    """Count the period's new classes that are classes no more."""
    gone = _gone(kb, record)
    return ", ".join(f"{gone.count(fate):,} since {fate}" for fate in ("rejected", "merged") if fate in gone)


def brought(kb: KnowledgeBase, *records: PeriodRecord) -> list[Name]:
    """Name the classes that remain of those that these periods made, without those of the edits after them."""
    then = {(record.period, name) for record in records for name in kb.records[record.period].new_classes}
    return [c.name for c in kb.classes.items if any((c.period, name) in then for name in (c.name, *c.former_names))]


def origins(kb: KnowledgeBase) -> dict[str, str]:
    """Say of each selected column which step added it."""
    steps = {kb.schema.current_name(n, step.period): step for step in kb.log for n in doer(kb, step).added_features}
    told = {}
    for feature in kb.features:
        step = steps.get(name := kb.schema.names[feature.column])
        if step and step.kind != "edit" and step.period == feature.period:
            told[name] = f"period {step.period}" if step.period else "first fit"
        elif step and step.kind == "edit":
            told[name] = f"step {step.step}, {step.text.split()[0]}"
        else:  # An older file does not say which edit it was.
            told[name] = f"an edit after period {feature.period}"
    return told


def left_behind(kb: KnowledgeBase) -> list[str]:
    """Name the columns that came with a class that is gone, and that tell no other classes apart."""
    idle = (f for f in kb.features if not (f.pairs or f.kept))
    return [kb.schema.names[f.column] for f in idle if _gone(kb, kb.history[f.period])]


def _gone(kb: KnowledgeBase, record: PeriodRecord) -> list[str]:
    born = (id for finding in record.findings if finding.kind == "new_class" for id in finding.class_ids)
    return ["rejected" if kb.classes.successors[id] == UNKNOWN else "merged" for id in born if id not in kb.classes]
