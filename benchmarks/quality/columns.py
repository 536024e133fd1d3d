"""What costs save, how near the curve's estimate comes, and how often the sensor check speaks on sound data."""

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import balanced_accuracy_score

from benchmarks.quality.streams import judge_stream
from benchmarks.rival import encoded

_N_TREES = 40
_POINTS = (1, 2, 5, 10)


def judge_costs(make, stream):
    """Compare the plain selection with one that pays once per sensor, which is a column's name up to its first `_`."""
    sensors = np.array([name.split("_")[0] for name in stream.table.columns])
    bundles = {tuple(stream.table.columns[sensors == sensor]): 1 for sensor in dict.fromkeys(sensors)}
    figures = {}
    for prefix, costs in (("plain", None), ("priced", bundles)):
        selector = make().set_params(costs=costs)
        vs_all, kept = judge_stream(selector, stream).measures["vs_all"], selector.get_support()
        figures |= {f"{prefix} sensors": len(set(sensors[kept])), f"{prefix} columns": kept.sum()}
        figures[f"{prefix} vs_all"] = vs_all
    return figures


def judge_curve(selector, X, y, known):
    """Fit on the `known` rows. Return the estimate less the mean recall of extra trees on the others, in points."""
    asked = ~known & np.isin(y, np.unique(y[known]))
    points, (encoding, source) = selector.fit(X[known], y[known]).curve(max(_POINTS)), encoded(X)
    gaps = []
    for n, point in enumerate(points, 1):
        view = encoding[:, np.isin(source, X.columns.get_indexer([p.column for p in points[:n]]))]
        trees = ExtraTreesClassifier(_N_TREES, random_state=0).fit(view[known], y[known])
        gaps.append(100 * (point.recall - balanced_accuracy_score(y[asked], trees.predict(view[asked]))))
    return {f"at {n}": gaps[min(n, len(gaps)) - 1] for n in _POINTS} | {"mean size": np.abs(gaps).mean()}


def count_sensor_warnings(selector, stream):
    selector.fit(stream.table[stream.periods == 0], stream.truth[stream.periods == 0])
    for period in range(1, stream.n_later + 1):
        selector.partial_fit(stream.table[stream.periods == period])
    warned = [any(finding.kind == "sensor" for finding in record.findings) for record in selector.history_[1:]]
    return {"periods": len(warned), "with a sensor warning": sum(warned)}
