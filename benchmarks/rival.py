"""`diy`: the same job from scikit-learn's parts alone, refitted on all history every period."""

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.preprocessing import minmax_scale

_LEAST_CLUSTER = 10


class Rival:
    """Outliers by LOF, new classes among them by HDBSCAN, and the columns of above-average importance to a forest.

    It takes frames without gaps, which is what the benchmarks' data sets are.
    """

    def __init__(self, random_state=0):
        self.random_state = random_state

    def fit(self, X, y):
        self.history, self.labels = X, y
        points, columns = _encoded(X)
        forest = RandomForestClassifier(n_jobs=-1, random_state=self.random_state).fit(points, y)
        worth = pd.Series(forest.feature_importances_).groupby(columns).sum().to_numpy()
        self.support_ = worth >= worth.mean()
        return self

    def partial_fit(self, X):
        everything = pd.concat([self.history, X])
        points, n_old = _encoded(everything)[0], len(self.history)
        old, new = points[:n_old], points[n_old:]
        labels = KNeighborsClassifier(n_neighbors=1, n_jobs=-1).fit(old, self.labels).predict(new)
        lof = LocalOutlierFactor(n_neighbors=min(20, n_old - 1), novelty=True, n_jobs=-1).fit(old)
        outliers = np.flatnonzero(lof.predict(new) < 0)
        labels[outliers] = -1
        if len(outliers) >= _LEAST_CLUSTER:
            clusterer = HDBSCAN(max(_LEAST_CLUSTER, len(outliers) // 50), allow_single_cluster=True, copy=True)
            clusters = clusterer.fit_predict(new[outliers])
            labels[outliers[clusters >= 0]] = self.labels.max() + 1 + clusters[clusters >= 0]
        labels = np.concatenate([self.labels, labels])
        return self.fit(everything[labels >= 0], labels[labels >= 0])


def _encoded(frame):
    """Return points with numbers in [0, 1] and categories 1 apart, and the column behind each axis."""
    scaled, axes = minmax_scale(frame.select_dtypes("number").to_numpy(np.float64)), []
    numbers = dict(zip(frame.select_dtypes("number"), scaled.T, strict=True))
    for name in frame:
        if name in numbers:
            axes.append(numbers[name][None])
        else:
            codes, categories = frame[name].factorize(sort=True)
            axes.append(np.sqrt(0.5) * (codes == np.arange(len(categories) + 1)[:, None]))  # The last is for gaps.
    columns = [column for column, own in enumerate(axes) for _ in own]
    return np.array(np.vstack(axes).T, np.float32, order="C"), np.array(columns)
