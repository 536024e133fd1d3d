"""How much of the paper's search a run performs. Every table prints what its budget leaves out."""

from __future__ import annotations

from dataclasses import dataclass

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
