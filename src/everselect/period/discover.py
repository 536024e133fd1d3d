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


def discover(period: Period, kb: KnowledgeBase, identified: Identified, quality: Quality) -> Integers:
    """Return per row a known class's id, `UNKNOWN`, or -2, -3, ... for a new group."""
    rows, weights, (codes, names) = identified.rows, identified.weights, identified.given
    if (codes != NO_LABEL).all():
        return rows.labels
    batch = period.view(kb.schema, rows, weights)
    groups = np.array(period.method.discover(batch, period.members(kb), kb.cover, period.context(kb)))
    if groups.shape != batch.labels.shape or not np.isin(groups[groups >= 0], kb.sample.labels).all():
        raise InputError(f"{type(period.method).__name__}.discover must return a known id or a negative one per row.")

    newly_named = np.isin(codes, [code for code, name in names.items() if kb.classes.find(name) is None])
    for group in np.unique(groups[groups < UNKNOWN]):
        own = groups == group
        # Imputed values can tip a doubtful group into a class, so such a one waits for a sound batch.
        if quality.imputer and not quality.imputer.stands_out(rows.values[own]):
            groups[own] = rows.labels[own]
        elif round(weights[own].sum()) < (period.settings.min_class_size or 0) and not newly_named[own].any():
            groups[own] = UNKNOWN
    return groups
