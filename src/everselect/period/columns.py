"""Deciding, at the first fit, what each column is and whether to read it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.stats.contingency import crosstab, expected_freq

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.io.batches.frames import Frame
from everselect.io.batches.summary import Summary
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.schema import COMPACT_AXES, Column, KeyKind, Schema, check_category_count
from everselect.quality.clocks import find_clocks
from everselect.wording import listing

ColumnKey = str | int

_LEAST_RISING = 10  # Ten distinct numbers are in rising order by chance once in 3.6 million times.
_LEAST_DISTINCT = 20
_FREE_AXES = 300
_TELLING = 4


@dataclass(frozen=True)
class ColumnChoices:
    """What the user said about columns, each given by name or by position."""

    keep: Sequence[ColumnKey] = ()
    ignore: Sequence[ColumnKey] = ()
    categorical: Sequence[ColumnKey] = ()
    ranges: Mapping[ColumnKey, tuple[float, float]] = field(default_factory=dict)
    group: ColumnKey | None = None
    row_id: ColumnKey | None = None
    verbatim: Sequence[ColumnKey] = ()


def draft_schema(head: Frame, choices: ColumnChoices) -> Schema:
    """Say how to read each column, from its type. Scales and categories come later, from the rows."""
    schema = Schema(tuple(Column(head.name(j), "blank") for j in range(head.n_columns)), head.names is not None)
    keep, ignore, categorical = (
        {schema.position(key) for key in keys} for keys in (choices.keep, choices.ignore, choices.categorical)
    )
    if keep & ignore:
        raise InputError(f"{listing(schema.names[j] for j in sorted(keep & ignore))} is in both `keep` and `ignore`.")
    schema = schema.put({j: replace(schema.columns[j], verbatim=True) for j in map(schema.position, choices.verbatim)})
    changed = {j: replace(schema.columns[j], kind="ignored") for j in ignore}
    changed |= _key_columns(schema, choices, keep)
    rest = [j for j in schema.read if j not in changed]
    for j, kind in zip(rest, head.kinds(rest), strict=True):
        if kind == "nested":
            raise InputError(
                f"Column {schema.names[j]!r} holds records, and neither numbers, text nor times. "
                "Give each field a column, or leave it out with `ignore`."
            )
        if j in categorical or kind == "category":
            changed[j] = replace(schema.columns[j], kind="category")
        elif kind == "time":
            changed[j] = replace(schema.columns[j], kind="time")
    return schema.put(changed)


def _key_columns(schema: Schema, choices: ColumnChoices, keep: Collection[int]) -> dict[int, Column]:
    keys: dict[KeyKind, ColumnKey | None] = {"group": choices.group, "row_id": choices.row_id}
    columns: dict[int, Column] = {}
    for kind, j in ((kind, schema.position(key)) for kind, key in keys.items() if key is not None):
        if j in keep or j in columns:
            other = "keep" if j in keep else "group"
            raise InputError(
                f"{schema.names[j]!r} is given for both `{other}` and `{kind}`. It can be only one of them."
            )
        columns[j] = Column(schema.names[j], kind)
    return columns


def settle_schema(draft: Schema, summary: Summary, choices: ColumnChoices) -> Schema:
    """Leave out ids, fix the scales and list the categories."""
    values = summary.rows.values
    keep, categorical = ({draft.position(key) for key in keys} for keys in (choices.keep, choices.categorical))
    # Text that never repeats tells no classes apart, so even when kept it is only passed through, as a time is.
    ids = [j for j in _id_columns(draft, summary) if j not in categorical and (j not in keep or j in summary.texts)]
    unread = {j: Column(draft.names[j], "id") for j in ids}
    if len(unread) == len(draft.read):
        unread = {}  # They are all there is, so they must be what the user means.
    schema = draft.put(unread)
    for j in summary.overflowing.difference(unread):
        check_category_count(schema.names[j], MAX_CATEGORIES + 1)
    schema = schema.extended(values, summary.texts)
    # A text column without any value has told us no more than any other empty column.
    empty = (j for j in schema.read if schema.columns[j].kind == "category" and not schema.columns[j].categories)
    schema = schema.put({j: replace(schema.columns[j], kind="blank") for j in empty if j not in categorical})
    schema = schema.put({schema.position(key): with_range(schema, key, r) for key, r in choices.ranges.items()})
    if not schema.read:
        raise InputError("No column is left to select from: all are ignored, or are dates and times.")
    return compacted(schema, values, summary.label_codes)


def compacted(schema: Schema, values: Floats, labels: Integers) -> Schema:
    """In a table of many categories, leave an axis for each only to the columns that say most about the labels."""
    if len(schema.source) <= max(_FREE_AXES, COMPACT_AXES * len(schema.read)):
        return schema
    widths = np.bincount(schema.source)
    wide = np.flatnonzero(widths > COMPACT_AXES)
    evidence = np.array([_association(values[:, j], labels) for j in wide])
    order = np.argsort(-evidence, kind="stable")
    spared = (evidence[order] > _TELLING) & (np.cumsum(widths[wide[order]]) <= _FREE_AXES)
    return schema.put({j: replace(schema.columns[j], compact=True) for j in wide[order][~spared].tolist()})


def _association(cells: Floats, labels: Integers) -> float:
    """Return by how many standard deviations Pearson's chi-squared exceeds what chance gives."""
    counts = crosstab(np.nan_to_num(cells), labels).count
    expected, freedom = expected_freq(counts), np.prod(np.subtract(counts.shape, 1))
    return float((((counts - expected) ** 2 / expected).sum() - freedom) / np.sqrt(2 * max(1, freedom)))


def _id_columns(schema: Schema, summary: Summary) -> list[int]:
    """Find strictly rising integers, other counters and clocks, and text in which no value repeats."""
    values = summary.rows.values
    if len(values) < _LEAST_RISING:
        return []
    found = []
    for j in schema.read:
        column = values[:, j]
        if j in summary.texts:
            if len(column) >= _LEAST_DISTINCT and len(summary.texts[j]) >= len(column) == len(np.unique(column)):
                found.append(j)
        elif column[0] < column[1] < column[2]:
            # Between sampled rows, strictly rising integers grow by at least the number of rows skipped.
            rising = (np.diff(column) >= np.diff(summary.rows.positions)).all()
            if rising and (column == np.round(column)).all():
                found.append(j)
    numbers = [j for j in schema.read if j not in summary.texts]
    clocks = (j for j in find_clocks(values, summary.label_codes, numbers) if j not in found)
    return [j for j in (*found, *clocks) if j in summary.texts or not schema.columns[j].verbatim]


def with_range(schema: Schema, key: ColumnKey, limits: tuple[float, float]) -> Column:
    column = schema.columns[schema.position(key)]
    if not column.is_read:
        return column
    try:
        low, high = map(float, limits)
    except (TypeError, ValueError):
        low = high = np.nan
    if column.kind == "category" or not (np.isfinite(high - low) and low <= high):
        raise InputError(f"`ranges` gives {limits!r} for {column.name!r}, but needs a number column and (low, high).")
    fill = column.fill if column.kind == "number" else (low + high) / 2
    return replace(column, kind="number", low=low, span=high - low, fill=fill) if high > low else column
