"""Rows that come as Python values, as those of JSON Lines do."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from everselect.errors import InputError
from everselect.io.tables.cells import spell
from everselect.io.tables.columnar import Part, TypedParts
from everselect.io.tables.decoding import TextFile
from everselect.io.tables.source import CHUNK_BYTES, check_width, rows_per_chunk

Row = tuple[int, Mapping[str, Any]]  # its line or number, and its cells by name


def copy_rows(
    rows: Iterable[Row], folder: Path, name: str, unit: str, decimal: str = ".", categories: Collection[str] = ()
) -> TypedParts:
    """Copy the rows to a folder, so that they are parsed once and every pass sees the same ones."""
    parts: list[Part] = []
    types = []
    for batch in _batches(rows):
        keys = {key: None for _, cells in batch for key in cells}
        check_width(name, len(keys))
        frame = pl.DataFrame({key: _series([cells.get(key) for _, cells in batch], decimal) for key in keys})
        frame = frame.cast(dict.fromkeys(categories, pl.Categorical))
        if keys:
            parts.append(Part(name, folder / f"{len(parts)}.arrow", np.array([line for line, _ in batch]), {}))
            types.append(dict(frame.schema))
            frame.write_ipc(parts[-1].path, compression="lz4")
    return TypedParts(name, parts, types, decimal, unit)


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
    """Values of several types become text, which is then typed as a CSV file's is."""
    types = set(map(type, values)) - {type(None)}
    if types & {dict, list, memoryview}:  # Like bytes, these are no column to select from.
        return pl.Series([None if v is None else json.dumps(v, default=str).encode() for v in values], dtype=pl.Binary)
    if types == {datetime} and len({value.tzinfo is None for value in values if value}) == 1:
        return pl.Series([value.astimezone(UTC) if value and value.tzinfo else value for value in values])
    limit = 2**53 if float in types else 2**63
    if types <= {int, float} and not (int in types and any(type(v) is int and abs(v) >= limit for v in values)):
        return pl.Series(values, dtype=pl.Float64 if float in types else None)
    if len(types) == 1 and types <= {bool, bytes, date, time, timedelta}:
        return pl.Series(values)
    return pl.Series([None if value is None else spell(value, decimal) for value in values], dtype=pl.String)


def read_json_lines(file: TextFile, folder: Path, decimal: str) -> TypedParts:
    """Read one object a line. polars' reader refuses the NaN that Python writes, and names no line."""

    def rows() -> Iterator[Row]:
        with file.open() as text:
            for number, line in enumerate(file.lines(text, 1), 1):
                if not line.strip():
                    continue
                try:
                    cells = json.loads(file.utf8(line, number))
                except (json.JSONDecodeError, RecursionError) as error:
                    cells, cause = None, getattr(error, "msg", "it is nested too deeply")
                else:
                    cause = "it is another kind of value"
                if not isinstance(cells, dict):
                    raise InputError(
                        f"{file.name}, line {number}: this is no JSON object ({cause}). "
                        'JSON Lines has one object on each line, such as {"flow": 1.5}.'
                    )
                yield number, cells

    return copy_rows(rows(), folder, file.name, "line", decimal)
