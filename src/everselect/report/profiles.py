"""What the report tells about each discovered class."""

from typing import NamedTuple

import numpy as np

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.reasons import Cell, ClassReason, Difference, class_reasons
from everselect.wording import in_sd, reading, spelled

_TYPICAL_ROWS = 3
_TYPICAL_COLUMNS = 8


class Contrast(NamedTuple):
    """A column that sets a class apart. `values` are the class's and its nearest class's, if they may be shown."""

    column: str
    selected: bool
    direction: str
    predicate: str
    effect: float
    distance: str
    values: list[str]


class Profile(NamedTuple):
    """A discovered class. `typical` holds a few of its rows, column by column."""

    reason: ClassReason
    named: bool
    contrasts: list[Contrast]
    typical: dict[str, list[str]]

    @property
    def doubt(self) -> float:
        return 1 - (self.reason.confidence or 0)


def profiles(kb: KnowledgeBase, *, rows: bool) -> list[Profile]:
    """Describe the discovered classes, latest period first, and in it the surest first.

    Without `rows` no value is given at all, because a median or a commonest category is some row's own value.
    """
    selected = set(kb.selected_names)
    return [
        Profile(
            reason,
            kb.classes[reason.id].named,
            [_contrast(difference, difference.column in selected, rows) for difference in reason.differences],
            _typical_rows(kb, reason) if rows else {},
        )
        for reason in sorted(class_reasons(kb), key=lambda reason: (-reason.period, -(reason.confidence or 0)))
    ]


def _contrast(difference: Difference, selected: bool, rows: bool) -> Contrast:
    sd, other_sd, distance = difference.sd, difference.nearest_sd, in_sd(difference.effect).removesuffix(" sd")
    if sd is None or other_sd is None:
        pair = difference.value, difference.nearest_value
        values, direction = spelled(pair), _direction(*pair)
    else:
        values = [f"sd {reading(value, 2)}" for value in (sd, other_sd)]
        direction = "more variable" if sd > other_sd else "less variable"
        low, high = sorted([sd, other_sd])
        distance = f"{high / low:.1f}\N{MULTIPLICATION SIGN}" if high < 99 * low else ">99\N{MULTIPLICATION SIGN}"
    predicate = difference.predicate if rows else f"is {direction}"
    return Contrast(difference.column, selected, direction, predicate, difference.effect, distance, values * rows)


def _direction(own: Cell, other: Cell) -> str:
    if own == other:
        return "spread differently"
    if own is None or other is None:
        return "mostly missing" if own is None else "mostly present"
    if isinstance(own, str) or isinstance(other, str):
        return "another category"
    return "higher" if own > other else "lower"


def _typical_rows(kb: KnowledgeBase, reason: ClassReason) -> dict[str, list[str]]:
    """Take the rows nearest to the class's median, in the columns that set it apart and then in selected ones."""
    schema = kb.schema
    differing = [schema.position(difference.column) for difference in reason.differences]
    selected = [feature.column for feature in kb.features if schema.columns[feature.column].is_read]
    columns = list(dict.fromkeys([*differing, *selected] or schema.read))[:_TYPICAL_COLUMNS]
    rows = kb.sample.take((kb.sample.labels == reason.id) & ~kb.sample.drawn)
    if not rows.n_rows:
        return {}
    values = rows.values
    points = schema.encode_in(values, columns)
    central = np.argsort(np.abs(points - np.median(points, axis=0)).sum(axis=1), kind="stable")[:_TYPICAL_ROWS]
    return {
        schema.names[j]: spelled(
            ["not measured" if rows.unmeasured[i, j] else schema.columns[j].shown(values[i, j]) for i in central]
        )
        for j in columns
    }
