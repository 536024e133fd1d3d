"""Class identification: each row is placed among the balls, and the unknown ones are grouped into classes."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import nearest, neighbors
from everselect.io.batches.identify import Identifier
from everselect.io.batches.reading import NO_LABEL, Labels
from everselect.knowledge import edits
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes, lookalikes
from everselect.knowledge.doubts import next_number
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.outlines import FRINGE, Ball, Border, Outline
from everselect.knowledge.reasons import Contrasts
from everselect.knowledge.rows import Rows, Source
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample, Quality
from everselect.methods.protocol import Verdict
from everselect.model.classifier import Classifier
from everselect.model.impute import completed, reference_of, with_usual_categories
from everselect.model.smoothing import smoothed
from everselect.wording import counted, listing, sureness

_LEAST_ROWS = 3
_LEAST_VOTES = 3
_AGREEMENT = 0.9
_JUST_OUTSIDE = 2
_STRAY_SHARE = 0.1  # So many rows of a new label may fall into another class without naming it.


class Identified(NamedTuple):
    """The rows that a period decides on: the batch's sample, then the pool.

    Their labels are the class ids that follow from the `verdict` of the `identifier`. `given` has the user's labels.
    The batch's rows at the positions `left_out` are not among them, and get no class.
    """

    rows: Rows
    weights: Floats
    given: Labels
    verdict: Verdict
    identifier: Identifier
    left_out: tuple[int, ...]

    def without(self, which: Mask, period: int) -> Identified:
        """Leave out these rows. Those of earlier periods than this one thereby leave the pool."""
        if not which.any():
            return self
        return Identified(
            self.rows.take(~which),
            self.weights[~which],
            self.given.take(~which),
            Verdict._make(part[~which] for part in self.verdict),
            self.identifier,
            (*self.left_out, *self.rows.positions[which & (self.rows.periods == period)].tolist()),
        )


def identify(period: Period, kb: KnowledgeBase, sample: BatchSample, quality: Quality) -> Identified:
    """Judge by the balls of the first pass, so that a first category or missing value counts as new."""
    identifier, pool = period.identifier(kb if quality.intervened else sample.watched), completed(kb, kb.pool)
    own = identifier.identify(sample.rows.values) if quality.intervened else sample.verdict
    verdict = Verdict._make(map(np.concatenate, zip(own, identifier.identify(pool.values), strict=True)))
    return Identified(
        sample.rows.join(pool)._replace(labels=identifier.classes(verdict)),
        np.append(sample.weights, np.ones(pool.n_rows)),
        sample.given._replace(codes=np.append(sample.given.codes, np.full(pool.n_rows, NO_LABEL))),
        verdict,
        identifier,
        sample.left_out,
    )


def set_aside(
    period: Period, kb: KnowledgeBase, identified: Identified, groups: Integers
) -> tuple[KnowledgeBase, Mask]:
    """Return which rows are of no rejected class. `groups` are as the method returned them. Labels overrule."""
    rows, unlabelled, kept = identified.rows, identified.given.codes == NO_LABEL, np.ones(len(groups), bool)
    for outline in kb.rejected:
        if _overruled(kb, outline, identified):
            kb = replace(kb, rejected=tuple(other for other in kb.rejected if other is not outline))
            message = f"Rows like those of the rejected class {outline.name!r} have got labels, so they count again."
            period.report(Finding("labels", message, news=True))
            continue
        back = np.zeros(len(groups), bool)
        for ball in outline.balls:
            back |= _returned(kb, ball, identified, groups) & unlabelled & kept
        if n_rows := round(identified.weights[back & (rows.periods == period.number)].sum()):
            message = (
                f"The rejected class {outline.name!r} is back with {counted(n_rows, 'row')}, left unknown. "
                "To have it as a class after all, label some of them."
            )
            period.report(Finding("labels", message, [outline.name], news=True))
        kept &= ~back
    return kb, kept


def _returned(kb: KnowledgeBase, ball: Ball, identified: Identified, groups: Integers) -> Mask:
    values = identified.rows.values
    distances, nearer = ball.distances(kb.schema, values), Border(kb.schema, kb.sample, ball).is_nearer(values, groups)
    strange = (groups <= UNKNOWN) | (identified.rows.labels == UNKNOWN)
    back: Mask = (distances <= 1) & strange & nearer
    # A class's tails go with it, and so does a run that lies a little to one side.
    for group in np.unique(groups[groups < UNKNOWN]):
        own = groups == group
        if np.median(distances[own]) <= 1:
            back |= own & ((distances <= FRINGE) | (np.sum(own & (distances > FRINGE)) <= 0.1 * own.sum()))
    if back.sum() >= _LEAST_ROWS:  # Its near side would otherwise join a known class, and draw the rest after it.
        back |= (distances <= np.where(strange, FRINGE, 1)) & nearer
    return back


def _overruled(kb: KnowledgeBase, outline: Outline, identified: Identified) -> bool:
    """Tell whether people have since labelled such rows: one as a new class, or several as an old one."""
    stored, (codes, names) = kb.sample, identified.given
    since = (stored.labels >= outline.next_id) | (stored.periods >= max(1, outline.period))
    stored = stored.take(since & (stored.sources == Source.GIVEN))
    known = {code: item.id for code, name in names.items() if (item := kb.classes.find(name))}
    told = codes[codes != NO_LABEL].tolist()
    values = np.concatenate([stored.values, identified.rows.values[codes != NO_LABEL]])
    ids = np.append(stored.labels, np.array([known.get(code, -code) for code in told], np.int64))
    is_old, inside = (ids >= 0) & (ids < outline.next_id), np.zeros(len(ids), bool)
    for ball in outline.balls:
        nearer = Border(kb.schema, kb.sample, ball).is_nearer(values, np.where(is_old, ids, UNKNOWN))
        inside |= (ball.distances(kb.schema, values) <= 1) & nearer
    _, classes, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    counts = np.bincount(classes, inside, len(sizes))
    needed = np.where(is_old, np.maximum(_LEAST_ROWS, sizes[classes] / 10), sizes[classes] / 2)
    return bool((counts[classes] >= needed).any())


class Groups(NamedTuple):
    """Per row a known class's id, `UNKNOWN`, or -2, -3, ... for a new group; and the groups' confidence, if any."""

    labels: Integers
    confidence: dict[int, float]


def discover(
    period: Period, kb: KnowledgeBase, watched: KnowledgeBase, identified: Identified, quality: Quality
) -> tuple[KnowledgeBase, Identified, Groups]:
    """Return the groups of the rows that are left without those of rejected classes. Doubts are marked in the rows."""
    labels, confidence = identified.rows.labels, dict[int, float]()
    likeliest = identified.identifier.cover.balls.labels[identified.verdict.balls]
    if (identified.given.codes == NO_LABEL).any():
        values = identified.identifier.as_judged(identified.rows.values)
        rows = identified.rows._replace(values=with_usual_categories(watched, values))
        batch, context = period.view(watched.schema, rows, identified.weights), period.context(watched)
        if period.uses_classifier:
            classifier, votes = Classifier.of(kb, quality.unwatched), np.zeros((rows.n_rows, kb.classes.next_id))
            votes[:, classifier.ids] = classifier.probabilities(rows.values)
            batch, likeliest = replace(batch, votes=votes), _over_runs(period, rows, votes).argmax(axis=1)
        labels = np.array(period.method.discover(batch, period.members(watched), watched.cover, context))
        if labels.shape != batch.labels.shape or not np.isin(labels[labels >= 0], kb.sample.labels).all():
            name = type(period.method).__name__
            raise InputError(f"{name}.discover must return a known id or a negative one per row.")
        labels, confidence = np.where((labels >= 0) & period.uses_classifier, likeliest, labels), context.confidence
        _wait_if_unsound(period, watched, identified, rows.values, labels, quality)
    kb, kept = set_aside(period, kb, identified, labels)
    identified = identified.without(~kept, period.number)
    return kb, *_within_budget(period, kb, identified, Groups(labels[kept], confidence), likeliest[kept])


def _over_runs(period: Period, rows: Rows, votes: Floats) -> Floats:
    now, votes = np.flatnonzero(rows.periods == period.number), votes.copy()
    groups = np.nan_to_num(rows.groups[now])
    now = now[order := np.argsort(groups, kind="stable")]
    votes[now] = smoothed(votes[now], np.diff(groups[order], prepend=-1) != 0)
    return votes


def _wait_if_unsound(
    period: Period, kb: KnowledgeBase, identified: Identified, values: Floats, labels: Integers, quality: Quality
) -> None:
    """A group that is too small waits. So does a doubtful one while a broken column lets classes run together."""
    newly_named = identified.given.new_to(kb.classes)
    reference = reference_of(kb) if quality.undecided else None
    for group in np.unique(labels[labels < UNKNOWN]):
        own = labels == group
        if reference and not reference.stands_out(values[own], kb.schema.read):
            labels[own] = identified.rows.labels[own]
        elif (
            round(identified.weights[own].sum()) < (period.settings.min_class_size or 0) and not newly_named[own].any()
        ):
            labels[own] = UNKNOWN


def _within_budget(
    period: Period, kb: KnowledgeBase, identified: Identified, groups: Groups, likeliest: Integers
) -> tuple[Identified, Groups]:
    """Number the groups, the surest first. One that misses `min_confidence` or `max_new_classes` becomes a doubt."""
    settings, newly_named = period.settings, identified.given.new_to(kb.classes)
    found = np.unique(groups.labels[groups.labels < UNKNOWN])[::-1].tolist()
    sizes = {group: round(identified.weights[groups.labels == group].sum()) for group in found}
    if groups.confidence or settings.max_new_classes is not None:
        found.sort(key=lambda group: (-groups.confidence.get(group, 0), -sizes[group]))
    labels, doubts = groups.labels.copy(), np.zeros(len(likeliest), np.int64)
    confidence, n_made, numbers = dict[int, float](), 0, count(next_number(kb))
    for place, group in enumerate(found):
        own, chance = groups.labels == group, groups.confidence.get(group)
        is_sure = chance is None or chance >= settings.min_confidence
        if newly_named[own].any() or (is_sure and n_made != settings.max_new_classes):
            labels[own], n_made = UNKNOWN - 1 - place, n_made + (not newly_named[own].any())
            confidence |= {} if chance is None else {UNKNOWN - 1 - place: chance}
            continue
        labels[own], doubts[own] = likeliest[own], (number := next(numbers))
        host = kb.classes[int(np.bincount(likeliest[own], identified.weights[own]).argmax())]
        limit = f"`max_new_classes` is {settings.max_new_classes}" if is_sure else "that is below `min_confidence`"
        odds = "" if chance is None else f" ({sureness(chance)})"
        columns = _setting_apart(kb, identified.rows.take(own), host.id)
        message = f"A group of {counted(sizes[group], 'row')} may be a new class{odds}, but {limit}. "
        message += f"Most of them were taken for {host.name!r}."
        message += f" They differ from it in {listing(columns)}." if columns else ""
        advice = [Advice("One label settles it", "suggest")]
        period.report(Finding("doubt", message, [host.name], columns, advice, confidence=chance, doubt=number))
    return identified._replace(rows=identified.rows._replace(doubts=doubts)), Groups(labels, confidence)


def _setting_apart(kb: KnowledgeBase, group: Rows, id: int) -> list[str]:
    """Name the columns in which some rows differ most from a class."""
    own = kb.classes.next_id
    both = kb.sample.take(kb.sample.labels == id).join(group.measured()._replace(labels=np.full(group.n_rows, own)))
    return [difference.column for difference in Contrasts(kb.schema, both).differences(own, id)]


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
