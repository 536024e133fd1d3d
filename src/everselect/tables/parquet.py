"""Parquet files, alone or as the parts of one table."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from everselect.errors import InputError
from everselect.tables.arrow import as_series, cell_sizes, cut_by_size, describe, typed_layout
from everselect.tables.options import format_by_suffix
from everselect.tables.source import Block, rows_per_chunk
from everselect.wording import listing

_BUFFER_BYTES = 8 << 20  # shared among the columns
_PIECE_CELLS = 1 << 24
_LONG_CELL = 200  # bytes


class ParquetFiles:
    """One Parquet file, or those in a folder, where a folder such as ``site=a`` gives its files a column.

    They are read page by page with pyarrow, because polars holds a whole row group in memory.
    """

    def __init__(self, path: Path, name: str) -> None:
        parts = {str(part): part for part in _find_parts(path)} if path.is_dir() else {name: path}
        self._parts = {name: part.absolute() for name, part in parts.items()}
        self._keys = {name: _partition_keys(part.relative_to(path)) for name, part in parts.items()}
        self._row_groups: list[int] | None = None
        self._first_row = 1
        self._schema: dict[str, pl.DataType] = {}
        self._faults: dict[str, str] = {}
        self.estimated_rows = 0
        spelled = set()
        for part in self._parts:
            with self._open(part) as file:
                dtypes, faults = describe(part, file.schema_arrow)
                self._keys[part] = {key: value for key, value in self._keys[part].items() if key not in dtypes}
                self._faults |= faults
                self._merge(part, dtypes | dict.fromkeys(self._keys[part], pl.String()))
                spelled |= {*self._keys[part], *(f.name for f in file.schema_arrow if pa.types.is_decimal(f.type))}
                self.estimated_rows += file.metadata.num_rows
        if not self.estimated_rows or not self._schema:
            raise InputError(f"{name} has no rows. Check the export that made it.")
        self.dtypes, self.layout = list(self._schema.values()), typed_layout(self._schema, self._faults, spelled)

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        names = list(self._schema)
        for part in self._parts:
            row, keys = self._first_row, self._keys[part]
            wanted = [names[p] for p in positions if names[p] not in keys and names[p] not in self._faults]
            step, repeating = self._plan(part)
            with self._open(part, repeating) as file:
                batches = file.iter_batches(step, self._row_groups, list({*wanted, *repeating}), use_threads=False)
                for rows in (rows for batch in batches for rows in cut_by_size(batch, repeating)):
                    cells = {p: self._column(rows, names[p], keys, repeating) for p in positions}
                    yield Block(cells, np.arange(row, row + rows.num_rows), part, "row")
                    row += rows.num_rows

    def _column(self, rows: Any, name: str, keys: dict[str, str | None], repeating: list[str]) -> pl.Series:
        dtype = self._schema[name]
        if name in keys or name in self._faults:
            return pl.repeat(keys.get(name), rows.num_rows, dtype=pl.String, eager=True).cast(dtype)
        array = rows[name]
        # A gather shares the text of a repeated cell.
        cells = as_series(array.dictionary).gather(pl.Series(array.indices)) if name in repeating else as_series(array)
        return cells if cells.dtype == dtype else cells.cast(dtype)

    def _plan(self, part: str) -> tuple[int, list[str]]:
        """Return the rows of a batch, and the columns that store a long cell once however often it is repeated."""
        texts = [name for name, dtype in self._schema.items() if dtype in (pl.String, pl.Binary, pl.Categorical)]
        texts = [name for name in texts if name not in self._keys[part] and name not in self._faults]
        size, repeating = 0.0, set()
        with self._open(part, texts) as file:
            places = {file.schema.column(i).path: i for i in range(file.metadata.num_columns)}
            for index in range(file.num_row_groups) if self._row_groups is None else self._row_groups:
                group = file.metadata.row_group(index)
                size = max(size, group.total_byte_size / max(1, group.num_rows) - 8 * len(places))
                stored = {name: group.column(places[name]) for name in texts}
                coded = [
                    name for name, c in stored.items() if c.physical_type == "BYTE_ARRAY" and c.has_dictionary_page
                ]
                coded = [name for name in coded if name not in repeating]
                if coded and group.num_rows:  # The first row comes with the whole dictionary.
                    first = next(file.iter_batches(1, [index], coded, use_threads=False))
                    longest = {name: cell_sizes(getattr(first[name], "dictionary", first[name][:0])) for name in coded}
                    repeating |= {name for name in coded if longest[name].max(initial=0) > _LONG_CELL}
        return rows_per_chunk(len(self._schema), size), sorted(repeating)

    def split(self) -> Iterator["ParquetFiles"]:
        """Yield consecutive pieces, each some whole row groups of one file, with the types of the whole table."""
        for part, path in self._parts.items():
            with self._open(part) as file:
                sizes = np.array([file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)], np.int64)
            starts = np.cumsum(sizes) - sizes
            slots = starts * len(self._schema) // _PIECE_CELLS
            for slot in np.unique(slots[sizes > 0]):
                groups, piece = np.flatnonzero(slots == slot), copy(self)
                piece._parts, piece._row_groups = {part: path}, groups.tolist()
                piece._first_row, piece.estimated_rows = int(starts[groups[0]]) + 1, int(sizes[groups].sum())
                yield piece

    def _merge(self, part: str, schema: dict[str, pl.DataType]) -> None:
        """Widen the table's types to hold another part, such as one where missing values made integers floats."""
        self._schema = self._schema or schema
        if odd := sorted(self._schema.keys() ^ schema.keys()):
            raise InputError(f"{part} and the files before it differ in {listing(odd)}. Give them the same columns.")
        for name in (name for name, dtype in schema.items() if dtype != self._schema[name]):
            frames = [pl.DataFrame(schema={"cells": dtypes[name]}) for dtypes in (self._schema, schema)]
            try:
                self._schema[name] = pl.concat(frames, how="vertical_relaxed").dtypes[0]
            except pl.exceptions.PolarsError:
                self._faults[name] = f" is {schema[name]} in {part}, but {self._schema[name]} before. Give it one type."
                self._schema[name] = pl.String()

    @contextmanager
    def _open(self, part: str, coded: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        buffer_size = max(1 << 12, _BUFFER_BYTES // max(32, len(self._schema)))
        try:
            with pq.ParquetFile(
                self._parts[part],
                read_dictionary=coded,
                buffer_size=buffer_size,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # Nanoseconds would overflow past the year 2262.
                arrow_extensions_enabled=True,
            ) as file:
                yield file
        except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"{part} cannot be read as Parquet ({str(error).strip()}). Export it again, or pass --format."
            ) from None


def _find_parts(folder: Path) -> list[Path]:
    parts = [
        path
        for path in folder.rglob("*")
        if format_by_suffix(path) == "parquet"
        and path.is_file()
        and not any(step.startswith((".", "_")) and "=" not in step for step in path.relative_to(folder).parts)
    ]
    if not parts:
        raise InputError(f"{folder} is a folder without .parquet files. Name a file, or a folder of Parquet files.")
    return sorted(parts, key=lambda path: ([_by_number(step) for step in path.parts], path))


def _by_number(name: str) -> list[str | int]:
    """Sort ``part.2`` before ``part.10``."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name))]


def _partition_keys(path: Path) -> dict[str, str | None]:
    """Read Hive's folder names as text, which is then typed as any other. pyarrow would turn ``007`` into 7."""
    pairs = (map(unquote, step.split("=", 1)) for step in path.parent.parts if "=" in step)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
