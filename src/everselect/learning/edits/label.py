"""Labels that come after their batch. They do what they imply, and one that stands alone against many does nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.io.batches.sources import Batch
from everselect.knowledge import edits
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.knowledge.doubts import with_settled
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.records import Disputed
from everselect.knowledge.row_names import addresses, has_address
from everselect.knowledge.rows import Source
from everselect.learning.context import Period
from everselect.learning.edits.relabel import relabel
from everselect.learning.teaching.answers import Answers, by_key, by_values, near_misses, spelled_as_known
from everselect.learning.teaching.space import Space
from everselect.learning.teaching.spreading import contradicted, spread, weighted_points
from everselect.wording import counted, listing

_SLIPS = 0.05  # Up to this share of the answers on a class's rows, or one of them, may be slips.
_FEW = 2  # So many rows may carry the same misspelling.
_ANSWER_PRIORITY = 1e-6


def label(period: Period, kb: KnowledgeBase, given: Mapping[Any, Any] | Batch) -> tuple[KnowledgeBase, str]:
    before, n_added, asked = kb, 0, list[int]()
    if isinstance(given, Mapping):
        answers, asked = by_key(period, kb, given)
    else:
        kb, answers, n_added = by_values(period, kb, given)
    answers = dict(sorted(spelled_as_known(period, kb.classes, answers).items()))
    if not answers:
        return before, ""
    text = f"labelling {counted(len(answers), 'row')}"
    counts = kb.row_counts()
    counts[len(counts) - n_added :] = 0  # They were counted with their batch.

    space = Space(kb)
    skipped = has_address(kb, space.rows, set(kb.skipped))
    skipped[asked] = True
    skipped[list(answers)] = False
    kb = replace(kb, skipped=tuple(addresses(kb, space.rows.take(skipped & ~space.given))))
    answers, kb = _weigh(period, kb, space, answers)
    classes, places, ids = _with_classes(period, kb.classes, answers)
    labels, reached = space.labels, np.zeros(len(space.labels), bool)
    if answers:
        named = np.isin(space.homes, [item.id for item in classes.items if item.named])
        labels, reached = spread(space, weighted_points(space, places, ids), places, ids, named)
    sources = np.where(reached, Source.PROPAGATED, space.rows.sources).astype(np.int8)
    priorities = space.rows.priorities.copy()
    priorities[places] *= np.where(space.rows.positions[places] < 0, 1, _ANSWER_PRIORITY)
    sources[places] = Source.GIVEN
    # A group is settled by a label on one of its rows, or by one on a row like them that has spread over it.
    settled = [d for d in space.doubts if np.isin(d.places, places).any() or reached[d.places].mean() > 0.5]
    kb, labels = _settle_classes(period, replace(kb, classes=classes), space.labels, labels, kb.classes.next_id)
    rows = space.rows._replace(labels=labels, sources=sources, priorities=priorities)
    _report_moves(period, kb, before.classes, rows.labels, counts)
    kb = relabel(period, kb, rows, counts)
    n_waiting = kb.pool.n_rows - int(np.sum(labels[len(labels) - n_added :] == UNKNOWN))
    kb = with_settled(kb, [doubt.finding.doubt for doubt in settled])
    return replace(kb, pool=kb.pool.take(slice(n_waiting))), text


def _with_classes(period: Period, classes: Classes, answers: Answers) -> tuple[Classes, Integers, Integers]:
    """Add a class for each new name. Return the answers too, as places and class ids."""
    classes = classes.with_labels(set(answers.values()), period.number)
    ids = [classes.require(name).id for name in answers.values()]
    return classes, np.array(list(answers), np.int64), np.array(ids, np.int64)


def _weigh(period: Period, kb: KnowledgeBase, space: Space, answers: Answers) -> tuple[Answers, KnowledgeBase]:
    """Hold back the answers that look like slips, unless they are given a second time."""
    classes, places, ids = _with_classes(period, kb.classes, answers)
    names = dict(zip(answers, addresses(kb, space.rows.take(places)), strict=True))
    old, homes = ids < kb.classes.next_id, space.labels[places]
    against = contradicted(space, weighted_points(space, places, ids), places, ids, old)
    n_alike, n_asked = Counter(zip(homes, ids, strict=True)), Counter(homes)
    slips: dict[int, str] = {}
    for place, home, id, other in zip(places.tolist(), homes, ids, against, strict=True):
        if other != UNKNOWN and n_alike[home, id] <= max(1, _SLIPS * n_asked[home]):
            slips[place] = f"it lies among rows labelled {classes[other].name!r}"
    for id in np.unique(ids[~old]):
        name, own = classes[id].name, ids == id
        for meant in near_misses(name, [item.name for item in classes.items]):
            theirs = ids == classes.require(meant).id
            beside = np.isin(homes[own], [classes.require(meant).id, *homes[theirs]]).all()
            if own.sum() <= _FEW and beside and (kb.classes.find(meant) or theirs.sum() > own.sum()):
                slips |= dict.fromkeys(places[own].tolist(), f"that is no class, and looks like {meant!r}")
            elif kb.classes.find(meant):
                message = f"The label {name!r} is a class of its own, but looks like {meant!r}."
                period.report(
                    Finding(
                        "labels", message, [meant, name], advice=[Advice("If they are one", "merge", (meant, name))]
                    )
                )

    held = [Disputed(names[place], answers[place]) for place in slips]
    slips = {place: why for (place, why), answer in zip(slips.items(), held, strict=True) if answer not in kb.disputed}
    for place, why in slips.items():
        row = space.rows.ids[place] or names[place]
        message = f"The label {answers[place]!r} of row {row!r} was held back: {why}. To insist, give it again."
        period.report(Finding("labels", message, [answers[place]]))
    _report_contradictions(period, classes, ids, against, ~np.isin(places, list(slips)))
    stored = has_address(kb, space.rows, {answer.row for answer in kb.disputed})
    unanswered = set(addresses(kb, space.rows.take(stored))) - set(names.values())
    disputed = [answer for answer in kb.disputed if answer.row in unanswered]
    disputed += [Disputed(names[place], answers[place]) for place in slips]
    return {p: name for p, name in answers.items() if p not in slips}, replace(kb, disputed=tuple(disputed))


def _report_contradictions(period: Period, classes: Classes, ids: Integers, against: Integers, taken: Mask) -> None:
    which = taken & (against != UNKNOWN)
    for (id, other), n in Counter(zip(ids[which].tolist(), against[which].tolist(), strict=True)).items():
        if n > _FEW:
            names = [classes[id].name, classes[other].name]
            message = f"{counted(n, 'row')} labelled {names[0]!r} lie among rows labelled {names[1]!r}."
            period.report(Finding("labels", message, names, advice=[Advice("If the labels are wrong", "undo")]))


def _settle_classes(
    period: Period, kb: KnowledgeBase, before: Integers, labels: Integers, first_new: int
) -> tuple[KnowledgeBase, Integers]:
    """A class that has lost all its rows becomes the one that took most: under its own id, if that one is new."""
    labels = labels.copy()
    for item in kb.classes.items:
        if item.id >= first_new or (labels == item.id).any():
            continue
        heir = kb.classes[int(np.bincount(labels[before == item.id]).argmax())]
        if heir.id >= first_new:
            labels[labels == heir.id] = item.id
            kb = replace(kb, classes=kb.classes.without(heir.id))
        kb, finding = edits.follow_label(kb, item.id, heir.name)
        period.report(finding)
    return kb, labels


def _report_moves(period: Period, kb: KnowledgeBase, earlier: Classes, labels: Integers, counts: Floats) -> None:
    homes, is_added = kb.stored_classes, counts == 0
    for id in np.unique(labels[labels != homes]).tolist():
        moved, name = (labels == id) & (homes != id), kb.classes[id].name
        origins = listing(kb.classes[home].name for home in np.unique(homes[moved]).tolist() if home != UNKNOWN)
        others = ["no class" * (UNKNOWN in homes[moved & ~is_added]), "outside the sample" * (True in is_added[moved])]
        origins = " and ".join(filter(None, [origins, *others]))
        rows = counted(round(np.maximum(counts[moved], 1).sum()), "row")
        if id in earlier:
            period.report(Finding("labels", f"The labels moved {rows} to {name!r}, from {origins}.", [name], news=True))
        else:
            period.report(
                Finding("new_class", f"The labels started the class {name!r}: {rows}, from {origins}.", [name])
            )
