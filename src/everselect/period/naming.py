"""From the user's labels and the method's groups to classes. Late labels name the classes that were discovered."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.batches.reading import NO_LABEL
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import nearest
from everselect.knowledge import edits
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes, lookalikes, name_order
from everselect.period.arrivals import Arrivals
from everselect.period.steps import Steps
from everselect.wording import listing

_LEAST_VOTES = 3
_AGREEMENT = 0.9
_NEARER = 0.5
_JUST_OUTSIDE = 2
_STRAY_SHARE = 0.1  # So many rows of a new label may fall into another class without naming it.


class Naming(NamedTuple):
    """The knowledge base with its classes settled, each row's id, each label code's id, and each old id's successor."""

    kb: KnowledgeBase
    ids: Integers
    given: dict[int, int]
    successors: Integers


def warn_of_lookalikes(classes: Classes, first_new_id: int) -> list[str]:
    return [
        f"The labels {listing(group)} look alike, but are different classes. If they are one, merge them."
        for group in lookalikes(item.name for item in classes.items)
        if any(classes.require(name).id >= first_new_id for name in group)
    ]


def name_classes(steps: Steps, kb: KnowledgeBase, arrivals: Arrivals, groups: Integers) -> Naming:
    """Settle the class of each row, from its group (as `Method.discover` returns them) and its label's code."""
    values, codes, names = arrivals.rows.values, arrivals.codes, arrivals.names
    first_new_id = kb.classes.next_id
    successors = np.arange(first_new_id)
    holders = {code: holder.id for code, name in names.items() if (holder := kb.classes.find(name))}
    for item in kb.classes.items:
        voters = (groups == item.id) & (codes != NO_LABEL)
        if not item.named and voters.any():
            kb, successors[item.id] = _follow_labels(steps, kb, item.id, arrivals, voters, groups == UNKNOWN)

    for _ in range(len(successors) - len(kb.classes.items)):  # A class may have merged into one that merged in turn.
        successors = successors[successors]

    classes, given = kb.classes, {code: int(successors[id]) for code, id in holders.items()}
    for code in sorted(names.keys() - given.keys(), key=lambda code: name_order(names[code])):
        if classes.find(names[code]) is None:
            classes = classes.add(names[code], steps.period)
        given[code] = classes.require(names[code]).id
    told = np.array([given.get(code, UNKNOWN) for code in codes.tolist()], np.int64)
    ids = np.where(groups >= 0, successors[np.maximum(groups, 0)], UNKNOWN)

    for group in np.unique(groups[groups < UNKNOWN])[::-1]:
        rest = (groups == group) & (told == UNKNOWN)
        voters = (groups == group) & (told != UNKNOWN)
        # A row or two of an old class may be strays in a new group; a new label is always meant.
        voters &= (told >= first_new_id) | (np.bincount(told[voters], minlength=classes.next_id)[told] >= _LEAST_VOTES)
        if rest.any() and voters.any():
            ids[rest] = told[voters][nearest(*(kb.schema.encode(values[part]) for part in (rest, voters)))[0]]
        elif rest.any():
            ids[rest], classes = classes.next_id, classes.mint(steps.period)
    steps.warnings += warn_of_lookalikes(classes, first_new_id)
    return Naming(replace(kb, classes=classes), np.where(told == UNKNOWN, ids, told), given, successors)


def _follow_labels(
    steps: Steps, kb: KnowledgeBase, id: int, arrivals: Arrivals, voters: Mask, unknown: Mask
) -> tuple[KnowledgeBase, int]:
    """Rename or merge a discovered class if the labels on its rows agree. Return the id that its rows have then."""
    own, values, codes, names = kb.classes[id], arrivals.rows.values, arrivals.codes, arrivals.names
    balls, novelty = arrivals.verdict
    # A young class's balls miss some of its rows. Those just outside may second a vote, but not cast one.
    beside = unknown & (arrivals.placer.cover.balls.labels[balls] == id) & (novelty <= _JUST_OUTSIDE)
    votes = {}
    for code in np.unique(codes[voters]).tolist():
        rows, holder = voters & (codes == code), kb.classes.find(names[code])
        if holder is None or holder.id == id or _lie_nearer(kb, values[rows], id, holder.id):
            votes[code] = int(rows.sum() + min(np.sum(beside & (codes == code)), 4 * rows.sum()))
    if not votes:
        return kb, id
    winner = max(votes, key=votes.__getitem__)
    holder, n_labelled = kb.classes.find(names[winner]), int(np.sum(codes == winner))
    if votes[winner] < _AGREEMENT * sum(votes.values()):
        steps.warnings.append(
            f"Rows of {own.name!r} arrived with conflicting labels, {listing(names[code] for code in votes)}, "
            "so it keeps its name."
        )
    elif holder is None and votes[winner] >= min(n_labelled, max(_LEAST_VOTES, _STRAY_SHARE * n_labelled)):
        return edits.rename(kb, id, names[winner]), id
    elif holder is not None and holder.id != id and votes[winner] >= _LEAST_VOTES:
        return edits.merge(kb, id, holder.id), holder.id
    return kb, id


def _lie_nearer(kb: KnowledgeBase, values: Floats, id: int, other: int) -> bool:
    """Tell rows of one class that carry another's label from rows of that other class on the border between them."""
    set_apart = [j for j in kb.selected if kb.schema.columns[j].is_read]
    axes = np.isin(kb.schema.source, set_apart or kb.schema.read)
    points = kb.schema.encode(values)[:, axes]
    here, there = (
        np.median(nearest(points, kb.schema.encode(kb.sample.values[kb.sample.labels == label])[:, axes])[1])
        for label in (id, other)
    )
    return bool(here <= _NEARER * there)
