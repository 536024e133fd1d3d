"""Parts of the stored rows that can be left out, to see what to expect of rows that are yet to come."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Integers
from everselect.knowledge.rows import rank_in_group

N_FOLDS = 4


def folds(labels: Integers, periods: Integers, positions: Integers, groups: Integers) -> Integers:
    """Cut each class, in the order of its recording, into `N_FOLDS` stretches. A group stays whole, unless it is alone.

    A row of no group has -1 for it. A class's only row cannot be spared, so it gets the fold `N_FOLDS`.
    """
    sizes = np.bincount(labels)[labels]
    places = (rank_in_group(labels, periods, positions) + 0.5) / sizes
    for label in np.unique(labels[groups >= 0]):
        own = np.flatnonzero((labels == label) & (groups >= 0))
        runs = np.unique(groups[own], return_inverse=True)[1]
        if runs.any():
            middles = np.bincount(runs, places[own]) / np.bincount(runs)
            places[own] = ((np.argsort(np.argsort(middles)) + 0.5) / len(middles))[runs]
    return np.where(sizes == 1, N_FOLDS, places * N_FOLDS).astype(np.int64)
