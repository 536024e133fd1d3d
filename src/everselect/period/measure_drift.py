"""Drift: the rows that each known class received, against its stored rows from where it last settled."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.records import Drift
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema
from everselect.period.context import Period
from everselect.period.identify import Identified
from everselect.quality.shifts import LEAST_ROWS, Run, Shift, wander
from everselect.wording import listing, named

_LEAST_MOVE = 2.0  # In standard deviations, over the shifted columns together.
_LEAST_SHIFT = 0.5
_BASELINE_ROWS = 30
_FEWEST_ROWS, _MOST_ROWS = 60, 200
_MOST_CELLS = 20_000
_LAST_PERIODS = 6
_MOST_WITNESSES = 6
_SAME_WAY = 0.7  # A cosine.
_MOST_TOLD = 3


class _Course(NamedTuple):
    """A class's baseline, its rows of this period, and the shift from one to the other."""

    id: int
    old: Run
    new: Run
    shift: Shift


class _Runs:
    """Describes subsets of some rows, in their number columns and by a bounded sample."""

    def __init__(self, schema: Schema, rows: Rows) -> None:
        numbers = schema.without([j for j in schema.read if schema.columns[j].kind != "number"])
        self.rows, self._points = rows, numbers.encode(rows.values, keep_missing=True)[:, : numbers.numeric.sum()]
        self._most = int(np.clip(_MOST_CELLS // max(1, self._points.shape[1]), _FEWEST_ROWS, _MOST_ROWS))

    def among(self, mask: Mask) -> Run:
        rows, which = self.rows, np.flatnonzero(mask)
        which = which[np.argsort(rows.priorities[which], kind="stable")[: self._most]]
        return Run.of(self._points[which[np.lexsort((which, rows.positions[which], rows.periods[which]))]])


def measure_drift(period: Period, kb: KnowledgeBase, identified: Identified, ids: Integers) -> list[Drift]:
    """Report the classes that have moved, and return a measure for each. `kb` does not hold the period's rows yet."""
    rows, stored, settled = identified.rows, kb.sample, _settled(kb)
    columns, courses = kb.schema.source[kb.schema.numeric], []
    known, arrived = (_Runs(kb.schema, own) for own in (stored, rows))
    for id in np.unique(stored.labels).tolist() if len(columns) else ():
        own = (ids == id) & (rows.periods == period.number)
        own &= rows.priorities * identified.weights.max(where=own, initial=0) <= 1  # An even sample
        baseline = _earliest(stored, (stored.labels == id) & (stored.periods >= settled[id]))
        if min(own.sum(), baseline.sum()) >= LEAST_ROWS:
            old, new = known.among(baseline), arrived.among(own)
            if not np.isnan((shift := Shift.between(old, new)).sizes).all():
                courses.append(_Course(id, old, new, shift))

    n_tests = len(courses) * len(columns)
    # Most periods end here, before the cost of learning how batches vary.
    if any(np.linalg.norm(_move(course, 0, n_tests)) >= _LEAST_MOVE for course in courses):
        largest = sorted(courses, key=lambda course: -course.new.sizes.max())[:_MOST_WITNESSES]
        usual = wander([_last_steps(known, course) for course in largest])
        moves = {course.id: _move(course, usual, n_tests) for course in courses}
        period.report(*(_finding(kb, together, moves) for together in _moved_together(courses, moves)))
    farthest = [int(np.nanargmax(np.abs(course.shift.sizes))) for course in courses]
    return [
        Drift(course.id, int(columns[axis]), round(float(abs(course.shift.sizes[axis])), 2))
        for course, axis in zip(courses, farthest, strict=True)
    ]


def _settled(kb: KnowledgeBase) -> Integers:
    """Return per class id the last period in which it was reported to have moved, or 0."""
    settled = np.zeros(kb.classes.next_id, np.int64)
    for record in kb.records:
        for finding in record.findings:
            settled[finding.class_ids if finding.kind == "drift" else []] = record.period
    return settled


def _earliest(rows: Rows, among: Mask) -> Mask:
    """Keep the first periods, as many as it takes to have enough rows."""
    periods = np.sort(rows.periods[among])[:_BASELINE_ROWS]
    return among & (rows.periods <= int(periods.max(initial=0)))


def _last_steps(known: _Runs, course: _Course) -> list[Shift]:
    stored, own = known.rows, known.rows.labels == course.id
    periods, sizes = np.unique(stored.periods[own], return_counts=True)
    runs = [known.among(own & (stored.periods == p)) for p in periods[sizes >= LEAST_ROWS][-_LAST_PERIODS:]]
    return [Shift.between(*pair) for pair in pairwise([*(runs or [course.old]), course.new])]


def _move(course: _Course, usual: Floats | float, n_tests: int) -> Floats:
    """Return the shifts that count, and 0 for the others."""
    sizes = course.shift.sizes
    counts = np.abs(sizes) >= _LEAST_SHIFT
    return np.where(counts & course.shift.beyond_chance(usual, n_tests) if counts.any() else False, sizes, 0)


def _moved_together(courses: list[_Course], moves: dict[int, Floats]) -> Iterator[list[_Course]]:
    """Yield each class that has moved, the farthest first, with those that have gone half as far the same way."""
    left = sorted(courses, key=lambda course: -np.linalg.norm(moves[course.id]))
    while left and (length := np.linalg.norm(moves[left[0].id])) >= _LEAST_MOVE:
        direction, together = moves[left[0].id] / length, set()
        for course in left:
            along = np.nan_to_num(course.shift.sizes) @ direction
            if along >= max(length / 2, _SAME_WAY * np.linalg.norm(moves[course.id])):
                together.add(course.id)
        yield [course for course in left if course.id in together]
        left = [course for course in left if course.id not in together]


def _finding(kb: KnowledgeBase, together: list[_Course], moves: dict[int, Floats]) -> Finding:
    names, shifts = [kb.classes[c.id].name for c in together], np.array([c.shift.sizes for c in together])
    counted = np.any([moves[course.id] for course in together], axis=0)
    weights = np.nansum(shifts**2, axis=0) * counted
    axes = np.argsort(-weights, kind="stable")[: counted.sum()]
    columns = [kb.schema.columns[j] for j in kb.schema.source[axes]]
    parts = []
    for axis, column in zip(axes[:_MOST_TOLD], columns, strict=False):
        old, new = np.nanmean([(c.old.means[axis], c.new.means[axis]) for c in together], axis=0) * column.span
        change = float(np.nanmean([c.new.means[axis] - c.old.means[axis] for c in together])) * column.span
        start, end = (_beside(column.low + mean, change) for mean in (old, new))
        way = f" from {start} to {end}," * (len(together) == 1)
        size = f"{abs(np.nanmean(shifts[:, axis])):.3g}"
        parts.append(f"{column.name!r}{way} by {'+' * (change > 0)}{_beside(change, change)} ({size} sd)")
    more = f"; and less in {named((repr(c.name) for c in columns[_MOST_TOLD:]), 5)}" * (len(columns) > _MOST_TOLD)
    subject = f"Class {names[0]!r} has moved" if len(names) == 1 else f"Classes {listing(names)} have moved together"
    return Finding("drift", f"{subject}: {'; '.join(parts)}{more}.", names, [column.name for column in columns])


def _beside(value: float, change: float) -> str:
    """Spell a value down to the second digit of the change."""
    return f"{round(float(value), 1 - int(np.floor(np.log10(abs(change) or 1)))) + 0.0:.15g}"
