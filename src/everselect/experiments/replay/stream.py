"""The rows that a replay streams, period by period, with their true classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from everselect.arguments import Arguments, as_list
from everselect.errors import InputError
from everselect.experiments.replay import plan as plans
from everselect.geometry.arrays import Array, Floats, Integers, Mask
from everselect.io.batches.frames import as_frame, factorize
from everselect.io.batches.reading import NO_LABEL, read_labels
from everselect.knowledge.classes import name_order
from everselect.learning.first_fit import draft_schema
from everselect.selector import ContinualFeatureSelector
from everselect.wording import counted

_MOST_CATEGORIES = 100


@dataclass(eq=False)
class Stream:
    """Row i of the stream is row `positions[i]` of the table, arrives in `periods[i]`, and is of `names[truth[i]]`.

    `features` are the table's columns that a contender may read, of which `categorical` hold categories. Rows
    after period `n_later` are held out, and only the judge sees them. `starts` and `notes` are those of its `Plan`.
    """

    table: Any
    positions: Integers
    periods: Integers
    truth: Integers
    names: Array
    features: Sequence[int]
    categorical: Sequence[int]
    n_later: int
    starts: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def later(self) -> Mask:
        """The rows that come without labels."""
        return (self.periods > 0) & (self.periods <= self.n_later)

    @cached_property
    def debuts(self) -> Integers:
        """Per row, the first period of its class."""
        return plans.debuts(self.truth, self.periods)[self.truth]

    @property
    def earlier(self) -> Mask:
        """Those whose class came in an earlier period."""
        return self.later & (self.periods > self.debuts)

    @property
    def new(self) -> Mask:
        """Those of a hidden class in its first period."""
        return self.later & ~self.earlier

    def rows(self, period: int) -> Integers:
        return np.flatnonzero(self.periods == period)

    def take(self, rows: Integers) -> Any:
        """Return these rows in the user's own kind of table."""
        return _safe_indexing(self.table, self.positions[rows])

    def numbers(self, rows: Integers) -> Floats:
        """Return these rows unscaled, with an axis for each category, and period 0's median for a missing number."""
        cells, places, categories = self._encoded
        values = cells[rows][:, places]
        return np.where(np.isnan(categories), values, values == categories)

    @cached_property
    def source(self) -> Integers:
        """The table's column behind each axis of `numbers`."""
        return np.array(self.features)[self._encoded[1]]

    @cached_property
    def _encoded(self) -> tuple[Floats, Integers, Floats]:
        """Each feature's numbers or codes; and for each axis its feature's place, and its code or else NaN."""
        frame, cells, axes = as_frame(self.table), [], []
        for j in self.features:
            if j in self.categorical:
                codes, categories = factorize(frame.column(j))
                cells.append(codes := codes[self.positions])
                commonest = np.argsort(-np.bincount(codes + 1, minlength=len(categories) + 1)[1:], kind="stable")
                kept = sorted(commonest[:_MOST_CATEGORIES].tolist(), key=lambda code: str(categories[code]))
                axes.append([*kept, -1])
            else:
                values = frame.numbers([j])[self.positions, 0]
                measured = values[(self.periods == 0) & ~np.isnan(values)]
                cells.append(np.where(np.isnan(values), np.median(measured) if measured.size else 0, values))
                axes.append([np.nan])
        places = np.repeat(np.arange(len(axes)), list(map(len, axes)))
        return np.column_stack(cells).astype(float), places, np.concatenate(axes)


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
    n_left_out = frame.n_rows - len(rows)
    notes = [f"Left out for lack of {lacking}: {counted(n_left_out, 'row')}."] if n_left_out else []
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
