"""The static selectors that the paper compares with, and its two base models on their own."""

from abc import abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_memory, check_X_y, validate_data

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.compute import map_blocks, threads
from everselect.methods.published.gbnrs import Granulator
from everselect.methods.published.hnrs import Intrusions
from everselect.methods.published.method import RegionBuilder, check_positive, reduce_columns
from everselect.methods.published.svdd import fit_sphere
from everselect.paper.neighborhoods import Contacts, count_foreign_pairs


class StaticSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """A selector that sees all rows and all labels at once."""

    n_jobs: int | None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Select features, after scaling each column to [0, 1].

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Numbers, none of them missing.
        y : array-like of shape (n_rows,)
            The class of each row.

        Returns
        -------
        self
        """
        try:
            values, y = check_X_y(X, y, dtype=np.float64, order="C", estimator=self)
            check_classification_targets(y)
        except ValueError as error:
            raise InputError(str(error)) from error
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y holds 1 class, so there is nothing to tell apart. Give rows of two classes or more.")
        values = values / 2  # The span of any two finite numbers is then finite.
        spans = np.ptp(values, axis=0)
        with threads(self.n_jobs):
            order = self._select((values - values.min(axis=0)) / np.where(spans > 0, spans, 1), labels)
        validate_data(self, X, skip_check_array=True, y=y)
        self.order_ = np.array(order, np.intp)
        return self

    @abstractmethod
    def _select(self, points: Floats, labels: Integers) -> list[int]:
        """Return the selected columns of the scaled rows."""

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.order_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "order_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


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
        contacts, sizes, steps = Contacts(points, labels, radius, euclidean=False), np.bincount(labels), list[float]()
        while contacts.candidates and (not steps or steps[-1] > 0):
            touching, foreign = contacts.probe(every_class=True)
            precision = np.where(touching < sizes, sizes - touching, 1 / sizes) / (sizes + foreign)
            # Sorted, so that a tie between features does not depend on the order of the classes.
            information = np.sort((precision - 1) * np.log(precision), axis=1).sum(axis=1)
            if steps and steps[-1] - information.min() <= tol * steps[0]:
                break
            steps.append(information.min())
            contacts.add(contacts.candidates[information.argmin()])
        self.information_ = np.array(steps)
        return contacts.added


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


def _one_backward_pass(build: RegionBuilder, points: Floats, labels: Integers) -> list[int]:
    """Visit each feature once, from the first to the last, and remove it if it is redundant by Eq. (8)."""
    columns = range(points.shape[1])
    return list(reduce_columns(build, points, labels, np.array(columns), (), columns, until_stable=False))


class StaticGBNRS(StaticSelector):
    """Granular-ball neighbourhood rough sets (Xia et al.): remove a feature if the balls stay pure without it.

    Parameters
    ----------
    purity, threshold, min_ball_size
        As for `everselect.GBNRS`.
    random_state : int, RandomState or None, default=0
        Seeds the 2-means splits. The subset varies with it.
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.

    Attributes
    ----------
    order_ : ndarray of int
        The features that remain, in the table's order.
    """

    def __init__(
        self,
        purity: float = 1.0,
        *,
        threshold: float | None = None,
        min_ball_size: int = 2,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.purity = purity
        self.threshold = threshold
        self.min_ball_size = min_ball_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _select(self, points: Floats, labels: Integers) -> list[int]:
        try:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        except ValueError as error:
            raise InputError(f"random_state is {self.random_state!r}. Give a whole number from 0, or None.") from error
        granulator = Granulator(self.purity, self.threshold, self.min_ball_size, seed)
        return _one_backward_pass(granulator.build, points, labels)


class StaticHNRS(StaticSelector):
    """Hypersphere neighbourhood rough sets (Fang, Cao, Wang and Min), with exact spheres and the intrusion test.

    A feature is removed if, without it, no more rows lie in the spheres of other classes.

    Parameters
    ----------
    sigma : float, default=2.0
        The width of the Gaussian kernel, for columns scaled to [0, 1].
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.

    Attributes
    ----------
    order_ : ndarray of int
        The features that remain, in the table's order.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> StaticHNRS().fit(*load_iris(return_X_y=True)).order_.tolist()
    [2, 3]
    """

    def __init__(self, sigma: float = 2.0, *, n_jobs: int | None = None) -> None:
        self.sigma = sigma
        self.n_jobs = n_jobs

    def _select(self, points: Floats, labels: Integers) -> list[int]:
        return _one_backward_pass(partial(Intrusions, sigma=self.sigma), points, labels)
