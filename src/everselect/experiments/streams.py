"""Turn a labelled table into a stream in which classes appear period by period (section 5.4 of the paper)."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing  # Documented as public, despite the underscore.

from everselect.errors import InputError

SCHEDULES = ((0.3, 0.1), (0.3, 0.4), (0.6, 0.1), (0.6, 0.4))
"""The paper's four pairs of `initial` and `step`."""


@dataclass(frozen=True, eq=False)
class StreamPeriod:
    """The rows that arrive in one period.

    Attributes
    ----------
    rows : ndarray of int
        Their positions in the whole table, shuffled.
    X : table
        Those rows, in the kind of table that was given.
    y : ndarray
        Their true labels. After the first period they are for scoring, not for the selector.
    is_new : ndarray of bool
        Per row, whether its class first appears in this period.
    new_classes : list
        The classes that first appear in this period.
    """

    rows: NDArray[np.intp]
    X: Any
    y: NDArray[Any]
    is_new: NDArray[np.bool_]
    new_classes: list[Any]


def open_stream(
    X: Any, y: Any, *, initial: float = 0.3, step: float = 0.1, returning: float = 0.0, random_state: int = 0
) -> list[StreamPeriod]:
    """Deal the rows of a labelled table into periods, each of which brings new classes.

    Parameters
    ----------
    X : array, pandas, polars or Arrow table of shape (n_rows, n_features)
    y : array-like of shape (n_rows,)
        A label for every row, of at least three classes.
    initial : float
        Share of the classes in the first period, rounded down, but at least two classes.
    step : float
        Share of the classes that each later period brings, rounded up.
    returning : float
        Share of each class's rows that is spread over the periods after its first, so that batches mix known
        and new classes. With 0, a class arrives whole.
    random_state : int
        Seeds the order of the classes and of the rows.

    Returns
    -------
    list of StreamPeriod
        Every row is in exactly one period.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> [len(period.new_classes) for period in open_stream(*load_digits(return_X_y=True), step=0.4)]
    [3, 4, 3]
    """
    if not 0 <= returning < 1:
        raise InputError(f"returning is {returning}. Give a share of the rows, at least 0 and below 1.")
    labels = np.asarray(y)
    classes, codes = _classes_of(labels, len(X))
    counts = _classes_per_period(len(classes), initial, step)
    last = len(counts) - 1

    rng = np.random.default_rng(random_state)
    debut = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    arrival = debut[codes]
    for code in np.flatnonzero(debut < last):
        members = np.flatnonzero(codes == code)
        late = rng.choice(members, int(returning * len(members)), replace=False)
        arrival[late] = rng.integers(debut[code] + 1, last + 1, len(late))

    periods = []
    for period in range(len(counts)):
        rows = rng.permutation(np.flatnonzero(arrival == period))
        is_new = debut[codes[rows]] == period
        new_classes = classes[debut == period].tolist()
        periods.append(StreamPeriod(rows, _safe_indexing(X, rows), labels[rows], is_new, new_classes))
    return periods


def _classes_of(labels: NDArray[Any], n_rows: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    if labels.shape != (n_rows,):
        raise InputError(f"The table has {n_rows} rows, but the labels have shape {labels.shape}. Give one per row.")
    advice = "Some labels are missing, or they mix text and numbers. A stream needs a true class for every row."
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputError(advice) from error
    if (classes != classes).any():
        raise InputError(advice)
    return classes, codes


def _classes_per_period(n_classes: int, initial: float, step: float) -> list[int]:
    for name, share in (("initial", initial), ("step", step)):
        if not 0 < share <= 1:
            raise InputError(f"{name} is {share}. Give a share of the classes, above 0 and at most 1.")
    # Exact fractions, because in floating point 0.28 * 25 rounds up to 8.
    first = max(2, math.floor(Fraction(initial).limit_denominator() * n_classes))
    later = max(1, math.ceil(Fraction(step).limit_denominator() * n_classes))
    if first >= n_classes:
        raise InputError(
            f"The first period would hold all {n_classes} classes, so none could appear later. "
            "A stream needs at least three classes, and an initial share below 1."
        )
    return [first, *(min(later, n_classes - start) for start in range(first, n_classes, later))]
