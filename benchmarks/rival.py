"""What scikit-learn's parts give without everselect, which the manual calls `diy`."""

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.preprocessing import minmax_scale

_LEAST_CLUSTER = 10


class Rival:
    """Outliers by LOF, new classes among them by HDBSCAN, and the columns of above-average importance to a forest.

    It is refitted on all history every period, and takes whole numbers as labels.
    """

    def __init__(self, random_state=0):
        self.random_state = random_state

    def fit(self, X, y):
        self.history, self.labels, self.classes_ = X, y, np.unique(y)
        worth = column_worth(*encoded(X), y, n_jobs=-1, random_state=self.random_state)
        self.support_ = worth >= worth.mean()
        return self

    def partial_fit(self, X):
        old, new = _encoded_together(self.history, X)
        labels = self._nearest_label(old, new)
        lof = LocalOutlierFactor(n_neighbors=min(20, len(old) - 1), novelty=True, n_jobs=-1).fit(old)
        self.unknown_ = lof.predict(new) < 0
        outliers = np.flatnonzero(self.unknown_)
        labels[outliers] = -1
        if len(outliers) >= _LEAST_CLUSTER:
            clusterer = HDBSCAN(max(_LEAST_CLUSTER, len(outliers) // 50), allow_single_cluster=True, copy=True)
            clusters = clusterer.fit_predict(new[outliers])
            labels[outliers[clusters >= 0]] = self.labels.max() + 1 + clusters[clusters >= 0]
        labels = np.concatenate([self.labels, labels])
        return self.fit(pd.concat([self.history, X])[labels >= 0], labels[labels >= 0])

    def predict(self, X):
        return self._nearest_label(*_encoded_together(self.history, X))

    def get_support(self):
        return self.support_

    def _nearest_label(self, old, new):
        return KNeighborsClassifier(n_neighbors=1, n_jobs=-1).fit(old, self.labels).predict(new)


def encoded(frame):
    """Return points with numbers in [0, 1] and categories 1 apart, and the column behind each axis.

    A missing number becomes its column's median, and a missing category is one more category.
    """
    given, axes = frame.select_dtypes(["number", "bool"]).astype(np.float64), []
    if given.isna().any(axis=None):
        given = given.fillna(given.median().fillna(0))
    numbers = dict(zip(given, minmax_scale(given.to_numpy()).T, strict=True)) if given.size else {}
    for name in frame:
        if name in numbers:
            axes.append(numbers[name][None])
        else:
            codes, categories = frame[name].factorize(sort=True)
            axes.append(np.sqrt(0.5) * (codes == np.array([*range(len(categories)), -1])[:, None]))
    columns = [column for column, own in enumerate(axes) for _ in own]
    return np.array(np.vstack(axes).T, np.float32, order="C"), np.array(columns)


def column_worth(points, columns, y, **arguments):
    """Return each column's importance to a random forest with these arguments."""
    return np.bincount(columns, RandomForestClassifier(**arguments).fit(points, y).feature_importances_)


def _encoded_together(history, batch):
    points = encoded(pd.concat([history, batch]))[0]
    return points[: len(history)], points[len(history) :]
