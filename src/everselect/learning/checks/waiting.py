"""While a column is broken, the rows whose class it decides get none, so that no guess is counted or stored."""

import numpy as np

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Source
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample
from everselect.model.impute import small_reference

_NEIGHBORS = 5
_MOST_LOST = 0.1
_JUST_OUTSIDE = 2


def undecided_classes(kb: KnowledgeBase, broken: list[int]) -> list[int]:
    """Return the ids of the classes whose stored rows lose a tenth of their recall or precision without the columns."""
    if not broken or set(kb.schema.source.tolist()) <= set(broken):
        return []
    reference = small_reference(kb)
    whole, narrowed = (reference.confusion(columns, _NEIGHBORS)[0] for columns in ([], broken))
    recall, precision = (
        np.diag(whole) / np.maximum(whole.sum(axis), 1e-9) - np.diag(narrowed) / np.maximum(narrowed.sum(axis), 1e-9)
        for axis in (1, 0)
    )
    return [int(id) for id in reference.ids[np.maximum(recall, precision) > _MOST_LOST]]


def leave_undecided(period: Period, kb: KnowledgeBase, sample: BatchSample) -> BatchSample:
    """Leave out the batch's rows that were taken for an undecided class, unless a person said so."""
    rows, quality = sample.rows, sample.quality
    if not quality.undecided:
        return sample
    # A row just outside such a class would be pending, and join it by a guess in the next period.
    balls, novelty = sample.verdict
    nearest = kb.classes.successors[sample.identifier.cover.balls.labels[balls]]
    ids = np.where((rows.labels == UNKNOWN) & (novelty <= _JUST_OUTSIDE), nearest, rows.labels)
    waiting = np.isin(ids, kb.classes.successors[quality.undecided]) & (rows.sources != Source.GIVEN) & sample.in_batch
    if not waiting.any():
        return sample
    names = [kb.classes[id].name for id in np.unique(ids[waiting]).tolist()]
    broken = [kb.schema.names[j] for j in quality.broken]
    period.tell("waiting", names, broken=broken, n=round(sample.weights[waiting].sum()))
    return sample.without(waiting)
