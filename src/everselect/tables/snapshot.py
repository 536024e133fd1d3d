"""Rows that a library gives as Python values, read once and kept in temporary files for the passes."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from everselect.errors import InputError
from everselect.tables.arrow import common_type, typed_layout, widen
from everselect.tables.source import CHUNK_BYTES, Block, check_width, rows_per_chunk

Row = tuple[int, Mapping[str, Any]]  # its line or number, and its cells by name

_TYPES: dict[frozenset[type], Any] = {
    frozenset(): pl.Null,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({str}): pl.String,
    frozenset({bytes}): pl.Binary,
    frozenset({date}): pl.Date,
    frozenset({timedelta}): pl.Duration("us"),
}


class Snapshot:
    """A copy of the rows, so that every pass sees the same ones in the same order.

    A column whose values have several types is text, and is then typed as a CSV file's is.
    """

    def __init__(
        self,
        rows: Iterable[Row],
        folder: Path,
        name: str,
        unit: str,
        decimal: str = ".",
        categories: Collection[str] = (),
    ) -> None:
        self._name, self._unit, self._decimal = name, unit, decimal
        self._parts: list[Path] = []
        self.estimated_rows = 0
        found: dict[str, set[pl.DataType]] = {}
        for batch in _batches(rows):
            columns = {key: _series([cells.get(key) for _, cells in batch], decimal) for key in self._keys(batch)}
            for key, cells in columns.items():
                found.setdefault(key, set()).add(cells.dtype)
            check_width(name, len(found))
            places = {key: str(position) for position, key in enumerate(found)}
            stored = {places[key]: cells for key, cells in columns.items()}
            self._parts.append(folder / f"{len(self._parts)}.arrow")
            pl.DataFrame(stored | {"line": [line for line, _ in batch]}).write_ipc(self._parts[-1], compression="lz4")
            self.estimated_rows += len(batch)
        if not found:
            raise InputError(f"{name} has no rows. Check the export or the query that made it.")
        dtypes: dict[str, pl.DataType] = {}
        for position, (key, types) in enumerate(found.items()):
            common = pl.Binary() if pl.Binary() in types else common_type(types, self._stored(position))
            dtypes[key] = pl.Categorical() if key in categories else common or pl.String()
        self.dtypes, self.layout = list(dtypes.values()), typed_layout(dtypes, {}, spelled=dtypes)

    def _stored(self, position: int) -> Iterator[pl.Series]:
        for part in self._parts:
            if str(position) in pl.read_ipc_schema(part):
                yield pl.read_ipc(part, columns=[str(position)]).to_series()

    def _keys(self, batch: list[Row]) -> Iterable[str]:
        keys: dict[str, Any] = {}
        for _, cells in batch:
            keys.update(cells)
        check_width(self._name, len(keys))
        return keys

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        for part in self._parts:
            stored = pl.read_ipc(part.read_bytes())
            absent = pl.Series(dtype=pl.Null).clear(stored.height)
            cells = {
                p: widen(stored.get_column(str(p), default=absent), self.dtypes[p], self._decimal) for p in positions
            }
            yield Block(cells, np.asarray(stored["line"]), self._name, self._unit)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(len(cell) for cell in row[1].values() if type(cell) in (str, bytes))
        # A cell costs four times as much memory here as in polars.
        if size > CHUNK_BYTES or 4 * len(batch) >= rows_per_chunk(len(row[1])):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _series(values: list[Any], decimal: str) -> pl.Series:
    types = frozenset(map(type, values)) - {type(None)}
    if types & {dict, list, memoryview}:  # Like bytes, these are no column to select from.
        return pl.Series([None if v is None else json.dumps(v, default=str).encode() for v in values], dtype=pl.Binary)
    if types == {datetime} and len({value.tzinfo is None for value in values if value}) == 1:
        return pl.Series([value.astimezone(UTC) if value and value.tzinfo else value for value in values])
    if types == {time} and not any(value.tzinfo for value in values if value):
        return pl.Series(values, dtype=pl.Time)
    limit = 2**53 if float in types else 2**63
    if types in _TYPES and not (int in types and any(type(v) is int and abs(v) >= limit for v in values)):
        if str in types:  # JSON can spell half of a character.
            values = [value and value.encode(errors="replace").decode() for value in values]
        return pl.Series(values, dtype=_TYPES[types], strict=False)
    return pl.Series([None if value is None else _spell(value, decimal) for value in values], dtype=pl.String)


def _spell(value: Any, decimal: str) -> str:
    """Spell a value among others' types as a column of its own type would be, and with the text's decimal mark."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).replace(".", decimal)
    return str(value).encode(errors="replace").decode()
