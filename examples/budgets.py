"""Write the made-up tables of the manual's page on budgets into the current folder.

A boiler has twelve sensors, each logged as a mean and a peak. `boiler.csv` has six labelled states, and
`boiler-march.csv` no labels and a new fault, which shows only in `s11`. `boiler-april.csv` is a later, labelled month.
`cells.csv` has counts of 600 genes in cells of eight types, and `cells-lab2.csv` unlabelled cells with a ninth.
"""

from pathlib import Path

import numpy as np
import polars as pl

# By how many standard deviations each state moves some sensors.
STATES = {
    "normal": {},
    "scaling": {1: 7},
    "low-water": {3: -7},
    "soot": {4: 7},
    "draught": {6: 7},
    "wet-fuel": {6: 7, 8: 1.5},
    "tube-leak": {11: 9},
}
N_GENES, N_MARKERS = 600, 4

rng = np.random.default_rng(0)
usual_counts, markers = rng.gamma(1, 0.8, N_GENES), rng.permutation(N_GENES)[: 9 * N_MARKERS].reshape(9, N_MARKERS)


def boiler(states, n_rows):
    labels, sensors = rng.choice(states, n_rows), {}
    for sensor in range(1, 13):
        level = rng.normal([50 + STATES[state].get(sensor, 0) for state in labels])
        sensors |= {f"s{sensor}_mean": level.round(2), f"s{sensor}_peak": (level + rng.gamma(2, 1, n_rows)).round(2)}
    return pl.DataFrame(sensors).with_columns(state=labels)


def cells(n_types, n_rows):
    types, means = rng.integers(n_types, size=n_rows), np.tile(usual_counts, (n_rows, 1))
    means[np.arange(n_rows)[:, None], markers[types]] += 14
    means[np.ix_(types == 8, markers[0])] += 14  # The ninth type is a kind of the first.
    genes = pl.DataFrame(np.log1p(rng.poisson(means)).round(2), [f"gene{j}" for j in range(N_GENES)])
    return genes.with_columns(type=np.char.add("type-", (types + 1).astype(str)))


tables = {
    "boiler.csv": boiler(list(STATES)[:-1], 1200),
    "boiler-march.csv": boiler(list(STATES), 700).drop("state"),
    "boiler-april.csv": boiler(list(STATES), 1400),
    "cells.csv": cells(8, 640),
    "cells-lab2.csv": cells(9, 450).drop("type"),
}
for name, table in tables.items():
    table.write_csv(Path(name))
    print(name)
