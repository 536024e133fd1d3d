"""Finding classes: each row is placed among the balls, and the unknown ones are grouped into new classes."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.io.batches.reading import NO_LABEL, Labels
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes, lookalikes
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.reasons import Contrasts
from everselect.knowledge.rows import Rows, Source
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample
from everselect.learning.rejected import not_rejected
from everselect.learning.teaching.naming import contradictions, named_rows, settle_classes
from everselect.learning.teaching.spelling import meanings
from everselect.methods.protocol import Verdict
from everselect.model.classifier import Classifier
from everselect.model.impute import completed, imputed, reference_of, with_usual_categories
from everselect.model.smoothing import smoothed


def identify(period: Period, sample: BatchSample) -> BatchSample:
    """Add the pending rows, and label each row with the class of the ball that holds it, or `UNKNOWN`.

    The first pass's balls serve where they can, so that a first category or missing value counts as new.
    """
    kb, identifier, verdict = sample.watched, sample.identifier, sample.verdict
    if sample.quality.spoils_first_pass:
        identifier = period.identifier(kb)
        verdict = identifier.identify(sample.rows.values)
    pool = completed(kb, kb.pool)
    verdict = Verdict._make(map(np.concatenate, zip(verdict, identifier.identify(pool.values), strict=True)))
    placed, codes = identifier.classes(verdict), np.append(sample.given.codes, np.full(pool.n_rows, NO_LABEL))
    meant = meanings(period, kb.classes, {name: placed[codes == code] for code, name in sample.given.names.items()})
    names = {code: meant[name] for code, name in sample.given.names.items() if name in meant}
    return sample._replace(
        rows=sample.rows.join(pool)._replace(labels=placed),
        weights=np.append(sample.weights, np.ones(pool.n_rows)),
        given=Labels(np.where(np.isin(codes, list(names)), codes, NO_LABEL), names),
        verdict=verdict,
        identifier=identifier,
    )


class Groups(NamedTuple):
    """Per row a known class's id, `UNKNOWN`, or -2, -3, ... for a new group; and the groups' confidence, if any."""

    labels: Integers
    confidence: dict[int, float]


def discover(period: Period, kb: KnowledgeBase, sample: BatchSample) -> tuple[KnowledgeBase, BatchSample, Groups]:
    """Have the method group the rows. Those of rejected classes are left out, and those of doubts are marked."""
    watched = sample.watched
    labels, confidence = sample.rows.labels, dict[int, float]()
    likeliest = sample.identifier.cover.balls.labels[sample.verdict.balls]
    if (sample.given.codes == NO_LABEL).any():
        values = sample.identifier.as_judged(sample.rows.values)
        rows = sample.rows._replace(values=with_usual_categories(watched, values))
        batch, context = period.view(watched.schema, rows, sample.weights), period.context(watched)
        if period.uses_classifier:
            classifier = Classifier.of(kb, sample.quality.unwatched)
            votes = np.zeros((rows.n_rows, kb.classes.next_id))
            votes[:, classifier.ids] = classifier.probabilities(rows.values)
            batch, likeliest = replace(batch, votes=votes), _over_runs(period, rows, votes).argmax(axis=1)
        # The rows of a doubt do not vouch for their class, so a class that was missed can be found when it returns.
        known = replace(period.members(watched), imputed=imputed(watched, watched.schema.read))
        known = known.take(watched.sample.doubts == 0) if watched.sample.doubts.any() else known
        labels = np.array(period.method.discover(batch, known, watched.cover, context))
        if labels.shape != batch.labels.shape or not np.isin(labels[labels >= 0], kb.sample.labels).all():
            name = type(period.method).__name__
            raise InputError(f"{name}.discover must return a known id or a negative one per row.")
        labels, confidence = np.where((labels >= 0) & period.uses_classifier, likeliest, labels), context.confidence
        _dissolve_weak_groups(period, sample, rows.values, labels)
    kb, kept = not_rejected(period, kb, sample, labels)
    return kb, *_classes_or_doubts(period, kb, sample.without(~kept), Groups(labels[kept], confidence), likeliest[kept])


def _over_runs(period: Period, rows: Rows, votes: Floats) -> Floats:
    """Smooth the votes of the batch's rows along their recording, each of the user's groups on its own."""
    now, votes = np.flatnonzero(rows.periods == period.number), votes.copy()
    groups = np.nan_to_num(rows.groups[now])
    now = now[order := np.argsort(groups, kind="stable")]
    votes[now] = smoothed(votes[now], np.diff(groups[order], prepend=-1) != 0)
    return votes


def _dissolve_weak_groups(period: Period, sample: BatchSample, values: Floats, labels: Integers) -> None:
    """A group that is too small waits. While a broken column lets classes run together, one must also stand out."""
    kb = sample.watched
    newly_named, reference = sample.given.new_to(kb.classes), reference_of(kb) if sample.quality.undecided else None
    for group in np.unique(labels[labels < UNKNOWN]):
        own = labels == group
        if reference and not reference.stands_out(values[own]):
            labels[own] = sample.rows.labels[own]
        elif round(sample.weights[own].sum()) < (period.settings.min_class_size or 0) and not newly_named[own].any():
            labels[own] = UNKNOWN


def _classes_or_doubts(
    period: Period, kb: KnowledgeBase, sample: BatchSample, groups: Groups, likeliest: Integers
) -> tuple[BatchSample, Groups]:
    """Number the groups, the surest first. One that misses `min_confidence` or `max_new_classes` becomes a doubt."""
    settings, newly_named = period.settings, sample.given.new_to(kb.classes)
    found = np.unique(groups.labels[groups.labels < UNKNOWN])[::-1].tolist()
    sizes = {group: round(sample.weights[groups.labels == group].sum()) for group in found}
    if groups.confidence or settings.max_new_classes is not None:
        found.sort(key=lambda group: (-groups.confidence.get(group, 0), -sizes[group]))
    labels, doubts = groups.labels.copy(), np.zeros(len(likeliest), np.int64)
    last_doubt = max((finding.doubt for record in kb.records for finding in record.findings), default=0)
    confidence, n_made, numbers = dict[int, float](), 0, count(1 + last_doubt)
    for place, group in enumerate(found):
        own, chance = groups.labels == group, groups.confidence.get(group)
        is_sure = chance is None or chance >= settings.min_confidence
        if newly_named[own].any() or (is_sure and n_made != settings.max_new_classes):
            labels[own], n_made = UNKNOWN - 1 - place, n_made + (not newly_named[own].any())
            confidence |= {} if chance is None else {UNKNOWN - 1 - place: chance}
            continue
        labels[own] = likeliest[own]
        if np.mean(sample.given.codes[own] != NO_LABEL) > 0.5:  # Its labels leave nothing to ask.
            continue
        doubts[own] = number = next(numbers)
        host = kb.classes[int(np.bincount(likeliest[own], sample.weights[own]).argmax())]
        limit = f"`max_new_classes` is {settings.max_new_classes}" if is_sure else "that is below `min_confidence`"
        columns = _setting_apart(kb, sample.rows.take(own), host.id)
        advice = [Advice("One label settles it", "suggest")]
        period.tell("doubt", [host.name], columns, advice, n=sizes[group], limit=limit, confidence=chance, doubt=number)
    return sample.with_rows(doubts=doubts), Groups(labels, confidence)


def _setting_apart(kb: KnowledgeBase, group: Rows, id: int) -> list[str]:
    """Name the columns in which some rows differ most from a class."""
    own = kb.classes.next_id
    both = kb.sample.take(kb.sample.labels == id).join(group.measured()._replace(labels=np.full(group.n_rows, own)))
    return [difference.column for difference in Contrasts(kb.schema, both).differences(own, id)]


def assign_classes(
    period: Period, kb: KnowledgeBase, sample: BatchSample, groups: Groups
) -> tuple[KnowledgeBase, BatchSample]:
    """Settle the class of each row, from its group and the user's labels. Each new group becomes a class."""
    (codes, names), known, n_stored = sample.given, kb.classes, kb.sample.n_rows
    kb = replace(kb, classes=known.with_labels(names.values(), period.number))
    by_code = {code: kb.classes.require(name).id for code, name in names.items()}
    told = np.array([by_code.get(code, UNKNOWN) for code in codes.tolist()], np.int64)
    period.report(*contradictions(kb, sample.rows.values, sample.rows.labels, told))

    # `homes` is the class or group that each row is in, and `told` the class that a label gives it.
    # The stored rows come first, since the labels may name a class that was discovered before.
    homes = np.append(kb.sample.labels, groups.labels)
    sources = np.append(kb.sample.sources, np.full(len(told), Source.INFERRED, np.int8))
    labels = _follow_labels(kb, sample.rows, homes, np.append(np.full(n_stored, UNKNOWN), told))
    sources[labels != homes] = Source.PROPAGATED
    sources[n_stored:][(told != UNKNOWN) & (told == labels[n_stored:])] = Source.GIVEN
    if (labels != homes)[:n_stored].any():
        counts = kb.row_counts()[:n_stored]
        kb, settled = settle_classes(period, kb, np.maximum(homes, UNKNOWN), labels, known.next_id)
        heirs = dict(zip(labels.tolist(), settled.tolist(), strict=True))
        by_code = {code: heirs.get(id, int(kb.classes.successors[id])) for code, id in by_code.items()}
        labels, stored = settled, kb.sample._replace(labels=settled[:n_stored], sources=sources[:n_stored])
        kb = replace(kb, classes=kb.classes.transfer(kb.sample.labels, stored.labels, counts), sample=stored)

    ids, classes = labels[n_stored:], kb.classes
    for group in np.unique(ids[ids < UNKNOWN])[::-1].tolist():
        ids[ids == group], classes = classes.next_id, classes.mint(period.number, groups.confidence.get(group))
    period.report(*lookalike_findings(classes, classes.born_in(period.number)))
    sample = sample._replace(label_ids=by_code, balls_stale=bool((labels != homes)[:n_stored].any()))
    return replace(kb, classes=classes), sample.with_rows(labels=ids, sources=sources[n_stored:])


def _follow_labels(kb: KnowledgeBase, batch: Rows, homes: Integers, told: Integers) -> Integers:
    """Give each stored row, and each of the batch, its label or else the one that speaks for it."""
    labels = np.where(told == UNKNOWN, homes, told)
    unnamed = (homes < UNKNOWN) | np.isin(homes, [item.id for item in kb.classes.items if not item.named])
    asked = np.intersect1d(homes[unnamed & (labels != homes)], labels)  # Others are named whole, or by no label.
    if not len(asked):
        return labels
    rows = completed(kb, kb.sample).join(batch)._replace(labels=homes)
    open_homes = np.where(np.isin(homes, asked), homes, UNKNOWN)
    named = named_rows(kb.schema.encode(rows.values), rows, open_homes, told, kb.classes)
    return np.where((labels == homes) & (named != UNKNOWN), named, labels)


def without_empty_classes(period: Period, kb: KnowledgeBase, labels: Integers) -> KnowledgeBase:
    """Forget the classes that none of these labels names."""
    for item in kb.classes.items:
        if item.id not in labels:
            period.tell("emptied_class", name=item.name)
            kb = kb.with_fewer_classes(kb.classes.reject(item.id))
    return kb


def lookalike_findings(classes: Classes, involving: Collection[int]) -> Iterator[Finding]:
    for names in lookalikes(item.name for item in classes.items):
        if any(classes.require(name).id in involving for name in names):
            yield Finding.of("lookalikes", names, [], [Advice("If they are one", "merge", tuple(names))], labels=names)
