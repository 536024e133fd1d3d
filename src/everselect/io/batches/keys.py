"""The columns that say which row this is and what it was recorded with. They are never features."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers
from everselect.io.batches.frames import Frame, factorize
from everselect.io.batches.reading import locate
from everselect.knowledge.classes import as_text
from everselect.knowledge.schema import KeyKind, Schema, code


def key_place(schema: Schema, frame: Frame, kind: KeyKind) -> int | None:
    """Return where the frame has the column, if it does. Without names, a frame may lack only the group."""
    if (column := schema.key(kind)) is None:
        return None
    if schema.named and frame.names:
        return frame.names.index(column.name) if column.name in frame.names else None
    if kind == "group" and frame.n_columns < sum(other.kind != "retired" for other in schema.columns):
        return None
    return locate(schema, frame, [schema.position(column.name)])[0]


def read_keys(schema: Schema, frame: Frame, rows: Integers) -> tuple[Floats, Array]:
    """Return, for these rows of the frame, the code of the group or NaN, and the row id as text or None."""
    groups, ids = np.full(len(rows), np.nan), np.full(len(rows), None)
    if (place := key_place(schema, frame, "group")) is not None:
        groups[:] = [code(text) if text else np.nan for text in _texts(frame, place, rows)]
    if (place := key_place(schema, frame, "row_id")) is not None:
        ids[:] = _texts(frame, place, rows)
    return groups, ids


def rows_with_ids(schema: Schema, frame: Frame, ids: frozenset[str]) -> dict[str, int]:
    """Return the last row of the frame for each of these row ids that it has."""
    if not ids or (place := key_place(schema, frame, "row_id")) is None:
        return {}
    return {id: row for row, id in enumerate(_texts(frame, place, np.arange(frame.n_rows))) if id and id in ids}


def _texts(frame: Frame, place: int, rows: Integers) -> list[str | None]:
    indices, distinct = factorize(frame.column(place))
    return [None if index < 0 else as_text(distinct[index]) or None for index in indices[rows].tolist()]
