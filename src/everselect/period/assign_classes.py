"""From the user's labels and the method's groups to classes. Late labels name the classes that were discovered."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import nearest, neighbors
from everselect.io.batches.reading import NO_LABEL
from everselect.knowledge import edits
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes, lookalikes
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.rows import Source
from everselect.period.context import Period
from everselect.period.identify import Identified
from everselect.quality.impute import completed
from everselect.wording import listing

_LEAST_VOTES = 3
_AGREEMENT = 0.9
_JUST_OUTSIDE = 2
_STRAY_SHARE = 0.1  # So many rows of a new label may fall into another class without naming it.


class Assigned(NamedTuple):
    """Each identified row's class id and its `Source`, and the id for each label code.

    `balls_stale` says that the old balls cannot be built on, since classes have merged or stored rows were replaced.
    """

    ids: Integers
    sources: Integers
    by_code: dict[int, int]
    balls_stale: bool


def assign_classes(
    period: Period, kb: KnowledgeBase, identified: Identified, groups: Integers, confidence: dict[int, float]
) -> tuple[KnowledgeBase, Assigned]:
    """Settle the class of each row, from its group (as `discover` returns them) and its label."""
    values, (codes, names), known = identified.rows.values, identified.given, kb.classes
    for item in known.items:
        voters = (groups == item.id) & (codes != NO_LABEL)
        if not item.named and voters.any():
            kb = _follow_labels(period, kb, item.id, identified, voters, groups == UNKNOWN)

    classes, successors = kb.classes, kb.classes.successors
    by_code = {code: int(successors[holder.id]) for code, name in names.items() if (holder := known.find(name))}
    unmatched = {code: name for code, name in names.items() if code not in by_code}
    classes = classes.with_labels(unmatched.values(), period.number)
    by_code |= {code: classes.require(name).id for code, name in unmatched.items()}
    told = np.array([by_code.get(code, UNKNOWN) for code in codes.tolist()], np.int64)
    ids = np.where(told == UNKNOWN, successors[np.maximum(groups, UNKNOWN)], told)
    sources = np.where(told == UNKNOWN, Source.INFERRED, Source.GIVEN).astype(np.int8)

    period.report(*_contradictions(kb, identified, told))

    for group in np.unique(groups[groups < UNKNOWN])[::-1]:
        rest = (groups == group) & (told == UNKNOWN)
        voters = (groups == group) & (told != UNKNOWN)
        # A row or two of an old class may be strays in a new group; a new label is always meant.
        voters &= (told >= known.next_id) | (np.bincount(told[voters], minlength=classes.next_id)[told] >= _LEAST_VOTES)
        if rest.any() and voters.any():
            ids[rest] = told[voters][nearest(*(kb.schema.encode(values[part]) for part in (rest, voters)))[0]]
            sources[rest] = Source.PROPAGATED
        elif rest.any():
            ids[rest], classes = classes.next_id, classes.mint(period.number, confidence.get(int(group)))
    period.report(*lookalike_findings(classes, classes.born_in(period.number)))
    return replace(kb, classes=classes), Assigned(ids, sources, by_code, len(kb.classes.items) < len(known.items))


def lookalike_findings(classes: Classes, involving: Collection[int]) -> Iterator[Finding]:
    for names in lookalikes(item.name for item in classes.items):
        if any(classes.require(name).id in involving for name in names):
            message = f"The labels {listing(names)} look alike, but are different classes."
            yield Finding("labels", message, names, advice=[Advice("If they are one", "merge", tuple(names))])


def _contradictions(kb: KnowledgeBase, identified: Identified, told: Integers) -> Iterator[Finding]:
    """Find the labels whose rows mostly lie well inside another class, as when two names are swapped."""
    placed, named = kb.classes.successors[identified.rows.labels], [c.id for c in kb.classes.items if c.named]
    hosts: dict[int, tuple[int, int]] = {}
    for id in np.intersect1d(told, named).tolist():
        own = told == id
        counts = np.bincount(placed[own & np.isin(placed, named)], minlength=1)
        host, values = int(counts.argmax()), identified.rows.values[own]
        if host != id and counts[host] >= max(_LEAST_VOTES, own.sum() / 2) and _lie_among(kb, values, host, id):
            hosts[id] = host, round(identified.weights[own & (placed == host)].sum())
    for id, (host, n_rows) in hosts.items():
        names, swapped = [kb.classes[id].name, kb.classes[host].name], hosts.get(host, (UNKNOWN,))[0] == id
        message = f"Most rows labelled {names[0]!r} ({n_rows:,}) look like {names[1]!r}"
        message += ", and the other way round. The two names may be swapped." if swapped else "."
        if not swapped or id < host:
            yield Finding("labels", message, names, advice=[Advice("If the labels are wrong", "undo")])


def _lie_among(kb: KnowledgeBase, values: Floats, id: int, other: int) -> bool:
    """Whether, among equally many rows of both, nearly all neighbours are of `id`. In an overlap, half are."""
    columns = [j for j in kb.selected if kb.schema.columns[j].is_read] or kb.schema.read
    sample = completed(kb, kb.sample)
    here, there = (np.flatnonzero(sample.labels == label) for label in (id, other))
    n = min(len(here), len(there))
    both = np.concatenate([rows[np.argsort(sample.priorities[rows])[:n]] for rows in (here, there)])
    points, stored = (kb.schema.encode_in(part, columns) for part in (values, sample.values[both]))
    found = neighbors(points, stored, min(n, 10))[0]
    return bool(np.median(np.mean(found < n, axis=1)) >= _AGREEMENT)


def _follow_labels(
    period: Period, kb: KnowledgeBase, id: int, identified: Identified, voters: Mask, unknown: Mask
) -> KnowledgeBase:
    """Rename or merge a discovered class if the labels on its rows agree."""
    own, values, (codes, names) = kb.classes[id], identified.rows.values, identified.given
    balls, novelty = identified.verdict
    # A young class's balls miss some of its rows. Those just outside may second a vote, but not cast one.
    beside = unknown & (identified.identifier.cover.balls.labels[balls] == id) & (novelty <= _JUST_OUTSIDE)
    votes = {}
    for code in np.unique(codes[voters]).tolist():
        rows, holder = voters & (codes == code), kb.classes.find(names[code])
        if holder is None or holder.id == id or _lie_among(kb, values[rows], id, holder.id):
            votes[code] = int(rows.sum() + min(np.sum(beside & (codes == code)), 4 * rows.sum()))
    if not votes:
        return kb
    winner = max(votes, key=votes.__getitem__)
    holder, n_labelled = kb.classes.find(names[winner]), int(np.sum(codes == winner))
    if votes[winner] < _AGREEMENT * sum(votes.values()):
        message = f"Rows of {own.name!r} arrived with conflicting labels, {listing(names[code] for code in votes)}"
        period.report(Finding("labels", f"{message}, so it keeps its name.", [own.name]))
        return kb
    needed = _LEAST_VOTES if holder else min(n_labelled, max(_LEAST_VOTES, _STRAY_SHARE * n_labelled))
    if holder != own and votes[winner] >= needed:
        kb, finding = edits.follow_label(kb, id, names[winner])
        period.report(finding)
    return kb
