"""The measures of one run, from its answers and the truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats.contingency import crosstab
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import cohen_kappa_score, f1_score, roc_auc_score
from sklearn.preprocessing import minmax_scale

from everselect.experiments.discovery import Discovery
from everselect.experiments.replay.prequential import NO_CLASS, Trace
from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Array, Floats, Integers, Mask

_N_BINS = 10
_N_TREES = 40
_MOST_TRAINING_ROWS = 4000

Measures = dict[str, float | None]


@dataclass(frozen=True)
class Run:
    """One contender on the stream, with one budget of labels and one seed.

    Attributes
    ----------
    contender : str
        "everselect", or a rival's name.
    labels : int
        The most labels after each period.
    seed : int
    min_confidence : float or None
        That of everselect, if its method is `adaptive`.
    measures : dict of str to float or None
        None where the contender or the stream cannot give one.
    by_period : list of float or None
        The measure `ahead` in each period. Period 0 has none.
    discovered : list of (float, bool)
        For each discovered class with a confidence: that, and whether the class was truly new.
    """

    contender: str
    labels: int
    seed: int
    min_confidence: float | None
    measures: Measures
    by_period: list[float | None]
    discovered: list[tuple[float, bool]]

    @classmethod
    def of(
        cls, contender: str, seed: int, trace: Trace, stream: Stream, trees: Trees | None, bar: float | None = None
    ) -> Run:
        """Measure a trace. Without `trees`, `vs_all` and `vs_frozen` are left out."""
        earlier, truth = stream.earlier, stream.truth[stream.earlier]
        answers = _credited(trace.predicted, stream, earlier)
        periods = (stream.periods[earlier] == period for period in range(stream.n_later + 1))
        by_period = [_by_class((answers == truth)[own], truth[own]) for own in periods]
        discovered = _judged_births(trace, stream)
        measures = {
            **_prediction(trace, stream, answers),
            **_calibration(trace, stream),
            **_discovery(trace, stream),
            **confidence_measures(discovered),
            **_columns(trace, stream, trees),
            "n_labels": trace.n_labels,
            "seconds": trace.seconds,
        }
        return cls(contender, trace.budget, seed, bar, measures, by_period, discovered)


class Trees:
    """Extra trees that know every earlier true label and answer the next period, so that only the columns count."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._points = minmax_scale(stream.numbers(np.arange(len(stream.truth)))).astype(np.float32)
        self._hits: dict[tuple[int, ...], tuple[Mask, Integers]] = {}

    def recall(self, subsets: Sequence[Sequence[int]]) -> float | None:
        """Return the mean recall, given the columns that were selected after each period."""
        parts = [self._answer(period, subsets[period - 1]) for period in range(1, self._stream.n_later + 1)]
        return _by_class(*map(np.concatenate, zip(*parts, strict=True)))

    def _answer(self, period: int, subset: Sequence[int]) -> tuple[Mask, Integers]:
        if (key := (period, *subset)) not in self._hits:
            truth, periods = self._stream.truth, self._stream.periods
            past = np.random.default_rng(0).permutation(np.flatnonzero(periods < period))[:_MOST_TRAINING_ROWS]
            asked = np.flatnonzero((periods == period) & np.isin(truth, truth[past]))
            points = self._points[:, np.isin(self._stream.source, subset)] if subset else np.zeros((len(truth), 1))
            trees = ExtraTreesClassifier(_N_TREES, random_state=0).fit(points[past], truth[past])
            self._hits[key] = (trees.predict(points[asked]) if len(asked) else asked) == truth[asked], truth[asked]
        return self._hits[key]


def confidence_measures(discovered: Sequence[tuple[float, bool]]) -> Measures:
    confidences, truly_new = np.array(discovered, float).reshape(-1, 2).T
    return {
        "confidence": _mean(confidences),
        "truly_new": _mean(truly_new),
        "confidence_auroc": _auroc(truly_new == 1, confidences),
    }


def _prediction(trace: Trace, stream: Stream, answers: Integers) -> Measures:
    earlier, later, history = stream.earlier, stream.periods > 0, stream.truth[stream.periods == 0]
    truth, classes = stream.truth[earlier], np.unique(stream.truth[earlier])
    at_first, at_last = (_by_class(recalled == history, history) or 0.0 for recalled in trace.recalled)
    # Once labels come, a class has to bear its true name, and cannot do so in its first period.
    given, due = (
        (trace.given[earlier], truth) if trace.budget else (_credited(trace.given, stream, later), stream.truth[later])
    )
    selects = (trace.from_selected != NO_CLASS).any()
    return {
        "ahead": _by_class(answers == truth, truth),
        "ahead_selected": _by_class(_credited(trace.from_selected, stream, earlier) == truth, truth)
        if selects
        else None,
        "accuracy": _mean(answers == truth),
        "macro_f1": float(f1_score(truth, answers, labels=classes, average="macro")) if len(truth) else None,
        "kappa": float(cohen_kappa_score(truth, answers)) if len(classes) > 1 else None,
        "right": _by_class(given == due, due),
        "recalls": at_last,
        "forgetting": at_first - at_last,
    }


def _calibration(trace: Trace, stream: Stream) -> Measures:
    truth, sureness = stream.truth[stream.earlier], trace.sureness[stream.earlier]
    if not len(truth) or np.isnan(sureness).any():
        return {"overclaim": None, "calibration_error": None}
    excess = sureness - (_credited(trace.likeliest, stream, stream.earlier) == truth)
    bins = np.clip(sureness * _N_BINS, 0, _N_BINS - 1).astype(int)
    error = np.abs(np.bincount(bins, excess)).sum() / len(truth)
    return {"overclaim": _by_class(excess, truth), "calibration_error": float(error)}


def _discovery(trace: Trace, stream: Stream) -> Measures:
    later, hidden = stream.periods > 0, set(stream.truth[stream.new].tolist())
    earlier, new = ((int(trace.flagged[rows].sum()), int(rows.sum())) for rows in (stream.earlier, stream.new))
    commonest = [int(birth.truths.argmax()) if birth.truths.any() else None for birth in trace.births]
    total = Discovery.of(earlier, new, hidden, commonest)
    return {
        "novelty_auroc": _auroc(stream.new[later], trace.novelty[later]),
        "alarms": total.alarms,
        "alone": _mean(trace.predicted[stream.earlier] == NO_CLASS),
        "detect": total.detection,
        "found": total.n_found / total.n_hidden if hidden else None,
        "surplus": total.n_surplus / stream.n_later,
    }


def _judged_births(trace: Trace, stream: Stream) -> list[tuple[float, bool]]:
    """Of the classes that stand for one hidden class, the first is truly new, and of several at once the largest."""
    waiting, judged = set(stream.truth[stream.new].tolist()), []
    for birth in sorted(trace.births, key=lambda birth: (birth.period, -birth.truths.max())):
        if truly_new := bool(birth.truths.any()) and int(birth.truths.argmax()) in waiting:
            waiting.remove(int(birth.truths.argmax()))
        if birth.confidence is not None:
            judged.append((float(birth.confidence), truly_new))
    return judged


def _columns(trace: Trace, stream: Stream, trees: Trees | None) -> Measures:
    measures: Measures = {"kept": len(trace.subsets[-1]) / len(stream.features)}
    for name, other in (("vs_all", list(stream.features)), ("vs_frozen", trace.subsets[0])):
        if all(subset == other for subset in trace.subsets):
            measures[name] = 0.0
        elif trees and (own := trees.recall(trace.subsets)) is not None:
            measures[name] = 100 * (own - (trees.recall([other] * stream.n_later) or 0))
        else:
            measures[name] = None
    return measures


def _credited(answers: Integers, stream: Stream, among: Mask) -> Integers:
    """Return these rows' answers, after pairing nameless classes one to one with hidden ones for the most recall."""
    answers, truth, hidden = answers[among], stream.truth[among], stream.debuts[among] > 0
    if not hidden.any():
        return answers
    (given, real), counts = crosstab(answers[hidden], truth[hidden])
    nameless = ~np.isin(given, [NO_CLASS, *np.unique(truth), *np.unique(stream.truth[stream.periods == 0])])
    recalls, credited = (counts / counts.sum(axis=0))[nameless], answers.copy()
    for i, j in zip(*linear_sum_assignment(recalls, maximize=True), strict=True):
        if recalls[i, j]:
            credited[answers == given[nameless][i]] = real[j]
    return credited


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None


def _by_class(values: Array, truth: Integers) -> float | None:
    """Return the mean in which each class weighs the same."""
    sizes = np.bincount(truth)
    return _mean(np.bincount(truth, values)[sizes > 0] / sizes[sizes > 0])


def _auroc(positive: Mask, scores: Floats) -> float | None:
    if positive.all() or not positive.any() or np.isnan(scores).any():
        return None
    return float(roc_auc_score(positive, np.nan_to_num(scores)))
