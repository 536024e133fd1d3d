"""The cost of a period, continual against refitted (section 5.6 of the paper)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from everselect.experiments.contenders import Contender, blame, cpu_seconds, follow_stream, subset_of
from everselect.experiments.study import Study

TIMING_SCHEDULE = (0.3, 0.1)


def time_periods(study: Study, contender: Contender) -> pl.DataFrame:
    """Per run and period, the CPU seconds of an update and of a fit on all rows so far with their true labels.

    Each run draws its own order of the classes.
    Time depends on rows, so the budget's cap on a selector's rows is lifted.
    """
    trial = study.trials[0]
    X, y = trial.X, trial.y
    is_warm = False

    def run(seed: int) -> list[dict[str, Any]]:
        nonlocal is_warm
        build = partial(contender.build, contender.usual, X.shape[1], seed)
        records = []
        with blame(contender.title, study.dataset):
            if not is_warm:  # Compiling and importing are no part of a period.
                is_warm = bool(list(follow_stream(build(), X, y, TIMING_SCHEDULE, seed)))
            for stage in follow_stream(build(), X, y, TIMING_SCHEDULE, seed):
                refitted = build()
                records.append(
                    {
                        "dataset": study.dataset,
                        "method": contender.title,
                        "seed": seed,
                        "classes": len(np.unique(y[stage.rows])),
                        "rows": len(stage.rows),
                        "continual_seconds": stage.seconds,
                        "refitted_seconds": cpu_seconds(refitted.fit, X[stage.rows], y[stage.rows]),
                        "continual_features": len(stage.subset),
                        "refitted_features": len(subset_of(refitted)),
                    }
                )
        return records

    inputs = ["time", contender.title, contender.revision, study.dataset, trial.data_key]
    seeds = range(study.seed, study.seed + study.budget.timing_runs)
    return pl.DataFrame(
        [record for seed in seeds for record in study.store.remember([*inputs, seed], partial(run, seed))]
    )
