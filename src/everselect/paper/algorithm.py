"""Algorithm 1 and nothing else, on a scaled matrix: as the paper's text has it, or as its authors' code does.

`ContinualFeatureSelector` takes the same steps, and also checks sensors, measures drift, explains and logs. The paper
does none of that, so its tables and timings come from here.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.compute import threads
from everselect.methods.protocol import UNKNOWN, Context, Members
from everselect.methods.published.gbnrs import GBNRS
from everselect.methods.published.method import PaperMethod, reduce_columns

_FIRST_THRESHOLD, _LATER_THRESHOLD = 0.95, 0.7


class Departures(NamedTuple):
    """Where the authors' released code departs from the paper's text.

    Attributes
    ----------
    one_label : bool
        A period's unknown rows are one class, and are not clustered. If no row is unknown, all count as unknown.
    forgets : bool
        Columns are tested on the first period's rows and this period's unknown rows alone.
    adds_last : bool
        Each later period adds the last unselected column without a test.
    one_pass : bool
        Each column is tested once. After the first period, GBNRS takes it out of all columns, not of those left.
    mean_purity : bool
        GBNRS drops a column if the balls' mean purity still reaches 0.95, or 0.7 after the first period.
    """

    one_label: bool = False
    forgets: bool = False
    adds_last: bool = False
    one_pass: bool = False
    mean_purity: bool = False


VARIANTS = {"text": Departures(), "released": Departures(True, True, True, True, True)}


class PaperSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """The paper's Algorithm 1 alone, for numbers that are already scaled to [0, 1]. It keeps every row.

    Parameters
    ----------
    method : GBNRS or HNRS
    variant : {"text", "released"} or Departures, default="text"
        Follow the paper's text, its authors' code, or some of that code's departures from the text.
    random_state : int, default=0

    Attributes
    ----------
    classes_ : ndarray of int
        The ids of the given classes, in sorted order, and then of the discovered ones.
    """

    def __init__(self, method: PaperMethod, variant: str | Departures = "text", random_state: int = 0) -> None:
        self.method = method
        self.variant = variant
        self.random_state = random_state

    @threads(1)
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Lines 2-8: select the first subset, and cover the labelled rows with balls.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        """
        if not isinstance(self.method, PaperMethod):
            raise InputError(f"method is {self.method!r}. Give GBNRS() or HNRS().")
        if not isinstance(self.variant, Departures) and self.variant not in list(VARIANTS):
            raise InputError(f"variant is {self.variant!r}. Choose from {', '.join(VARIANTS)}.")
        try:
            points, y = check_X_y(X, y, dtype=np.float64, order="C", copy=True, estimator=self)
            seed = check_random_state(self.random_state).randint(2**31 - 1)  # As the selector draws it.
        except ValueError as error:
            raise InputError(str(error)) from error
        classes, labels = np.unique(y, return_inverse=True)
        context = _context(points, seed, 0, [])
        selected = self._needed(points, labels, context)  # Eq. (7) and (8)
        self._cover = self.method.cover(_members(points, labels), None, context)  # Eq. (9)
        self._points, self._labels, self._pool = points, labels, points[:0]
        self._selected, self._seed, self._period, self.classes_ = selected, seed, 0, np.arange(len(classes))
        validate_data(self, X, skip_check_array=True)
        return self

    @threads(1)
    def partial_fit(self, X: ArrayLike) -> Self:
        """Lines 10-26: identify unlabelled rows, learn classes from the unknown ones, and enhance the subset.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        """
        check_is_fitted(self)
        try:
            batch = validate_data(self, X, reset=False, dtype=np.float64, order="C")
        except ValueError as error:
            raise InputError(str(error)) from error
        context, n_known = _context(batch, self._seed, self._period + 1, self._selected), len(self.classes_)
        # No ball holds a row of the pool: each was tried when the row came, or when the ball did.
        points, waiting = np.vstack([batch, self._pool]), np.full(len(self._pool), UNKNOWN)
        labels = self._discover(points, np.append(self._identify(batch), waiting), context)
        new, pool = labels >= n_known, points[labels == UNKNOWN]
        joining = new if self._departures.forgets else labels != UNKNOWN  # Eq. (12)
        stored = np.vstack([self._points, points[joining]]), np.append(self._labels, labels[joining]).astype(np.intp)
        if new.any():
            self._cover = self.method.cover(_members(points[new], labels[new]), self._cover, context)  # Eq. (13)
            self._selected = self._selected + self._needed(*stored, context)  # Eq. (14)
            self.classes_ = np.arange(labels.max() + 1)
            pool = pool[self._identify(pool) == UNKNOWN]
        if not self._departures.forgets:
            self._points, self._labels = stored
        self._pool, self._period = pool, context.period
        return self

    @property
    def _departures(self) -> Departures:
        return self.variant if isinstance(self.variant, Departures) else VARIANTS[self.variant]

    def _identify(self, points: Floats) -> Integers:
        """Eq. (10) and (11)."""
        balls, novelty = self.method.identify(points, self._cover)
        return np.where(novelty > 1, UNKNOWN, self._cover.balls.labels[balls])

    def _discover(self, points: Floats, labels: Integers, context: Context) -> Integers:
        """Line 14: give unknown rows the ids of new classes."""
        unknown, next_id = labels == UNKNOWN, len(self.classes_)
        if self._departures.one_label:
            return np.where(unknown | ~unknown.any(), next_id, labels)
        known = _members(self._points, self._labels)
        groups = self.method.discover(_members(points, labels), known, self._cover, context)
        return np.where(groups < UNKNOWN, next_id - 2 - groups, groups)

    def _needed(self, points: Floats, labels: Integers, context: Context) -> list[int]:
        """Lines 16-24: return the unselected columns that are not redundant."""
        method, departures, is_later = self.method, self._departures, context.period > 0
        unselected = [column for column in range(points.shape[1]) if column not in context.selected]
        untested = unselected[-1:] if departures.adds_last and is_later else []
        candidates = [j for j in unselected if j not in untested and (points[:, j] != points[0, j]).any()]
        if not candidates:
            return untested
        if departures.mean_purity and isinstance(method, GBNRS):
            method = clone(method).set_params(threshold=_LATER_THRESHOLD if is_later else _FIRST_THRESHOLD)
        columns = context.source
        if departures.one_pass and is_later and isinstance(method, GBNRS):
            # The code also builds balls without each redundant column, but never uses them.
            granules = method._granulator(context).build(points, labels)
            return [j for j in candidates if not granules.regroup(columns[columns != j])[1]] + untested
        build, held, until_stable = method._builder(context), [*context.selected, *untested], not departures.one_pass
        return [*reduce_columns(build, points, labels, columns, held, candidates, until_stable=until_stable), *untested]

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self._selected)


def _context(points: Floats, seed: int, period: int, selected: list[int]) -> Context:
    columns = np.arange(points.shape[1])
    return Context(columns, np.ones(len(columns), bool), period, np.random.default_rng([seed, period]), 0.0, selected)


def _members(points: Floats, labels: Integers) -> Members:
    return Members(points, labels, np.ones(len(labels)), np.zeros(len(labels), np.int64), np.ones(len(labels), bool))
