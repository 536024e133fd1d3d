"""Labels that come after their batch. They do what they imply, and one that stands alone against many does nothing."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.io.batches.sources import Batch
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes, Name
from everselect.knowledge.findings import Advice
from everselect.knowledge.records import Disputed
from everselect.knowledge.row_names import addresses, has_address
from everselect.knowledge.rows import Source
from everselect.learning.context import Period
from everselect.learning.edits.classes import relabel
from everselect.learning.teaching.answers import Answers, Sheet, find_rows
from everselect.learning.teaching.naming import SLIPS, contradictions, settle_classes
from everselect.learning.teaching.space import Space
from everselect.learning.teaching.spelling import meanings, near_misses
from everselect.learning.teaching.spreading import contradicted, spread
from everselect.wording import counted, listing

_FEW = 2  # So many rows may carry the same misspelling.
_ANSWER_PRIORITY = 1e-6


def label(period: Period, kb: KnowledgeBase, given: Mapping[Any, Any] | Sheet | Batch) -> tuple[KnowledgeBase, str]:
    """Find the rows, hold back slips, spread the answers to rows like them, and let the classes follow."""
    before = kb
    kb, answers, asked, n_added = find_rows(period, kb, given)
    if not (answers := _as_meant(period, kb, answers)):
        return before, ""
    text, counts = f"labelling {counted(len(answers), 'row')}", kb.row_counts()
    counts[len(counts) - n_added :] = 0  # They were counted with their batch.

    space = Space(kb)
    if n_added:  # A row that was not stored speaks for the class that holds it, as a stored one does.
        identifier = period.identifier(before if kb.schema == before.schema else period.cover(kb))
        space.homes[-n_added:] = identifier.classes(identifier.identify(space.rows.values[-n_added:]))
    kb = _with_skipped(kb, space, asked, answers)
    answers, kb = _without_slips(period, kb, space, answers)
    classes, places, ids = _with_classes(period, kb.classes, answers)
    is_answered = np.isin(np.arange(kb.sample.n_rows), places)  # Their earlier labels are no evidence.
    others = replace(kb, sample=kb.sample._replace(sources=np.where(is_answered, Source.INFERRED, kb.sample.sources)))
    period.report(*contradictions(others, space.rows.values[places], space.labels[places], ids))

    labels, reached = spread(space, kb.classes, places, ids)
    sources = np.where(reached, Source.PROPAGATED, space.rows.sources).astype(np.int8)
    sources[places] = Source.GIVEN
    priorities = space.rows.priorities.copy()  # A low one keeps a row stored. A row without a position is known by it.
    priorities[places] *= np.where(space.rows.positions[places] < 0, 1, _ANSWER_PRIORITY)
    kb, labels = settle_classes(period, replace(kb, classes=classes), space.labels, labels, kb.classes.next_id)
    _report_moves(period, kb, before.classes, labels, counts)
    kb = relabel(period, kb, space.rows._replace(labels=labels, sources=sources, priorities=priorities), counts)
    n_held_back = int(np.sum(labels[len(labels) - n_added :] == UNKNOWN))  # Of the added rows; they do not stay.
    return replace(kb, pool=kb.pool.take(slice(kb.pool.n_rows - n_held_back))), text


def _as_meant(period: Period, kb: KnowledgeBase, answers: Answers) -> Answers:
    places: dict[Name, list[int]] = {}
    for place, name in answers.items():
        places.setdefault(name, []).append(place)
    meant = meanings(period, kb.classes, {name: kb.stored_classes[own] for name, own in places.items()})
    return {place: meant[answers[place]] for place in sorted(answers) if answers[place] in meant}


def _with_skipped(kb: KnowledgeBase, space: Space, asked: Integers, answers: Answers) -> KnowledgeBase:
    """Remember the rows that came back without a label, so that others are asked about first."""
    skipped = has_address(kb, space.rows, set(kb.skipped))
    skipped[asked] = True
    skipped[list(answers)] = False
    return replace(kb, skipped=tuple(addresses(kb, space.rows.take(skipped & ~space.given))))


def _with_classes(period: Period, classes: Classes, answers: Answers) -> tuple[Classes, Integers, Integers]:
    """Add a class for each new name. Return the answers too, as places and class ids."""
    classes = classes.with_labels(set(answers.values()), period.number)
    ids = [classes.require(name).id for name in answers.values()]
    return classes, np.array(list(answers), np.int64), np.array(ids, np.int64)


def _without_slips(period: Period, kb: KnowledgeBase, space: Space, answers: Answers) -> tuple[Answers, KnowledgeBase]:
    """Hold back the answers that look like slips, unless they are given a second time."""
    names = dict(zip(answers, addresses(kb, space.rows.take(np.array(list(answers)))), strict=True))
    stored = has_address(kb, space.rows, {answer.row for answer in kb.disputed})
    unanswered = set(addresses(kb, space.rows.take(stored))) - set(names.values())
    disputed, taken = [answer for answer in kb.disputed if answer.row in unanswered], dict(answers)
    for place, why in _slips(period, kb, space, answers).items():
        if (answer := Disputed(names[place], answers[place])) not in kb.disputed:
            row = space.rows.ids[place] or answer.row
            period.tell("held_back", [answer.label], label=answer.label, row=row, why=why)
            disputed.append(answer)
            del taken[place]
    return taken, replace(kb, disputed=tuple(disputed))


def _slips(period: Period, kb: KnowledgeBase, space: Space, answers: Answers) -> dict[int, str]:
    """Say by place why an answer looks like a slip: it stands alone among other labels, or is nearly another name."""
    classes, places, ids = _with_classes(period, kb.classes, answers)
    old, homes = ids < kb.classes.next_id, space.labels[places]
    against = contradicted(space, places, ids, old)
    n_alike, n_asked = Counter(zip(homes, ids, strict=True)), Counter(homes)
    slips: dict[int, str] = {}
    for place, home, id, other in zip(places.tolist(), homes, ids, against, strict=True):
        if other != UNKNOWN and n_alike[home, id] <= max(1, SLIPS * n_asked[home]):
            slips[place] = f"it lies among rows labelled {classes[other].name!r}"
    for id in np.unique(ids[~old]):
        name, own = classes[id].name, ids == id
        for meant in near_misses(name, [item.name for item in classes.items]):
            theirs = ids == classes.require(meant).id
            beside = np.isin(homes[own], [classes.require(meant).id, *homes[theirs]]).all()
            if own.sum() <= _FEW and beside and (kb.classes.find(meant) or theirs.sum() > own.sum()):
                slips |= dict.fromkeys(places[own].tolist(), f"that is no class, and looks like {meant!r}")
            elif kb.classes.find(meant):
                advice = [Advice("If they are one", "merge", (meant, name))]
                period.tell("near_miss", [name, meant], [], advice, label=name, meant=meant)
    return slips


def _report_moves(period: Period, kb: KnowledgeBase, earlier: Classes, labels: Integers, counts: Floats) -> None:
    """Say how many rows each class has gained, and from where."""
    homes, is_added = kb.stored_classes, counts == 0
    for id in np.unique(labels[labels != homes]).tolist():
        moved, name = (labels == id) & (homes != id), kb.classes[id].name
        origins = listing(kb.classes[home].name for home in np.unique(homes[moved]).tolist() if home != UNKNOWN)
        others = ["no class" * (UNKNOWN in homes[moved & ~is_added]), "outside the sample" * (True in is_added[moved])]
        origins = " and ".join(filter(None, [origins, *others]))
        n_rows = round(np.maximum(counts[moved], 1).sum())
        period.tell("moved" if id in earlier else "started", [name], n=n_rows, origins=origins)
