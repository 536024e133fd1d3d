"""How well other models do on later rows, with the columns that a selector picks under a budget."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.quality.tables import deal, read_table
from benchmarks.rival import column_worth, encoded
from everselect.geometry.scores import Scale
from everselect.knowledge.rows import rank_in_group

MODES = {"labelled": None, "unlabelled": 0, "ten-labels": 10}
_BUDGETS = (3, 5, 10, 20, 50)
_MOST_ROWS, _MOST_TAUGHT, _MOST_SCORED = 6000, 3000, 2000
_LEAST_SCORED = 5  # Later rows of a class.


class Split:
    """A data set whose `earlier` rows have `periods`, and whose `scored` rows come after them."""

    def __init__(self, path, seed):
        if path.exists():
            table = pd.read_csv(path).rename(columns={"class": "label"})
        else:
            X, y = read_table(path.parent, "digits")
            table = X.assign(label=y)
        if "period" in table:
            is_earlier = table["period"].to_numpy() <= (table["period"].max() + 1) // 2
            periods = table["period"].to_numpy()[is_earlier]
        else:
            rng = np.random.default_rng(seed)
            table = table.take(rng.permutation(len(table))[:_MOST_ROWS])
            is_earlier = np.arange(len(table)) / len(table) < 0.65
            periods = deal(table["label"].factorize(sort=True)[0][is_earlier], 0.3, 0.2, rng)[0]
        self.X = table[[name for name in table if name not in ("period", "label", "group", "batch")]]
        self.names, self.codes = np.unique([f"class {label}" for label in table["label"]], return_inverse=True)
        self.earlier, self.periods = np.flatnonzero(is_earlier), np.unique(periods, return_inverse=True)[1]
        n_earlier, n_later = (np.bincount(self.codes, part)[self.codes] for part in (is_earlier, ~is_earlier))
        self.scored = self.balanced(~is_earlier & (n_earlier > 0) & (n_later >= _LEAST_SCORED), _MOST_SCORED)
        self.taught = self.balanced(is_earlier, _MOST_TAUGHT)
        self.points, self.source = encoded(self.X)

    def balanced(self, among, most):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(among))
        return np.sort(rows[np.argsort(rank_in_group(self.codes[rows]), kind="stable")[:most]])

    def recalls(self, guesses):
        truth = self.codes[self.scored]
        return 100 * recall_score(truth, guesses, labels=np.unique(truth), average=None)

    def judge(self, columns):
        """Three kinds of model learn the true labels in these columns."""
        points = self.points[:, np.isin(self.source, columns)].astype(float)
        scores = Scale.of(points[self.earlier])(points)
        trees, *others = (
            self.recalls(model.fit(scores[self.taught], self.codes[self.taught]).predict(scores[self.scored]))
            for model in (
                ExtraTreesClassifier(40, class_weight="balanced", min_samples_leaf=2, random_state=0),
                LogisticRegression(class_weight="balanced", tol=1e-3, max_iter=60),
                KNeighborsClassifier(algorithm="brute", weights="distance"),
            )
        )
        return {"recall": np.mean([trees, *others]), "worst": trees.min()}


def judge_budgets(make, path, seed, n_labels, forest=False):
    """Return the means over the budgets. With `n_labels` None, all earlier rows come at once, with their labels."""
    split = Split(path, seed)
    periods = split.periods * (n_labels is not None)
    budgets = [k for k in _BUDGETS if 2 * k <= split.X.shape[1]]
    with warnings.catch_warnings(action="ignore"):
        if forest:
            runs = _by_forest(split, split.earlier[periods == 0], budgets, seed)
        else:
            runs = [_run(make(seed).set_params(max_features=k, tolerance=0), split, periods, n_labels) for k in budgets]
    return pd.DataFrame(runs).mean().to_dict()


def _by_forest(split, labelled, budgets, seed):
    started, rows = time.process_time(), split.balanced(np.isin(np.arange(len(split.X)), labelled), _MOST_TAUGHT)
    worth = column_worth(
        split.points[rows], split.source, split.codes[rows], class_weight="balanced", random_state=seed
    )
    seconds = time.process_time() - started
    return [split.judge(np.argsort(-worth)[:k]) | {"seconds": seconds} for k in budgets]


def _run(selector, split, periods, n_labels):
    batches = [split.earlier[periods == period] for period in range(periods.max() + 1)]
    started, shares = time.process_time(), []
    selector.fit(split.X.iloc[batches[0]], split.names[split.codes[batches[0]]].astype(object))
    for rows in batches[1:]:
        before = selector.get_support()
        selector.partial_fit(split.X.iloc[rows])
        if n_labels:
            asked = selector.suggest(n_labels)
            selector.label({q.row: str(split.names[split.codes[batches[q.period][q.position]]]) for q in asked})
        shares.append(1 - selector.get_support()[before].mean())
    seconds = time.process_time() - started
    figures = split.judge(selector.get_support(indices=True))
    if n_labels is None:
        likeliest = selector.classes_[selector.predict_proba(split.X.iloc[split.scored]).argmax(axis=1)]
        return figures | {"own": split.recalls(np.searchsorted(split.names, likeliest)).mean(), "seconds": seconds}
    return figures | {"dropped": np.mean(shares), "seconds": seconds}
