"""Which rows arrive in which period, and which are held out. Classes are numbered from 0 here."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from everselect.errors import InputError
from everselect.experiments.streams import open_stream
from everselect.geometry.arrays import Array, Integers, Mask
from everselect.io.batches.frames import is_gap
from everselect.knowledge.classes import as_text
from everselect.knowledge.rows import rank_in_group
from everselect.wording import counted

LEFT_OUT = -1
_RARE = 10
_HELD_OUT = 4  # One row in so many.
_INITIAL = 0.5
_RETURNING = 0.4
_MOST_PERIODS = 1000
_MIDNIGHT = " 00:00:00"


class Plan(NamedTuple):
    """Per row, its period or `LEFT_OUT`, and whether it is held out. A held-out row is scored from its period on.

    `starts` has the first time of each period, if there are times. `order` sorts the rows as they are streamed, if
    that is not the table's order.
    """

    periods: Integers
    held_out: Mask
    notes: list[str]
    starts: Sequence[str] = ()
    order: Integers | None = None


def shuffled_plan(classes: Integers, initial: float | None, n_periods: int, rng: np.random.Generator) -> Plan:
    """Bring the hidden classes in random order, amid further rows of the earlier ones."""
    sizes = np.bincount(classes)
    common = sizes >= _RARE
    if common.sum() < 2:
        raise InputError(
            f"A replay needs two classes of at least {_RARE} rows each, and the table has {common.sum()}. "
            "Check that the label column is the right one."
        )
    held_out = _last_of_each(classes, rng.random(len(classes)))
    periods = np.zeros(len(classes), np.int64)
    dealt = np.flatnonzero(common[classes] & ~held_out)
    if common.sum() == 2:  # Too few for `open_stream`, which starts from two.
        periods[dealt] = (classes[dealt] != np.argmax(sizes)) | (rng.random(len(dealt)) < _RETURNING)
    else:
        n_common = int(common.sum())
        n_known = min(n_common - 1, max(2, _share_of(n_common, initial)))
        stream = open_stream(
            dealt,
            classes[dealt],
            initial=n_known / n_common,
            step=math.ceil((n_common - n_known) / n_periods) / n_common,
            returning=_RETURNING,
            random_state=int(rng.integers(2**31)),
        )
        for period, arriving in enumerate(stream):
            periods[arriving.X] = period
    rare = ~common[classes]
    periods[rare] = rng.integers(1, periods.max() + 1, rare.sum())
    periods[held_out] = debuts(classes, periods, ~held_out)[classes[held_out]]
    note = f"Unlikely to be found, with under {_RARE} rows each: {counted(int((~common).sum()), 'class')}."
    return Plan(periods, held_out, [note] * bool(rare.any()))


def timed_plan(classes: Integers, times: Array, initial: float | None, n_periods: int) -> Plan:
    """Cut the rows into periods of about equal size, without parting those of one time.

    The rows held out are the latest of each class in each period. Rows close in time tend to be near copies, so a
    random choice would flatter every subset.
    """
    distinct, moments, counts = np.unique(times, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        raise InputError("All rows have the same time, so there is no order. Name another column, or none.")
    middles = (np.cumsum(counts) - counts / 2) / len(times)
    _, firsts, period_of_moment = np.unique(np.floor(middles * (n_periods + 1)), return_index=True, return_inverse=True)
    periods = period_of_moment[moments]
    starts = np.datetime_as_string(distinct[firsts], "auto") if times.dtype.kind == "M" else distinct[firsts]

    by_appearance = np.argsort(debuts(classes, moments, periods >= 0), kind="stable")
    n_present = len(np.unique(classes[periods == 0]))
    none_to_find = bool((np.bincount(classes)[by_appearance[n_present:]] < _RARE).all())
    n_known, notes = n_present, []
    if initial is not None or none_to_find:
        n_known = max(1, min(n_present - none_to_find, max(2, _share_of(len(by_appearance), initial))))
    if n_known < n_present:
        periods[(periods == 0) & ~np.isin(classes, by_appearance[:n_known])] = LEFT_OUT
        notes.append(
            f"Period 0 keeps the earliest {n_known:,} of its {n_present:,} classes. The rest are hidden, "
            "and their rows of that period are left out."
        )
    held_out = _last_of_each(periods * len(by_appearance) + classes, moments)
    order = np.argsort(moments, kind="stable")
    return Plan(periods, held_out & (periods != LEFT_OUT), notes, [as_text(start) for start in starts], order)


def grouped_plan(
    classes: Integers, groups: Integers, times: Array | None, initial: float | None, n_periods: int
) -> Plan:
    """Deal whole groups in the order in which they begin, in time or else in the table, and hold out whole groups.

    Of the groups that are mostly of one class, the second and then every fourth is held out, unless it is the first
    to hold some class. Its rows are scored from the period in which their class arrives.
    """
    clock = np.arange(len(classes)) if times is None else times
    order = np.argsort(clock, kind="stable")
    _, firsts, groups = np.unique(groups[order], return_index=True, return_inverse=True)
    beginnings, classes = firsts[groups], classes[order]

    table = coo_array((np.ones(len(groups)), (groups, classes))).tocsr()
    is_held = rank_in_group(np.ravel(table.argmax(axis=1)), firsts) % _HELD_OUT == 1
    is_held &= ~np.isin(firsts, debuts(classes, beginnings, groups >= 0))
    held_out = is_held[groups]
    if len(np.unique(clock[order[firsts[~is_held]]])) < 2:
        raise InputError("There are too few groups, or all begin at one time, so none could come later than another.")

    streamed = timed_plan(classes[~held_out], clock[order[beginnings[~held_out]]], initial, n_periods)
    periods = np.full(len(classes), LEFT_OUT)
    periods[~held_out] = streamed.periods
    arrivals = debuts(classes, periods, periods != LEFT_OUT)[classes]
    periods[held_out] = np.where(arrivals > periods.max(), LEFT_OUT, arrivals)[held_out]
    if not (held_out & (periods == 0)).any():
        raise InputError("No class of period 0 comes in a second group, so no whole group can be held out to score on.")
    back = np.argsort(order)
    starts = () if times is None else streamed.starts
    return Plan(periods[back], (held_out & (periods != LEFT_OUT))[back], streamed.notes, starts, order)


def given_plan(codes: Integers, values: Sequence[Any], times: Array | None) -> Plan:
    """Keep the table's own periods, of which `codes` index the `values`, and hold nothing out."""
    used, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
    if not 2 <= len(used) <= min(_MOST_PERIODS, len(codes) / 2):
        raise InputError(
            f"The period column has {counted(len(used), 'value')} in {counted(len(codes), 'row')}. A replay needs "
            f"from 2 to {_MOST_PERIODS:,} periods of several rows. To have periods cut, give the column as the time."
        )
    keys, notes = [values[code] for code in used], []
    texts = [as_text(key) for key in keys]
    if all(text.endswith(_MIDNIGHT) for text in texts):
        texts = [text.removesuffix(_MIDNIGHT) for text in texts]
    if any(isinstance(key, str) for key in keys):
        # Text tells its order if it differs only in numbers, and either in one or with the year first.
        keys = [[int(digits) for digits in re.findall("[0-9]+", text)] for text in texts]
        alike = len({re.sub("[0-9]+", "0", text) for text in texts}) == 1
        if not (alike and all(len(key) == 1 or key[0] >= 1000 for key in keys)):
            begins = (
                firsts if times is None else debuts(codes, np.argsort(np.argsort(times, kind="stable")), codes >= 0)
            )
            keys = begins.tolist()
            notes.append("The periods' names give no order, so they come in the order in which they begin.")
    ranked = sorted(range(len(keys)), key=keys.__getitem__)
    order = None if times is None else np.argsort(times, kind="stable")
    return Plan(np.argsort(ranked)[codes], np.zeros(len(codes), bool), notes, [texts[i] for i in ranked], order)


def read_times(cells: Any, name: str) -> tuple[Array, Mask]:
    """Return a column's cells in a form that sorts by time, and which of them are present."""
    times = np.asarray(cells)
    present = ~np.array([is_gap(cell) for cell in times], bool) if times.dtype == object else times == times
    texts = [cell for cell in times[present].tolist() if isinstance(cell, str)] if times.dtype.kind in "OU" else []
    sortable = len(texts) == present.sum() and len({len(text) for text in texts}) == 1
    if texts and not (sortable and all(re.match(r"\d{4}", text) for text in texts)):
        raise InputError(
            f"Column {name!r} holds text such as {texts[0]!r}, which gives no order in time. "
            "Give dates, numbers, or text of one length that starts with the year."
        )
    return times, present


def debuts(classes: Integers, periods: Integers, among: Mask) -> Integers:
    """Return the first period of each class among these rows, or one past the last if it has none."""
    first = np.full(classes.max() + 1, periods.max() + 1)
    np.minimum.at(first, classes[among], periods[among])
    return first


def _share_of(n_classes: int, initial: float | None) -> int:
    return math.floor(round((initial or _INITIAL) * n_classes, 9))


def _last_of_each(groups: Integers, order: Array) -> Mask:
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return rank_in_group(groups, order) >= (sizes - sizes // _HELD_OUT)[groups]
