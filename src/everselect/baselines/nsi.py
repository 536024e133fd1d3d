"""Forward selection by neighbourhood self-information, on all rows (NSI) or on support vectors (3WS-RAR)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils.validation import check_memory

from everselect.baselines.base import StaticSelector
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.neighborhoods import Contacts
from everselect.geometry.settings import check_positive
from everselect.geometry.svdd import fit_sphere


class NSI(StaticSelector):
    """Neighbourhood self-information (Wang, Huang, Shao, Hu and Chen, 2020).

    Adds, one at a time, the feature that most lowers the sum over classes of -(1 - p) ln p, where p is the
    class's lower approximation over its upper one.

    Parameters
    ----------
    radius : float, default=0.15
        Two rows are neighbours when they differ by less than this in every selected column, scaled to [0, 1].
    tol : float, default=0.001
        A feature must lower the self-information by more than this share of the first feature's.
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.

    Attributes
    ----------
    order_ : ndarray of int
        The selected features, in order of selection.
    information_ : ndarray of float
        The self-information after each of them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> NSI(radius=0.05).fit(*load_wine(return_X_y=True)).order_.tolist()
    [9, 6, 11, 2]
    """

    def __init__(self, radius: float = 0.15, *, tol: float = 0.001, n_jobs: int | None = None) -> None:
        self.radius = radius
        self.tol = tol
        self.n_jobs = n_jobs

    def _select(self, points: Floats, labels: Integers) -> list[int]:
        radius, tol = check_positive("radius", self.radius), check_positive("tol", self.tol)
        order, information = zip(*forward_steps(points, labels, radius, tol), strict=True)
        self.information_ = np.array(information)
        return list(order)


class ThreeWayRAR(NSI):
    """Three-way sampling for rapid attribute reduction, 3WS-RAR (Fang, Cao, Wang and Min).

    Runs `NSI` on the rows that lie on the surface of their class's smallest kernel sphere. The spheres are solved
    exactly, where the authors approximate them, so the sample can differ from theirs by a few rows.

    Parameters
    ----------
    radius, tol, n_jobs
        As for `NSI`.
    memory : str or joblib.Memory, optional
        Where to cache the sample. It does not depend on `radius`, so a grid of radii needs it only once.

    Attributes
    ----------
    order_, information_
        As for `NSI`.
    sample_ : ndarray of int
        The positions of the sampled rows.
    """

    def __init__(
        self, radius: float = 0.15, *, tol: float = 0.001, memory: Any = None, n_jobs: int | None = None
    ) -> None:
        super().__init__(radius, tol=tol, n_jobs=n_jobs)
        self.memory = memory

    def _select(self, points: Floats, labels: Integers) -> list[int]:
        sample = check_memory(self.memory).cache(boundary_rows)(points, labels)
        order = super()._select(points[sample], labels[sample])
        self.sample_ = sample
        return order


def forward_steps(points: Floats, labels: Integers, radius: float, tol: float) -> Iterator[tuple[int, float]]:
    """Yield each feature that NSI selects, with the self-information once it is added."""
    contacts, sizes = Contacts(points, labels, radius, euclidean=False), np.bincount(labels)
    current, least_gain = np.inf, 0.0
    while contacts.candidates and current > 0:
        touching, foreign = contacts.probe(every_class=True)
        precision = np.where(touching < sizes, sizes - touching, 1 / sizes) / (sizes + foreign)
        # Sorted, so that a tie between features does not depend on the order of the classes.
        information = np.sort((precision - 1) * np.log(precision), axis=1).sum(axis=1)
        best = int(information.argmin())
        if current - information[best] <= least_gain:
            return
        current = float(information[best])
        if not contacts.added:
            least_gain = tol * current
        yield contacts.candidates[best], current
        contacts.add(contacts.candidates[best])


def bandwidth(rows: Floats) -> float:
    """The kernel width that 3WS-RAR gives one class. When all entries are equal, any width keeps one row."""
    spread = float(rows.std())
    return 1 / (rows.shape[1] * spread) if spread > 1e-12 else 1.0


def boundary_rows(points: Floats, labels: Integers) -> Integers:
    """Return the support vectors of every class."""
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return np.sort(
        np.concatenate([rows[fit_sphere(points[rows], bandwidth(points[rows])).support] for rows in members])
    )
