"""Feeding a selector by a plan, and comparing each period with the truth."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from everselect.arguments import as_list
from everselect.batches.frames import Frame, as_frame, factorize
from everselect.batches.reading import NO_LABEL, read_labels
from everselect.errors import EverselectWarning, InputError
from everselect.experiments.protocols import sample_rows
from everselect.experiments.replay.judge import MOST_SCORED_ROWS, MOST_TRAINING_ROWS, Judge
from everselect.experiments.replay.plan import (
    LEFT_OUT,
    Plan,
    debuts,
    grouped_plan,
    read_times,
    shuffled_plan,
    timed_plan,
)
from everselect.experiments.replay.results import Accuracy, FoundClass, Replay, ReplayPeriod
from everselect.geometry.arrays import Array, Integers, Mask
from everselect.knowledge.classes import name_order
from everselect.period.columns import ColumnChoices, draft_schema
from everselect.selector import ContinualFeatureSelector
from everselect.wording import counted


def replay_table(
    X: Any,
    y: Any,
    selector: ContinualFeatureSelector | None = None,
    *,
    time: str | int | None = None,
    group: str | int | None = None,
    initial: float | None = None,
    periods: int = 5,
    random_state: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> Replay:
    """Hide classes of a labelled table, stream them back without labels, and score each period on held-out rows.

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
    periods : int, default=5
        The most unlabelled periods.
    random_state : int, default=0
        Seeds the order of the classes and the choice of rows.
    progress : callable, optional
        Called after each period with the numbers of periods done and in all.

    Returns
    -------
    Replay
    """
    if not isinstance(periods, Integral) or periods < 1:
        raise InputError(f"periods is {periods!r}. Give a whole number, at least 1.")
    if initial is not None and not (isinstance(initial, Real) and 0 < initial < 1):
        raise InputError(f"initial is {initial!r}. Give a share of the classes, above 0 and below 1.")
    learner = ContinualFeatureSelector() if selector is None else clone(selector)
    frame = as_frame(X)
    labels = read_labels(y, frame.n_rows)
    usable = labels.codes != NO_LABEL
    columns = draft_schema(frame.rows(0, 0), ColumnChoices())
    if time is not None:
        column = columns.position(time)
        times, present = read_times(frame.column(column), frame.name(column))
        usable &= present
        learner.set_params(ignore=[*as_list(learner.ignore), column])
    if (group := learner.group if group is None else group) is not None:
        groups, distinct = factorize(frame.column(columns.position(group)))
        groups = np.where(np.isin(groups, [i for i, cell in enumerate(distinct) if cell == ""]), -1, groups)
        usable &= groups >= 0
        learner.set_params(group=group)
    lacking = " or ".join(["a label", *["a time"] * (time is not None), *["a group"] * (group is not None)])
    if not usable.any():
        raise InputError(f"Every row lacks {lacking}. Check that the columns are the right ones.")
    notes = [f"Left out for lack of {lacking}: {counted(int((~usable).sum()), 'row')}."] * (not usable.all())

    codes, classes = np.unique(labels.codes[usable], return_inverse=True)
    names = np.array([labels.names[code] for code in codes.tolist()], object)
    rng = np.random.default_rng(random_state)
    if group is not None:
        plan = grouped_plan(classes, groups[usable], None if time is None else times[usable], initial, periods)
    elif time is None:
        plan = shuffled_plan(classes, initial, periods, rng)
    else:
        plan = timed_plan(classes, times[usable], initial, periods)
    trial = _Trial(frame, np.flatnonzero(usable), classes, names, plan, rng)

    records = []
    with warnings.catch_warnings(action="ignore", category=EverselectWarning):  # The records hold them.
        for record in trial.run(learner):
            records.append(record)
            if progress:
                progress(len(records), int(plan.periods.max()) + 1)
    return Replay(records, [*notes, *plan.notes], learner)


class _Trial:
    """One stream. Rows are counted among the usable ones, whose places in the table are `positions`."""

    def __init__(
        self, frame: Frame, positions: Integers, classes: Integers, names: Array, plan: Plan, rng: np.random.Generator
    ) -> None:
        self._table, self._positions = frame.table, positions
        self._classes, self._names, self._plan = classes.astype(np.intp), names, plan
        self._streamed = ~plan.held_out & (plan.periods != LEFT_OUT)
        self._debuts = debuts(classes, plan.periods, self._streamed)
        self._shuffled = rng.permutation(len(classes))
        if not (plan.held_out & (plan.periods == 0)).any():
            raise InputError("Period 0 has too few rows to hold any out. Ask for fewer periods, or give more rows.")

    def run(self, selector: ContinualFeatureSelector) -> Iterator[ReplayPeriod]:
        for period in range(self._plan.periods.max() + 1):
            rows = self._in_order(self._streamed & (self._plan.periods == period))
            if period == 0:
                frozen = selector.fit(*self._labelled(rows)).knowledge_.selected
            else:
                selector.partial_fit(self._take(rows))
            record = selector.knowledge_.history[-1]
            is_new = self._debuts[self._classes[rows]] == period
            accuracy, n_refit, n_scored = self._score(period, selector, frozen)
            yield ReplayPeriod(
                period=period,
                n_rows=len(rows),
                start=self._plan.starts[period] if self._plan.starts else None,
                arrived=sorted(self._names[self._debuts == period], key=name_order),
                n_new=int(is_new.sum()) if period else 0,
                n_unknown=record.n_unknown,
                n_caught=int(selector.unknown_[is_new].sum()),
                found=self._found(selector, rows) if period else [],
                added_features=record.added_features,
                selected=selector.knowledge_.selected_names,
                n_refit=n_refit,
                n_scored=n_scored,
                accuracy=accuracy,
                warnings=[finding.message for finding in record.findings if not finding.news],
            )

    def _found(self, selector: ContinualFeatureSelector, rows: Integers) -> list[FoundClass]:
        found = []
        labels = selector.labels_
        for name in selector.knowledge_.history[-1].new_classes:
            truths = np.bincount(self._classes[rows[labels == name]], minlength=1)
            n_rows = int(truths.sum())  # None, if the class is made of pending rows alone.
            mostly = (self._names[truths.argmax()], float(truths.max() / n_rows)) if n_rows else (None, None)
            found.append(FoundClass(name, n_rows, *mostly))
        return found

    def _score(self, period: int, selector: ContinualFeatureSelector, frozen: list[int]) -> tuple[Accuracy, int, int]:
        """Return the accuracies, the size of the refit's subset and the number of rows scored."""
        so_far = self._plan.periods[self._shuffled] <= period
        training = sample_rows(
            self._shuffled[so_far & self._streamed[self._shuffled]], self._classes, MOST_TRAINING_ROWS
        )
        scored = self._shuffled[so_far & self._plan.held_out[self._shuffled]][:MOST_SCORED_ROWS]
        ordered = self._in_order(np.isin(np.arange(len(so_far)), training))
        refit = (clone(selector).fit(*self._labelled(ordered)) if period else selector).knowledge_
        judge = Judge(refit.schema, *((self._take(rows), self._classes[rows]) for rows in (training, scored)))
        subsets = selector.knowledge_.selected, selector.knowledge_.schema.read, frozen, refit.selected
        return Accuracy(*map(judge.accuracy, subsets)), len(refit.selected), len(scored)

    def _in_order(self, among: Mask) -> Integers:
        """The selector learns from the order how rows depend on each other, and which column numbers them."""
        order = self._plan.order
        return np.flatnonzero(among) if order is None else order[among[order]]

    def _labelled(self, rows: Integers) -> tuple[Any, Array]:
        return self._take(rows), self._names[self._classes[rows]]

    def _take(self, rows: Integers) -> Any:
        return _safe_indexing(self._table, self._positions[rows])
