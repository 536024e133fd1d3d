"""Stored rows as tables: the pending ones, the training set, and the sheet of questions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.knowledge.row_names import addresses, row_index
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Schema, code
from everselect.learning.teaching.questions import Query


def heading(schema: Schema, name: str) -> str:
    """Return the heading of a column of ours. It gives way to the user's, so that the table can be read as a batch."""
    taken = {column.name.strip().casefold() for column in schema.columns}
    while name in taken:
        name += "_"
    return name


def pending(kb: KnowledgeBase) -> pl.DataFrame:
    rows = _in_order(kb.pool)
    return _table(kb, rows, {"period": pl.Series(rows.periods), "position": pl.Series(rows.positions)})


def training_set(kb: KnowledgeBase) -> pl.DataFrame:
    rows = _in_order(kb.sample.take(~kb.sample.drawn))
    names = kb.classes.names(rows.labels)
    own = {
        "period": pl.Series(rows.periods),
        "position": pl.Series(rows.positions),
        "label": pl.Series([*map(as_text, names)]) if names.dtype == object else pl.Series(names),
        "source": pl.Series([Source(source).name.lower() for source in rows.sources]),
    }
    return _table(kb, rows, own)


def sheet(kb: KnowledgeBase, queries: Sequence[Query]) -> pl.DataFrame:
    index = row_index(kb)
    rows = kb.stored.take(np.array([index[query.row] for query in queries], np.int64))
    own = {
        "guess": pl.Series([as_text(query.guess) for query in queries], dtype=pl.String),
        "reason": pl.Series([query.reason for query in queries], dtype=pl.String),
        "period": pl.Series(rows.periods),
        "position": pl.Series(rows.positions),
    }
    return with_empty_label(kb.schema, _table(kb, rows, own))


def with_empty_label(schema: Schema, rows: pl.DataFrame) -> pl.DataFrame:
    """Make a sheet of a table, with the column to fill in beside the rows' names."""
    empty = pl.Series(heading(schema, "label"), [None] * rows.height, dtype=pl.String)
    return rows.clone().insert_column(1 + bool(schema.key("row_id")), empty)


def values_of(schema: Schema, table: pl.DataFrame) -> Floats:
    """Read the values of a sheet that has come back, with NaN in the columns that it lacks."""
    values = np.full((table.height, len(schema.columns)), np.nan)
    for j in schema.read:
        if (cells := table.get_column(schema.names[j], default=None)) is None:
            continue
        if schema.columns[j].kind == "category":
            values[:, j] = [np.nan if cell is None else code(as_text(cell)) for cell in cells]
        elif cells.dtype.is_numeric():
            values[:, j] = cells.to_numpy()
    return schema.without_codes(values)


def _in_order(rows: Rows) -> Rows:
    return rows.take(np.lexsort((rows.positions, rows.periods)))


def _table(kb: KnowledgeBase, rows: Rows, own: Mapping[str, pl.Series]) -> pl.DataFrame:
    schema = kb.schema
    columns = {heading(schema, "row"): pl.Series(addresses(kb, rows), dtype=pl.String)}
    if key := schema.key("row_id"):
        columns[key.name] = pl.Series(rows.ids.tolist(), dtype=pl.String)
    columns |= {heading(schema, name): cells for name, cells in own.items()}
    for j in schema.read:
        column, values = schema.columns[j], rows.values[:, j]
        is_text = column.kind == "category"
        cells = (
            pl.Series([*map(column.shown, values)], dtype=pl.String) if is_text else pl.Series(values, nan_to_null=True)
        )
        columns[column.name] = cells
    return pl.DataFrame(columns)
