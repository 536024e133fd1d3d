"""A small planted table: two known states, and two faults that each show in a column of their own."""

import numpy as np
import polars as pl

COLUMNS = ["temp", "speed", "load", "flow", "hum"]
_MEANS = {
    "idle": [20, 100, 5, 50, 7],
    "run": [60, 140, 45, 50, 7],
    "leak": [60, 140, 45, 10, 7],
    "rattle": [20, 100, 5, 50, 47],
}


def rows(states, seed, each=60):
    """Return rows with their `state`, the states taking turns."""
    labels = states.split() * each
    values = np.array([_MEANS[state] for state in labels]) + np.random.default_rng(seed).normal(size=(len(labels), 5))
    return pl.DataFrame(values.round(2), COLUMNS).with_columns(state=pl.Series(labels))


def batch(states, seed, each=60):
    return rows(states, seed, each).drop("state")


def save(frame, name, **options):
    frame.write_csv(name, **options)
    return name


def read(name):
    return pl.read_csv(name, infer_schema=False)
