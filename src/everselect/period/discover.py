"""Line 14 of Algorithm 1: the method groups the unknown rows."""

from __future__ import annotations

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.io.batches.reading import NO_LABEL
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.identify import Identified
from everselect.period.screen_values import with_usual_categories
from everselect.quality.impute import reference_of, thinly_measured


def discover(period: Period, kb: KnowledgeBase, identified: Identified, quality: Quality) -> Integers:
    """Return per row a known class's id, `UNKNOWN`, or -2, -3, ... for a new group."""
    rows, weights = identified.rows, identified.weights
    if (identified.given.codes != NO_LABEL).all():
        return rows.labels
    values = with_usual_categories(kb, identified.identifier.as_judged(rows.values))
    rows = rows._replace(values=values)
    groups = _confirmed(period, kb, rows, weights, _grouped(period, kb, rows, weights))

    newly_named = identified.given.new_to(kb.classes)
    # Without a selected column, known classes run into each other, and a doubtful group waits for a sound batch.
    reference = reference_of(kb) if set(quality.broken) & set(kb.selected) else None
    for group in np.unique(groups[groups < UNKNOWN]):
        own = groups == group
        if reference and not reference.stands_out(values[own], kb.schema.read):
            groups[own] = rows.labels[own]
        elif round(weights[own].sum()) < (period.settings.min_class_size or 0) and not newly_named[own].any():
            groups[own] = UNKNOWN
    return groups


def _grouped(period: Period, kb: KnowledgeBase, rows: Rows, weights: Floats) -> Integers:
    batch = period.view(kb.schema, rows, weights)
    groups = np.array(period.method.discover(batch, period.members(kb), kb.cover, period.context(kb)))
    if groups.shape != batch.labels.shape or not np.isin(groups[groups >= 0], kb.sample.labels).all():
        raise InputError(f"{type(period.method).__name__}.discover must return a known id or a negative one per row.")
    return groups


def _confirmed(period: Period, kb: KnowledgeBase, rows: Rows, weights: Floats, groups: Integers) -> Integers:
    """Imputed values are never quite like real ones, and the difference alone may set a group apart.

    So where a class still rests on them, a group beside it must stand out there, or be new without those columns too.
    """
    young = thinly_measured(kb)
    if not (young.any() and (groups < UNKNOWN).any()):
        return groups
    reference, doubtful, columns = reference_of(kb), [], set()
    for group in np.unique(groups[groups < UNKNOWN]):
        values = rows.values[groups == group]
        host = reference.ids[np.bincount(reference.nearest_classes(values)).argmax()]
        if (own := np.flatnonzero(young[host]).tolist()) and not reference.stands_out(values, own):
            doubtful.append(groups == group)
            columns.update(own)
    if not doubtful or columns >= set(kb.schema.source):
        return groups
    older = period.narrowed(kb, [], sorted(columns))
    identifier = period.identifier(older)
    second = _grouped(
        period, older, rows._replace(labels=identifier.classes(identifier.identify(rows.values))), weights
    )
    for members in doubtful:
        if np.mean(second[members] < UNKNOWN) < 0.5:
            groups[members] = np.maximum(second[members], UNKNOWN)
    return groups
