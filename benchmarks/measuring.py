"""What all benchmarks share: a line of the table, clocks, and synthetic rows."""

import time
import tracemalloc
from copy import deepcopy
from statistics import median
from typing import NamedTuple

import numpy as np

from everselect import ContinualFeatureSelector

N_KNOWN, N_NEW = 10, 3


class Figure(NamedTuple):
    """A line of the table: a value that should be `at_most` or `at_least` some target, and what it came from."""

    work: str
    value: float
    detail: str
    at_most: float | None = None
    at_least: float | None = None
    unit: str = "x"

    def line(self):
        target, met = "", ""
        if self.at_most is not None:
            target, met = f"at most {self.at_most:g}", "yes" if self.value <= self.at_most else "NO"
        if self.at_least is not None:
            target, met = f"at least {self.at_least:g}", "yes" if self.value >= self.at_least else "NO"
        return f"| {self.work} | {self.value:.2f} {self.unit} | {target} | {met} | {self.detail} |"


def seconds(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def take_turns(repeats, *timers):
    """Return each timer's median after one warm-up. They take turns, so that a busy spell slows all alike."""
    rounds = [[timer() for timer in timers] for _ in range(repeats + 1)]
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def period_seconds(selector, batch):
    """Time a period on a copy of the selector, so that it can be repeated."""
    return seconds(deepcopy(selector).partial_fit, batch)


def peak_bytes(call, *arguments):
    """Return the most memory that Python, NumPy and numba held for the call, its arguments aside."""
    tracemalloc.start()
    try:
        call(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def blobs(n_rows, n_columns=48, n_classes=N_KNOWN + N_NEW, seed=0):
    """Return float32 rows and labels: unit normal clouds around centres that only `n_columns` decides."""
    centers = np.random.default_rng(0).normal(scale=1.5, size=(N_KNOWN + N_NEW, n_columns)).astype(np.float32)
    rng = np.random.default_rng([n_rows, seed])
    y = rng.integers(n_classes, size=n_rows)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    X += centers[y]
    return X, y


def fitted(n_columns=48, n_rows=20_000):
    return ContinualFeatureSelector().fit(*blobs(n_rows, n_columns, N_KNOWN, seed=1))
