"""Judging subsets of columns, all by the same classifier on the same rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.preprocessing import MinMaxScaler

from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Array, Floats, Integers, Mask

_N_TREES = 40
_MOST_TRAINING_ROWS = 4000
_RANDOM_SUBSETS = 6  # At least so many over the stream, since a single one may be lucky.


def mean_by_class(values: Array, truth: Integers) -> float:
    """Return the mean in which each class weighs the same, or NaN. That of right answers is the mean recall."""
    sizes = np.bincount(truth)
    return float(np.mean(np.bincount(truth, values)[sizes > 0] / sizes[sizes > 0])) if len(truth) else np.nan


class Judge:
    """Extra trees that know every true label up to a period and answer the next, so that only the columns count."""

    def __init__(self, stream: Stream, seed: int = 0) -> None:
        self._stream, self._seed, self._scaler = stream, seed, MinMaxScaler()
        for period in np.unique(stream.periods):
            self._scaler.partial_fit(stream.numbers(stream.rows(period)))
        self._trials: dict[tuple[int, ...], tuple[Mask, Floats]] = {}

    def taught(self, period: int) -> Integers:
        """Return the rows that the trees learn from after this period."""
        so_far = np.flatnonzero(self._stream.periods <= period)
        return np.random.default_rng(0).permutation(so_far)[:_MOST_TRAINING_ROWS]

    def asked(self, period: int) -> Integers:
        """Return the next period's rows of the classes that the trees have learned."""
        truth, following = self._stream.truth, self._stream.rows(period + 1)
        return following[np.isin(truth[following], truth[self.taught(period)])]

    def recalls(self, subsets: Sequence[Sequence[int]], periods: Iterable[int]) -> dict[str, float]:
        """Return the mean recall of the columns that were selected after each period, and that of their rivals."""
        periods = [period for period in periods if len(self.asked(period))]
        if not periods:
            return {}
        truth = self._stream.truth[np.concatenate([self.asked(period) for period in periods])]
        hits = [self._contest(period, subsets[period], subsets[0]) for period in periods]
        return {name: mean_by_class(np.concatenate([own[name] for own in hits]), truth) for name in hits[0]}

    def recall(self, period: int, subset: Sequence[int]) -> float:
        return mean_by_class(self._trial(period, subset)[0], self._stream.truth[self.asked(period)])

    def _contest(self, period: int, selected: Sequence[int], first: Sequence[int]) -> dict[str, Array]:
        """Return, by kind of subset, how often it gets each asked row right."""
        features, n = np.array(self._stream.features), len(selected)
        with_all, importances = self._trial(period, features.tolist())
        top = features[np.argsort(-np.bincount(self._stream.source, importances)[features], kind="stable")[:n]]
        rng = np.random.default_rng([self._seed, period])
        drawn = [rng.permutation(features)[:n] for _ in range(0, _RANDOM_SUBSETS, self._stream.n_later)]
        return {
            "selected": self._trial(period, selected)[0],
            "all_features": with_all,
            "frozen": self._trial(period, first)[0],
            "forest": self._trial(period, top.tolist())[0],
            "random": np.mean([self._trial(period, subset.tolist())[0] for subset in drawn], axis=0),
        }

    def _trial(self, period: int, subset: Sequence[int]) -> tuple[Mask, Floats]:
        """Return which of the asked rows these columns get right, and the importance of each of their axes."""
        if (key := (period, *sorted(subset))) not in self._trials:
            truth, taught, asked = self._stream.truth, self.taught(period), self.asked(period)
            trees = ExtraTreesClassifier(_N_TREES, random_state=0).fit(self._points(taught, subset), truth[taught])
            self._trials[key] = trees.predict(self._points(asked, subset)) == truth[asked], trees.feature_importances_
        return self._trials[key]

    def _points(self, rows: Integers, subset: Sequence[int]) -> Array:
        """Without a column, a constant one has the trees answer the largest class."""
        points = self._scaler.transform(self._stream.numbers(rows))[:, np.isin(self._stream.source, subset)]
        return np.asarray(points if subset else np.zeros((len(rows), 1)), np.float32)
