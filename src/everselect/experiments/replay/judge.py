"""Judging subsets of columns, all by the same classifier on the same rows."""

from collections.abc import Iterable, Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.preprocessing import minmax_scale

from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Array, Floats, Integers, Mask
from everselect.model.trees import Trees, grow, vote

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
        self._stream, self._seed = stream, seed
        self._hits: dict[tuple[int, ...], Mask] = {}
        self._rankings: dict[int, Integers] = {}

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
        return mean_by_class(self._trial(period, subset), self._stream.truth[self.asked(period)])

    def answers(self, taught: Floats, labels: Integers, asked: Floats) -> Integers:
        """Grow the trees, and return their majority's answers. scikit-learn's would take most of a replay's time."""
        lines, rng = np.ascontiguousarray(taught.T, np.float64), np.random.default_rng(0)
        seeds, ones = rng.integers(2**62, size=_N_TREES), np.ones((len(asked), labels.max() + 1))
        grown = [grow(lines, labels, rng.permutation(len(labels)), np.arange(len(lines)), seed) for seed in seeds]
        return np.asarray(vote(Trees.of(grown, np.ones(_N_TREES), ones[0]), asked, 0.0, ones).argmax(axis=1))

    def _contest(self, period: int, selected: Sequence[int], first: Sequence[int]) -> dict[str, Array]:
        """Return, by kind of subset, how often it gets each asked row right."""
        features, n, rng = self._stream.features, len(selected), np.random.default_rng([self._seed, period])
        drawn = [rng.permutation(features)[:n] for _ in range(0, _RANDOM_SUBSETS, self._stream.n_later)]
        return {
            "selected": self._trial(period, selected),
            "all_features": self._trial(period, features),
            "frozen": self._trial(period, first),
            "forest": self._trial(period, self._ranking(period)[:n].tolist()),
            "random": np.mean([self._trial(period, subset.tolist()) for subset in drawn], axis=0),
        }

    def _ranking(self, period: int) -> Integers:
        """Order the columns by their importance to scikit-learn's extra trees, which read float32."""
        if period not in self._rankings:
            stream, rows, features = self._stream, self.taught(period), np.array(self._stream.features)
            forest = ExtraTreesClassifier(_N_TREES, random_state=0)
            importances = forest.fit(minmax_scale(stream.numbers(rows)), stream.truth[rows]).feature_importances_
            self._rankings[period] = features[
                np.argsort(-np.bincount(stream.source, importances)[features], stable=True)
            ]
        return self._rankings[period]

    def _trial(self, period: int, subset: Sequence[int]) -> Mask:
        """Return which of the asked rows these columns get right. With none, the answer is the largest class."""
        if (key := (period, *sorted(subset))) not in self._hits:
            truth, taught, asked = self._stream.truth, self.taught(period), self.asked(period)
            known, new = (
                self._stream.numbers(rows)[:, np.isin(self._stream.source, subset)] for rows in (taught, asked)
            )
            answers = self.answers(known, truth[taught], new) if subset else np.bincount(truth[taught]).argmax()
            self._hits[key] = answers == truth[asked]
        return self._hits[key]
