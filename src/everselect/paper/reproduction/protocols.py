"""How much of the paper's search a run performs, and which rows a selector, its tuning and the classifiers may see."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from everselect.experiments.datasets import Rows, sample_rows
from everselect.geometry.arrays import Floats

N_FOLDS = 10
SMALL_SET = 1000


@dataclass(frozen=True)
class Budget:
    """The grids, and limits on rows and repeats. A limit of None means every row."""

    name: str
    grids: dict[str, tuple[float, ...]]
    rows: int | None = None
    selection_rows: int | None = None
    svm_rows: int | None = None
    detector_rows: int | None = None
    detector_folds: int = N_FOLDS
    selections_small: int = N_FOLDS
    selections_large: int = N_FOLDS
    timing_runs: int = 10

    def selections(self, n_rows: int) -> int:
        """How many selections serve the ten folds under the held-out protocol."""
        return self.selections_small if n_rows <= SMALL_SET else self.selections_large

    def describe(self) -> str:
        """Name every departure from the full search."""
        cuts = [
            f"{method} tries {', '.join(f'{value:g}' for value in grid)} ({len(grid)} of {len(FULL.grids[method])})"
            for method, grid in self.grids.items()
            if grid != FULL.grids[method]
        ]
        limits = {
            "a data set is sampled down to": self.rows,
            "a selector sees at most": self.selection_rows,
            "the SVM trains on at most": self.svm_rows,
            "a detector trains on at most": self.detector_rows,
        }
        cuts += [f"{what} {limit:,} rows" for what, limit in limits.items() if limit]
        if self.detector_folds < N_FOLDS:
            cuts.append(f"detectors are scored on {self.detector_folds} of the {N_FOLDS} folds")
        if min(self.selections_small, self.selections_large) < N_FOLDS:
            large = f" ({self.selections_large} above {SMALL_SET:,} rows)"
            cuts.append(
                f"held-out makes {self.selections_small} selections for the {N_FOLDS} folds"
                f"{large if self.selections_large != self.selections_small else ''}, "
                "each without any row of the folds it serves"
            )
        return f"Budget {self.name}: {'; '.join(cuts) or 'nothing is thinned'}."


def _steps(first: float, step: float, count: int) -> tuple[float, ...]:
    return tuple(round(first + step * index, 3) for index in range(count))


FULL = Budget(
    "full",
    {
        "3ws-rar": _steps(0.025, 0.025, 39),
        "nsi": _steps(0.025, 0.025, 39),
        "girm": _steps(0.01, 0.02, 10),
        "hnrs": _steps(0.1, 0.1, 10) + _steps(2, 1, 9),
        "gbnrs": (0.65, 0.75, 0.85, 0.95, 1),
    },
)
THIN = Budget(
    "thin",
    {
        "3ws-rar": (0.025, 0.05, 0.075, 0.1, 0.175, 0.225, 0.275, 0.4, 0.525),
        "nsi": (0.025, 0.05, 0.075, 0.1, 0.175, 0.225, 0.275, 0.4, 0.525),
        "girm": FULL.grids["girm"],
        "hnrs": (0.3, 0.5, 0.7, 1, 2),
        "gbnrs": FULL.grids["gbnrs"],
    },
    rows=20_000,
    selection_rows=2500,
    svm_rows=2500,
    detector_rows=400,
    detector_folds=4,
    selections_small=5,
    selections_large=2,
)
QUICK = Budget(
    "quick",
    {"3ws-rar": (0.1, 0.275), "nsi": (0.1, 0.275), "girm": (0.07, 0.19), "hnrs": (0.7, 2), "gbnrs": (0.85, 1)},
    rows=700,
    detector_rows=200,
    detector_folds=2,
    selections_small=2,
    selections_large=2,
    timing_runs=2,
)
BUDGETS = {budget.name: budget for budget in (THIN, FULL, QUICK)}


PROTOCOLS = {
    "paper": "scaling and selection see test rows, and the best of each grid is taken by test score",
    "held-out": "no test row reaches scaling, selection or tuning; the best of each grid is taken by three-fold "
    "cross-validation on the selector's rows",
}
TUNING_FOLDS = 3


class Fold(NamedTuple):
    train: Rows
    test: Rows


@dataclass(frozen=True, eq=False)
class Trial:
    """One selection: made on the `visible` rows, tuned on `tuning`, and scored on `folds`."""

    X: Floats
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


def fingerprint(*arrays: NDArray[Any]) -> str:
    """A name for the content of numeric arrays."""
    digest = hashlib.blake2b(digest_size=12)
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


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


def _stratified_folds(rows: Rows, y: Rows, n_folds: int) -> list[Fold]:
    # Dealt like cards, which also serves classes with fewer rows than there are folds.
    fold_of = np.empty(len(rows), np.intp)
    fold_of[np.argsort(y[rows], kind="stable")] = np.arange(len(rows)) % n_folds
    return [Fold(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(n_folds)]


def encode(table: pl.DataFrame, reference: Rows) -> Floats:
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
