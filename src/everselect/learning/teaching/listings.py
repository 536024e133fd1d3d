"""Stored rows as tables: the pending ones, the training set, and the sheet of questions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from everselect.geometry.arrays import Array
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, as_text
from everselect.knowledge.row_names import addresses, find_row, row_index
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Schema
from everselect.learning.teaching.questions import Query
from everselect.learning.teaching.spelling import is_no_answer


def heading(schema: Schema, name: str) -> str:
    """Return the heading of a column of ours. It gives way to the user's, so that the table can be read as a batch."""
    taken = {column.name.strip().casefold() for column in schema.columns}
    while name in taken:
        name += "_"
    return name


def pending(kb: KnowledgeBase) -> pl.DataFrame:
    rows = _in_order(kb.pool)
    return _table(kb, rows, period=rows.periods, position=rows.positions)


def training_set(kb: KnowledgeBase) -> pl.DataFrame:
    rows = _in_order(kb.sample.take(~kb.sample.drawn))
    names, sources = kb.classes.names(rows.labels), [Source(source).name.lower() for source in rows.sources]
    labels = [*map(as_text, names)] if names.dtype == object else names
    return _table(kb, rows, period=rows.periods, position=rows.positions, label=labels, source=sources)


def whereabouts(kb: KnowledgeBase, query: Query) -> str:
    """Say which row it is, by its id or else by its place in its table."""
    batch = kb.records[query.period].source or f"period {query.period}"
    return query.id or (batch if query.position < 0 else f"row {query.position + 1:,} of {batch}")


def sheet(kb: KnowledgeBase, queries: Sequence[Query]) -> pl.DataFrame:
    index = row_index(kb)
    rows = kb.stored.take(np.array([index[query.row] for query in queries], np.int64))
    guesses, reasons = [as_text(query.guess) for query in queries], [query.reason for query in queries]
    table = _table(kb, rows, guess=guesses, reason=reasons, period=rows.periods, position=rows.positions)
    return with_empty_label(kb.schema, table)


def with_empty_label(schema: Schema, rows: pl.DataFrame) -> pl.DataFrame:
    """Make a sheet of a table, with the column to fill in beside the rows' names."""
    empty = pl.Series(heading(schema, "label"), [None] * rows.height, dtype=pl.String)
    return rows.clone().insert_column(1 + bool(schema.key("row_id")), empty)


def has_untaken_labels(kb: KnowledgeBase, table: pl.DataFrame, saved_at: float) -> bool:
    """Tell whether a sheet that was saved at this time holds a label that `label` has not seen."""
    names = {name.strip().casefold(): name for name in table.columns}
    if (column := names.get(heading(kb.schema, "label"))) is None:
        return False
    keys = [names.get(heading(kb.schema, "row")), *(c.name for c in kb.schema.columns if c.kind == "row_id")]
    cells = table.get_column(next((key for key in keys if key in table.columns), column))
    times = (step.time for step in kb.log if step.time and step.text.startswith("labelling"))
    is_newer = all(datetime.fromisoformat(time).timestamp() < int(saved_at) for time in times)
    index, stored, ids = row_index(kb), kb.stored_keys, kb.stored_classes
    for key, label in zip(cells, table[column], strict=True):
        if label is None or is_no_answer(label) or kb.classes.means_unknown(label):
            continue
        place = find_row(index, key or "")
        if place is not None and stored.sources[place] != Source.GIVEN and all(key != d.row for d in kb.disputed):
            return True
        # A row may have left the sample, and a class have been renamed. Then only the time can tell.
        if is_newer and (place is None or ids[place] == UNKNOWN or kb.classes.find(label) != kb.classes[ids[place]]):
            return True
    return False


def _in_order(rows: Rows) -> Rows:
    return rows.take(np.lexsort((rows.positions, rows.periods)))


def _table(kb: KnowledgeBase, rows: Rows, **own: Array | list[str]) -> pl.DataFrame:
    """Lay out the rows' names, our `own` columns and the user's. An array holds numbers, and a list text."""
    schema = kb.schema
    columns: dict[str, Array | list[Any]] = {heading(schema, "row"): addresses(kb, rows)}
    if key := schema.key("row_id"):
        columns[key.name] = rows.ids.tolist()
    columns |= {heading(schema, name): cells for name, cells in own.items()}
    for j in schema.read:
        column, values = schema.columns[j], rows.values[:, j]
        columns[column.name] = [*map(column.shown, values)] if column.kind == "category" else values
    texts = {name: pl.String for name, cells in columns.items() if isinstance(cells, list)}
    return pl.DataFrame(columns, schema_overrides=texts, nan_to_null=True)
