"""Whole streams of real data sets, against starting again every period."""

import sys
from functools import partial
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from benchmarks.measuring import Figure, seconds, take_turns
from benchmarks.rival import Rival
from everselect import ContinualFeatureSelector
from everselect.experiments import open_stream


def streams(data):
    ratios = []
    names = ["pendigits", "drybean", "letter", "shuttle", "har"]
    for figure in _against_rival(data, names, 5):
        ratios.append(figure.value)
        yield figure
    if len(ratios) == len(names):
        yield Figure("`diy` over `adaptive`, those five", geometric_mean(ratios), "geometric mean", at_least=20)


def wide(data):
    return _against_rival(data, ["digits", "isolet", "mfeat", "coil20"], 4)


def cores(data):
    for name, periods in _open_streams(data, ["letter", "isolet"]):
        one, two = take_turns(3, *(partial(_stream_seconds, periods, n_jobs) for n_jobs in (1, 2)))
        yield Figure(f"one core over two, {name}", one / two, f"{one:.2f} s, {two:.2f} s", at_least=1.4)


def refit(data):
    for name, periods in _open_streams(data, ["pendigits", "letter"]):
        for method, target in (("gbnrs", 10), ("hnrs", 3)):
            selector = ContinualFeatureSelector(method)
            _follow(selector, periods)
            ours = min(seconds(_follow, selector, periods) for _ in range(2))
            theirs = _refit_seconds(method, periods)
            detail = f"{theirs:.2f} s, {ours:.2f} s; it ends with {len(selector.classes_)} classes"
            yield Figure(f"refitted over continual `{method}`, {name}", theirs / ours, detail, at_least=target)


def _against_rival(data, names, target):
    for name, periods in _open_streams(data, names):
        (ours,) = take_turns(3, partial(_stream_seconds, periods))
        theirs = seconds(_follow, Rival(), periods)
        yield Figure(f"`diy` over `adaptive`, {name}", theirs / ours, f"{theirs:.2f} s, {ours:.2f} s", at_least=target)


def _open_streams(data, names):
    """Yield each data set's (30%, 10%) stream of three quarters of its rows; 40% of a class arrives late."""
    for name in names:
        if name == "digits":
            X, y = load_digits(return_X_y=True, as_frame=True)
        elif data and (path := data / f"{name}.csv.gz").is_file():
            X = pd.read_csv(path)
            y = X.pop("class")
        else:
            print(f"Skipped {name}: give --data a folder that has {name}.csv.gz.", file=sys.stderr)
            continue
        rows = np.random.default_rng(0).permutation(len(X))[: 3 * len(X) // 4]
        labels = np.unique(y, return_inverse=True)[1]
        yield name, open_stream(X.iloc[rows], labels[rows], initial=0.3, step=0.1, returning=0.4)


def _stream_seconds(periods, n_jobs=None):
    return seconds(_follow, ContinualFeatureSelector(n_jobs=n_jobs), periods)


def _follow(selector, periods):
    selector.fit(periods[0].X, periods[0].y)
    for period in periods[1:]:
        selector.partial_fit(period.X)


def _refit_seconds(method, periods):
    """Fit on all rows so far, with their true labels and no sampling, once per period."""
    total = 0
    for n in range(1, len(periods) + 1):
        X, y = pd.concat([period.X for period in periods[:n]]), np.concatenate([period.y for period in periods[:n]])
        total += seconds(ContinualFeatureSelector(method, sample_size=None).fit, X, y)
    return total
