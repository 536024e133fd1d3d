"""Telling a broken sensor from a new class.

A column is broken if it has changed in nearly all rows of two groups that the other columns tell apart. With one
group, a new class would look just the same. A gross fault shows in the column's own values. A smaller change shows
only against what is usual in each known class, so a cheap screen first names a few suspects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.nearest import neighbors
from everselect.geometry.statistics import distinct
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.rows import Rows, rank_in_group
from everselect.knowledge.scales import LARGEST
from everselect.knowledge.schema import Column, Schema
from everselect.learning.checks.changes import FIRM_CLASS, NEARLY_ALL, Comparison, bulk, seldom_at, sole_value
from everselect.model.reference import Reference
from everselect.wording import reading, spelled

_LEAST_BATCH = 30
_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 300, 100_000
_MOST_ROUNDS = 4
_LEAST_EMPTY = 5
_CHANCE = 1e-4
_FAR_RANGES = 2
_SLIVER = 0.1  # Of a column's usual range.
_MOST_SUSPECTS = 3
_FAR, _LEAST_FAR = 2.5, 0.15  # A suspect is so many standard deviations off in this share of the rows.
_SHARED = 0.4  # Two ranges that share less of their union show a change.


def find_faults(
    schema: Schema, known: Rows, values: Floats, accepted: Sequence[int]
) -> tuple[list[int], list[Finding]]:
    """Return the broken columns and the findings, given rows of a batch in random order."""
    broken, findings = [j for j in _emptied(schema, known, values) if j not in accepted], []
    if names := [schema.names[j] for j in broken]:
        findings.append(_finding("many_emptied" if names[1:] else "emptied", names, n=len(names)))
    # One fault may hide another, so the rest is examined again without it.
    for _ in range(_MOST_ROUNDS):
        more, described = _next_faults(schema.without(broken), known, values, accepted)
        if not more:
            return broken, findings or described
        broken, findings = broken + more, findings + described
    return broken, findings


def _emptied(schema: Schema, known: Rows, values: Floats) -> list[int]:
    """Return the columns that are empty in nearly all rows, which no known class would be by chance."""
    n_empty = np.isnan(values).sum(axis=0)
    columns = np.flatnonzero((n_empty >= max(_LEAST_EMPTY, NEARLY_ALL * len(values))) & ~schema.unread)
    missing = np.isnan(known.values[:, columns])
    share = np.max([missing[known.labels == id].mean(axis=0) for id in np.unique(known.labels)], axis=0)
    return [int(j) for j in columns[(share < 0.5) & (share ** n_empty[columns] <= _CHANCE)]]


def _next_faults(
    schema: Schema, known: Rows, values: Floats, accepted: Sequence[int]
) -> tuple[list[int], list[Finding]]:
    if len(values) < _LEAST_BATCH or known.n_rows < FIRM_CLASS or len(np.unique(schema.source)) < 2:
        return [], []
    n_rows = int(np.clip(_MOST_CELLS // len(schema.source), _LEAST_ROWS, _MOST_ROWS))
    reference, values = Reference(schema, known, most=3 * n_rows), values[:n_rows]
    # More copies of a row than are usual among the known ones are no further evidence.
    n_copies = np.median(distinct(reference.points).counts)
    values = values[rank_in_group(distinct(schema.encode(values)).copy_of) < n_copies]
    if len(values) < FIRM_CLASS:
        return [], []

    def told(topic: str, j: int, by: Comparison | None = None, others: Sequence[int] = ()) -> Finding:
        old, classes = (reference.values[by.donors, j], by.classes) if by else (reference.values[:, j], None)
        change = _describe(schema.columns[j], old, values[:, j], classes)
        return _finding(topic, [schema.names[i] for i in (j, *others)], change=change)

    if gross := _gross_faults(reference, known, values, accepted):
        if len(gross) > _MOST_SUSPECTS:
            return gross, [told("gross_fault", gross[0], others=gross[1:])]
        return gross, [told("gross_fault", j) for j in gross]

    explanations = _explanations(reference, values, _suspects(reference, values, accepted))
    if proven := [e.comparison for e in explanations if e.is_proven]:
        best = max((c for c in proven if {*c.suspects} >= {*proven[0].suspects}), key=lambda c: len(c.suspects))
        return best.suspects, [told("fault", j, best) for j in best.suspects]
    doubtful = [e.comparison for e in explanations if len(e.hit) == 1 and e.n_rows >= NEARLY_ALL * len(values)]
    return [], [told("class_or_fault", c.suspects[0], c) for c in doubtful[:1]]


def _gross_faults(reference: Reference, known: Rows, values: Floats, accepted: Sequence[int]) -> list[int]:
    """Return the number columns that, in rows of several kinds, are far outside all that was seen, stuck or faded."""
    schema = reference.schema
    least, most = (np.clip(extreme.reduce(known.values), -LARGEST, LARGEST) for extreme in (np.fmin, np.fmax))
    new, reach = np.clip(values, -LARGEST, LARGEST), _FAR_RANGES * (most - least)
    # A change of unit leaves zeros as they are. Fewer of them than before are what a new class would bring.
    now, before = (np.mean(rows != 0, axis=0) for rows in (new, reference.values))
    changeable = np.where(now <= 1.5 * before, np.maximum(now, before / 1.5), 1)
    n_far = np.sum((new < least - reach) | (new > most + reach), axis=0)
    is_wild = (n_far >= np.maximum(NEARLY_ALL * changeable * len(new), _LEAST_BATCH / 2)) & (reach > 0)

    is_narrow = np.diff(bulk(new), axis=0)[0] < _SLIVER * np.diff(bulk(reference.values), axis=0)[0]
    for j in np.flatnonzero(is_narrow).tolist():  # The rows may just be of classes that vary little there.
        is_narrow[j] = seldom_at(reference, j, new[:, j]).all()

    numbers = np.setdiff1d(schema.source[schema.numeric], accepted).astype(np.int64)
    columns: list[int] = numbers[(is_wild | is_narrow)[numbers]].tolist()
    # The other columns must remain the majority, or there is nothing left to judge by.
    if not 1 <= len(columns) <= len(schema.read) / 2:
        return []
    return columns * Comparison(reference, values, columns).any_apart(range(len(reference.means)), FIRM_CLASS)


def _suspects(reference: Reference, values: Floats, accepted: Sequence[int]) -> list[int]:
    """Return the few columns that are far off most often, in rows that otherwise look like a known class."""
    schema, points = reference.schema, reference.encode(values)
    weights = reference.relevance / reference.total
    classes = neighbors(reference.clipped(points) * weights, reference.means * weights, 3)[0]
    far = np.abs(points[:, None] - reference.means[classes]) > (_FAR * reference.spreads)[classes]
    # The broken column may pull a row to a wrong class, so take the one that leaves the fewest columns to explain.
    counted = np.where(schema.numeric, np.float32(1), np.float32(0.5))  # A category changes two axes.
    far = far[np.arange(len(far)), np.argmin(far @ counted, axis=1)]
    # A row that is far from its class on many axes is something new, whatever the sensors do.
    shares = far[far.sum(axis=1) <= 4 + 0.06 * len(schema.source)].sum(axis=0) / len(values)
    # A constant column that starts to vary around its value is neither stuck nor shifted.
    shares[(reference.relevance == 0) & (np.minimum((points > 0).mean(axis=0), (points < 0).mean(axis=0)) > 0.1)] = 0
    scores = np.abs(np.isnan(values).mean(axis=0) - np.isnan(reference.values).mean(axis=0)) * ~schema.unread
    np.maximum.at(scores, schema.source, shares)
    scores[list(accepted)] = 0
    likeliest = np.argsort(-scores, kind="stable")[:_MOST_SUSPECTS]
    return [int(j) for j in likeliest[scores[likeliest] >= _LEAST_FAR]]


class _Explanation(NamedTuple):
    """The classes in which each suspect of the comparison has changed, while they look as ever in the rest."""

    comparison: Comparison
    hit: list[list[int]]

    @property
    def n_rows(self) -> int:
        return min(map(self.comparison.n_rows, self.hit))

    @property
    def is_proven(self) -> bool:
        """Classes of a few rows count only if the change shows in most of the batch."""
        own = self.comparison
        return all(own.any_apart(hit, 0 if 2 * own.n_rows(hit) > len(own.classes) else FIRM_CLASS) for hit in self.hit)


def _explanations(reference: Reference, values: Floats, suspects: list[int]) -> list[_Explanation]:
    """Test each suspect alone, and then together, since each may hide the other. The best covers the most rows."""
    found: list[_Explanation] = []

    def test(columns: list[int]) -> list[int]:
        comparison = Comparison(reference, values, columns)
        changed = [comparison.changed(column) for column in columns]
        if all(changed):
            found.append(_Explanation(comparison, [[c for c in own if comparison.alike[c]] for own in changed]))
        return [j for j, classes in zip(columns, changed, strict=True) if 3 * comparison.n_rows(classes) > len(values)]

    together = sorted(j for suspect in suspects for j in test([suspect]))
    while 2 <= len(together) <= len(reference.schema.read) / 2 and (still := test(together)) != together:
        together = still
    return sorted(found, key=lambda explanation: (-explanation.n_rows, len(explanation.hit)))


def _describe(column: Column, old: Floats, new: Floats, classes: Integers | None) -> str:
    """If there are `classes`, each `old` value is that of the known row most like the `new` one's."""
    if np.isnan(old).mean() > 0.5:
        return "has values where it was empty"
    if np.isnan(new).mean() > 0.5:
        return "is empty or out of its range"
    if (value := sole_value(new)) is not None:
        return "is stuck on one category" if column.kind == "category" else f"is stuck at {reading(value, 6)}"
    return "has other categories than before" if column.kind == "category" else _shift(old, new, classes)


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


def _finding(topic: str, names: list[str], **facts: object) -> Finding:
    advice = [
        Advice("If it cannot be mended", "retire", tuple(names)),
        Advice("If the change is the new normal", "partial_fit", options={"accept": names}),
    ]
    return Finding.of(topic, [], names, advice, **facts)
