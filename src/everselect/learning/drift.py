"""Drift: the rows that each known class received, against its stored rows from where it last settled.

Rows are not taken to be independent. Neighbours in time may be alike, and each batch may have an offset of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from everselect.geometry.arrays import Floats, Integers, Mask, median_present, sorted_axes
from everselect.geometry.compute import meanwhile
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.records import Drift, Move
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample

_FALSE_ALARMS = 0.01  # The chance that some column of some class counts as shifted in a period in which none has.
_LEAST_ROWS = 5

_CLIPPED = 0.05  # At either end, so that stray values move nothing.
_CLIPPED_VARIANCE = 0.83  # What that leaves of a normal variance.
_MEDIAN_SQUARE = 0.455  # Of a standard normal.
_NO_SPREAD, _LEAST_SPREAD = 1e-13, 1e-6  # Of the column's range. A class that is constant counts as having the second.
_LEAST_STEPS, _LEAST_STEPS_ALONE = 3, 5
_FIRST_WANDER = 0.7
_LASTING = 0.6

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


class Run(NamedTuple):
    """Per column, of some rows in their order: how many have a value, their moments, and their lag-1 correlation."""

    sizes: Floats
    means: Floats
    variances: Floats
    memory: Floats

    @classmethod
    def of(cls, points: Floats) -> Run:
        present = ~np.isnan(points)
        sizes, ordered, axes = present.sum(axis=0), sorted_axes(points), np.arange(points.shape[1])
        cut = np.ceil(_CLIPPED * (sizes - 2)).astype(int)
        clipped = np.where(present, np.clip(points, ordered[cut, axes], ordered[sizes - 1 - cut, axes]), 0)
        n = np.maximum(sizes, 2).astype(np.float64)
        means = clipped.sum(axis=0) / n
        residuals = (clipped - means) * present
        squares = np.einsum("ij,ij->j", residuals, residuals)
        memory = 1 - np.square(np.diff(residuals, axis=0)).sum(axis=0) / (2 * np.maximum(squares, 1e-300))
        memory = np.where(squares > 0, np.clip(memory + (1 + 3 * memory) / n, 0, 0.99), 0)  # Kendall's correction
        return cls(n, np.where(sizes >= _LEAST_ROWS, means, np.nan), squares / (n - 1) / _CLIPPED_VARIANCE, memory)

    def mean_variance(self, memory: Floats) -> Floats:
        """Return the variance of the mean of so many steps of an autoregression, over that of one step."""
        n = self.sizes
        return ((1 + memory) / (1 - memory) - 2 * memory * (1 - memory**n) / (n * (1 - memory) ** 2)) / n


class Shift(NamedTuple):
    """Per column: the shift in standard deviations, its variance by chance, and the degrees of freedom behind both."""

    sizes: Floats
    variances: Floats
    freedom: Floats

    @classmethod
    def between(cls, old: Run, new: Run) -> Shift:
        shares = old.sizes / (old.sizes + new.sizes), new.sizes / (old.sizes + new.sizes)
        memory = shares[0] * old.memory + shares[1] * new.memory
        # A short run that happens to stay put shows too little of both memory and spread, so others vouch for it.
        own, lasting = memory, memory > _LASTING
        memory = np.maximum(own, lasting * np.median(own[lasting])) if lasting.any() else own
        of_old, of_new = old.mean_variance(memory), new.mean_variance(memory)
        # A run that remembers shows only a part of its variance.
        shown = sum(
            s * (1 - v) / (1 - 1 / r.sizes) for s, v, r in zip(shares, (of_old, of_new), (old, new), strict=True)
        )
        spread = np.sqrt((shares[0] * old.variances + shares[1] * new.variances) / shown * (1 - own) / (1 - memory))
        freedom = np.maximum((old.sizes + new.sizes) * (1 - memory**2) / (1 + memory**2) - 2, _LEAST_ROWS)
        return cls(
            (new.means - old.means) / np.where(spread > _NO_SPREAD, spread, _LEAST_SPREAD), of_old + of_new, freedom
        )

    def beyond_chance(self, wander: Floats | float, n_tests: int) -> Mask:
        """`wander` is the variance that batches add. Student's t, with Bonferroni's correction."""
        scores = np.abs(self.sizes) / np.sqrt(self.variances + wander)
        beyond: Mask = scores > -ndtri(chance := _FALSE_ALARMS / (2 * n_tests))  # Student's bar is higher, and dear.
        beyond[beyond] = scores[beyond] > -stdtrit(self.freedom[beyond], chance)
        return beyond


def wander(steps: Sequence[Sequence[Shift]]) -> Floats:
    """Return per column how much more than by chance means vary from batch to batch, from each class's last steps.

    Medians leave out the real moves. Before a few periods have passed, a move of everything at once looks just like
    restless batches, so the estimate is capped.
    """
    flat = [step for own in steps for step in own]
    squares = np.array([step.sizes**2 for step in flat]) / _MEDIAN_SQUARE - [step.variances for step in flat]
    squares[np.array([step.sizes == 0 for step in flat])] = np.nan  # A constant column says nothing about the others.
    n_steps, overall = max(map(len, steps)), max(0, float(median_present(squares.ravel())))
    if n_steps < _LEAST_STEPS:
        overall = min(overall, _FIRST_WANDER**2)
    return np.maximum(median_present(squares) * (n_steps >= _LEAST_STEPS_ALONE), overall)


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
        if min(own.sum(), baseline.sum()) >= _LEAST_ROWS:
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
    runs = [known.among(own & (stored.periods == p)) for p in periods[sizes >= _LEAST_ROWS][-_LAST_PERIODS:]]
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
