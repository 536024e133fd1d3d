"""Drift: the rows that each known class received, against its stored rows from where it last settled."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.compute import meanwhile
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.records import Drift, Move
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema
from everselect.learning.checks.shifts import LEAST_ROWS, Run, Shift, wander
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample

_LEAST_MOVE = 2.0  # In standard deviations, over the shifted columns together.
_LEAST_SHIFT = 0.5
_BASELINE_ROWS = 30
_FEWEST_ROWS, _MOST_ROWS = 60, 200
_MOST_CELLS = 20_000
_LAST_PERIODS = 6
_MOST_WITNESSES = 6
_MOST_VISITS = 2  # A class that has been reported at a place so often goes there as a matter of course.
_SAME_PLACE = 1.5  # In standard deviations, in each shifted column.
_NEARER = 0.7  # An earlier place must also be nearer than the baseline, by this factor.


class _Course(NamedTuple):
    """A class's first rows, its baseline from period `since`, its new rows, and their shift from the baseline."""

    id: int
    since: int
    first: Run
    old: Run
    new: Run
    shift: Shift


class _Runs:
    """Describes subsets of some rows by a bounded sample, on the given `axes` of a schema."""

    def __init__(self, schema: Schema, axes: Integers, rows: Rows) -> None:
        self.schema, self.axes, self.rows = schema, axes, rows
        self._most = int(np.clip(_MOST_CELLS // len(axes), _FEWEST_ROWS, _MOST_ROWS))

    def among(self, mask: Mask) -> Run:
        rows, which = self.rows, np.flatnonzero(mask)
        which = which[np.argsort(rows.priorities[which], kind="stable")[: self._most]]
        which = which[np.lexsort((which, rows.positions[which], rows.periods[which]))]
        return Run.of(self.schema.encode(rows.values[which], keep_missing=True)[:, self.axes])


def start_measuring_drift(period: Period, kb: KnowledgeBase, sample: BatchSample) -> Callable[[], list[Drift]]:
    """Measure on a thread, beside the later steps. Call the result to get the measures, and have the moves reported."""
    place, wait = len(period.findings), meanwhile(lambda: _measure_classes(kb, sample))

    def finish() -> list[Drift]:
        measures = wait()
        moved = sorted((drift for drift in measures if drift.moves), key=lambda drift: -drift.size)
        for at, drift in enumerate(moved, place):
            name, columns = kb.classes[drift.class_id].name, [kb.schema.names[move.column_id] for move in drift.moves]
            period.findings.insert(at, Finding("drift", "", [name], columns))  # `history` words it from its measure.
        return measures

    return finish


def _measure_classes(kb: KnowledgeBase, sample: BatchSample) -> list[Drift]:
    """`kb` does not hold the period's rows yet."""
    rows, stored, reported, in_batch = sample.rows, kb.sample, _reported(kb), sample.in_batch
    schema = kb.schema.without([j for j in kb.schema.read if kb.schema.columns[j].kind == "category"])
    # A column with one value in the whole batch, such as a month, says nothing about any one class.
    low, high = (extreme.reduce(rows.values, initial=np.nan, where=in_batch[:, None]) for extreme in (np.fmin, np.fmax))
    if not len(axes := np.flatnonzero(schema.numeric & (high > low)[schema.source])):
        return []
    known, arrived, courses = _Runs(schema, axes, stored), _Runs(schema, axes, rows), []
    for id in np.unique(stored.labels).tolist():
        own = (rows.labels == id) & in_batch
        own &= rows.priorities * sample.weights.max(where=own, initial=0) <= 1  # Odd rows were sampled more often.
        since = max(reported[id], default=0)
        baseline = _earliest(stored, (stored.labels == id) & (stored.periods >= since))
        if min(own.sum(), baseline.sum()) >= LEAST_ROWS:
            old, new = known.among(baseline), arrived.among(own)
            if not np.isnan((shift := Shift.between(old, new)).sizes).all():
                first = known.among(_earliest(stored, stored.labels == id)) if since else old
                courses.append(_Course(id, since, first, old, new, shift))

    n_tests = len(courses) * len(axes)
    usual: Floats | float = 0
    # Most periods end here, before the cost of learning how batches vary.
    if any(len(_shifted(course, usual, n_tests)) for course in courses):
        largest = sorted(courses, key=lambda course: -course.new.sizes.max())[:_MOST_WITNESSES]
        usual = wander([_last_steps(known, course) for course in largest])
    return [_measure(known, course, _shifted(course, usual, n_tests), reported[course.id]) for course in courses]


def _reported(kb: KnowledgeBase) -> dict[int, dict[int, tuple[Move, ...]]]:
    """Return by class id and period the moves that were reported, and that no label has refuted."""
    withdrawn = {pair for step in kb.log for pair in step.withdrawn}
    reported: dict[int, dict[int, tuple[Move, ...]]] = defaultdict(dict)
    for record in kb.records:
        for id in (id for finding in record.findings if finding.kind == "drift" for id in finding.class_ids):
            if (record.period, id) not in withdrawn:
                reported[id][record.period] = next((d.moves for d in record.drift if d.class_id == id), ())
    return reported


def _earliest(rows: Rows, among: Mask) -> Mask:
    """Keep the first periods, as many as it takes to have enough rows."""
    periods = np.sort(rows.periods[among])[:_BASELINE_ROWS]
    return among & (rows.periods <= int(periods.max(initial=0)))


def _last_steps(known: _Runs, course: _Course) -> list[Shift]:
    stored, own = known.rows, known.rows.labels == course.id
    periods, sizes = np.unique(stored.periods[own], return_counts=True)
    runs = [known.among(own & (stored.periods == p)) for p in periods[sizes >= LEAST_ROWS][-_LAST_PERIODS:]]
    return [Shift.between(*pair) for pair in pairwise([*(runs or [course.old]), course.new])]


def _shifted(course: _Course, usual: Floats | float, n_tests: int) -> Integers:
    """Return the axes whose shifts count, the largest first, if together they make a move. Otherwise none."""
    sizes = np.abs(course.shift.sizes)
    axes = np.flatnonzero(sizes >= _LEAST_SHIFT)
    if len(axes):
        axes = axes[course.shift.beyond_chance(usual, n_tests)[axes]]
    return axes[np.argsort(-sizes[axes], kind="stable")] if np.linalg.norm(sizes[axes]) >= _LEAST_MOVE else axes[:0]


def _measure(known: _Runs, course: _Course, axes: Integers, reported: dict[int, tuple[Move, ...]]) -> Drift:
    def move(axis: int, start: Run, shift: Shift) -> Move:
        column = known.schema.columns[j := int(known.schema.source[known.axes[axis]])]
        # A column that has been constant has no scale yet.
        before, after = (float(column.low + run.means[axis] * (column.span or 1)) for run in (start, course.new))
        return Move(j, before, after, round(float(abs(shift.sizes[axis])), 2))

    def farthest(start: Run, shift: Shift) -> Move | None:
        return None if np.isnan(shift.sizes).all() else move(int(np.nanargmax(np.abs(shift.sizes))), start, shift)

    moves = tuple(move(axis, course.old, course.shift) for axis in axes)
    whole = Shift.between(course.first, course.new) if course.since else course.shift
    if moves and _visits(moves, [move(axis, course.first, whole).before for axis in axes], reported) >= _MOST_VISITS:
        moves = ()
    latest = moves[0] if moves else farthest(course.old, course.shift)
    assert latest is not None
    overall = farthest(course.first, whole) if course.since else latest
    return Drift(course.id, latest.column_id, latest.size, course.since, moves, overall)


def _visits(moves: Sequence[Move], start: Sequence[float], reported: dict[int, tuple[Move, ...]]) -> int:
    """Count the earlier reports that left the class about where these moves end. It began at `start`."""
    place = {move.column_id: mean for move, mean in zip(moves, start, strict=True)}
    length, n_visits = np.linalg.norm([move.size for move in moves]), 0
    for earlier in reported.values():
        place |= {move.column_id: move.after for move in earlier}
        gaps = np.array([m.size * (m.after - place[m.column_id]) / (m.after - m.before) for m in moves])
        n_visits += bool(np.abs(gaps).max() < _SAME_PLACE and np.linalg.norm(gaps) < _NEARER * length)
    return n_visits
