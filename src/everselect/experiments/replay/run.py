"""Streaming a table by a plan to everselect and its rivals, and comparing each period with the truth."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import count
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from everselect.arguments import as_list, column_choices
from everselect.errors import EverselectWarning, InputError
from everselect.experiments.datasets import sample_rows
from everselect.experiments.replay.judge import MOST_SCORED_ROWS, MOST_TRAINING_ROWS, Judge
from everselect.experiments.replay.measures import Run, Trees
from everselect.experiments.replay.plan import (
    LEFT_OUT,
    Plan,
    debuts,
    given_plan,
    grouped_plan,
    read_times,
    shuffled_plan,
    timed_plan,
)
from everselect.experiments.replay.prequential import Birth, Game, Trace
from everselect.experiments.replay.results import Accuracy, FoundClass, Replay, ReplayPeriod
from everselect.experiments.replay.rivals import OURS, Maker, blamed_on, makers
from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Integers, Mask
from everselect.io.batches.frames import Frame, as_frame, factorize
from everselect.io.batches.reading import NO_LABEL, read_labels
from everselect.knowledge.classes import name_order
from everselect.learning.first_fit import ColumnChoices, draft_schema
from everselect.methods import registry
from everselect.methods.adaptive.method import Adaptive
from everselect.selector import ContinualFeatureSelector
from everselect.wording import counted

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
        Stream the rows in the order of this column, which is then not read. By default, classes come in random order.
    group : column name or position, optional
        Rows that share its value stay together, in one period or held out. Without `time`, they keep the table's
        order. By default the selector's `group`.
    initial : float, optional
        The share of the classes that is labelled in period 0. By default half, or with `time` or `group` all that
        occur in period 0, if that leaves one to find.
    periods : int, optional
        The most unlabelled periods; 5 by default.
    random_state : int, default=0
        Seeds the order of the classes, the choice of rows and the rivals.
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
    table = _Table(as_frame(X), y, learner, time, group, period)
    bars = _other_bars(learner, confidences, thorough)
    contenders = makers([] if rivals is None else rivals, learner)
    trials = {seed: table.deal(initial, periods or 5, seed) for seed in own_seeds or [random_state]}

    def ours(seed: int, **changed: Any) -> Any:
        return clone(learner).set_params(**changed, **{"random_state": seed} if own_seeds else {})

    contenders = {OURS: ours} | contenders
    entries = [_Entry(name, make, budget, thorough) for budget in budgets for name, make in contenders.items()]
    entries += [_Entry(OURS, partial(ours, min_confidence=bar), budgets[0], trees=False) for bar in bars]
    with warnings.catch_warnings(action="ignore", category=EverselectWarning):  # The records hold them.
        fitted, records, runs = _play_all(entries, trials, progress)
    shuffled = time is None and period is None and learner.group is None
    return Replay(records, [*table.notes, *next(iter(trials.values())).plan.notes], fitted, runs, shuffled)


class _Entry(NamedTuple):
    """What runs once with each seed. `trees` says whether to pay for the measures `vs_all` and `vs_frozen`."""

    contender: str
    make: Maker
    labels: int
    trees: bool

    def start(self, stream: Stream, seed: int) -> Game:
        with blamed_on(self.contender):
            return Game(self.make(seed), stream, self.labels, seed)


def _play_all(
    entries: list[_Entry], trials: dict[int, _Trial], progress: Callable[[int, int], object] | None
) -> tuple[ContinualFeatureSelector, list[ReplayPeriod], list[Run]]:
    """Return the first run's selector and periods, and every run's measures."""
    first_seed, first_trial = next(iter(trials.items()))
    first = entries[0].start(first_trial.stream, first_seed)
    # Rivals read what everselect reads, and so no ids or clocks.
    streams = {seed: replace(t.stream, features=first.model.knowledge_.schema.read) for seed, t in trials.items()}
    # Each rival meets one period with the most labels before the long work, so that one that fails does so early.
    started = {entries[0]: first}
    for entry in {entry.contender: entry for entry in entries if entry.contender != OURS}.values():
        started[entry] = entry.start(streams[first_seed], first_seed)
        with blamed_on(entry.contender):
            started[entry].reach(1)
    done, total = count(1), len(entries) * sum(stream.n_later + 1 for stream in streams.values())
    records, runs = [], []

    def after_period(game: Game, period: int) -> None:
        if game is first:
            records.append(first_trial.record(period, first.model, first.trace))
        if progress:
            progress(next(done), total)

    for seed in trials:
        stream = streams.pop(seed)
        trees = Trees(stream) if entries[0].trees else None
        for entry in entries:
            game = started.pop(entry, None) or entry.start(stream, seed)
            with blamed_on(entry.contender):
                trace = game.play(partial(after_period, game))
            has_bar = entry.contender == OURS and _is_adaptive(game.model)
            bar = float(game.model.min_confidence) if has_bar else None
            runs.append(Run.of(entry.contender, seed, trace, stream, trees if entry.trees else None, bar))
    return first.model, records, runs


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


class _Table:
    """The rows that have a label and all that places them. It tells the selector which columns those are."""

    def __init__(
        self, frame: Frame, y: Any, selector: ContinualFeatureSelector, time: Any, group: Any, period: Any
    ) -> None:
        labels, columns = read_labels(y, frame.n_rows), draft_schema(frame.rows(0, 0), ColumnChoices())
        present, keys = {"a label": labels.codes != NO_LABEL}, {}
        if time is not None:
            column = columns.position(time)
            keys["time"], present["a time"] = read_times(frame.column(column), frame.name(column))
            selector.set_params(ignore=[*as_list(selector.ignore), column])
        if (group := selector.group if group is None else group) is not None:
            keys["group"], _ = _levels(frame, columns.position(group))
            present["a group"] = keys["group"] >= 0
            selector.set_params(group=group)
        if period is not None:
            keys["period"], self._period_names = _levels(frame, columns.position(period))
            present["a period"] = keys["period"] >= 0
            selector.set_params(ignore=[*as_list(selector.ignore), columns.position(period)])
        usable, lacking = np.all(list(present.values()), axis=0), " or ".join(present)
        if not usable.any():
            raise InputError(f"Every row lacks {lacking}. Check that the columns are the right ones.")
        self.notes = [f"Left out for lack of {lacking}: {counted(int((~usable).sum()), 'row')}."] * (not usable.all())
        self._keys = {name: values[usable] for name, values in keys.items()}

        codes, classes = np.unique(labels.codes[usable], return_inverse=True)
        names = np.array([labels.names[code] for code in codes.tolist()], object)
        order = np.array(sorted(range(len(names)), key=lambda i: name_order(names[i])))
        self._classes = classes
        schema = draft_schema(frame, column_choices(selector.get_params()))
        categorical = [j for j in schema.read if schema.columns[j].kind == "category"]
        everything = (
            np.zeros(len(classes), np.int64),
            np.argsort(order)[classes],
            names[order],
            schema.read,
            categorical,
        )
        self._whole = Stream(frame.table, np.flatnonzero(usable), *everything)

    def deal(self, initial: float | None, n_periods: int, seed: int) -> _Trial:
        rng, classes, times = np.random.default_rng(seed), self._classes, self._keys.get("time")
        if "period" in self._keys:
            plan = given_plan(self._keys["period"], self._period_names, times)
        elif "group" in self._keys:
            plan = grouped_plan(classes, self._keys["group"], times, initial, n_periods)
        elif times is None:
            plan = shuffled_plan(classes, initial, n_periods, rng)
        else:
            plan = timed_plan(classes, times, initial, n_periods)
        if "period" not in self._keys and not (plan.held_out & (plan.periods == 0)).any():
            raise InputError("Period 0 has too few rows to hold any out. Ask for fewer periods, or give more rows.")
        return _Trial(self._whole, self._classes, plan, rng)


def _levels(frame: Frame, column: int) -> tuple[Integers, list[Any]]:
    codes, distinct = factorize(frame.column(column))
    return np.where(np.isin(codes, [i for i, cell in enumerate(distinct) if cell == ""]), -1, codes), distinct


class _Trial:
    """One way to deal the table. Rows are counted among those of `whole`."""

    def __init__(self, whole: Stream, classes: Integers, plan: Plan, rng: np.random.Generator) -> None:
        self._whole, self._classes, self.plan = whole, classes, plan
        self._streamed = ~plan.held_out & (plan.periods != LEFT_OUT)
        self._shuffled = rng.permutation(len(classes))
        rows = self._in_order(self._streamed)
        self.stream = replace(
            whole, positions=whole.positions[rows], periods=plan.periods[rows], truth=whole.truth[rows]
        )

    def record(self, period: int, selector: ContinualFeatureSelector, trace: Trace) -> ReplayPeriod:
        stream, columns, record = self.stream, selector.knowledge_.schema.names, selector.knowledge_.history[-1]
        rows = stream.rows(period)
        accuracy, n_refit, n_scored = self._score(period, selector, trace)
        added = sorted(set(trace.subsets[period]).difference(trace.subsets[period - 1] if period else ()))
        return ReplayPeriod(
            period=period,
            n_rows=len(rows),
            start=self.plan.starts[period] if self.plan.starts else None,
            arrived=stream.names[np.unique(stream.truth[stream.debuts == period])].tolist(),
            n_new=int(stream.new[rows].sum()),
            n_unknown=record.n_unknown,
            n_caught=int((trace.flagged & stream.new)[rows].sum()),
            found=[self._found(birth) for birth in trace.births if birth.period == period],
            added_features=list(dict.fromkeys([*record.added_features, *(columns[j] for j in added)])),
            selected=[columns[j] for j in trace.subsets[period]],
            n_refit=n_refit,
            n_scored=n_scored,
            accuracy=accuracy,
            warnings=[finding.message for finding in record.findings if not finding.news],
        )

    def _found(self, birth: Birth) -> FoundClass:
        n_rows = int(birth.truths.sum())  # None, if the class is made of pending rows alone.
        if not n_rows:
            return FoundClass(birth.name, 0, None, None, birth.confidence)
        mostly, share = self.stream.names[birth.truths.argmax()], float(birth.truths.max() / n_rows)
        return FoundClass(birth.name, n_rows, mostly, share, birth.confidence)

    def _score(self, period: int, selector: ContinualFeatureSelector, trace: Trace) -> tuple[Accuracy | None, int, int]:
        """Return the accuracies, the size of the refit's subset and the number of rows scored."""
        periods, classes = self.plan.periods, self._classes.astype(np.intp)
        so_far = periods <= period
        if self.plan.held_out.any():
            asked = so_far & self.plan.held_out
        else:
            asked = (periods == period + 1) & (debuts(classes, periods, self._streamed)[classes] <= period)
        scored = self._shuffled[asked[self._shuffled]][:MOST_SCORED_ROWS]
        if not len(scored):
            return None, 0, 0
        training = sample_rows(self._shuffled[(so_far & self._streamed)[self._shuffled]], classes, MOST_TRAINING_ROWS)
        ordered = self._in_order(np.isin(np.arange(len(so_far)), training))
        labelled = self._whole.take(ordered), self._whole.names[self._whole.truth[ordered]]
        refit = (clone(selector).fit(*labelled) if period else selector).knowledge_
        judge = Judge(refit.schema, *((self._whole.take(rows), classes[rows]) for rows in (training, scored)))
        subsets = trace.subsets[period], selector.knowledge_.schema.read, trace.subsets[0], refit.selected
        return Accuracy(*map(judge.accuracy, subsets)), len(refit.selected), len(scored)

    def _in_order(self, among: Mask) -> Integers:
        """The selector learns from the order how rows depend on each other, and which column numbers them."""
        order = self.plan.order
        return np.flatnonzero(among) if order is None else order[among[order]]
