"""Parquet and Arrow files, and Arrow's types as polars can hold them."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.io.tables.cells import as_text, is_plain
from everselect.io.tables.header import distinct_names
from everselect.io.tables.source import CHUNK_BYTES, Block, Layout, check_width, format_by_suffix, rows_per_chunk
from everselect.wording import listing

_BUFFER_BYTES = 8 << 20  # shared among the columns
_PIECE_CELLS = 1 << 24
_LONG_CELL = 200  # bytes


def _for_polars(stored: Any) -> Any:
    """Return the nearest Arrow type that polars takes, or None."""
    if isinstance(stored, pa.BaseExtensionType):
        return pa.string() if stored.extension_name == "arrow.uuid" else _for_polars(stored.storage_type)
    if pa.types.is_timestamp(stored) and stored.tz and stored.tz[0] in "+-":
        return pa.timestamp(stored.unit, "UTC")  # polars knows zones only by name
    if pa.types.is_decimal(stored):
        fits = 0 <= stored.scale <= stored.precision <= 38
        return pa.decimal128(stored.precision, stored.scale) if fits else pa.string()
    if pa.types.is_float16(stored):
        return pa.float32()
    if pa.types.is_dictionary(stored):
        return stored if _is_text(stored.value_type) else _for_polars(stored.value_type)
    if pa.types.is_union(stored) or pa.types.is_interval(stored) or pa.types.is_run_end_encoded(stored):
        return None
    if pa.types.is_list_view(stored) or pa.types.is_large_list_view(stored):
        return None
    inner = [stored.field(i).type for i in range(stored.num_fields)]
    return stored if all(_for_polars(part) is part or _for_polars(part) == part for part in inner) else None


def _is_text(stored: Any) -> bool:
    return stored in (pa.string(), pa.large_string(), pa.string_view())


def _period(field: Any) -> str | None:
    """Return the frequency of a column of pandas' periods, which are stored as counts."""
    stored, notes = getattr(field.type, "value_type", field.type), field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":  # pyarrow knows the type only once pandas has used it.
        return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return None if pa.types.is_list(field.type) else getattr(stored, "freq", None)


def _is_readable(field: Any) -> bool:
    return _for_polars(field.type) is not None and not (_period(field) and not find_spec("pandas"))


def as_series(array: Any, field: Any, decimal: str = ".") -> pl.Series:
    """Convert a column. One that polars cannot hold is empty, and `describe` has a fault for it."""
    if not _is_readable(field):
        return pl.Series(dtype=pl.Binary).clear(len(array))
    target = _for_polars(array.type)
    if pa.types.is_dictionary(array.type) and target != array.type:
        array = array.dictionary.take(array.indices)
    if isinstance(array.type, pa.BaseExtensionType):
        if target == pa.string() != array.type.storage_type:
            return pl.Series([cell and str(UUID(bytes=cell)) for cell in array.storage.to_pylist()], dtype=pl.String)
        array = array.storage
    cells = pl.Series("", array if array.type == target else array.cast(target))
    if frequency := _period(field):
        import pandas as pd

        starts = pd.PeriodIndex.from_ordinals(cells.fill_null(pd.NaT.value).to_numpy(), freq=frequency).to_timestamp()
        return pl.Series(starts.to_numpy()).cast(pl.Date if frequency[0] in "YAQMWBD" else pl.Datetime("us"))
    is_spelled = cells.dtype == pl.String and pa.types.is_decimal(array.type)
    return cells.str.replace(".", decimal, literal=True) if is_spelled else cells


def describe(file: str, schema: Any) -> tuple[dict[str, pl.DataType], dict[str, str]]:
    """Return the columns' types, and why any of them cannot be read."""
    check_width(file, len(schema))
    distinct_names(file, schema.names, None)
    alike = {(field.type, _period(field)): field for field in schema}
    dtypes = {key: as_series(pa.nulls(0, field.type), field).dtype for key, field in alike.items()}
    faults = {
        field.name: f" has the type {'period' if _period(field) else field.type}, which cannot be read. "
        "Export it as numbers or text."
        for field in schema
        if dtypes[field.type, _period(field)] == pl.Binary and not _is_readable(field)
    }
    return {field.name: dtypes[field.type, _period(field)] for field in schema}, faults


def common_type(dtypes: Collection[pl.DataType], parts: Iterable[pl.Series]) -> pl.DataType | None:
    """Return a type for a column whose `parts` have several: text if no other keeps every value, and else None."""
    kinds = set(dtypes) - {pl.Null()} or set(dtypes)
    if len(kinds) == 1:
        return kinds.pop()
    try:
        wide = pl.concat([pl.DataFrame(schema={"a": kind}) for kind in kinds], how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        wide = None
    if not all(map(is_plain, kinds)):
        return wide
    units = [unit for unit in ("ms", "us", "ns") if any(getattr(kind, "time_unit", "") == unit for kind in kinds)]
    zones = {getattr(kind, "time_zone", None) for kind in kinds}
    if all(kind == pl.Duration for kind in kinds):  # polars would take the coarsest unit.
        wide = pl.Duration(units[-1])  # type: ignore[arg-type]
    elif all(kind in (pl.Date, pl.Datetime) for kind in kinds) and (len(zones) == 1 or None not in zones):
        wide = pl.Datetime(units[-1], zones.pop() if len(zones) == 1 else "UTC")  # type: ignore[arg-type]
    elif wide is None or not all(kind.is_numeric() or kind == pl.Boolean for kind in kinds):
        return pl.String()
    others = (cells for cells in parts if cells.dtype not in (wide, pl.Null))
    kept = all(cells.cast(wide, strict=False).cast(cells.dtype, strict=False).equals(cells) for cells in others)
    return wide if kept else pl.String()


def widen(cells: pl.Series, dtype: pl.DataType, decimal: str) -> pl.Series:
    """Give a part its column's `common_type`. True numbers among text are spelled with the text's decimal mark."""
    if cells.dtype == dtype:
        return cells
    if cells.dtype.is_numeric() and dtype in (pl.String, pl.Binary):
        cells = as_text(cells).str.replace(".", decimal, literal=True)
    return (as_text(cells) if dtype in (pl.String, pl.Binary) else cells).cast(dtype)


def typed_layout(dtypes: Mapping[str, pl.DataType], faults: Mapping[str, str], spelled: Collection[str] = ()) -> Layout:
    """Return the layout of a format with types. The columns in `spelled` are text only for want of a better type."""
    return Layout(
        [name.strip() for name in dtypes],
        index=frozenset(p for p, name in enumerate(dtypes) if name.startswith("__index_level_")),
        faults={p: faults[name] for p, name in enumerate(dtypes) if name in faults},
        declared_text=frozenset(p for p, name in enumerate(dtypes) if name not in spelled),
    )


def cell_sizes(array: Any) -> NDArray[np.int64]:
    """Return the bytes of each cell of text, without spelling out the repeated ones."""
    if pa.types.is_dictionary(array.type):
        indices: NDArray[np.int64] = np.asarray(array.indices.cast(pa.int64()).fill_null(-1))
        return np.append(cell_sizes(array.dictionary), 0)[indices]
    if array.type in (pa.string_view(), pa.binary_view()):
        return pl.Series(array).cast(pl.Binary).bin.size().fill_null(0).to_numpy().astype(np.int64)
    if array.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return np.asarray(pc.binary_length(array).fill_null(0), np.int64)
    return np.zeros(len(array), np.int64)


def cut_by_size(batch: Any, columns: Sequence[str]) -> Iterator[Any]:
    """Cut a batch into slices in which these columns have a bounded amount of text."""
    sizes = sum((cell_sizes(batch[name]) for name in columns), np.zeros(batch.num_rows, np.int64))
    starts = np.unique((np.cumsum(sizes) - sizes) // CHUNK_BYTES, return_index=True)[1].tolist()
    for start, stop in zip(starts, [*starts[1:], batch.num_rows], strict=False):
        yield batch.slice(start, stop - start)


class ArrowFile:
    """An Arrow IPC file or stream, which is also Feather's format. It is read a record batch at a time."""

    def __init__(self, path: Path, name: str, decimal: str) -> None:
        self._path, self._name, self._decimal = path, name, decimal
        with self._open() as (schema, batches):
            dtypes, faults = describe(name, schema)
            self.estimated_rows = sum(batch.num_rows for batch in batches)
        if not self.estimated_rows or not dtypes:
            raise InputError(f"{name} has no rows. Check the export that made it.")
        self._texts = [name for name, dtype in dtypes.items() if not (dtype.is_numeric() or dtype.is_temporal())]
        self.dtypes, self.layout = list(dtypes.values()), typed_layout(dtypes, faults)

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        row, step = 1, rows_per_chunk(len(self.dtypes))
        with self._open() as (_, batches):
            slices = (batch.slice(start, step) for batch in batches for start in range(0, batch.num_rows, step))
            for rows in (part for some in slices for part in cut_by_size(some, self._texts)):
                cells = {p: as_series(rows.column(p), rows.schema.field(p), self._decimal) for p in positions}
                yield Block(cells, np.arange(row, row + rows.num_rows), self._name, "row")
                row += rows.num_rows

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Iterator[Any]]]:
        try:
            with pa.memory_map(str(self._path)) as file:
                if file.read_at(min(6, file.size()), 0) == b"ARROW1":
                    reader = pa.ipc.open_file(file)
                    yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
                else:
                    yield (reader := pa.ipc.open_stream(file)).schema, iter(reader)
        except (OSError, TypeError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"{self._name} cannot be read as Arrow ({str(error).strip()}). Export it again, or pass --format."
            ) from None


class ParquetFiles:
    """One Parquet file, or those in a folder, where a folder such as ``site=a`` gives its files a column.

    They are read page by page with pyarrow, because polars holds a whole row group in memory.
    """

    def __init__(self, path: Path, name: str, decimal: str) -> None:
        parts = {str(part): part for part in _find_parts(path)} if path.is_dir() else {name: path}
        self._parts, self._decimal = {name: part.absolute() for name, part in parts.items()}, decimal
        self._keys = {name: _partition_keys(part.relative_to(path)) for name, part in parts.items()}
        self._row_groups: list[int] | None = None
        self._first_row = 1
        self._schema: dict[str, pl.DataType] = {}
        self._faults: dict[str, str] = {}
        self.estimated_rows = 0
        spelled = set()
        found: dict[str, dict[pl.DataType, list[str]]] = {}  # the parts in which a column has each type
        for part in self._parts:
            with self._open(part) as file:
                dtypes, faults = describe(part, file.schema_arrow)
                self._keys[part] = {key: value for key, value in self._keys[part].items() if key not in dtypes}
                self._faults |= faults
                spelled |= {*self._keys[part], *(f.name for f in file.schema_arrow if pa.types.is_decimal(f.type))}
                self.estimated_rows += file.metadata.num_rows
            dtypes |= dict.fromkeys(self._keys[part], pl.String())
            if found and (odd := sorted(found.keys() ^ dtypes.keys())):
                raise InputError(
                    f"{part} and the files before it differ in {listing(odd)}. Give them the same columns."
                )
            for column, dtype in dtypes.items():
                found.setdefault(column, {}).setdefault(dtype, []).append(part)
        if not self.estimated_rows or not found:
            raise InputError(f"{name} has no rows. Check the export that made it.")
        self._schema = {column: self._merge(column, by_type) for column, by_type in found.items()}
        spelled |= {column for column, by_type in found.items() if pl.String() not in by_type}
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
        array, field = rows[name], rows.schema.field(name)
        if name in repeating:  # A gather shares the text of a repeated cell.
            return widen(as_series(array.dictionary, field), dtype, self._decimal).gather(pl.Series(array.indices))
        return widen(as_series(array, field, self._decimal), dtype, self._decimal)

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

    def _merge(self, name: str, parts: dict[pl.DataType, list[str]]) -> pl.DataType:
        """Return a type that holds a column of all parts, such as one where missing values made integers floats."""

        def values() -> Iterator[pl.Series]:
            for part in (part for dtype, some in parts.items() if dtype != pl.Float64 for part in some):
                with self._open(part) as file:
                    for rows in file.iter_batches(columns=[name], use_threads=False):
                        yield as_series(rows[name], rows.schema.field(name))

        if (dtype := common_type(parts, values())) is None:
            types = ", but ".join(f"{dtype} in {some[0]}" for dtype, some in reversed(parts.items()))
            self._faults[name] = f" is {types}. Give it one type."
        return dtype or pl.String()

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
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}. Check its permissions.")

    parts: list[Path] = []
    walked = [folder.resolve()]  # A link into these, such as `latest`, would bring rows a second time.
    for place, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        _check_not_versioned(Path(place))
        inner, folders[:] = sorted(filter(_is_data, folders)), []
        for path in (Path(place, name) for name in inner):
            if path.is_symlink():
                target = path.resolve()
                if any(target.is_relative_to(other) or other.is_relative_to(target) for other in walked):
                    continue
                walked.append(target)
            folders.append(path.name)
        for path in (Path(place, name) for name in filter(_is_data, files)):
            is_part = format_by_suffix(path) == "parquet"
            if not path.exists() and (is_part or "=" in path.name):
                raise InputError(f"{path} is a link that leads nowhere. Mend it, or remove it.")
            parts += [path] * (is_part and path.is_file())
    if not parts:
        raise InputError(f"{folder} is a folder without .parquet files. Name a file, or a folder of Parquet files.")
    return sorted(parts, key=lambda path: ([_by_number(step) for step in path.parts], path))


def _is_data(name: str) -> bool:
    return not name.startswith((".", "_")) or "=" in name


def _check_not_versioned(folder: Path) -> None:
    """A versioned table keeps the files of removed rows. One that was only ever appended to has none."""
    kind = None
    if (log := folder / "_delta_log").is_dir():
        commits = sorted(log.glob("*.json"))
        actions = "".join(commit.read_text("utf-8") for commit in commits)
        added = {unquote(path).rpartition("/")[2] for path in re.findall(r'"path"\s*:\s*"([^"]*)"', actions)}
        whole = commits and not commits[0].stem.strip("0") and added >= {p.name for p in folder.rglob("part*.parquet")}
        if not whole or re.search(r'"(remove|deletionVector)"\s*:\s*\{|physicalName', actions):
            kind = "a Delta Lake"
    elif len(list(folder.glob("metadata/snap-*.avro"))) > 1:
        kind = "an Iceberg"
    elif (folder / ".hoodie").is_dir():
        kind = "a Hudi"
    if kind:
        raise InputError(
            f"{folder} is {kind} table, whose files may hold removed rows. Export its current version as Parquet."
        )


def _by_number(name: str) -> list[str | int]:
    """Sort ``part.2`` before ``part.10``."""
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"(\d+)", name))]


def _partition_keys(path: Path) -> dict[str, str | None]:
    """Read Hive's folder names as text, which is then typed as any other. pyarrow would turn ``007`` into 7."""
    pairs = (map(unquote, step.split("=", 1)) for step in path.parent.parts if "=" in step)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}
