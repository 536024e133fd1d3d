"""Which rows arrive in which period. No plan shuffles, since rows that come in runs would then look too easy."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Integers, Mask
from everselect.io.batches.frames import is_gap
from everselect.knowledge.classes import as_text
from everselect.knowledge.rows import rank_in_group
from everselect.methods.adaptive.space.runs import persistence
from everselect.wording import counted

LEFT_OUT = -1
_RARE = 10
_HELD_OUT = 4  # One row in so many.
_INITIAL = 0.5
_RETURNING = 0.4
_MOST_PERIODS = 1000
_MIDNIGHT = " 00:00:00"


class Plan(NamedTuple):
    """Per row, its period or `LEFT_OUT`. The rows of a period after the `last` are held out, to judge the columns on.

    `starts` has the first time of each period, if there are times.
    """

    periods: Integers
    last: int
    notes: list[str]
    starts: Sequence[str] = ()


def is_chronicle(classes: Integers) -> bool:
    """Whether a table reads as a record in time: its classes come in runs, and most return, as no sorted one's do."""
    n_runs = np.bincount(classes[np.diff(classes, prepend=-1) != 0])
    return persistence(classes) > 0.5 and bool(np.mean(n_runs > 1) >= 0.5)


def dealt_plan(classes: Integers, initial: float | None, n_periods: int, rng: np.random.Generator) -> Plan:
    """Bring the hidden classes in random order. Each class's rows are dealt to the periods in the table's order."""
    sizes = np.bincount(classes)
    common = rng.permutation(np.flatnonzero(sizes >= _RARE))
    if len(common) < 2:
        raise InputError(
            f"A replay needs two classes of at least {_RARE} rows each, and the table has {len(common)}. "
            "Check that the label column is the right one."
        )
    if len(common) == 2:  # The smaller is the one to find.
        common = common[np.argsort(-sizes[common], kind="stable")]
    hidden = common[_n_known(len(common), initial, len(common) - 1) :]
    arrivals = 1 + np.arange(len(hidden)) // math.ceil(len(hidden) / n_periods)
    last = int(arrivals[-1])
    first = np.where(sizes < _RARE, rng.integers(1, last + 1, len(sizes)), 0)
    first[hidden] = arrivals

    ranks, n_streamed = rank_in_group(classes), (sizes - sizes // _HELD_OUT)[classes]
    # From 0 to 1 over the rows that come after their class's first period, and below 0 before them.
    lateness = (ranks / n_streamed - (1 - _RETURNING)) / _RETURNING
    periods = first[classes] + np.ceil(np.maximum(lateness, 0) * (last - first[classes])).astype(np.int64)
    periods[ranks >= n_streamed] = last + 1
    n_rare = len(sizes) - len(common)
    notes = [f"Unlikely to be found, with under {_RARE} rows each: {counted(n_rare, 'class')}."] if n_rare else []
    return Plan(periods, last, notes)


def timed_plan(
    classes: Integers, times: Array | None, groups: Integers | None, initial: float | None, n_periods: int
) -> Plan:
    """Cut the rows into periods of about equal size, by time or else in the table's order.

    A group goes whole where it begins, and rows of one time are not parted.
    """
    clock: Array = np.arange(len(classes)) if times is None else times
    distinct, moments = np.unique(clock, return_inverse=True)
    units = np.arange(len(classes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    beginnings = debuts(units, moments)
    streamed = ~_held_out(classes, units, beginnings)
    begun, moments, counts = np.unique(beginnings[units][streamed], return_inverse=True, return_counts=True)
    if len(begun) < 2 and groups is None:
        raise InputError("All rows have the same time, so there is no order. Name another column, or none.")
    if len(begun) < 2:
        raise InputError("There are too few groups, or all begin at one time, so none could come later than another.")

    middles = (np.cumsum(counts) - counts / 2) / counts.sum()
    _, firsts, period_of_moment = np.unique(np.floor(middles * (n_periods + 1)), return_index=True, return_inverse=True)
    periods = np.full(len(classes), len(firsts))
    periods[streamed] = period_of_moment[moments]
    starts = distinct[begun[firsts]]
    starts = np.datetime_as_string(starts, "auto") if starts.dtype.kind == "M" else starts

    by_appearance = np.argsort(debuts(classes, beginnings[units]), kind="stable")
    n_present = len(np.unique(classes[periods == 0]))
    none_to_find = bool((np.bincount(classes)[by_appearance[n_present:]] < _RARE).all())
    n_known, notes = n_present, []
    if initial is not None or none_to_find:
        n_known = _n_known(len(by_appearance), initial, n_present - none_to_find)
    if n_known < n_present:
        periods[(periods == 0) & ~np.isin(classes, by_appearance[:n_known])] = LEFT_OUT
        notes.append(
            f"Period 0 keeps the earliest {n_known:,} of its {n_present:,} classes. The rest are hidden, "
            "and their rows of that period are left out."
        )
    return Plan(periods, len(firsts) - 1, notes, () if times is None else list(map(as_text, starts)))


def _held_out(classes: Integers, units: Integers, beginnings: Integers) -> Mask:
    """Mark the latest quarter of each class, in whole units: groups or rows. A group counts for its commonest class."""
    commonest = np.ravel(coo_array((np.ones(len(units)), (units, classes))).tocsr().argmax(axis=1))
    n_units = np.bincount(commonest)[commonest]
    is_late = rank_in_group(commonest, beginnings) >= n_units - (n_units + _HELD_OUT // 2) // _HELD_OUT
    is_late[units[beginnings[units] == debuts(classes, beginnings[units])[classes]]] = False  # It brings a class.
    return np.asarray(is_late[units])


def _n_known(n_classes: int, initial: float | None, most: int) -> int:
    """Return how many classes have labels in period 0: the `initial` share, but two if `most` allows it."""
    return max(1, min(most, max(2, math.floor(round((initial or _INITIAL) * n_classes, 9)))))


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
            begins = firsts if times is None else debuts(codes, np.argsort(np.argsort(times, kind="stable")))
            keys = begins.tolist()
            notes.append("The periods' names give no order, so they come in the order in which they begin.")
    ranked = sorted(range(len(keys)), key=keys.__getitem__)
    return Plan(np.argsort(ranked)[codes], len(used) - 1, notes, [texts[i] for i in ranked])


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


def debuts(classes: Integers, periods: Integers) -> Integers:
    """Return the first period of each class."""
    first = np.full(classes.max() + 1, periods.max())
    np.minimum.at(first, classes, periods)
    return first
