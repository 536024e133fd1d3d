"""Parquet files, alone or as the parts of one table."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from everselect.errors import InputError
from everselect.tables.header import distinct_names
from everselect.tables.options import format_by_suffix
from everselect.tables.source import Block, Layout, check_width, rows_per_chunk
from everselect.wording import listing

_BUFFER_BYTES = 8 << 20  # shared among the columns
_PIECE_CELLS = 1 << 24


class ParquetFiles:
    """One Parquet file, or those in a folder in sorted order.

    They are read page by page with pyarrow, because polars holds a whole row group in memory.
    """

    def __init__(self, path: Path, name: str) -> None:
        parts = {str(part): part for part in _find_parts(path)} if path.is_dir() else {name: path}
        self._parts = {name: part.absolute() for name, part in parts.items()}
        self._row_groups: list[int] | None = None
        self._first_row = 1
        self._schema: dict[str, pl.DataType] = {}
        self.estimated_rows = 0
        for part in self._parts:
            with self._open(part) as file:
                schema = file.schema_arrow
                check_width(part, len(schema))
                distinct_names(part, schema.names, None)
                self._merge(part, pl.DataFrame(pa.Table.from_batches([], schema)).schema)
                self.estimated_rows += file.metadata.num_rows
        if not self.estimated_rows or not self._schema:
            raise InputError(f"{name} has no rows. Check the export that made it.")
        self.dtypes = list(self._schema.values())
        index = (position for position, column in enumerate(self._schema) if column.startswith("__index_level_"))
        self.layout = Layout([column.strip() for column in self._schema], index=frozenset(index))

    def blocks(self, positions: Sequence[int], floats: Collection[int] = ()) -> Iterator[Block]:
        names = list(self._schema)
        wanted = [names[position] for position in positions]
        for part in self._parts:
            row = self._first_row
            with self._open(part) as file:
                for batch in file.iter_batches(rows_per_chunk(len(names)), self._row_groups, wanted, use_threads=False):
                    # Without their names, since polars takes one such as "*" for a pattern.
                    stored = {column.name: column.alias("") for column in pl.DataFrame(batch)}
                    cells = {position: stored[names[position]] for position in positions}
                    cells |= {p: c.cast(self.dtypes[p]) for p, c in cells.items() if c.dtype != self.dtypes[p]}
                    yield Block(cells, np.arange(row, row + batch.num_rows), part, "row")
                    row += batch.num_rows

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

    def _merge(self, part: str, schema: pl.Schema) -> None:
        """Widen the table's types to hold another part, such as one where gaps turned integers into floats."""
        if not self._schema or self._schema == schema:
            self._schema = self._schema or dict(schema)
            return
        if odd := sorted(self._schema.keys() ^ schema.keys()):
            raise InputError(f"{part} and the files before it differ in {listing(odd)}. Give them the same columns.")
        frames = [pl.DataFrame(schema=self._schema), pl.DataFrame(schema=schema)]
        self._schema = dict(pl.concat(frames, how="diagonal_relaxed").schema)

    @contextmanager
    def _open(self, part: str) -> Iterator[pq.ParquetFile]:
        buffer_size = max(1 << 12, _BUFFER_BYTES // max(32, len(self._schema)))
        try:
            with pq.ParquetFile(self._parts[part], buffer_size=buffer_size, pre_buffer=False) as file:
                yield file
        except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"{part} cannot be read as Parquet ({str(error).strip()}). Export it again, or pass --format."
            ) from None


def _find_parts(folder: Path) -> list[Path]:
    parts = sorted(
        path
        for path in folder.rglob("*")
        if format_by_suffix(path) == "parquet"
        and path.is_file()
        and not any(step.startswith((".", "_")) for step in path.relative_to(folder).parts)
    )
    if not parts:
        raise InputError(f"{folder} is a folder without .parquet files. Name a file, or a folder of Parquet files.")
    return parts
