"""Tables that are stored with Arrow's types, in one or more parts."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from everselect.errors import InputError, NoRowsError
from everselect.io.names import distinct_names
from everselect.io.tables.cells import as_text, is_plain
from everselect.io.tables.source import Block, Layout, Lines, check_width, rows_per_chunk

_NOT_IN_POLARS = ("is_union", "is_interval", "is_run_end_encoded", "is_list_view", "is_large_list_view")


@dataclass(frozen=True)
class Part:
    """Some rows of a table, in an Arrow IPC file or stream."""

    name: str
    path: Path
    lines: Lines
    constants: dict[str, str | None]  # columns that are not stored, since they have one value

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        """Yield record batches that have those of the columns that are stored, always with the same rows."""
        with _open_arrow(self.path, self.name) as (_, batches):
            for batch in filter(len, batches):
                row_bytes = batch.get_total_buffer_size() / len(batch)
                step = rows_per_chunk(batch.num_columns, row_bytes - 8 * batch.num_columns)
                yield from (batch.slice(start, step) for start in range(0, len(batch), step))


class TypedParts:
    """Parts as one table. `types` has the columns of each part; one that it lacks is missing there."""

    def __init__(
        self, name: str, parts: Sequence[Part], types: Sequence[dict[str, pl.DataType]], decimal: str, unit: str = "row"
    ) -> None:
        self._parts, self._decimal, self._unit = parts, decimal, unit
        self._names = list(dict.fromkeys(column for own in types for column in own))
        self.estimated_rows = sum(len(part.lines) for part in parts)
        check_width(name, len(self._names))
        if not self.estimated_rows or not self._names:
            raise NoRowsError(f"{name} has no rows. Check the export or the query that made it.")
        self.dtypes = [self._common_type(c, [own.get(c, pl.Null()) for own in types]) for c in self._names]
        index = frozenset(p for p, column in enumerate(self._names) if column.startswith("__index_level_"))
        self.layout = Layout([column.strip() for column in self._names], index=index)

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        for part in self._parts:
            start = 0
            for columns in self._read(part, [self._names[position] for position in positions]):
                cells = {p: self._widen(stored, self.dtypes[p]) for p, stored in zip(positions, columns, strict=True)}
                yield Block(cells, part.lines[start : (start := start + len(columns[0]))], part.name, self._unit)

    def _read(self, part: Part, names: Sequence[str]) -> Iterator[list[pl.Series]]:
        for batch in part.batches([name for name in names if name not in part.constants]):
            places = {name: place for place, name in enumerate(batch.schema.names)}
            yield [
                _as_series(batch.column(places[name]), batch.field(places[name]), self._decimal)
                if name in places
                else pl.repeat(part.constants.get(name), len(batch), eager=True)
                for name in names
            ]

    def _common_type(self, name: str, by_part: list[pl.DataType]) -> pl.DataType:
        """Return a type that keeps a column's values in all parts, or else text."""
        dtypes = set(by_part) - {pl.Null()}
        if len(dtypes) <= 1:
            return next(iter(dtypes), pl.Null())
        if not all(map(is_plain, dtypes)):
            return pl.Binary()
        if all(dtype.is_numeric() for dtype in dtypes):  # as where a gap made integers floats
            wide = pl.concat([pl.DataFrame(schema={name: d}) for d in dtypes], how="vertical_relaxed").dtypes[0]
        elif dtypes <= {pl.Date(), pl.Datetime("ms"), pl.Datetime("us"), pl.Datetime("ns")}:
            wide = pl.Datetime("us")
        else:
            return pl.String()
        others = (part for part, dtype in zip(self._parts, by_part, strict=True) if dtype not in (wide, pl.Null))
        stored = (cells for part in others for (cells,) in self._read(part, [name]))
        kept = all(cells.cast(wide, strict=False).cast(cells.dtype, strict=False).equals(cells) for cells in stored)
        return wide if kept else pl.String()

    def _widen(self, cells: pl.Series, dtype: pl.DataType) -> pl.Series:
        if cells.dtype == dtype:
            return cells
        return (as_text(cells, self._decimal) if dtype in (pl.String, pl.Binary) else cells).cast(dtype)


def read_arrow(path: Path, name: str, decimal: str) -> TypedParts:
    """Open an Arrow IPC file or stream, which is also Feather's format."""
    with _open_arrow(path, name) as (schema, batches):
        part = Part(name, path, range(1, sum(map(len, batches)) + 1), {})
        return TypedParts(name, [part], [column_types(name, schema)], decimal)


@contextmanager
def _open_arrow(path: Path, name: str) -> Iterator[tuple[Any, Iterable[Any]]]:
    with refusing_damage(name, "Arrow"), pa.memory_map(str(path)) as file:
        if file.read_at(min(6, file.size()), 0) == b"ARROW1":
            reader = pa.ipc.open_file(file)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
        else:
            yield (reader := pa.ipc.open_stream(file)).schema, reader


@contextmanager
def refusing_damage(name: str, format: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{name} cannot be read as {format} ({str(error).strip()}). Export it again, or pass --format."
        ) from None


def column_types(file: str, schema: Any) -> dict[str, pl.DataType]:
    """Return the type in which each column of an Arrow schema is read."""
    check_width(file, len(schema))
    distinct_names(file, schema.names, None)
    alike = {(field.type, _period(field)): field for field in schema}
    dtypes = {key: _as_series(pa.nulls(0, field.type), field, ".").dtype for key, field in alike.items()}
    return {field.name: dtypes[field.type, _period(field)] for field in schema}


def _as_series(array: Any, field: Any, decimal: str) -> pl.Series:
    """Convert a column. What polars cannot hold becomes bytes, which are never selected from."""
    if pa.types.is_dictionary(array.type) and _for_polars(array.type) != array.type:
        array = array.dictionary_decode()
    target, frequency = _for_polars(array.type), _period(field)
    if target is None or array.type == pa.uuid() or (frequency and not find_spec("pandas")):
        spelled = pl.Series([None if cell is None else str(cell) for cell in array.to_pylist()], dtype=pl.String)
        return spelled if array.type == pa.uuid() else spelled.cast(pl.Binary)
    array = getattr(array, "storage", array)
    cells = pl.Series("", array if array.type == target else array.cast(target))
    if frequency:
        import pandas as pd

        starts = pd.PeriodIndex.from_ordinals(cells.fill_null(pd.NaT.value).to_numpy(), freq=frequency).to_timestamp()
        return pl.Series(starts.to_numpy()).cast(pl.Date if frequency[0] in "YAQMWBD" else pl.Datetime("us"))
    is_spelled = pa.types.is_decimal(array.type) and target == pa.string()
    return cells.str.replace(".", decimal, literal=True) if is_spelled else cells


@cache
def _for_polars(stored: Any) -> Any:
    """Return the nearest Arrow type that polars takes, or None. It panics over some of the others."""
    if isinstance(stored, pa.BaseExtensionType):
        return _for_polars(stored.storage_type)
    if pa.types.is_timestamp(stored) and stored.tz and stored.tz[0] in "+-":
        return pa.timestamp(stored.unit, "UTC")  # polars knows zones only by name
    if pa.types.is_decimal(stored):
        fits = 0 <= stored.scale <= stored.precision <= 38
        return pa.decimal128(stored.precision, stored.scale) if fits else pa.string()
    if pa.types.is_dictionary(stored):
        return stored if stored.value_type in (pa.string(), pa.large_string(), pa.string_view()) else None
    inner = [stored.field(i).type for i in range(stored.num_fields)]
    if any(getattr(pa.types, test)(stored) for test in _NOT_IN_POLARS) or any(_for_polars(t) != t for t in inner):
        return None
    return pa.float32() if pa.types.is_float16(stored) else stored


def _period(field: Any) -> str | None:
    """Return the frequency of a column of pandas' periods, which are stored as counts."""
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":  # pyarrow knows the type only once pandas has used it.
        return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return getattr(field.type.value_type if pa.types.is_dictionary(field.type) else field.type, "freq", None)
