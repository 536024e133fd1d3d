"""One view of the tables that users hold in memory: NumPy arrays, pandas and polars frames."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Integers
from everselect.knowledge.limits import MAX_COLUMNS
from everselect.wording import listing

CellKind = Literal["number", "category", "time", "mixed"]


def is_gap(cell: Any) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    return cell is None or type(cell).__name__ == "NAType" or (cell != cell) is True or (cell != cell) is np.True_


def _is_a(thing: object, library: str, *names: str) -> bool:
    """Test for a library's type without importing it: if it is not loaded, the thing cannot be one."""
    return library in sys.modules and isinstance(thing, tuple(getattr(sys.modules[library], name) for name in names))


def factorize(cells: Any) -> tuple[Integers, list[Any]]:
    """Return, for a column of any library, each cell's index among the distinct cells (-1 for a gap), and those."""
    if _is_a(cells, "polars", "Series"):
        cells = cells.cast(str) if cells.dtype.base_type().__name__ in ("Categorical", "Enum") else cells
        if cells.dtype.base_type().__name__ == "String":
            ranks = cells.rank("dense").cast(int).fill_null(0).to_numpy() - 1
            return ranks, cells.drop_nulls().unique().sort().to_list()
        cells = cells.to_list() if cells.null_count() else cells.to_numpy()
    elif _is_a(cells, "pandas", "Series", "Index", "Categorical") and cells.dtype != object:
        indices, distinct = cells.factorize()
        distinct_indices, distinct = factorize(distinct.tolist())
        return np.append(distinct_indices, -1)[indices], distinct
    if not isinstance(cells, list):
        cells = _as_array(cells)
        if cells.dtype.kind in "biufU":
            distinct, indices = np.unique(cells, return_inverse=True)
            return np.where(cells != cells, -1, indices), distinct[distinct == distinct].tolist()
    seen: dict[Any, int] = {}
    plain = (None if is_gap(cell) else _plain(cell) for cell in cells)
    return np.array([-1 if cell is None else seen.setdefault(cell, len(seen)) for cell in plain], np.int64), list(seen)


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

    def __init__(self, table: Any, names: list[str] | None) -> None:
        self.table, self.names = table, names
        self.n_rows: int = table.shape[0]
        self.n_columns: int = table.shape[1]

    def name(self, j: int) -> str:
        return self.names[j] if self.names else f"x{j}"

    def rows(self, start: int, stop: int) -> Frame:
        return self if stop - start == self.n_rows else type(self)(self.table[start:stop], self.names)

    @abstractmethod
    def select(self, positions: Sequence[int]) -> Any:
        """Return these columns as the user's own kind of table."""

    @abstractmethod
    def column(self, j: int) -> Any:
        """Return one column as its library holds it."""

    @abstractmethod
    def _typed_kinds(self) -> list[CellKind | None]:
        """Return what each column's type says about it; None for columns of objects."""

    @abstractmethod
    def _floats(self, positions: Sequence[int]) -> Floats:
        """Convert columns of a number type, with NaN for gaps."""

    def kinds(self, positions: Sequence[int]) -> list[CellKind]:
        typed = self._typed_kinds()
        return [typed[j] or self._kind_of_cells(j) for j in positions]

    def _kind_of_cells(self, j: int) -> CellKind:
        cells = [cell for cell in self.column(j) if not is_gap(cell)]
        if cells and all(isinstance(cell, date | time | np.datetime64) for cell in cells):
            return "time"
        n_numbers = sum(isinstance(cell, Real | Decimal | timedelta) and not isinstance(cell, bool) for cell in cells)
        if n_numbers == len(cells):
            return "number"
        return "mixed" if 2 * n_numbers > len(cells) and any(isinstance(cell, str) for cell in cells) else "category"

    def numbers(self, positions: Sequence[int]) -> Floats:
        """Return these columns as float64, with NaN for gaps. The result may be the user's own memory."""
        typed = self._typed_kinds()
        if all(typed[j] == "number" for j in positions):
            return self._floats(positions)
        return np.column_stack([self._floats([j]) if typed[j] == "number" else self._parse(j) for j in positions])

    def _parse(self, j: int) -> Floats:
        indices, distinct = factorize(self.column(j))
        numbers = np.full(len(distinct) + 1, np.nan)
        for i, cell in enumerate(distinct):
            try:
                numbers[i] = np.nan if cell == "" else float(cell)
            except (TypeError, ValueError):
                raise InputError(
                    f"Column {self.name(j)!r} holds numbers, but has the value {cell!r}. "
                    "Correct it, or name the column in `categorical` at the first fit."
                ) from None
        return numbers[indices]


def _kind_of_dtype(dtype: Any) -> CellKind | None:
    if dtype.kind == "c":
        raise InputError("Complex data not supported: give the real and the imaginary part a column each.")
    if dtype.kind in "iuf":
        return "number"
    if dtype.kind == "M" or str(dtype).startswith("period"):
        return "time"
    return None if dtype == object or dtype.kind == "m" else "category"  # noqa: E721


class _ArrayFrame(Frame):
    def select(self, positions: Sequence[int]) -> Array:
        return np.take(self.table, np.array(positions, np.int64), axis=1)

    def column(self, j: int) -> Any:
        return self.table[:, j]

    def _typed_kinds(self) -> list[CellKind | None]:
        return [None if self.table.dtype.kind in "UT" else _kind_of_dtype(self.table.dtype)] * self.n_columns

    def _kind_of_cells(self, j: int) -> CellKind:
        if self.table.dtype.kind not in "UT":
            return super()._kind_of_cells(j)
        try:  # NumPy turns the numbers of a mixed table into text.
            self._parse(j)
        except InputError:
            return "category"
        return "number"

    def _floats(self, positions: Sequence[int]) -> Floats:
        whole = list(positions) == list(range(self.n_columns))
        return np.asarray(self.table if whole else self.select(positions), np.float64)


class _PandasFrame(Frame):
    def rows(self, start: int, stop: int) -> Frame:
        return self if stop - start == self.n_rows else _PandasFrame(self.table.iloc[start:stop], self.names)

    def select(self, positions: Sequence[int]) -> Any:
        return self.table.iloc[:, list(positions)]

    def column(self, j: int) -> Any:
        return self.table.iloc[:, j]

    def _typed_kinds(self) -> list[CellKind | None]:
        dtypes = self.table.dtypes.tolist()
        kinds = {dtype: _kind_of_dtype(dtype) for dtype in set(dtypes)}
        return [kinds[dtype] for dtype in dtypes]

    def _floats(self, positions: Sequence[int]) -> Floats:
        whole = list(positions) == list(range(self.n_columns))
        return np.asarray((self.table if whole else self.select(positions)).to_numpy(np.float64, na_value=np.nan))


class _PolarsFrame(Frame):
    def select(self, positions: Sequence[int]) -> Any:
        return self.table[:, list(positions)]

    def column(self, j: int) -> Any:
        return self.table.to_series(j)

    def _typed_kinds(self) -> list[CellKind | None]:
        kinds: dict[str, CellKind | None] = {"Date": "time", "Datetime": "time", "Time": "time"}
        kinds |= {"Object": None, "Null": None, "Duration": None}
        return [
            "number" if dtype.is_numeric() else kinds.get(dtype.base_type().__name__, "category")
            for dtype in self.table.dtypes
        ]

    def _floats(self, positions: Sequence[int]) -> Floats:
        return np.asarray(self.select(positions).cast(sys.modules["polars"].Float64).to_numpy())


def as_frame(table: Any) -> Frame:
    """Wrap whatever the user gave as X, refusing what is no table."""
    frame = _wrap(table)
    if frame.n_columns == 0:
        raise InputError(f"The table has 0 feature(s) (shape=({frame.n_rows}, 0)) while a minimum of 1 is required.")
    if frame.n_columns > MAX_COLUMNS:
        raise InputError(f"The table has {frame.n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if frame.names and (repeated := [name for name, n in Counter(frame.names).items() if n > 1]):
        raise InputError(f"More than one column is named {listing(repeated)}. Give each its own name.")
    return frame


def _wrap(table: Any) -> Frame:
    if _is_a(table, "polars", "DataFrame"):
        return _PolarsFrame(table, table.columns)
    if _is_a(table, "pandas", "DataFrame"):
        names = table.columns.tolist()
        if set(names) == set(range(len(names))):  # pandas' default labels are positions.
            return _PandasFrame(table.sort_index(axis=1), None)
        return _PandasFrame(table, [str(name) for name in names])
    if issparse(table):
        raise InputError("A sparse matrix is not supported. Convert it with `.toarray()`.")
    if _is_a(table, "polars", "LazyFrame"):
        raise InputError("A polars LazyFrame is not supported. Call `.collect()`, or pass its parts as `Chunks`.")
    if _is_a(table, "pyarrow", "Table", "RecordBatch"):
        raise InputError("An Arrow table is not supported. Convert it with `polars.from_arrow`.")
    array = np.asarray(table, object) if isinstance(table, list | tuple) else _as_array(table)
    if isinstance(table, list | tuple) and all(isinstance(cell, Real) for cell in array.flat):
        array = np.asarray(table)
    if array.ndim != 2:
        raise InputError(
            f"Expected a table of rows and columns, but got {array.ndim} dimension(s), shape {array.shape}. "
            "Reshape your data with `.reshape(1, -1)` if it is one row, or `.reshape(-1, 1)` if it is one column."
        )
    return _ArrayFrame(array, None)
