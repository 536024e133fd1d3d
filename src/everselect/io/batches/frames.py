"""One view of the tables that users hold in memory: arrays, sparse matrices, AnnData and data frames."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Integers
from everselect.knowledge.limits import MAX_COLUMNS
from everselect.wording import listing

CellKind = Literal["number", "category", "time", "nested"]
# What a column's type says. Only the cells tell what `levels` (a declared set of categories) and `objects` hold.
_Stored = Literal["number", "category", "time", "nested", "levels", "objects"]
_ORDINARY = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")  # needs none of the rules for numbers as people write them


def is_gap(cell: Any) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    return cell is None or type(cell).__name__ == "NAType" or (cell != cell) is True or (cell != cell) is np.True_


def factorize(cells: Any) -> tuple[Integers, list[Any]]:
    """Return, for a column of any library, each cell's index among the distinct cells (-1 for a gap), and those."""
    column = None if isinstance(cells, list) else nw.from_native(cells, series_only=True, pass_through=True)
    if isinstance(column, nw.Series):
        if getattr(cells, "dtype", None) == object or column.dtype in (nw.Object, nw.Unknown):  # noqa: E721
            cells = np.asarray(cells)
        elif column.dtype in (nw.String, nw.Categorical, nw.Enum):
            try:
                return _factorize_arrow(column.to_arrow())
            except (TypeError, ValueError):  # pandas also holds what Arrow cannot, such as levels of several types.
                cells = column.to_list()
        else:
            plain = column.dtype.is_integer() or column.dtype.is_float() or column.dtype == nw.Boolean
            cells = column.to_numpy() if plain and not column.null_count() else column.to_list()
    if not isinstance(cells, list):
        cells = _as_array(cells)
        if cells.dtype.kind in "biufU":
            distinct, indices = np.unique(cells, return_inverse=True)
            return np.where(cells != cells, -1, indices), distinct[distinct == distinct].tolist()
    seen: dict[Any, int] = {}
    values = (cell if type(cell) is str else None if is_gap(cell) else _plain(cell) for cell in cells)
    return np.array([-1 if cell is None else seen.setdefault(cell, len(seen)) for cell in values], np.int64), list(seen)


def _factorize_arrow(cells: Any) -> tuple[Integers, list[Any]]:
    encoded = cells.dictionary_encode()
    encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
    indices = np.asarray(encoded.indices.cast("int64").fill_null(-1))
    used = np.flatnonzero(np.bincount(indices + 1, minlength=1)[1:])  # A declared level may not occur.
    places = np.full(len(encoded.dictionary) + 1, -1)
    declared = encoded.dictionary  # pyarrow cannot take from the string views that polars gives it.
    declared = declared.cast("large_string") if declared.type == "string_view" else declared
    places[used], levels = factorize(declared.take(used).to_pylist())
    return places[indices], levels


def _plain(cell: Any) -> Any:
    if isinstance(cell, timedelta):
        return cell / timedelta(seconds=1)
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, np.generic) and not isinstance(cell, np.datetime64):
        cell = cell.item()
    return cell if isinstance(cell, str | int | float) else str(cell)


def _as_array(cells: Any) -> Array:
    """Like `numpy.asarray`, but masked cells become gaps, and bytes become text."""
    array = np.asarray(cells)
    if array.dtype.kind == "S":
        array = np.strings.decode(array, errors="backslashreplace")
    if np.ma.is_masked(cells):
        return np.where(cells.mask, np.array(np.nan if array.dtype.kind == "f" else None), array)
    return array


class Frame(ABC):
    """A table in memory. `names` is None if its columns have only positions."""

    def __init__(self, table: Any, names: list[str] | None, stored: list[_Stored]) -> None:
        self.table, self.names, self._stored = table, names, stored
        self.n_rows: int = table.shape[0]
        self.n_columns: int = table.shape[1]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names or ())}

    def name(self, j: int) -> str:
        return self.names[j] if self.names else f"x{j}"

    def rows(self, start: int, stop: int) -> Frame:
        if stop - start == self.n_rows:
            return self
        part = copy(self)
        part._keep_rows(start, stop)
        part.n_rows = len(range(self.n_rows)[start:stop])
        return part

    def _keep_rows(self, start: int, stop: int) -> None:
        self.table = self.table[start:stop]

    @abstractmethod
    def select(self, positions: Sequence[int]) -> Any:
        """Return these columns as the user's own kind of table."""

    @abstractmethod
    def column(self, j: int) -> Any:
        """Return one column as its library holds it."""

    @abstractmethod
    def _floats(self, positions: Sequence[int]) -> Floats:
        """Convert columns of a number type, with NaN for gaps."""

    @property
    def needs_cells(self) -> bool:
        """Whether some column's kind shows only in its cells."""
        return not {"levels", "objects"}.isdisjoint(self._stored)

    def kinds(self, positions: Sequence[int]) -> list[CellKind]:
        """Tell what each column holds. Where its type does not say, its cells are judged as those of a file are."""
        kinds: dict[int, Any] = {j: self._stored[j] for j in positions}
        tallies = {}  # the distinct cells as text, and how often each occurs
        for j in (j for j in positions if kinds[j] in ("levels", "objects")):
            indices, distinct = factorize(self.column(j))
            if kinds[j] == "objects" and {*map(type, distinct)} <= {int, float}:
                kinds[j] = "number"
            else:
                tallies[j] = list(map(str, distinct)), np.bincount(indices + 1, minlength=1)[1:]
        if tallies:
            from everselect.io.column_types import kinds_of_texts  # Arrow is slow to import.

            for j, kind in zip(tallies, kinds_of_texts(list(tallies.values())), strict=True):
                kinds[j] = "category" if kind == "code" or (kind == "number" and kinds[j] == "levels") else kind
        return [kinds[j] for j in positions]

    def numbers(self, positions: Sequence[int]) -> Floats:
        """Return these columns as float64, with NaN for gaps. The result may be the user's own memory."""
        typed = [i for i, j in enumerate(positions) if self._stored[j] == "number"]
        if len(typed) == len(positions):
            return self._floats(positions)
        numbers = np.empty((self.n_rows, len(positions)))
        if typed:
            numbers[:, typed] = self._floats([positions[i] for i in typed])
        for i in set(range(len(positions))).difference(typed):
            numbers[:, i] = self._parse(positions[i])
        return numbers

    def _parse(self, j: int) -> Floats:
        indices, distinct = factorize(self.column(j))
        texts = [cell for cell in distinct if isinstance(cell, str)]
        numbers = map(float, texts) if all(map(_ORDINARY.fullmatch, texts)) else self._read_texts(j, texts)
        spelled = dict(zip(texts, numbers, strict=True))
        return np.array([*(spelled.get(cell, cell) for cell in distinct), np.nan], np.float64)[indices]

    def _read_texts(self, j: int, texts: list[str]) -> list[float]:
        from everselect.io.column_types import NumberFormat, as_arrow

        number_format = NumberFormat()
        numbers, is_stray = number_format.read(as_arrow(texts))
        if is_stray.any():
            raise InputError(
                f"Column {self.name(j)!r} holds numbers, but {number_format.fault(texts[is_stray.argmax()].strip())}. "
                "Correct it, or name the column in `categorical` at the first fit."
            )
        return list(numbers)


def _stored_in_array(dtype: Any) -> _Stored:
    if dtype.kind == "c":
        raise InputError("Complex data not supported: give the real and the imaginary part a column each.")
    if dtype.kind in "iuf":
        return "number"
    if dtype.kind == "M" or str(dtype).startswith("period"):
        return "time"
    return "objects" if dtype.kind in "OUTm" else "category"


class _Array(Frame):
    """A NumPy array, or a sparse matrix of which only a chunk is ever made dense."""

    def __init__(self, table: Any) -> None:
        table = table.tocsr() if issparse(table) else np.asarray(table)
        super().__init__(table, None, [_stored_in_array(table.dtype)] * table.shape[1])

    def select(self, positions: Sequence[int]) -> Any:
        places = np.array(positions, np.int64)
        return self.table[:, places] if issparse(self.table) else np.take(self.table, places, axis=1)

    def column(self, j: int) -> Any:
        return self.select([j]).toarray()[:, 0] if issparse(self.table) else self.table[:, j]

    def _floats(self, positions: Sequence[int]) -> Floats:
        cells = self.table if list(positions) == list(range(self.n_columns)) else self.select(positions)
        return np.asarray(cells.toarray() if issparse(cells) else cells, np.float64)


class Annotated(Frame):
    """An AnnData, also one on disk. Its columns are those of `X`. Its `annotations` follow them in `positions` alone,
    so that they can serve as the group or the row id. `names` may spell all of these otherwise.
    """

    def __init__(self, cells: Any, names: Sequence[str] | None = None) -> None:
        if cells.X is None:
            raise InputError("The AnnData has no matrix X. Copy the layer to select from into X.")
        notes = annotations_of(cells)
        names = names or [*map(str, cells.var_names), *notes]
        super().__init__(cells, list(names[: cells.n_vars]), [_stored_in_array(cells.X.dtype)] * cells.n_vars)
        self.positions, self._notes = {name: j for j, name in enumerate(names)}, list(notes.values())
        self._matrix, self._rows = cells.X.tocsr() if issparse(cells.X) else cells.X, range(cells.n_obs)

    def _keep_rows(self, start: int, stop: int) -> None:
        self._rows = self._rows[start:stop]

    def _loaded(self) -> Frame:
        return _Array(self._matrix[self._rows.start : self._rows.stop])

    def select(self, positions: Sequence[int]) -> Any:
        return self.table[self._rows.start : self._rows.stop, list(positions)].to_memory(copy=True)

    def column(self, j: int) -> Any:
        if j < self.n_columns:
            return self._loaded().column(j)
        return self._notes[j - self.n_columns].iloc[self._rows.start : self._rows.stop]

    def _floats(self, positions: Sequence[int]) -> Floats:
        return self._loaded()._floats(positions)


def annotations_of(cells: Any) -> dict[str, Any]:
    """Return the columns of an AnnData's `obs`, and its `obs_names`. One with a name from `var_names` gets `obs.`."""
    notes = {"obs_names": cells.obs_names.to_series(), **{str(name): column for name, column in cells.obs.items()}}
    return {f"obs.{name}" if name in cells.var_names else name: column for name, column in notes.items()}


def _types_of(frame: nw.DataFrame[Any]) -> list[Any]:
    """narwhals takes its time over each of pandas' columns, so it is not asked if all plainly hold numbers."""
    stored = set(frame.to_native().dtypes) if frame.implementation.is_pandas() else ()
    if not stored or any(not isinstance(dtype, np.dtype) or dtype.kind not in "iuf" for dtype in stored):
        return frame.schema.dtypes()
    return [nw.Float64()] * len(frame.columns)


class _DataFrame(Frame):
    def __init__(self, frame: nw.DataFrame[Any], text: _Stored) -> None:
        self._frame, self._types = frame, _types_of(frame)
        labels = self._labels = list[Any](frame.columns)
        positional = set(labels) == set(range(len(labels)))  # as pandas' default labels are, in any order
        stored = [self._stored_as(j, text) for j in range(len(labels))]
        super().__init__(frame.to_native(), None if positional else list(map(str, labels)), stored)

    def _stored_as(self, j: int, text: _Stored) -> _Stored:
        dtype = self._types[j]
        if dtype.is_numeric():
            return "number"
        if dtype in (nw.Date, nw.Datetime, nw.Time):
            return "time"
        if dtype.is_nested():
            return "nested" if dtype == nw.Struct else "category"
        if dtype == nw.Unknown and hasattr(native := getattr(self.column(j), "dtype", None), "kind"):
            return _stored_in_array(native)  # pandas' periods, and its sparse and complex columns
        if dtype in (nw.Categorical, nw.Enum):
            return "levels"
        return text if dtype == nw.String else "category" if dtype in (nw.Boolean, nw.Binary) else "objects"

    def _keep_rows(self, start: int, stop: int) -> None:
        self._frame = self._frame[start:stop]
        self.table = self._frame.to_native()

    def select(self, positions: Sequence[int]) -> Any:
        return (self._frame[:, list(positions)] if positions else self._frame.drop(self._frame.columns)).to_native()

    def column(self, j: int) -> Any:
        return self._frame.get_column(self._labels[j]).to_native()

    def _floats(self, positions: Sequence[int]) -> Floats:
        frame = self._frame if list(positions) == list(range(self.n_columns)) else self._frame[:, list(positions)]
        if not any(self._types[j].is_decimal() for j in positions):
            numbers = np.asarray(frame.to_numpy())
            if numbers.dtype.kind != "O":
                return np.asarray(numbers, np.float64)
        # Through text, since libraries round a decimal to a float in different ways.
        columns = (cells.cast(nw.String) if cells.dtype.is_decimal() else cells for cells in frame.iter_columns())
        return np.column_stack([np.asarray(cells.cast(nw.Float64).to_numpy(), np.float64) for cells in columns])


def as_frame(table: Any, *, typed: bool = False) -> Frame:
    """Wrap whatever the user gave as X, refusing what is no table.

    `typed` marks a chunk of a file. Its text holds no numbers, since all the file's rows have decided that.
    """
    if isinstance(table, Frame):
        return table
    frame = _wrap(table, typed)
    if frame.n_columns == 0:
        raise InputError(f"The table has 0 feature(s) (shape=({frame.n_rows}, 0)) while a minimum of 1 is required.")
    if frame.n_columns > MAX_COLUMNS:
        raise InputError(f"The table has {frame.n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if frame.names and (repeated := [name for name, n in Counter(frame.names).items() if n > 1]):
        raise _repeated(repeated)
    return frame


def _repeated(names: list[str]) -> InputError:
    return InputError(f"More than one column is named {listing(names)}. Give each its own name.")


def _from_records(records: Sequence[Any]) -> Frame:
    """Take rows whose cells have names. A name that a row lacks is a missing value there."""
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in records]
    if not all(hasattr(row, "keys") for row in rows):
        raise InputError("Some rows have names for their cells, and others have none. Give all in one form.")
    rows = [dict(row) for row in rows]
    names = list(dict.fromkeys(name for row in rows for name in row))
    if nested := [name for name in names if any(np.ndim(row.get(name)) for row in rows[:1])]:
        raise InputError(f"A dict is one row, but {listing(nested)} holds several values. Give a list of dicts.")
    cells = np.empty((len(rows), len(names)), object)
    for j, name in enumerate(names):
        cells[:, j] = [row.get(name) for row in rows]
    is_numeric = all(type(cell) in (int, float) for cell in cells.flat)
    frame = _Array(cells.astype(np.float64) if is_numeric else cells)
    frame.names = list(map(str, names))
    return frame


def _is_record(row: Any) -> bool:
    """pandas labels the cells of a row without names 0, 1, 2 and so on."""
    return hasattr(row, "_asdict") or (hasattr(row, "keys") and any(isinstance(key, str) for key in row.keys()))  # noqa: SIM118


def _wrap(table: Any, typed: bool) -> Frame:
    if hasattr(type(table), "var_names"):
        return Annotated(table)
    if isinstance(table, Mapping) and not issparse(table):
        return _from_records([table])
    if isinstance(table, list | tuple) and table and _is_record(table[0]):
        return _from_records(table)
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError:
        names = table.column_names if hasattr(table, "column_names") else table.columns
        raise _repeated([str(name) for name, n in Counter(names).items() if n > 1]) from None
    if isinstance(frame, nw.DataFrame):
        return _DataFrame(frame, "levels" if typed else "objects")
    if isinstance(frame, nw.LazyFrame):
        raise InputError("A LazyFrame is not supported. Call `.collect()`, or pass its parts as `Chunks`.")
    if hasattr(table, "to_struct_array"):
        raise InputError("An Arrow record batch is not supported. Convert it with `pyarrow.table`.")
    if isinstance(table, list | tuple):
        array: Any = np.asarray(table, object)
        array = np.asarray(table) if all(isinstance(cell, Real) for cell in array.flat) else array
    else:
        array = table if issparse(table) else _as_array(table)
    if array.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, but got {array.ndim} dimension(s), shape {array.shape}. "
            "Reshape your data with `.reshape(1, -1)` if it is one row, or `.reshape(-1, 1)` if it is one column."
        )
    return _Array(array)
