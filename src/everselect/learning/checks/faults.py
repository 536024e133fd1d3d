"""Telling a broken sensor from a new class.

A cheap screen names a few suspect columns. A suspect is broken if it has changed in nearly all rows of two known
classes that the other columns recognise and tell apart. With fewer, a new class would look just the same.
Faults that show in a column's own values need no known classes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import neighbors
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.rows import Rows, rank_in_group
from everselect.knowledge.schema import LARGEST, Column, Schema
from everselect.learning.checks.changes import FIRM_CLASS, NEARLY_ALL, Comparison, densest
from everselect.learning.checks.clocks import calendar_columns
from everselect.model.reference import Reference
from everselect.wording import listing, reading, spelled

_LEAST_BATCH = 30
_MOST_ROWS = 300
_MOST_CELLS = 100_000
_MOST_SUSPECTS = 3
_MOST_ROUNDS = 4
_LEAST_SHARE = 0.15
_FAR = 2.5
_FLAT = 0.35
_SHARED = 0.4  # Two ranges that share less of their union show a change.

_BROKEN = " It looks like a broken sensor, so nothing was learned from it."
_CALENDAR = (
    "holds one value for long stretches, as a month or a weekday does, and has values in this batch that are not among "
    "the stored ones. Nothing was learned from it."
)
_DOUBTFUL = (
    ", and otherwise the batch looks like one known class. That is either a new class or a broken sensor, and the rows "
    "were taken as they are. If it is the sensor, undo this period first."
)

_LEAST_EMPTY = 5
_CHANCE = 1e-4
_FAR_RANGES = 2
_FADED = 0.1
_DONORS = 15
_MIXED = 1 / 3  # Of the spread between the known classes.


class _Explanation(NamedTuple):
    """The classes in which each suspect of the comparison has changed, while they look as ever in the rest."""

    comparison: Comparison
    hit: list[list[int]]

    @property
    def n_rows(self) -> int:
        return min(map(self.comparison.n_rows, self.hit))

    def broken(self) -> list[int]:
        """Classes of a few rows count only if the change shows in most of the batch."""
        comparison = self.comparison
        return [
            column
            for column, hit in zip(comparison.suspects, self.hit, strict=True)
            if comparison.any_apart(hit, 0 if 2 * comparison.n_rows(hit) > len(comparison.classes) else FIRM_CLASS)
        ]


def find_faults(
    schema: Schema, known: Rows, values: Floats, accepted: Sequence[int]
) -> tuple[list[int], list[Finding]]:
    """Return the broken columns and the findings, given rows of a batch in random order."""
    broken = [j for j in emptied(schema, known, values) if j not in accepted]
    findings = [_gone_empty([schema.names[j] for j in broken])] if broken else []
    calendars = [j for j in calendar_columns(schema, known) if j not in (*broken, *accepted)]
    familiar = [j for j in calendars if len(values) and np.isin(values[:, j], known.values[:, j]).mean() >= NEARLY_ALL]
    # One fault may hide another, so the rest is examined again without it.
    for _ in range(_MOST_ROUNDS):
        more, described = _next_faults(schema.without([*broken, *familiar]), known, values, accepted, calendars)
        if not more:
            return broken, findings or described
        broken, findings = broken + more, findings + described
    return broken, findings


def _next_faults(
    schema: Schema, known: Rows, values: Floats, accepted: Sequence[int], calendars: list[int]
) -> tuple[list[int], list[Finding]]:
    if len(values) < _LEAST_BATCH or known.n_rows < FIRM_CLASS or len(np.unique(schema.source)) < 2:
        return [], []
    n_rows = int(np.clip(_MOST_CELLS // len(schema.source), 100, _MOST_ROWS))
    reference = Reference(schema, known, per_class=100, most=3 * n_rows)
    values = _without_copies(values[:n_rows], reference.values, schema.read)
    if len(values) < FIRM_CLASS:
        return [], []
    points = reference.encode(values)

    def report(j: int, consequence: str, by: Comparison | None = None) -> Finding:
        name, old = schema.names[j], reference.values[by.donors if by else slice(None), j]
        what = _describe(schema.columns[j], old, values[:, j], by.classes if by else None)
        if j in calendars and consequence.endswith(_BROKEN):
            advice = [Advice("If it tells nothing about the classes", "retire", (name,))]
            return Finding("schema", f"Column {name!r} {_CALENDAR}", columns=[name], advice=advice)
        return Finding("sensor", f"Column {name!r} {what}{consequence}", columns=[name], advice=_remedies([name]))

    if columns := out_of_range(reference, known, values, points, accepted):
        findings = [report(j, " in nearly all rows, of whatever kind." + _BROKEN) for j in columns]
        return columns, findings if len(findings) <= _MOST_SUSPECTS else [_as_one(findings)]
    exempt = [*accepted, *np.flatnonzero(schema.unread).tolist()]
    suspects, flat = _screen(reference, values, points, exempt)
    # Of rival explanations, the best covers the most rows.
    explanations = _examine(reference, values, points, suspects, flat)
    explanations.sort(key=lambda explanation: (-explanation.n_rows, len(explanation.hit)))
    if proven := [
        explanation for explanation in explanations if explanation.broken() == explanation.comparison.suspects
    ]:
        first = {*proven[0].comparison.suspects}
        best = max((f for f in proven if {*f.comparison.suspects} >= first), key=_n_columns).comparison
        consequence = " in nearly all rows of several known classes." + _BROKEN
        return best.suspects, [report(j, consequence, best) for j in best.suspects]
    for explanation in explanations:
        if len(explanation.hit) == 1 and explanation.n_rows >= NEARLY_ALL * len(values):
            return [], [report(explanation.comparison.suspects[0], _DOUBTFUL, explanation.comparison)]
    return [], []


def _as_one(findings: list[Finding]) -> Finding:
    names = [name for finding in findings for name in finding.columns]
    message = f"{findings[0].message} The same goes for {listing(names[1:], 20)}."
    return Finding("sensor", message, columns=names, advice=_remedies(names))


def _gone_empty(names: list[str]) -> Finding:
    subject = f"Column {names[0]!r} has" if len(names) == 1 else f"{len(names):,} columns, {listing(names, 20)}, have"
    message = f"{subject} gone empty in nearly all rows.{_BROKEN}"
    return Finding("sensor", message, columns=names, advice=_remedies(names))


def _n_columns(explanation: _Explanation) -> int:
    return len(explanation.hit)


def _without_copies(values: Floats, known: Floats, read: Sequence[int]) -> Floats:
    """Keep as many copies of a row as are usual among the known ones: more are no further evidence."""
    factors = np.random.default_rng(0).integers(2**62, size=len(read)) * 2 + 1

    def digests(rows: Floats) -> Integers:
        bits = np.ascontiguousarray(rows[:, read]).view(np.int64)
        return (bits ^ (bits >> 32)) @ factors

    usual = np.median(np.unique(digests(known), return_counts=True)[1])
    return values[rank_in_group(digests(values)) < usual]


def _screen(reference: Reference, values: Floats, points: Floats, exempt: Sequence[int]) -> tuple[list[int], list[int]]:
    """Return the few likeliest suspects, and all columns that have gone flat or empty."""
    source, n_columns = reference.schema.source, values.shape[1]
    weights, clipped = reference.relevance / reference.total, reference.clipped(points)
    classes = neighbors(clipped * weights, reference.means * weights, 3)[0]
    far = np.abs(points[:, None] - reference.means[classes]) > (_FAR * reference.spreads)[classes]
    # The broken column may pull a row to a wrong class, so take the one that leaves the fewest columns to explain.
    counted = np.where(reference.schema.numeric, np.float32(1), np.float32(0.5))  # A category changes two axes.
    far = far[np.arange(len(far)), np.argmin(far @ counted, axis=1)]
    # A row that is far from its class on many axes is something new, whatever the sensors do.
    far = far[far.sum(axis=1) <= 4 + 0.06 * len(source)]
    scores = np.zeros(n_columns)
    np.maximum.at(scores, source, far.sum(axis=0) / len(values))
    emptier = np.isnan(values).mean(axis=0) - np.isnan(reference.values).mean(axis=0)
    scores = np.maximum(scores, np.abs(emptier))

    spread = reference.spreads.mean(axis=0)
    by_class = reference.points[np.argsort(reference.classes, kind="stable")]
    now, before = (
        np.bincount(source, np.minimum(np.abs(np.diff(rows, axis=0)) / spread, 1).mean(axis=0), n_columns)
        for rows in (clipped, by_class)
    )
    flat = ((now < _FLAT * before) & (before > 0.3)) | (emptier > 0.5)
    scores = np.where(flat, scores + 0.5, scores)
    scores[list(exempt)], flat[list(exempt)] = 0, False
    # A constant column that starts to vary around its value is neither stuck nor shifted.
    woken = (reference.relevance == 0) & (np.minimum((points > 0).mean(axis=0), (points < 0).mean(axis=0)) > 0.1)
    scores[source[woken & reference.schema.numeric]] = 0
    likeliest = np.argsort(-scores, kind="stable")[:_MOST_SUSPECTS]
    return likeliest[scores[likeliest] >= _LEAST_SHARE].tolist(), np.flatnonzero(flat).tolist()


def _examine(
    reference: Reference, values: Floats, points: Floats, suspects: list[int], flat: list[int]
) -> list[_Explanation]:
    """Test each suspect alone, and then together those that changed, since each would hide the other."""
    explanations: list[_Explanation] = []

    def test(columns: list[int]) -> list[int]:
        comparison = Comparison(reference, values, points, columns)
        changed = [comparison.changed(column) for column in columns]
        if all(changed):
            explanations.append(
                _Explanation(comparison, [[c for c in classes if comparison.alike[c]] for classes in changed])
            )
        return [j for j, classes in zip(columns, changed, strict=True) if 3 * comparison.n_rows(classes) > len(values)]

    together = sorted({j for suspect in suspects for j in test([suspect])}.union(flat))
    # The other columns must remain the majority, or there is nothing left to judge by.
    while 2 <= len(together) <= len(reference.schema.read) / 2 and (still := test(together)) != together:
        together = still
    return explanations


def _describe(column: Column, old: Floats, new: Floats, classes: Integers | None) -> str:
    """If there are `classes`, each `old` value is that of the known row most like the `new` one's."""
    interval = densest(new, ordered=False)
    if interval and np.isinf(interval[0]):
        what = "has gone empty"
    elif np.isnan(old).mean() > 0.5:
        what = "has values where it was empty"
    elif column.kind == "category":
        what = "is stuck on one category" if interval else "has other categories than before"
    elif interval:
        what = f"is stuck at {reading(interval[0], 6)}"
    elif np.isnan(new).mean() > 0.5:
        what = "is empty or out of its range"
    else:
        what = _shift(old, new, classes)
    return what


def _shift(old: Floats, new: Floats, classes: Integers | None) -> str:
    """Give the usual values of all rows if those show the change, or else of the largest class in which they do."""
    parts = [("", old, new)]
    if classes is not None:
        ids, sizes = np.unique(classes, return_counts=True)
        largest = [id for n, id in sorted(zip(-sizes, ids, strict=True)) if -n >= FIRM_CLASS]
        parts += [("in one class ", old[classes == id], new[classes == id]) for id in largest]
    for where, before, now in parts:
        if np.isnan(before).all() or np.isnan(now).all():
            continue
        (a, b), (c, d) = (np.nanquantile(part, [0.1, 0.9], method="nearest").tolist() for part in (now, before))
        if min(b, d) - max(a, c) < _SHARED * (max(b, d) - min(a, c)):
            a, b, c, d = spelled([a, b, c, d])
            return f"has shifted or changed its unit ({where}mostly {a} to {b}, before {c} to {d})"
    return "has unusual values"


def _remedies(names: list[str]) -> list[Advice]:
    return [
        Advice("If it cannot be mended", "retire", tuple(names)),
        Advice("If the change is the new normal", "partial_fit", options={"accept": names}),
    ]


def emptied(schema: Schema, known: Rows, values: Floats) -> list[int]:
    """Return the columns that are empty in nearly all rows, which no known class would be by chance."""
    n_empty = np.isnan(values).sum(axis=0)
    columns = np.flatnonzero((n_empty >= max(_LEAST_EMPTY, NEARLY_ALL * len(values))) & ~schema.unread)
    missing = np.isnan(known.values[:, columns])
    share = np.max([missing[known.labels == id].mean(axis=0) for id in np.unique(known.labels)], axis=0)
    return [int(j) for j in columns[(share < 0.5) & (share ** n_empty[columns] <= _CHANCE)]]


def out_of_range(reference: Reference, known: Rows, values: Floats, points: Floats, exempt: Sequence[int]) -> list[int]:
    """Return the number columns that, in rows of several kinds, are far outside all that was seen, stuck or faded.

    In rows of one kind, each could be a new class.
    """
    schema = reference.schema
    numbers = np.setdiff1d(schema.source[schema.numeric], exempt).astype(np.int64)
    old, new = (np.clip(rows[:, numbers], -LARGEST, LARGEST) for rows in (known.values, values))
    low, high = np.fmin.reduce(old), np.fmax.reduce(old)
    reach = _FAR_RANGES * (high - low)
    wild = (((new < low - reach) | (new > high + reach)).mean(axis=0) >= NEARLY_ALL) & (reach > 0)
    usual = np.clip(reference.values[:, numbers], -LARGEST, LARGEST)
    gross, faded = wild | _stuck(reference, numbers, new), _faded(usual, new)
    if faded.any():  # The rows may just be of classes that vary little there.
        donors = reference.donors(points, numbers[gross | faded].tolist(), _DONORS)[0]
        faded &= _faded(usual[donors[:, 0]], new)
        faded[faded] = ~_are_at_home(reference.classes, donors, usual[:, faded], new[:, faded])
    columns = [int(j) for j in numbers[gross | faded]]
    # The other columns must remain the majority, or there is nothing left to judge by.
    if not 1 <= len(columns) <= len(schema.read) / 2:
        return []
    comparison = Comparison(reference, values, points, columns)
    apart = comparison.any_apart(range(len(reference.means)), FIRM_CLASS)
    return columns if apart or _are_mixed(reference, points, columns) else []


def _stuck(reference: Reference, numbers: Integers, new: Floats) -> Mask:
    """Nearly all rows have one value, which is rare in every class, in a column whose values seldom repeat."""
    middle = np.sort(new, axis=0)[len(new) // 2]
    stuck: Mask = (new == middle).mean(axis=0) >= NEARLY_ALL
    for i in np.flatnonzero(stuck):
        old = reference.values[:, numbers[i]]
        shares = np.bincount(reference.classes, old == middle[i]) / np.bincount(reference.classes)
        stuck[i] = shares.max() <= 1 - NEARLY_ALL and len(np.unique(old)) >= max(FIRM_CLASS, len(old) / 10)
    return stuck


def _faded(old: Floats, new: Floats) -> Mask:
    """Measurements still vary, but over a sliver of their range: a dying sensor, or a larger unit."""
    (low, high), (old_low, old_high) = _middle(new), _middle(old)
    n_levels = (np.diff(np.sort(new, axis=0), axis=0) > 0).sum(axis=0)
    return np.asarray((2 * n_levels >= len(new)) & (high > low) & (high - low < _FADED * (old_high - old_low)))


def _are_at_home(classes: Integers, donors: Integers, old: Floats, new: Floats) -> Mask:
    """Nearly all rows could be of a class that lies where they do. Its twin, far off in this column, is just absent."""
    low, high = _middle(new)
    lies_there = (classes == np.unique(classes)[:, None]) @ np.where((low <= old) & (old <= high), 1, -1) > 0
    return np.asarray(lies_there[classes[donors]].any(axis=1).mean(axis=0) >= NEARLY_ALL)


def _middle(values: Floats) -> Floats:
    return np.sort(values, axis=0)[[len(values) // 10, -1 - len(values) // 10]]


def _are_mixed(reference: Reference, points: Floats, without: Sequence[int]) -> bool:
    """Whether, in the other columns, the rows spread like several classes and not like one."""
    weights = reference.weights(without) ** 2
    within, between = np.square(reference.spreads).mean(axis=0) @ weights, reference.means.var(axis=0) @ weights
    excess = reference.clipped(points).var(axis=0) @ weights - within
    return bool(between > within / 4 and excess > _MIXED * between)
