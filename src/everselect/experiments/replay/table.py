"""The user's table as a stream: which rows can take part, and what places them."""

from __future__ import annotations

from typing import Any

import numpy as np

from everselect.arguments import Arguments, as_list
from everselect.errors import InputError
from everselect.experiments.replay import plan as plans
from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Integers
from everselect.io.batches.frames import as_frame, factorize
from everselect.io.batches.reading import NO_LABEL, read_labels
from everselect.knowledge.classes import name_order
from everselect.learning.first_fit import draft_schema
from everselect.selector import ContinualFeatureSelector
from everselect.wording import counted


def streams_of(
    X: Any,
    y: Any,
    selector: ContinualFeatureSelector,
    keys: dict[str, Any],
    initial: float | None,
    n_periods: int,
    seeds: list[int],
) -> dict[int, Stream]:
    """Return a stream for each seed. `keys` are the columns of the "time", "group" and "period", or None.

    The selector is told not to read them.
    """
    frame = as_frame(X)
    labels, columns = read_labels(y, frame.n_rows), draft_schema(frame.rows(0, 0), Arguments())
    places = {name: columns.place(key) for name, key in keys.items() if key is not None}
    unread = [place for name, place in places.items() if name != "group"]
    selector.set_params(group=keys["group"], ignore=[*as_list(selector.ignore), *unread] or None)
    inputs = draft_schema(frame, selector).inputs
    features = [j for j, column in enumerate(inputs) if column.is_read]
    categorical = [j for j in features if inputs[j].kind == "category"]

    present, values, levels = {"a label": labels.codes != NO_LABEL}, {}, {}
    for name, place in places.items():
        if name == "time":
            values[name], present["a time"] = plans.read_times(frame.column(place), frame.name(place))
        else:
            values[name], levels[name] = _levels(frame.column(place))
            present[f"a {name}"] = values[name] >= 0
    rows, lacking = np.flatnonzero(np.all(list(present.values()), axis=0)), " or ".join(present)
    if not len(rows):
        raise InputError(f"Every row lacks {lacking}. Check that the columns are the right ones.")
    notes = [f"Left out for lack of {lacking}: {counted(frame.n_rows - len(rows), 'row')}."] * (
        len(rows) < frame.n_rows
    )
    times, groups = (values[name][rows] if name in values else None for name in ("time", "group"))

    codes, truth = np.unique(labels.codes[rows], return_inverse=True)
    names = np.array([labels.names[code] for code in codes.tolist()], object)
    by_name = sorted(range(len(names)), key=lambda i: name_order(names[i]))
    names, truth = names[by_name], np.argsort(by_name)[truth]

    def stream(seed: int) -> Stream:
        if "period" in values:
            plan = plans.given_plan(values["period"][rows], levels["period"], times)
        elif times is None and groups is None and not plans.is_chronicle(truth):
            plan = plans.dealt_plan(truth, initial, n_periods, np.random.default_rng(seed))
        else:
            plan = plans.timed_plan(truth, times, groups, initial, n_periods)
        # The selector learns from the order how rows depend on each other, and which column numbers them.
        order = np.arange(len(rows)) if times is None else np.argsort(times, kind="stable")
        order = order[plan.periods[order] != plans.LEFT_OUT]
        dealt = rows[order], plan.periods[order], truth[order]
        return Stream(frame.table, *dealt, names, features, categorical, plan.last, plan.starts, notes + plan.notes)

    return {seed: stream(seed) for seed in seeds}


def _levels(cells: Any) -> tuple[Integers, list[Any]]:
    """Number a column's values, with -1 for a missing or empty one."""
    codes, distinct = factorize(cells)
    return np.where(np.isin(codes, [i for i, cell in enumerate(distinct) if cell == ""]), -1, codes), distinct
