"""A selector on a stream that was recorded in periods, each of which is scored before any feedback on it."""

import time

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.rival import encoded
from everselect.experiments.discovery import Discovery

_MOST_TRAINING_ROWS = 4000
_N_TREES = 40


class Stream:
    """A table with the columns `period` and `label`, and perhaps `group`. The selector sees none of the three."""

    def __init__(self, table):
        self.X = table.drop(columns=table.columns.intersection(["period", "label", "group"]))
        self.truth, self.periods = table["label"].to_numpy(object), table["period"].to_numpy()
        self.debuts = table.groupby("label")["period"].transform("min").to_numpy()
        self.n_later = int(self.periods.max())
        self.hidden = set(self.truth[self.debuts > 0])

    @classmethod
    def read(cls, path, dealt, seed):
        """With `dealt`, each class's rows swap periods at random, so that only the order is lost."""
        table = pd.read_csv(path, dtype={"label": str})
        if not dealt:
            return cls(table)
        table, rng = table.sample(frac=1, random_state=seed), np.random.default_rng(seed)
        periods = table["period"].to_numpy().copy()
        for _, rows in sorted(table.groupby("label").indices.items()):
            periods[rows] = rng.permutation(periods[rows])
        return cls(table.assign(period=periods).iloc[np.argsort(periods, kind="stable")].reset_index(drop=True))


def judge_stream(selector, stream, n_labels=0, at_random=None, trees=True):
    """Run the stream, answering `n_labels` questions after each period, and return the measures by name.

    With a generator `at_random`, that draws the batch's rows to label, and the selector is not asked.
    """
    X, truth, periods = stream.X, stream.truth, stream.periods
    answers, truths = truth.copy(), []
    flagged, flagged_alone = np.zeros((2, len(truth)), bool)

    started = time.process_time()
    subsets = [selector.fit(X[periods == 0], truth[periods == 0]).get_support().copy()]
    for period in range(1, stream.n_later + 1):
        rows = np.flatnonzero(periods == period)
        if hasattr(selector, "unknown_label_"):
            flagged_alone[rows] = selector.predict(X.iloc[rows]) == selector.unknown_label_
        known = list(selector.classes_)
        selector.partial_fit(X.iloc[rows])
        answers[rows], flagged[rows] = selector.labels_, selector.unknown_
        truths += [_commonest(truth[rows][answers[rows] == name]) for name in selector.classes_ if name not in known]
        if at_random:
            drawn = at_random.permutation(rows)[:n_labels]
            selector.label(X.iloc[drawn], truth[drawn])
        elif n_labels:
            queries = selector.suggest(n_labels)
            selector.label({query.row: truth[periods == query.period][query.position] for query in queries})
        subsets.append(selector.get_support().copy())
    seconds = time.process_time() - started

    earlier, new = periods > stream.debuts, (periods == stream.debuts) & (periods > 0)
    counts = ((flagged[rows].sum(), rows.sum()) for rows in (earlier, new))
    discovery = Discovery.of(*counts, stream.hidden, truths)
    scored = earlier if n_labels else periods > 0
    answers = answers if n_labels else _with_true_names(answers, stream)
    figures = {
        "right": _mean_recall(answers[scored], truth[scored]),
        "alarms": discovery.alarms,
        "alone": flagged_alone[earlier].mean(),
        "detect": discovery.detection,
        "found": discovery.n_found / discovery.n_hidden if discovery.n_hidden else None,
        "surplus": discovery.n_surplus / stream.n_later,
        "kept": subsets[-1].mean(),
    }
    if trees:
        recall = _Trees(stream).recall
        figures["vs_all"] = 100 * (recall(subsets) - recall([np.full(X.shape[1], True)] * len(subsets)))
        figures["vs_frozen"] = 100 * (recall(subsets) - recall(subsets[:1] * len(subsets)))
    return figures | {"seconds": seconds}


def _commonest(names):
    distinct, counts = np.unique(names, return_counts=True)
    return distinct[counts.argmax()] if len(names) else None


def _mean_recall(answers, truth):
    return np.mean([np.mean(answers[truth == name] == name) for name in np.unique(truth)])


def _with_true_names(answers, stream):
    """Pair discovered classes with hidden ones, one to one, so that the most recall is gained."""
    truth, hidden = stream.truth, sorted(stream.hidden)
    discovered = sorted(set(answers[stream.debuts > 0]) - set(truth[stream.debuts == 0]) - {"unknown"})
    recalls = np.array([[np.mean(answers[truth == real] == name) for real in hidden] for name in discovered])
    renamed = answers.copy()
    if discovered:
        for i, j in zip(*linear_sum_assignment(-recalls), strict=True):
            renamed[answers == discovered[i]] = hidden[j]
    return renamed


class _Trees:
    """Extra trees that know every earlier true label and predict the next period, so that only the columns count."""

    def __init__(self, stream):
        self.stream, (self.points, self.columns), self.predictions = stream, encoded(stream.X), {}

    def recall(self, subsets):
        """`subsets` has a mask of the columns after each period."""
        parts = [self._predict(period, subsets[period - 1]) for period in range(1, self.stream.n_later + 1)]
        return _mean_recall(*map(np.concatenate, zip(*parts, strict=True)))

    def _predict(self, period, subset):
        if (key := (period, subset.tobytes())) not in self.predictions:
            truth, periods = self.stream.truth, self.stream.periods
            training = np.random.default_rng(0).permutation(np.flatnonzero(periods < period))[:_MOST_TRAINING_ROWS]
            asked = np.flatnonzero((periods == period) & np.isin(truth, np.unique(truth[training])))
            points = self.points[:, subset[self.columns]] if subset.any() else np.zeros((len(truth), 1))
            trees = ExtraTreesClassifier(_N_TREES, random_state=0).fit(points[training], truth[training])
            self.predictions[key] = trees.predict(points[asked]) if len(asked) else truth[:0], truth[asked]
        return self.predictions[key]
