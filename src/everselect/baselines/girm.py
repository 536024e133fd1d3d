"""Forward selection by the size of the neighbourhood positive region: a reconstruction of GIRM."""

from __future__ import annotations

import numpy as np

from everselect.baselines.base import StaticSelector
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import map_blocks
from everselect.geometry.neighborhoods import Contacts, count_foreign_pairs
from everselect.geometry.settings import check_positive


class GIRM(StaticSelector):
    """A reconstruction of the generalized indiscernibility reduction model, the paper's third baseline.

    No code of GIRM is published, and this class was not checked against its text. The paper describes it as a
    faster way to the classical positive region, so this is greedy positive-region reduction: add the feature that
    frees the most rows from neighbours of other classes, until none frees any.

    Parameters
    ----------
    radius : float, default=0.11
        Two rows are neighbours up to this Euclidean distance in the selected columns, scaled to [0, 1].
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.

    Attributes
    ----------
    order_ : ndarray of int
        The selected features, in order of selection.
    n_positive_ : int
        The number of rows in their positive region.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> GIRM(radius=0.05).fit(*load_wine(return_X_y=True)).order_.tolist()
    [9, 12, 5]
    """

    def __init__(self, radius: float = 0.11, *, n_jobs: int | None = None) -> None:
        self.radius = radius
        self.n_jobs = n_jobs

    def _select(self, points: Floats, labels: Integers) -> list[int]:
        radius = check_positive("radius", self.radius)
        contacts, n_positive = Contacts(points, labels, radius, euclidean=True), 0

        def foreign_pairs(candidate: int, _: int) -> int:
            return count_foreign_pairs(points[:, [*contacts.added, contacts.candidates[candidate]]], labels, radius)

        while contacts.candidates and n_positive < len(points):
            positive = len(points) - contacts.probe(every_class=False)[0].sum(axis=1)
            best = int(positive.argmax())
            if positive[best] == 0:
                best = int(np.argmin(map_blocks(foreign_pairs, len(contacts.candidates), 1)))
            elif positive[best] == n_positive:
                break
            n_positive = int(positive[best])
            contacts.add(contacts.candidates[best])
        self.n_positive_ = n_positive
        return contacts.added
