"""Which rows a selector, its tuning and the classifiers may see. The two protocols differ only here."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from everselect.experiments.budgets import N_FOLDS, Budget
from everselect.experiments.store import fingerprint

Rows = NDArray[np.intp]
Matrix = NDArray[np.float64]

PROTOCOLS = {
    "paper": "scaling and selection see test rows, and the best of each grid is taken by test score",
    "held-out": "no test row reaches scaling, selection or tuning; the best of each grid is taken by three-fold "
    "cross-validation on the selector's rows",
}
TUNING_FOLDS = 3
RARE_CLASS_ROWS = 10


class Fold(NamedTuple):
    train: Rows
    test: Rows


@dataclass(frozen=True, eq=False)
class Trial:
    """One selection: made on the `visible` rows, tuned on `tuning`, and scored on `folds`."""

    X: Matrix
    y: Rows
    visible: Rows
    tuning: list[Fold]
    folds: list[Fold]

    @cached_property
    def data_key(self) -> str:
        return fingerprint(self.X, self.y)

    @cached_property
    def visible_key(self) -> str:
        return fingerprint(self.X[self.visible], self.y[self.visible])


def plan_trials(table: pl.DataFrame, labels: NDArray[Any], protocol: str, budget: Budget, seed: int) -> list[Trial]:
    """Cut a data set into ten stratified folds, and return the selections that together serve all ten."""
    y = np.unique(labels, return_inverse=True)[1]
    # Rows are shuffled once, here, so every later sample and fold can go by position.
    shuffled = sample_rows(np.random.default_rng(seed).permutation(len(y)), y, budget.rows)
    table, y = table[shuffled], y[shuffled]
    everything = np.arange(len(y))
    folds = _stratified_folds(everything, y, N_FOLDS)
    if protocol == "paper":
        return [Trial(encode(table, everything), y, sample_rows(everything, y, budget.selection_rows), folds, folds)]

    trials = []
    n_selections = budget.selections(len(y))
    for first in range(n_selections):
        served = folds[first::n_selections]
        allowed = np.setdiff1d(everything, np.concatenate([fold.test for fold in served]))
        visible = sample_rows(allowed, y, budget.selection_rows)
        trials.append(Trial(encode(table, allowed), y, visible, _stratified_folds(visible, y, TUNING_FOLDS), served))
    return trials


def sample_rows(rows: Rows, y: Rows, limit: int | None) -> Rows:
    """Keep the first rows of each class, in proportion to its size, but never lose a rare class."""
    if limit is None or len(rows) <= limit:
        return rows
    priority = np.empty(len(rows))
    for label in np.unique(y[rows]):
        members = np.flatnonzero(y[rows] == label)
        rank = np.arange(len(members))
        priority[members] = np.where(rank < RARE_CLASS_ROWS, rank - RARE_CLASS_ROWS, rank / len(members))
    return rows[np.sort(np.argsort(priority, kind="stable")[:limit])]


def _stratified_folds(rows: Rows, y: Rows, n_folds: int) -> list[Fold]:
    # Dealt like cards, which also serves classes with fewer rows than there are folds.
    fold_of = np.empty(len(rows), np.intp)
    fold_of[np.argsort(y[rows], kind="stable")] = np.arange(len(rows)) % n_folds
    return [Fold(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(n_folds)]


def encode(table: pl.DataFrame, reference: Rows) -> Matrix:
    """One number per cell, as the paper's methods need, with the `reference` rows scaled to [0, 1].

    Categories are numbered in sorted order, after one number for missing or unseen values.
    A missing number becomes the median.
    """
    columns = []
    for column in table:
        if column.dtype.is_numeric():
            values = column.cast(pl.Float64).to_numpy()
            seen = values[reference][np.isfinite(values[reference])]
            values = np.where(np.isfinite(values), values, np.median(seen) if len(seen) else 0)
        else:
            codes = {category: code for code, category in enumerate(column[reference].drop_nulls().unique().sort())}
            values = np.array([codes.get(category, -1) for category in column], float)
        columns.append((values - values[reference].min()) / (np.ptp(values[reference]) or 1))
    return np.column_stack(columns)
