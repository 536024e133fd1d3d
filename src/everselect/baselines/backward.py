"""The paper's two base models on their own: one backward pass over the features of a labelled table."""

from __future__ import annotations

from abc import abstractmethod
from functools import partial

import numpy as np
from sklearn.utils import check_random_state

from everselect.baselines.base import StaticSelector
from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.granulation import Granulator
from everselect.geometry.reduction import RegionBuilder, reduce_columns
from everselect.geometry.spheres import Intrusions


class BackwardSelector(StaticSelector):
    """Visits each feature once, from the first to the last, and removes it if it is redundant by Eq. (8)."""

    @abstractmethod
    def _builder(self) -> RegionBuilder:
        """Return the base model."""

    def _select(self, points: Floats, labels: Integers) -> list[int]:
        columns = range(points.shape[1])
        return list(reduce_columns(self._builder(), points, labels, np.array(columns), (), columns, until_stable=False))


class StaticGBNRS(BackwardSelector):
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

    def _builder(self) -> RegionBuilder:
        try:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        except ValueError as error:
            raise InputError(f"random_state is {self.random_state!r}. Give a whole number from 0, or None.") from error
        return Granulator(self.purity, self.threshold, self.min_ball_size, seed).build


class StaticHNRS(BackwardSelector):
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

    def _builder(self) -> RegionBuilder:
        return partial(Intrusions, sigma=self.sigma)
