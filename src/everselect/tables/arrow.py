"""Arrow's types as polars can hold them, and Arrow IPC files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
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


def as_series(array: Any) -> pl.Series:
    """Convert a column. One that polars cannot hold is empty, and `describe` has a fault for it."""
    target = _holdable(array.type)
    if target is None:
        return pl.Series(dtype=pl.Binary).clear(len(array))
    if isinstance(array.type, pa.BaseExtensionType):
        if target == pa.string() != array.type.storage_type:
            return pl.Series([cell and str(UUID(bytes=cell)) for cell in array.storage.to_pylist()], dtype=pl.String)
        array = array.storage
    return pl.Series("", array if array.type == target else array.cast(target))


def describe(file: str, schema: Any) -> tuple[dict[str, pl.DataType], dict[str, str]]:
    """Return the columns' types, and why any of them cannot be read."""
    check_width(file, len(schema))
    distinct_names(file, schema.names, None)
    dtypes = {stored: as_series(pa.nulls(0, stored)).dtype for stored in set(schema.types)}
    faults = {
        field.name: f" has the type {field.type}, which cannot be read. Export it as numbers or text."
        for field in schema
        if dtypes[field.type] == pl.Binary and _holdable(field.type) is None
    }
    return {field.name: dtypes[field.type] for field in schema}, faults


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

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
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
                cells = {position: as_series(rows.column(position)) for position in positions}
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
        except (OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"{self._name} cannot be read as Arrow ({str(error).strip()}). Export it again, or pass --format."
            ) from None
