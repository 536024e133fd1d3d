"""Once a person has labelled rows of a batch, a forest chooses among the known classes.

A class that was taught by one answer has one run of rows, and the next run is seldom nearest to that. Trees ask only
for the columns in which the classes differ, so they carry the lesson further. What is new is still the method's to say.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import uniform_filter1d

from everselect.batches.reading import NO_LABEL
from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Source
from everselect.period.context import Period
from everselect.period.forest import Forest
from everselect.period.identify import Identified

_DISSENT = 0.02  # Added to each share of the votes, so that the rows around a doubtful one can outvote it.
_CROWDING = 0.3  # A class with many stored rows owns most leaves between the classes.
_RUN_ROWS = 15
_SURE = 0.85
_CLEARLY_FAR = 3.5  # In standard deviations of a class.


def heed_labels(period: Period, kb: KnowledgeBase, identified: Identified, groups: Integers) -> Integers:
    """Return `groups` with the forest's choice for the rows of known classes, and for groups plainly of one."""
    sample, rows = kb.sample, identified.rows
    taught = (sample.sources == Source.GIVEN) & (sample.periods > 0)
    unlabelled = identified.given.codes == NO_LABEL
    if not (period.is_adaptive and taught.any() and unlabelled.any()):
        return groups
    forest = Forest(kb, kb.schema.read)
    votes = forest(values := identified.identifier.as_judged(rows.values))
    scores = (votes + _DISSENT) / np.bincount(sample.labels)[forest.ids] ** _CROWDING
    now = np.flatnonzero(rows.periods == period.number)
    now = now[np.argsort(rows.groups[now], kind="stable")]
    scores[now] *= _along_runs(votes[now])

    known = groups >= 0
    for group in np.unique(groups[groups < UNKNOWN]):
        shares = votes[groups == group].mean(axis=0)
        if shares.max() > _SURE and not _stands_out(kb, values[groups == group], forest.ids[shares.argmax()]):
            known |= groups == group
    return np.where(known, forest.ids[scores.argmax(axis=1)], groups)


def _stands_out(kb: KnowledgeBase, values: Floats, id: int) -> bool:
    """Trees are sure of rows far beyond a class too, and never ask for a column that parts no classes yet."""
    points, theirs = kb.schema.encode(values), kb.schema.encode(kb.sample.values[kb.sample.labels == id])
    offsets = np.abs(np.median(points, axis=0) - theirs.mean(axis=0))
    return bool((offsets > _CLEARLY_FAR * theirs.std(axis=0) + 1e-9).any())


def _along_runs(votes: Floats) -> Floats | float:
    """Return the votes of the rows around each, if classes last from row to row, and else 1."""
    best = votes.argmax(axis=1)
    by_chance = np.square(np.bincount(best) / max(1, len(best))).sum()
    if np.sum(best[1:] == best[:-1]) <= (0.3 + 0.7 * by_chance) * len(best):
        return 1.0
    return np.asarray(uniform_filter1d(votes, _RUN_ROWS, axis=0, mode="nearest") + 0.05)
