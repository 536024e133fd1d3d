"""A selector on labelled tables that are dealt into periods at random, after a quarter of the rows is held out."""

import math
import time

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.rival import column_worth, encoded
from everselect.experiments import PAPER_DATASETS, SCHEDULES

SUITES = {
    "paper": [name for name in PAPER_DATASETS if name != "sensorless"],
    "wide": ["digits", "isolet", "mfeat", "coil20"],
    "noisy": ["digits", "derm", "segmentation", "pendigits", "drybean"],
    "quiet": [
        *["digits", "soybean", "derm", "vehicle", "segmentation"],
        *["pendigits", "drybean", "letter", "shuttle", "mfeat"],
    ],
}

_RETURNING = 0.4
_MOST_HELD_OUT = 4000
_MOST_TRAINING_ROWS = 20_000
_MOST_FOREST_ROWS = 3000
_N_TREES = 60
_SMALL = 1000  # A table of fewer rows has a noisy test set, so it is run three times as often.
_QUIET_BATCHES = 5


def read_table(folder, name):
    if name == "digits":
        digits = load_digits(as_frame=True)
        return digits.data, digits.target.to_numpy()
    table = pd.read_csv(folder / f"{name}.csv.gz")
    return table, table.pop("class").factorize(sort=True)[0]


def judge_table(make, suite, X, y, seed):
    """Return the mean of each measure. `make` takes a seed and returns a new selector."""
    if suite == "quiet":
        return _judge_quiet(make(seed), X, y, seed)
    X, is_real = _among_probes(X, seed) if suite == "noisy" else (X, np.full(X.shape[1], True))
    schedules = SCHEDULES * (3 if len(y) < _SMALL else 1)
    seeds = range(100 * seed, 100 * seed + len(schedules))
    runs = [_judge_run(make(own), X, y, is_real, shares, own) for own, shares in zip(seeds, schedules, strict=True)]
    return pd.DataFrame(runs, dtype=float).mean().to_dict()


def _among_probes(X, seed):
    """Add two shuffled copies of each column, mix all columns, and say which are the real ones."""
    rng, n_real = np.random.default_rng(seed), X.shape[1]
    real = [column.to_numpy() for _, column in X.items()]
    columns = real + [rng.permutation(column) for column in real * 2]
    mixed = rng.permutation(3 * n_real)
    return pd.DataFrame({f"x{place}": columns[j] for place, j in enumerate(mixed)}), mixed < n_real


def deal(y, initial, step, rng):
    """Return each row's period, and the first period of its class."""
    classes, first_rows = np.unique(y, return_index=True)
    n_initial, n_per_period = max(2, math.floor(initial * len(classes))), math.ceil(step * len(classes))
    places = np.argsort(rng.permutation(len(classes)))[np.searchsorted(classes, y)]
    debuts = np.maximum(0, (places - n_initial) // n_per_period + 1)
    returns, n_after = rng.random(len(y)) < _RETURNING, debuts.max() - debuts
    returns[first_rows] = False
    waits = np.floor(rng.random(len(y)) * n_after).astype(int) + 1
    return debuts + waits * (returns & (n_after > 0)), debuts


def _judge_run(selector, X, y, is_real, schedule, seed):
    rng = np.random.default_rng(seed)
    streamed, held_out = train_test_split(np.arange(len(y)), test_size=0.25, random_state=seed)
    periods, debuts = deal(y[streamed], *schedule, rng)
    history, flagged = streamed[periods == 0], np.full(len(streamed), False)

    started = time.process_time()
    frozen = np.flatnonzero(selector.fit(X.iloc[history], y[history]).get_support())
    for period in np.unique(periods[periods > 0]):
        flagged[periods == period] = selector.partial_fit(X.iloc[streamed[periods == period]]).unknown_
    seconds = time.process_time() - started

    (points, columns), training, held_out = encoded(X), streamed[:_MOST_TRAINING_ROWS], held_out[:_MOST_HELD_OUT]

    def accuracy(subset):
        own = points[:, np.isin(columns, subset)]
        knn = KNeighborsClassifier(n_neighbors=3, algorithm="brute").fit(own[training], y[training])
        return 100 * np.mean(knn.predict(own[held_out]) == y[held_out])

    selected = np.flatnonzero(selector.get_support())
    ranked = streamed[:_MOST_FOREST_ROWS]
    worth = column_worth(points[ranked], columns, y[ranked], n_estimators=_N_TREES, random_state=seed)
    others = {
        "vs_all": np.flatnonzero(is_real),
        "vs_forest": np.argsort(-worth, kind="stable")[: len(selected)],
        "vs_random": rng.permutation(X.shape[1])[: len(selected)],
        "vs_frozen": frozen,
    }
    alarms, caught = (
        pd.Series(flagged[rows]).mean() for rows in (periods > debuts, (periods == debuts) & (debuts > 0))
    )
    own_accuracy = accuracy(selected)
    return {
        "kept": len(selected) / is_real.sum(),
        "acc": own_accuracy,
        **{name: own_accuracy - accuracy(subset) for name, subset in others.items()},
        "detect": (caught + 1 - alarms) / 2,
        "ari": adjusted_rand_score(y[held_out], selector.predict(X.iloc[held_out])),
        "classes": len(selector.classes_) / len(set(y[streamed])),
        "probes": np.mean(~is_real[selected]),
        "seconds": seconds,
    }


def _judge_quiet(selector, X, y, seed):
    """Half of the rows teach every class. The others come without labels, and hold nothing new."""
    history, later = train_test_split(np.arange(len(y)), test_size=0.5, stratify=y, random_state=seed)
    selector.fit(X.iloc[history], y[history])
    n_selected, n_classes, flagged = selector.get_support().sum(), len(selector.classes_), []
    for rows in np.array_split(later, _QUIET_BATCHES):
        flagged.append(np.mean(selector.partial_fit(X.iloc[rows]).unknown_))
    grew, minted = selector.get_support().sum() - n_selected, len(selector.classes_) - n_classes
    return {"alarms": np.mean(flagged), "grew": grew, "minted": minted}
