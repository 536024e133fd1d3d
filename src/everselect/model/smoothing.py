"""The one step in which a period's answer for a known row depends on other rows: smoothing over runs."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Mask
from everselect.geometry.compute import lean_kernel
from everselect.methods.adaptive.space.runs import persistence

_LEAST_PERSISTENCE = 0.2


def smoothed(chances: Floats, starts: Mask) -> Floats:
    """Where classes last from row to row, weigh in the rows before and after each, as a hidden Markov model does.

    The rows are in the order of their recording. One that `starts` a group owes nothing to those before it.
    """
    if (lasting := persistence(chances.argmax(axis=1))) < _LEAST_PERSISTENCE:
        return chances
    # A change of the likeliest class is often only the classifier's error.
    stays = min(1 - (1 - lasting) ** 2, 0.999) * ~starts
    before, after = np.empty((2, *chances.shape))
    _filter(chances, stays, before)
    _filter(np.ascontiguousarray(chances[::-1]), np.append(0, stays[:0:-1]), after)
    return np.asarray(before * chances * after[::-1])


@lean_kernel
def _filter(chances: Floats, stays: Floats, priors: Floats) -> None:
    """Fill in each row's probabilities given the rows before it alone."""
    n_classes = chances.shape[1]
    for k in range(n_classes):
        priors[0, k] = 1 / n_classes
    for i in range(1, len(chances)):
        total = 0.0
        for k in range(n_classes):
            total += priors[i - 1, k] * chances[i - 1, k]
        for k in range(n_classes):
            priors[i, k] = stays[i] * priors[i - 1, k] * chances[i - 1, k] / total + (1 - stays[i]) / n_classes
