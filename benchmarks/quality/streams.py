"""The streams' files, and one run of `replay`'s evaluator on one of them."""

import warnings
from functools import lru_cache

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.preprocessing import MinMaxScaler

from everselect.experiments.replay.judge import Judge
from everselect.experiments.replay.measures import Run
from everselect.experiments.replay.prequential import Game
from everselect.experiments.replay.stream import Stream


def read_labelled(path):
    """Return the features, labels and periods of a table with `period`, `label` and perhaps `group`."""
    table = pd.read_csv(path, dtype={"label": str})
    X = table.drop(columns=["period", "label", "group"], errors="ignore")
    return X, table["label"].to_numpy(object), table["period"].to_numpy().copy()


@lru_cache(1)
def read_stream(path, dealt_by=None):
    """A seed deals each class's rows among its periods."""
    X, labels, periods = read_labelled(path)
    (names, truth), order = np.unique(labels, return_inverse=True), np.arange(len(X))
    if dealt_by is not None:
        rng = np.random.default_rng(dealt_by)
        for code in range(len(names)):
            periods[truth == code] = rng.permutation(periods[truth == code])
        order = rng.permutation(order)
    texts = np.flatnonzero(~X.columns.isin(X.select_dtypes(["number", "bool"]).columns)).tolist()
    return Stream(X, order, periods[order], truth[order], names, range(X.shape[1]), texts, int(periods.max()))


class NeutralJudge(Judge):
    """The published figures are judged by scikit-learn's trees, which share no code with ours."""

    def answers(self, taught, labels, asked):
        scale = MinMaxScaler().fit(np.vstack([taught, asked])).transform
        return ExtraTreesClassifier(40, random_state=0).fit(scale(taught), labels).predict(scale(asked))


_judge = lru_cache(1)(NeutralJudge)


def judge_stream(model, stream, labels=0, seed=0, trees=True, name="everselect", min_confidence=None):
    with warnings.catch_warnings(action="ignore"):
        game = Game(model, stream, labels, seed).play(stream.n_later)
        return Run.of(name, game, _judge(stream, seed) if trees else None, min_confidence)
