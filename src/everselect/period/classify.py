"""The classifier chooses among the known classes. Where classes last from row to row, the rows around each vote too."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import uniform_filter1d

from everselect.geometry.arrays import Floats, Integers
from everselect.model.classifier import Classifier
from everselect.period.context import Period
from everselect.period.identify import Identified

_RUN_ROWS = 15


def classify(period: Period, classifier: Classifier, identified: Identified, groups: Integers) -> Integers:
    """Return `groups` with the classifier's choice for the rows of known classes."""
    rows = identified.rows
    scores = classifier.probabilities(identified.identifier.as_judged(rows.values))
    now = np.flatnonzero(rows.periods == period.number)
    now = now[np.argsort(rows.groups[now], kind="stable")]
    scores[now] *= _along_runs(scores[now])
    return np.where(groups >= 0, classifier.ids[scores.argmax(axis=1)], groups)


def _along_runs(votes: Floats) -> Floats | float:
    """Return the votes of the rows around each, if classes last from row to row, and else 1."""
    best = votes.argmax(axis=1)
    by_chance = np.square(np.bincount(best) / max(1, len(best))).sum()
    if np.sum(best[1:] == best[:-1]) <= (0.3 + 0.7 * by_chance) * len(best):
        return 1.0
    return np.asarray(uniform_filter1d(votes, _RUN_ROWS, axis=0, mode="nearest") + 0.05)
