"""The user's table as a stream: which rows can take part, and what places them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from everselect.arguments import as_list, column_choices
from everselect.errors import InputError
from everselect.experiments.replay.plan import (
    LEFT_OUT,
    Plan,
    dealt_plan,
    given_plan,
    is_chronicle,
    read_times,
    timed_plan,
)
from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Integers
from everselect.io.batches.frames import as_frame, factorize
from everselect.io.batches.reading import NO_LABEL, read_labels
from everselect.knowledge.classes import name_order
from everselect.learning.first_fit import ColumnChoices, draft_schema
from everselect.selector import ContinualFeatureSelector
from everselect.wording import counted


@dataclass(frozen=True)
class Deal:
    """One way to stream a table. The `whole` ends with the rows that are held out, which only the judge sees."""

    whole: Stream
    plan: Plan
    notes: list[str]

    @cached_property
    def streamed(self) -> Stream:
        return self.whole.only(self.whole.periods <= self.plan.last)


class Table:
    """The rows that have a label and all that places them. It tells the selector which columns those are."""

    def __init__(self, X: Any, y: Any, selector: ContinualFeatureSelector, time: Any, group: Any, period: Any) -> None:
        frame = as_frame(X)
        labels, columns = read_labels(y, frame.n_rows), draft_schema(frame.rows(0, 0), ColumnChoices())
        present, keys = {"a label": labels.codes != NO_LABEL}, {}
        if time is not None:
            column = columns.position(time)
            keys["time"], present["a time"] = read_times(frame.column(column), frame.name(column))
        if (group := selector.group if group is None else group) is not None:
            keys["group"], _ = _levels(frame.column(columns.position(group)))
            present["a group"] = keys["group"] >= 0
        if period is not None:
            keys["period"], self._period_names = _levels(frame.column(columns.position(period)))
            present["a period"] = keys["period"] >= 0
        unread = [columns.position(name) for name in (time, period) if name is not None]
        selector.set_params(group=group, ignore=[*as_list(selector.ignore), *unread] if unread else selector.ignore)

        usable, lacking = np.all(list(present.values()), axis=0), " or ".join(present)
        if not usable.any():
            raise InputError(f"Every row lacks {lacking}. Check that the columns are the right ones.")
        self._notes = [f"Left out for lack of {lacking}: {counted(int((~usable).sum()), 'row')}."] * (not usable.all())
        self._keys = {name: values[usable] for name, values in keys.items()}

        codes, classes = np.unique(labels.codes[usable], return_inverse=True)
        names = np.array([labels.names[code] for code in codes.tolist()], object)
        order = np.array(sorted(range(len(names)), key=lambda i: name_order(names[i])))
        schema = draft_schema(frame, column_choices(selector.get_params()))
        categorical = [j for j in schema.read if schema.columns[j].kind == "category"]
        truth, rows = np.argsort(order)[classes], np.flatnonzero(usable)
        self._undealt = Stream(frame.table, rows, np.zeros_like(rows), truth, names[order], schema.read, categorical)

    def deal(self, initial: float | None, n_periods: int, seed: int) -> Deal:
        classes, times, groups = self._undealt.truth, self._keys.get("time"), self._keys.get("group")
        if "period" in self._keys:
            plan = given_plan(self._keys["period"], self._period_names, times)
        elif times is None and groups is None and not is_chronicle(classes):
            plan = dealt_plan(classes, initial, n_periods, np.random.default_rng(seed))
        else:
            plan = timed_plan(classes, times, groups, initial, n_periods)
        # The selector learns from the order how rows depend on each other, and which column numbers them.
        order = np.arange(len(classes)) if plan.order is None else plan.order
        whole = replace(self._undealt, periods=plan.periods).only(order[plan.periods[order] != LEFT_OUT])
        return Deal(whole, plan, [*self._notes, *plan.notes])


def _levels(cells: Any) -> tuple[Integers, list[Any]]:
    """Number a column's values, with -1 for a missing or empty one."""
    codes, distinct = factorize(cells)
    return np.where(np.isin(codes, [i for i, cell in enumerate(distinct) if cell == ""]), -1, codes), distinct
