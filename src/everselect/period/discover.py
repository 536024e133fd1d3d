"""Line 14 of Algorithm 1: the method groups the unknown rows."""

from __future__ import annotations

import numpy as np

from everselect.batches.reading import NO_LABEL
from everselect.errors import InputError
from everselect.geometry.arrays import Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.identify import Identified
from everselect.period.screen_values import with_usual_categories
from everselect.quality.impute import completed
from everselect.quality.reference import Reference


def discover(period: Period, kb: KnowledgeBase, identified: Identified, quality: Quality) -> Integers:
    """Return per row a known class's id, `UNKNOWN`, or -2, -3, ... for a new group."""
    rows, weights, (codes, names) = identified.rows, identified.weights, identified.given
    if (codes != NO_LABEL).all():
        return rows.labels
    values = with_usual_categories(kb, identified.identifier.as_judged(rows.values))
    batch = period.view(kb.schema, rows._replace(values=values), weights)
    groups = np.array(period.method.discover(batch, period.members(kb), kb.cover, period.context(kb)))
    if groups.shape != batch.labels.shape or not np.isin(groups[groups >= 0], kb.sample.labels).all():
        raise InputError(f"{type(period.method).__name__}.discover must return a known id or a negative one per row.")

    newly_named = np.isin(codes, [code for code, name in names.items() if kb.classes.find(name) is None])
    # Without a selected column, known classes run into each other, and a doubtful group waits for a sound batch.
    reference = None
    if set(quality.broken) & set(kb.selected):
        reference = Reference(kb.schema, completed(kb, kb.sample), per_class=1000, most=4000)
    for group in np.unique(groups[groups < UNKNOWN]):
        own = groups == group
        if reference and not reference.stands_out(rows.values[own]):
            groups[own] = rows.labels[own]
        elif round(weights[own].sum()) < (period.settings.min_class_size or 0) and not newly_named[own].any():
            groups[own] = UNKNOWN
    return groups
