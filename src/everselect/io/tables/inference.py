"""Passes over a file that decide how its text columns are read."""

from collections.abc import Mapping
from itertools import islice

import numpy as np
import polars as pl

from everselect.errors import InputError
from everselect.io.tables.cells import (
    DAY_FIRST,
    EITHER_FIRST,
    MONTH_FIRST,
    Column,
    NumberFormat,
    as_text,
    by_distinct,
    is_gap,
    not_a_number,
)
from everselect.io.tables.source import Block, Source, check_lengths
from everselect.knowledge.column_types import BOOLEAN, FRACTION, TIMESTAMP, Cell, kind_of, sort_cells
from everselect.wording import listing


class _CellCounts:
    """For each text column, its number of cells of each sort, and its first cell that is not a number."""

    def __init__(self, columns: Mapping[int, Column], number_format: NumberFormat) -> None:
        self._columns, self._number_format = columns, number_format
        self.counts = np.zeros((len(columns), len(Cell)), np.int64)
        self.first_stray: dict[int, str] = {}
        self._rows = 0

    def add(self, block: Block) -> None:
        positions, height = list(self._columns), len(block.lines)
        cells = block.stack(positions).rechunk()
        # polars casts the ordinary numbers, so that only the other cells meet the patterns, and each of them once.
        is_plain = cells.cast(pl.Float64, strict=False).is_not_nan().fill_null(False)
        is_integer = cells.cast(pl.Int64, strict=False).is_not_null()
        sorts = np.select([is_integer.to_numpy(), is_plain.to_numpy()], [Cell.INTEGER, Cell.NUMBER], Cell.MISSING)
        may_be_code = cells.str.starts_with("0") & (cells.str.len_bytes() > 1) & ~cells.str.starts_with("0.")
        rest = ((~is_plain | may_be_code) & cells.is_not_null()).arg_true().to_numpy()
        if len(rest):
            found = by_distinct(cells.gather(rest), lambda some: pl.Series(sort_cells(some.to_arrow())))
            sorts[rest] = found.to_numpy()
        counts = np.array([np.bincount(column, minlength=len(Cell)) for column in sorts.reshape(-1, height)])
        self.counts += counts

        numeric = [i for i, count in enumerate(counts) if kind_of(count) in ("number", "code")]
        self._number_format.settle(block, {positions[i]: self._columns[positions[i]].name for i in numeric})
        # Of a column's words only the first can be its first stray.
        words = np.flatnonzero(sorts >= Cell.TIME)
        suspects = np.arange(len(cells)) if self._number_format.mark == "," else rest
        first_words = words[np.unique(words // height, return_index=True)[1]]
        suspects = np.union1d(suspects[sorts[suspects] < Cell.TIME], first_words)
        strays = suspects[self._number_format.parse(cells.gather(suspects))[1].to_numpy()]
        for i, first in zip(*np.unique(strays // height, return_index=True), strict=True):
            row, position = strays[first] % height, positions[i]
            place = block.place(row, position, self._columns[position].name)
            message = not_a_number(place, cells[int(strays[first])].strip())
            if self._rows + row == 0:
                message += " If this line is the header, pass --header-line."
            self.first_stray.setdefault(position, message)
        self._rows += height


def infer_kinds(file: str, source: Source, columns: Mapping[int, Column], number_format: NumberFormat) -> list[str]:
    """Set the kind of text columns from all of their cells, and return warnings."""
    if not columns:
        return []
    cells = _CellCounts(columns, number_format)
    for block in source.blocks(list(columns)):
        check_lengths(block, {position: column.name for position, column in columns.items()})
        cells.add(block)
    coded, mixed = [], []
    for (position, column), counts in zip(columns.items(), cells.counts, strict=True):
        kind = kind_of(counts)
        if kind == "time":
            column.kind, column.lenient = "time", True
        elif kind != "number":
            column.kind = "category"
            coded += [column.name] * (kind == "code")
        elif position in cells.first_stray:
            mixed.append(position)
        else:
            column.kind, column.integers = "number", bool(counts[Cell.INTEGER] and not counts[Cell.NUMBER])
    if mixed:
        others = f" The same goes for {listing([columns[p].name for p in mixed[1:]])}." if mixed[1:] else ""
        raise InputError(
            f"{cells.first_stray[mixed[0]]} If the column holds categories, "
            f"pass --categorical {columns[mixed[0]].name!r}.{others}"
        )
    return [f"{file}: numbers with leading zeros are codes, so {listing(coded)} is read as text."] if coded else []


def find_timestamps(source: Source, columns: Mapping[int, Column]) -> None:
    """Let a later batch's number columns be timestamps, as they are when the user kept one in the selection."""
    if not columns:
        return
    for block in islice(source.blocks(list(columns)), 1):
        top = pl.concat([cells.head(100) for cells in block.cells.values()]).str.strip_chars()
        gaps = is_gap(top).to_numpy().reshape(len(columns), -1)
        times = top.str.contains(TIMESTAMP).fill_null(False).to_numpy().reshape(gaps.shape)
        for column, found in zip(columns.values(), (gaps | times).all(axis=1) & ~gaps.all(axis=1), strict=True):
            if found:
                column.kind = "time"


def find_spellings(source: Source, columns: Mapping[int, Column]) -> None:
    """Find category columns that are all booleans or all decimals. Most are ruled out by the first block."""
    if not columns:
        return
    possible = {position: [BOOLEAN, FRACTION] for position in columns}
    for block in source.blocks(list(columns)):
        for position, patterns in list(possible.items()):
            cells = as_text(block.cells[position].unique())
            patterns[:] = [pattern for pattern in patterns if cells.str.contains(pattern).all()]
            if not patterns:
                del possible[position]
        if not possible:
            return
    for position, patterns in possible.items():
        columns[position].spelling = patterns[0]


def find_date_orders(file: str, source: Source, columns: Mapping[int, Column]) -> list[str]:
    """Find whether the day or the month comes first in each column of dates, and return warnings."""
    if not columns:
        return []
    unsettled = dict(columns)
    for block in source.blocks(list(columns)):
        for position, column in list(unsettled.items()):
            cells = as_text(block.cells[position]).drop_nulls()
            column.month_first = cells.str.contains(MONTH_FIRST).any()
            has_order = cells.str.contains(EITHER_FIRST).any() or cells.is_empty()
            if column.month_first or not has_order or cells.str.contains(DAY_FIRST).any():
                del unsettled[position]
        if not unsettled:
            return []
    return [
        f"{file}: the dates in {listing([column.name for column in unsettled.values()])} could have the day or the "
        "month first, and are read with the day first. Write them as 2024-01-31 if that matters."
    ]


def find_exact_types(source: Source, columns: Mapping[int, Column]) -> dict[int, pl.DataType]:
    """Find the text columns that a number type holds without changing a value."""
    if not columns:
        return {}
    integers, floats = set(columns), {p for p, column in columns.items() if column.kind != "category"}
    for block in source.blocks(list(columns)):
        for position in integers | floats:
            cells = as_text(block.cells[position]).drop_nulls()
            if columns[position].kind == "number":
                cells = cells.filter(~is_gap(cells))
            whole = cells.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(cells)
            if not whole.all():
                integers.discard(position)
            short = cells.str.len_bytes() <= 15  # a float keeps that many digits
            if not (whole & short).all():
                kept = short | cells.cast(pl.Float64, strict=False).cast(pl.String).eq_missing(cells)
                if not ((cells.str.contains(FRACTION) & kept) | (whole & short)).all():
                    floats.discard(position)
    return dict.fromkeys(floats, pl.Float64()) | dict.fromkeys(integers, pl.Int64())
