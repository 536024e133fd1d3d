"""Streaming a table by a plan to everselect and its rivals, and comparing each period with the truth."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from numbers import Integral, Real
from typing import Any, NamedTuple

from sklearn.base import clone

from everselect.arguments import as_list
from everselect.errors import EverselectWarning, InputError
from everselect.experiments.replay.judge import Judge
from everselect.experiments.replay.measures import Discovery, Run, described
from everselect.experiments.replay.prequential import Game
from everselect.experiments.replay.results import Replay
from everselect.experiments.replay.rivals import OURS, Maker, blamed_on, makers
from everselect.experiments.replay.stream import Stream, streams_of
from everselect.methods import registry
from everselect.methods.adaptive.method import Adaptive
from everselect.selector import ContinualFeatureSelector

_CONFIDENCES = (0.1, 0.5, 0.7, 0.9)


def replay_table(
    X: Any,
    y: Any,
    selector: ContinualFeatureSelector | None = None,
    *,
    time: str | int | None = None,
    group: str | int | None = None,
    initial: float | None = None,
    periods: int | None = None,
    random_state: int = 0,
    progress: Callable[[int, int], object] | None = None,
    period: str | int | None = None,
    labels: int | Iterable[int] | None = None,
    seeds: int | Iterable[int] | None = None,
    rivals: Any = None,
    confidences: float | Iterable[float] | None = None,
) -> Replay:
    """Stream a labelled table with labels in its first period only, and score each period against the truth.

    Parameters
    ----------
    X : array, pandas or polars frame of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
        Rows without a label are left out.
    selector : ContinualFeatureSelector, optional
        Its arguments are used; it is not changed.
    time : column name or position, optional
        Stream the rows in the order of this column, which is then not read. By default, a table whose classes
        come in runs and return keeps its order. In any other, the classes come at random, each with its rows in order.
    group : column name or position, optional
        Rows that share its value stay together, in one period or held out. Without `time`, they keep the table's
        order. By default the selector's `group`.
    initial : float, optional
        The share of the classes that is labelled in period 0. By default half, or if the table keeps its order all that
        occur in period 0, if that leaves one to find.
    periods : int, optional
        The most unlabelled periods; 5 by default.
    random_state : int, default=0
        Seeds the order of the classes, the random columns and the rivals.
    progress : callable, optional
        Called after each period of each run with the numbers of periods done and in all.
    period : column name or position, optional
        Stream the table's own periods, whole. The column is then not read.
    labels : int or list of int, optional
        So many rows get their true label after each period, on request. Each number is a run of its own.
    seeds : int or list of int, optional
        Repeat every run with each of these, in place of `random_state` and of the selector's own.
    rivals : list, or dict by name, optional
        Each is a name as for `everselect replay --rival`, a model, or a class or function that makes one.
    confidences : float or list of float, optional
        Other values of `min_confidence` to try, with the fewest labels. By default 0.1, 0.5, 0.7 and 0.9 if `period`,
        `labels`, `seeds` or `rivals` is given.

    Returns
    -------
    Replay
    """
    if periods is not None and (not isinstance(periods, Integral) or periods < 1):
        raise InputError(f"periods is {periods!r}. Give a whole number, at least 1.")
    if initial is not None and not (isinstance(initial, Real) and 0 < initial < 1):
        raise InputError(f"initial is {initial!r}. Give a share of the classes, above 0 and below 1.")
    if period is not None and (initial, periods) != (None, None):
        raise InputError(
            "The table's own periods are streamed as they are. Leave out the initial share and their number."
        )
    budgets = sorted(map(int, _numbers("labels", labels, Integral, 2**31 - 1))) or [0]
    own_seeds = list(map(int, _numbers("seeds", seeds, Integral, 2**32 - 1)))
    thorough = any(option is not None for option in (period, labels, seeds, rivals))

    learner = ContinualFeatureSelector() if selector is None else clone(selector)
    keys = {"time": time, "group": learner.group if group is None else group, "period": period}
    streams = streams_of(X, y, learner, keys, initial, periods or 5, own_seeds or [random_state])
    bars = _other_bars(learner, confidences, thorough)
    contenders = makers([] if rivals is None else rivals, learner)

    def ours(seed: int, **changed: Any) -> Any:
        return clone(learner).set_params(**changed, **{"random_state": seed} if own_seeds else {})

    contenders = {OURS: ours} | contenders
    entries = [_Entry(name, make, budget, judged=True) for budget in budgets for name, make in contenders.items()]
    entries += [_Entry(OURS, partial(ours, min_confidence=bar), budgets[0], judged=False) for bar in bars]
    with warnings.catch_warnings(action="ignore", category=EverselectWarning):  # The records hold them.
        return _play_all(entries, streams, progress or (lambda done, total: None))


class _Entry(NamedTuple):
    """What runs once with each seed. Judging its columns takes as long as the run, so not every one is `judged`."""

    contender: str
    make: Maker
    labels: int
    judged: bool


def _play_all(entries: list[_Entry], streams: dict[int, Stream], progress: Callable[[int, int], object]) -> Replay:
    """Run every entry with every seed. The first run is also described period by period."""
    games: dict[_Entry, Game] = {}

    def play(entry: _Entry, seed: int, until: int) -> Game:
        with blamed_on(entry.contender):
            games[entry] = games.get(entry) or Game(entry.make(seed), streams[seed], entry.labels, seed)
            return games[entry].play(until)

    first = play(entries[0], next(iter(streams)), 0)
    # Rivals and the judge read what everselect reads, and so no ids or clocks.
    for stream in streams.values():
        stream.features = [j for j, column in enumerate(first.model.knowledge_.schema.inputs) if column.is_read]
    # Each rival meets one period with the most labels before the long work, so that one that fails does so early.
    for entry in {entry.contender: entry for entry in entries if entry.contender != OURS}.values():
        play(entry, first.seed, 1)
    done, total = count(1), len(entries) * sum(stream.n_later + 1 for stream in streams.values())
    periods, runs = [], []
    for seed in list(streams):
        judge = Judge(streams[seed], seed)
        for entry in entries:
            for period in range(streams[seed].n_later + 1):
                if (game := play(entry, seed, period)) is first:
                    periods.append(described(period, game, judge))
                progress(next(done), total)
            bar = float(game.model.min_confidence) if entry.contender == OURS and _is_adaptive(game.model) else None
            with blamed_on(entry.contender):
                runs.append(Run.of(entry.contender, games.pop(entry), judge if entry.judged else None, bar))
        del streams[seed]  # It holds a copy of the table.
    return Replay(periods, list(first.stream.notes), first.model, runs, Discovery.of(first))


def _numbers(name: str, given: Any, kind: type, most: int) -> list[Any]:
    numbers: list[Any] = as_list(given)
    for number in numbers:
        if isinstance(number, bool) or not (isinstance(number, kind) and 0 <= number <= most):  # type: ignore[operator]
            whole = "whole " * (kind is Integral)
            raise InputError(f"{name} holds {number!r}. Give {whole}numbers from 0 to {most:,}.")
    return list(dict.fromkeys(numbers))


def _is_adaptive(selector: ContinualFeatureSelector) -> bool:
    return isinstance(registry.resolve(selector.method), Adaptive)


def _other_bars(selector: ContinualFeatureSelector, confidences: Any, thorough: bool) -> list[float]:
    bars = _numbers("confidences", confidences, Real, 1)
    if not _is_adaptive(selector):
        if bars:
            raise InputError("Only the method 'adaptive' gives a confidence, so there are no values of it to try.")
        return []
    bars = list(_CONFIDENCES) if confidences is None and thorough else bars
    return [float(bar) for bar in bars if bar != selector.min_confidence]
