"""A million rows, against the matrix product that no search among 1,000 balls can do without."""

import os
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial

import numpy as np
from joblib import cpu_count
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks.measuring import N_KNOWN, N_NEW, Figure, blobs, fitted, peak_bytes, period_seconds, seconds, take_turns
from everselect import ContinualFeatureSelector
from everselect.geometry.compute import threads
from everselect.geometry.nearest import nearest

N_ROWS, N_BALLS = 1_000_000, 1000


def product(_):
    (X, _), (centers, _), selector = blobs(N_ROWS), blobs(N_BALLS), fitted()
    ways = _products(X, centers)
    fastest = min(ways, key=lambda way: min(seconds(ways[way]) for _ in range(2)))

    def search():
        with threads(None):
            nearest(X, centers)

    timers = partial(seconds, ways[fastest]), partial(seconds, search), partial(period_seconds, selector, X)
    bare, searching, period = take_turns(5, *timers)
    against = f"against {bare:.2f} s for {fastest}"
    yield Figure("nearest ball over the product", searching / bare, f"{searching:.2f} s {against}", at_most=1.5)
    n_balls, n_found = len(selector.knowledge_.cover.balls.radii), len(selector.partial_fit(X).history_[-1].new_classes)
    detail = f"{period:.2f} s with {n_balls:,} balls; found {n_found} of {N_NEW} classes"
    yield Figure("`partial_fit` over the product", period / bare, detail, at_most=4)
    peak = peak_bytes(deepcopy(selector).partial_fit, X)
    yield Figure("its peak memory, the batch aside", peak / 1e9, "", at_most=1, unit="GB")
    one, two = take_turns(3, *(partial(period_seconds, deepcopy(selector).set_params(n_jobs=n), X) for n in (1, 2)))
    yield Figure("that period, one core over two", one / two, f"{one:.2f} s, {two:.2f} s", at_least=1.4)


def row(_):
    """One row, as a service would ask for it."""
    X, y = blobs(4000, n_classes=N_KNOWN, seed=1)
    models = ContinualFeatureSelector().fit(X, y), RandomForestClassifier(random_state=0).fit(X, y)
    ours, theirs = take_turns(200, *(partial(seconds, model.predict_proba, X[:1]) for model in models))
    detail = f"{1e3 * theirs:.2f} ms, {1e3 * ours:.2f} ms"
    yield Figure("`predict_proba` of one row, a random forest over ours", theirs / ours, detail, at_least=5)


def _products(X, centers):
    """Return ways to compute the product on every core, by their descriptions."""

    def in_blocks(rows, size):
        buffer = np.empty((size, len(centers)), np.float32)
        for first in range(0, len(rows), size):
            block = rows[first : first + size]
            np.matmul(block, centers.T, out=buffer[: len(block)])

    def on_own_threads(size):
        with threadpool_limits(1), ThreadPoolExecutor(cpu_count()) as pool:
            list(pool.map(partial(in_blocks, size=size), np.array_split(X, cpu_count())))

    ways = {f"blocks of {n} rows on BLAS's threads": partial(in_blocks, X, n) for n in (512, 4096)}
    ways |= {f"blocks of {n} rows, a thread per core": partial(on_own_threads, n) for n in (256, 1024)}
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > 3 * 4 * N_ROWS * N_BALLS:
        ways["one whole product"] = lambda: X @ centers.T
    return ways
