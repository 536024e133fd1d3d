"""Line 14 of Algorithm 1: the method groups the rows, and the settings say which groups become classes."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.io.batches.reading import NO_LABEL
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.rows import Rows
from everselect.model.classifier import Classifier
from everselect.model.smoothing import smoothed
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.identify import Identified
from everselect.period.screen_values import with_usual_categories
from everselect.period.set_aside import set_aside
from everselect.quality.impute import reference_of
from everselect.wording import counted


class Groups(NamedTuple):
    """Per row a known class's id, `UNKNOWN`, or -2, -3, ... for a new group, and the confidence in those that have one."""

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
    """A group that is too small waits. So does a doubtful one while a broken column lets classes run into each other."""
    newly_named = identified.given.new_to(kb.classes)
    reference = reference_of(kb) if set(quality.broken) & set(kb.selected) else None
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
    labels, doubts, confidence, n_made = groups.labels.copy(), np.zeros(len(likeliest)), {}, 0
    for place, group in enumerate(found):
        own, chance = groups.labels == group, groups.confidence.get(group)
        is_sure = chance is None or chance >= settings.min_confidence
        if newly_named[own].any() or (is_sure and n_made != settings.max_new_classes):
            labels[own], n_made = UNKNOWN - 1 - place, n_made + (not newly_named[own].any())
            confidence |= {} if chance is None else {UNKNOWN - 1 - place: chance}
            continue
        labels[own], doubts[own] = likeliest[own], (chance or 1) - 1e-9 * place  # No two doubts have one value.
        name = kb.classes[int(np.bincount(likeliest[own], identified.weights[own]).argmax())].name
        limit = f"`max_new_classes` is {settings.max_new_classes}" if is_sure else "that is below `min_confidence`"
        odds = "" if chance is None else f", with a confidence of {np.floor(100 * chance):.0f}%"
        message = f"A group of {counted(sizes[group], 'row')} may be a new class{odds}, but {limit}. "
        message += f"Most of them were taken for {name!r}."
        advice = [Advice("One label settles it", "suggest")]
        period.report(Finding("doubt", message, [name], advice=advice, confidence=chance))
    return identified._replace(rows=identified.rows._replace(doubts=doubts)), Groups(labels, confidence)
