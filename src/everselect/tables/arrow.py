"""Arrow's types as polars can hold them, and Arrow IPC files."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.tables.names import distinct_names
from everselect.tables.source import CHUNK_BYTES, Block, Layout, check_width, rows_per_chunk
from everselect.tables.text import as_text, is_plain


def _holdable(stored: Any) -> Any:
    """Return the nearest Arrow type that polars takes, or None."""
    if isinstance(stored, pa.BaseExtensionType):
        return pa.string() if stored.extension_name == "arrow.uuid" else _holdable(stored.storage_type)
    if pa.types.is_timestamp(stored) and stored.tz and stored.tz[0] in "+-":
        return pa.timestamp(stored.unit, "UTC")  # polars knows zones only by name
    if pa.types.is_decimal(stored):
        fits = 0 <= stored.scale <= stored.precision <= 38
        return pa.decimal128(stored.precision, stored.scale) if fits else pa.string()
    if pa.types.is_float16(stored):
        return pa.float32()
    if pa.types.is_dictionary(stored):
        return stored if _is_text(stored.value_type) else _holdable(stored.value_type)
    if pa.types.is_union(stored) or pa.types.is_interval(stored) or pa.types.is_run_end_encoded(stored):
        return None
    if pa.types.is_list_view(stored) or pa.types.is_large_list_view(stored):
        return None
    inner = [stored.field(i).type for i in range(stored.num_fields)]
    return stored if all(_holdable(part) is part or _holdable(part) == part for part in inner) else None


def _is_text(stored: Any) -> bool:
    return stored in (pa.string(), pa.large_string(), pa.string_view())


def _period(field: Any) -> str | None:
    """Return the frequency of a column of pandas' periods, which are stored as counts."""
    stored, notes = getattr(field.type, "value_type", field.type), field.metadata or {}
    if notes.get(b"ARROW:extension:name") == b"pandas.period":  # pyarrow knows the type only once pandas has used it.
        return str(json.loads(notes[b"ARROW:extension:metadata"])["freq"])
    return None if pa.types.is_list(field.type) else getattr(stored, "freq", None)


def _is_readable(field: Any) -> bool:
    return _holdable(field.type) is not None and not (_period(field) and not find_spec("pandas"))


def as_series(array: Any, field: Any, decimal: str = ".") -> pl.Series:
    """Convert a column. One that polars cannot hold is empty, and `describe` has a fault for it."""
    if not _is_readable(field):
        return pl.Series(dtype=pl.Binary).clear(len(array))
    target = _holdable(array.type)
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
