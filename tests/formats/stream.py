"""The tables behind the committed knowledge bases. They must never change, so they do not use NumPy's generators."""

import random

import polars as pl

METHODS = ["adaptive", "gbnrs", "hnrs"]
NUMBERS = ["load", "flow", "hum", "shake", "damp"]

# Each state but idle differs from idle in one column, which is therefore needed. No state needs `damp`.
STATES = {
    "idle": {},
    "busy": {"load": 10},
    "purge": {"valve": "open"},
    "leak": {"flow": 30},
    "whine": {"hum": 30},
    "rattle": {"shake": 30},
}

# How many rows of each state the three periods bring.
KNOWN = {"idle": 30, "busy": 30, "purge": 30}
SECOND = KNOWN | {"leak": 30}
THIRD = KNOWN | {"whine": 30, "rattle": 2}  # Two rows are too few for a class, so they wait.


def table(sizes, period):
    """Return so many rows of each state. Every period has rows of its own."""
    rows = []
    for state, size in sizes.items():
        rng, means = random.Random(10 * period + list(STATES).index(state)), STATES[state]
        for row in range(size):
            values = {name: round(means.get(name, 0) + rng.random() + rng.random(), 2) for name in NUMBERS}
            if state in KNOWN and row % 6 == 0:
                values["damp"] = None
            rows.append({"note": "-", "valve": means.get("valve", "shut"), **values})
    return pl.DataFrame(rows)


def labels(sizes):
    """Label the rows of the known states, so that no method's doubt about one of them reaches the files."""
    return [state if state in KNOWN else None for state, size in sizes.items() for _ in range(size)]


def keyed(sizes, period):
    """Return `table` with a key for each row, and a run for every ten."""
    row = pl.int_range(pl.len())
    return table(sizes, period).with_columns(
        key=pl.format(f"{period}-{{}}", row), run=pl.format(f"{period}-{{}}", row // 10)
    )
