"""One run, period by period: what came, what was found, and how good the columns were."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from everselect.experiments.replay.judge import Judge
from everselect.experiments.replay.prequential import FoundClass, Game
from everselect.knowledge.classes import Name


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
        With as many as are selected: those that the trees find most important among all, and random ones.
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
