"""What every static selector shares: validation, scaling and the scikit-learn contract."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.compute import threads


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
