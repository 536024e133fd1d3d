"""What a summary and a frozen model lose against the rows, and how fast the frozen model answers.

python -m benchmarks.sharing FOLDER [summary] [sites] [frozen] [--sets a,b]

FOLDER has the streams as NAME.csv.gz, each with the columns `period` and `label`, and perhaps `group`.
"""

import argparse
import json
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks.quality.streams import read_labelled
from everselect import ContinualFeatureSelector


def recall(selector, X, y):
    """Return the mean recall over the classes, in points. A row that is called unknown is a miss."""
    return 100 * pd.Series(selector.predict(X) == y).groupby(y).mean().mean()


def summary(X, y, period, scratch):
    """Recall of period 0's classes in the later periods, from its rows and from its summary alone."""
    later = (period > 0) & np.isin(y, y[period == 0])
    rows = ContinualFeatureSelector().fit(X[period == 0], y[period == 0])
    rows.share(scratch / "summary.csv")
    balls = ContinualFeatureSelector().absorb(scratch / "summary.csv")
    ours, theirs = (recall(selector, X[later], y[later]) for selector in (rows, balls))
    return {"rows": ours, "summary": theirs, "lost": ours - theirs}


def sites(X, y, period, scratch):
    """Each site has every other class, in the period in which that first comes. The later periods are scored."""
    first = period == pd.Series(period).groupby(y).transform("min").to_numpy()
    at_a = np.isin(y, np.unique(y)[::2])
    a, b, both = (ContinualFeatureSelector().fit(X[rows], y[rows]) for rows in (first & at_a, first & ~at_a, first))
    a.share(scratch / "a.csv")
    b.share(scratch / "b.csv")
    joined = {"both rows": both, "a absorbs b": a.absorb(scratch / "b.csv"), "b absorbs a": b.absorb(scratch / "a.csv")}
    return {name: recall(selector, X[~first], y[~first]) for name, selector in joined.items()}


def feed(session, X):
    columns = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    types = {put.name: object if put.type == "tensor(string)" else float for put in session.get_inputs()}
    return {name: X[[column]].to_numpy(types[name]) for name, column in columns.items()}


def frozen(X, y, period, scratch):
    """The model of period 0 on the later periods, beside `predict`, and one row's CPU time."""
    import onnxruntime

    selector = ContinualFeatureSelector().fit(X[period == 0], y[period == 0])
    selector.to_onnx(scratch / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(scratch / "model.onnx", options)
    X, is_new = selector.transform(X), ~np.isin(y, y[period == 0])[period > 0]
    ours, theirs = (
        selector.predict(X[period > 0]),
        session.run(["label"], feed(session, X[period > 0]))[0],
    )
    flags = {"live": ours == "unknown", "frozen": theirs == "unknown"}
    numbers = pd.get_dummies(X).fillna(0).to_numpy(float)
    forest, row = RandomForestClassifier(random_state=0).fit(numbers[period == 0], y[period == 0]), feed(session, X[:1])
    quick, slow = cpu_seconds(2000, session.run, None, row), cpu_seconds(30, forest.predict, numbers[:1])
    return {
        "same class": 100 * np.mean((ours == theirs)[~flags["live"] & ~flags["frozen"]]),
        **{f"new, {name}": 100 * flagged[is_new].mean() for name, flagged in flags.items()},
        **{f"known, {name}": 100 * flagged[~is_new].mean() for name, flagged in flags.items()},
        "microseconds": 1e6 * quick,
        "forest over frozen": slow / quick,
        "kB": (scratch / "model.onnx").stat().st_size / 1000,
    }


def cpu_seconds(n, call, *arguments):
    call(*arguments)
    started = time.process_time()
    for _ in range(n):
        call(*arguments)
    return (time.process_time() - started) / n


def main():
    parts = {part.__name__: part for part in (summary, sites, frozen)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sets", help="comma-separated names; all by default")
    args = parser.parse_args()
    names = args.sets.split(",") if args.sets else sorted(p.name.split(".")[0] for p in args.folder.glob("*.csv.gz"))
    for part in args.parts:
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            lines = {name: parts[part](*read_labelled(args.folder / f"{name}.csv.gz"), Path(scratch)) for name in names}
        table = pd.DataFrame(lines).T
        table.loc["mean"] = table.mean()
        print(f"{part}\n{table.round(1).to_string()}\n")


if __name__ == "__main__":
    main()
