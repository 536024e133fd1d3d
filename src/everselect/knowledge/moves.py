"""A class's move in words, and the moves that later labels refute."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from everselect.knowledge.classes import Name
from everselect.knowledge.records import Drift, Move, PeriodRecord
from everselect.knowledge.rows import Rows, shared_rows
from everselect.wording import in_sd, named, reading

_MOST_TOLD = 3
_REFUTING = 0.25  # The share of its rows that must have left a class.


def ends(move: Move) -> tuple[str, str, str]:
    """Spell where a move began, where it ended and its length, down to the second digit of that."""
    change = move.after - move.before
    digits = 1 - int(np.floor(np.log10(abs(change) or 1)))
    before, after = round(move.before, digits), round(move.after, digits)
    return reading(before, 15), reading(after, 15), "+" * (change > 0) + reading(round(after - before, digits), 15)


def told(name: Name, drift: Drift, columns: Sequence[str]) -> str:
    """Word a reported move. `columns` are the names by id."""
    parts = [
        "{!r} from {} to {}, by {} ({})".format(columns[move.column_id], *ends(move), in_sd(move.size))
        for move in drift.moves[:_MOST_TOLD]
    ]
    if rest := drift.moves[_MOST_TOLD:]:
        parts.append(f"and less in {named((repr(columns[move.column_id]) for move in rest), 5)}")
    return f"Class {name!r} has moved{f' since period {drift.since}' * bool(drift.since)}: {'; '.join(parts)}."


def refuted(records: Sequence[PeriodRecord], before: Rows, after: Rows) -> Iterator[tuple[int, int]]:
    """Yield each period and class id whose drift was measured on rows that an edit has shown to be of other classes."""
    was, now = shared_rows(before, after)
    periods, old, new = before.periods[was], before.labels[was], after.labels[now]
    for period in np.unique(periods[old != new]).tolist():
        for drift in records[period].drift:
            had = (periods == period) & (old == drift.class_id)
            if np.sum(new[had] != old[had]) > _REFUTING * had.sum():
                yield period, drift.class_id
