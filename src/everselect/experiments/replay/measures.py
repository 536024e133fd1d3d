"""The measures of one run, as a whole and period by period, from its answers and the truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats.contingency import crosstab
from sklearn.base import clone
from sklearn.metrics import cohen_kappa_score, f1_score, roc_auc_score

from everselect.experiments.replay.judge import Judge, mean_by_class
from everselect.experiments.replay.prequential import NO_CLASS, FoundClass, Game
from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Array, Floats, Integers, Mask
from everselect.knowledge.classes import Name

_N_BINS = 10
_RIVAL_SUBSETS = {"vs_all": "all_features", "vs_frozen": "frozen", "vs_forest": "forest", "vs_random": "random"}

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
    def of(cls, contender: str, game: Game, judge: Judge | None, bar: float | None = None) -> Run:
        """Measure a game that is over. Without a `judge`, its columns are not compared with others."""
        stream, earlier, truth = game.stream, game.stream.earlier, game.stream.truth[game.stream.earlier]
        answers = _credited(game.predicted, stream, earlier)
        periods = (stream.periods[earlier] == period for period in range(stream.n_later + 1))
        by_period = [_or_none(mean_by_class((answers == truth)[own], truth[own])) for own in periods]
        discovered = [(item.confidence, item.truly_new) for item in game.found if item.confidence is not None]
        measures = _prediction(game, answers, truth) | _discovery(game) | confidence_measures(discovered)
        measures |= _columns(game, judge) | {"n_labels": game.n_labels, "seconds": game.seconds}
        measures = {name: _or_none(value) for name, value in measures.items()}
        return cls(contender, game.budget, game.seed, bar, measures, by_period, discovered)


@dataclass(frozen=True)
class Discovery:
    """The rows and classes of a stream's unlabelled periods, against the truth.

    Attributes
    ----------
    alarms, caught : float or None
        The share that was called unknown: of the rows of earlier classes, and of those in their class's first period.
    n_hidden, n_found : int
        The classes that had no labels, and those of them that were the commonest in some class when it was discovered.
    n_surplus : int
        The discovered classes beyond those: false ones and splinters, each of which a person must review.
    """

    alarms: float | None
    caught: float | None
    n_hidden: int
    n_found: int
    n_surplus: int

    @classmethod
    def of(cls, game: Game) -> Discovery:
        stream = game.stream
        alarms, caught = _mean(game.flagged[stream.earlier]), _mean(game.flagged[stream.new])
        n_found = sum(item.truly_new for item in game.found)
        return cls(alarms, caught, len(np.unique(stream.truth[stream.new])), n_found, len(game.found) - n_found)


def confidence_measures(discovered: Sequence[tuple[float, bool]]) -> Measures:
    confidences, truly_new = np.array(discovered, float).reshape(-1, 2).T
    return {
        "confidence": _mean(confidences),
        "truly_new": _mean(truly_new),
        "confidence_auroc": _auroc(truly_new == 1, confidences),
    }


def _prediction(game: Game, answers: Integers, truth: Integers) -> Measures:
    stream, earlier, classes, recall = game.stream, game.stream.earlier, np.unique(truth), game.recall()
    # Once labels come, a class has to bear its true name, and cannot do so in its first period.
    given = game.given[earlier] if game.budget else _credited(game.given, stream, stream.later)
    due = truth if game.budget else stream.truth[stream.later]
    from_selected = mean_by_class(_credited(game.from_selected, stream, earlier) == truth, truth)
    excess = game.sureness[earlier] - (_credited(game.likeliest, stream, earlier) == truth)
    bins = np.clip(np.nan_to_num(game.sureness[earlier]) * _N_BINS, 0, _N_BINS - 1).astype(int)
    return {
        "ahead": mean_by_class(answers == truth, truth),
        "ahead_selected": from_selected if (game.from_selected != NO_CLASS).any() else None,
        "accuracy": _mean(answers == truth),
        "macro_f1": float(f1_score(truth, answers, labels=classes, average="macro")) if len(truth) else None,
        "kappa": float(cohen_kappa_score(truth, answers)) if len(classes) > 1 else None,
        "right": mean_by_class(given == due, due),
        "recalls": recall,
        "forgetting": game.first_recall - recall,
        "overclaim": mean_by_class(excess, truth),
        "calibration_error": float(np.abs(np.bincount(bins, excess)).sum() / len(truth)) if len(truth) else None,
    }


def _discovery(game: Game) -> Measures:
    stream, total = game.stream, Discovery.of(game)
    return {
        "novelty_auroc": _auroc(stream.new[stream.later], game.novelty[stream.later]),
        "alarms": total.alarms,
        "alone": _mean(game.predicted[stream.earlier] == NO_CLASS),
        "detect": None if total.caught is None or total.alarms is None else (total.caught + 1 - total.alarms) / 2,
        "found": total.n_found / total.n_hidden if total.n_hidden else None,
        "surplus": total.n_surplus / stream.n_later,
    }


def _columns(game: Game, judge: Judge | None) -> Measures:
    kept: Measures = {"kept": len(game.subsets[-1]) / len(game.stream.features)}
    if all(len(subset) == len(game.stream.features) for subset in game.subsets):
        return kept | dict.fromkeys(_RIVAL_SUBSETS, 0.0)
    recalls = judge.recalls(game.subsets, range(len(game.subsets))) if judge else {}
    leads = {name: 100 * (recalls["selected"] - recalls[other]) for name, other in _RIVAL_SUBSETS.items() if recalls}
    return kept | dict.fromkeys(_RIVAL_SUBSETS) | leads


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


def _or_none(value: float | None) -> float | None:
    """JSON has no NaN."""
    return None if value is None or np.isnan(value) else value


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None


def _auroc(positive: Mask, scores: Floats) -> float | None:
    if positive.all() or not positive.any() or np.isnan(scores).any():
        return None
    return float(roc_auc_score(positive, np.nan_to_num(scores)))


@dataclass(frozen=True)
class Accuracy:
    """The mean recall of extra trees that know every true label so far, with each of six subsets.

    Attributes
    ----------
    selected, all_features, frozen : float
        With the selected columns, with all, and with those selected in period 0.
    refit : float
        With those that a new selector chooses, given every true label.
    forest, random : float
        With as many as are selected: those that a forest finds most important, and random ones.
    """

    selected: float
    all_features: float
    forest: float
    random: float
    frozen: float
    refit: float


@dataclass(frozen=True)
class ReplayPeriod:
    """One period of a replay.

    Attributes
    ----------
    period, n_rows : int
    start : str or None
        Its value in the period column, or the time of its first row if the stream is ordered by time.
    arrived : list
        The true classes that first appear in it.
    n_new, n_unknown, n_caught : int
        The rows of those classes, the rows that the selector called unknown, and those that are both. 0 in period 0.
    found : list of FoundClass
    n_surplus : int
        How many of those are false ones or splinters.
    added_features, dropped_features, selected : list of str
        What the period and its labels did to the subset, and the subset after them.
    n_refit, n_scored : int
        The size of the refit's subset, and the number of rows behind `accuracy`.
    accuracy : Accuracy or None
        On the next period's rows of known classes, or after the last on those held out. None if there are none.
    warnings : list of str
    """

    period: int
    n_rows: int
    start: str | None
    arrived: list[Name]
    n_new: int
    n_unknown: int
    n_caught: int
    found: list[FoundClass]
    n_surplus: int
    added_features: list[str]
    dropped_features: list[str]
    selected: list[str]
    n_refit: int
    n_scored: int
    accuracy: Accuracy | None
    warnings: list[str]


def described(period: int, game: Game, judge: Judge) -> ReplayPeriod:
    """Describe the period that the selector has just learned from."""
    stream, selector, kb = game.stream, game.model, game.model.knowledge_
    columns = [column.name for column in kb.schema.inputs]
    rows, found = stream.rows(period), [item for item in game.found if item.period == period]
    now, before = game.subsets[period], game.subsets[period - 1] if period else []
    accuracy, refit, n_scored = None, list[int](), len(judge.asked(period))
    if n_scored:
        taught = np.sort(judge.taught(period))
        fresh = clone(selector).fit(stream.take(taught), stream.names[stream.truth[taught]]) if period else selector
        refit = np.flatnonzero(fresh.get_support()).tolist()
        accuracy = Accuracy(**judge.recalls(game.subsets, [period]), refit=judge.recall(period, refit))
    return ReplayPeriod(
        period=period,
        n_rows=len(rows),
        start=stream.starts[period] if stream.starts else None,
        arrived=stream.names[np.unique(stream.truth[stream.debuts == period])].tolist(),
        n_new=int(stream.new[rows].sum()),
        n_unknown=int(game.flagged[rows].sum()),
        n_caught=int((game.flagged & stream.new)[rows].sum()),
        found=found,
        n_surplus=sum(not item.truly_new for item in found),
        added_features=[columns[j] for j in kb.schema.places[[f.column for f in kb.features]] if j not in before],
        dropped_features=[columns[j] for j in before if j not in now],
        selected=[columns[j] for j in now],
        n_refit=len(refit),
        n_scored=n_scored,
        accuracy=accuracy,
        warnings=[finding.message for finding in kb.history[-1].findings if not finding.news],
    )
