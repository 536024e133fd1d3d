"""Passes over a file that decide how its text columns are read."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.tables.columns import Column, not_a_number
from everselect.tables.numbers import NUMBER_LIKE, Notation, is_gap
from everselect.tables.source import Block, Source
from everselect.tables.text import BOOLEAN, CODE, FRACTION, as_text
from everselect.tables.times import DAY_FIRST, EITHER_FIRST, MONTH_FIRST, TIMESTAMP
from everselect.wording import listing


class _Census:
    """Counts of each sort of cell in text columns."""

    def __init__(self, columns: Mapping[int, Column], notation: Notation) -> None:
        self._columns, self._notation = columns, notation
        self.counts = np.zeros(
            len(columns), [(sort, np.int64) for sort in ("numbers", "integers", "codes", "words", "times")]
        )
        self.first_stray: dict[int, str] = {}
        self._rows = 0

    def add(self, block: Block) -> None:
        positions, height = list(self._columns), len(block.lines)
        cells = block.stack(positions).str.strip_chars().rechunk()
        is_number = cells.cast(pl.Float64, strict=False).is_not_nan().fill_null(False).to_numpy(writable=True)
        rest = np.flatnonzero(~is_number & cells.is_not_null().to_numpy())
        rest = rest[~is_gap(cells.gather(rest)).to_numpy()]
        is_number[rest] = cells.gather(rest).str.contains(NUMBER_LIKE).to_numpy()
        words = rest[~is_number[rest]]
        integers = cells.cast(pl.Int64, strict=False).is_not_null().to_numpy()
        codes = np.flatnonzero(cells.str.starts_with("0").fill_null(False).to_numpy() & integers)

        def tally(indices: NDArray[Any]) -> NDArray[np.intp]:
            return np.bincount(indices // height, minlength=len(positions))

        numbers = is_number.reshape(-1, height).sum(axis=1)
        self.counts["numbers"] += numbers
        self.counts["integers"] += integers.reshape(-1, height).sum(axis=1)
        self.counts["codes"] += tally(codes[cells.gather(codes).str.contains(CODE).to_numpy()])
        self.counts["words"] += tally(words)
        self.counts["times"] += tally(words[cells.gather(words).str.contains(TIMESTAMP).to_numpy()])

        numeric = np.flatnonzero(numbers >= np.maximum(1, tally(words)))
        self._notation.settle(block, {positions[i]: self._columns[positions[i]].name for i in numeric})
        suspects = np.arange(len(cells)) if self._notation.mark == "," else rest
        strays = suspects[self._notation.parse(cells.gather(suspects))[1].to_numpy()]
        for i, first in zip(*np.unique(strays // height, return_index=True), strict=True):
            row = strays[first] % height
            message = not_a_number(block.place(row, self._columns[positions[i]].name), cells[int(strays[first])])
            if self._rows + row == 0:
                message += " If this line is the header, pass --header-line."
            self.first_stray.setdefault(positions[i], message)
        self._rows += height


def infer_kinds(file: str, source: Source, columns: Mapping[int, Column], notation: Notation) -> list[str]:
    """Set the kind of text columns from all of their cells, and return warnings."""
    if not columns:
        return []
    census = _Census(columns, notation)
    for block in source.blocks(list(columns)):
        census.add(block)
    coded, mixed = [], []
    for (position, column), count in zip(columns.items(), census.counts, strict=True):
        whole = bool(count["integers"] == count["numbers"] > 0)
        if 2 * count["times"] > count["numbers"] + count["words"]:
            column.kind, column.lenient = "time", True
        elif count["words"] > count["numbers"]:
            column.kind = "category"
        elif count["codes"] and whole:
            column.kind = "category"
            coded.append(column.name)
        elif position in census.first_stray:
            mixed.append(position)
        else:
            column.kind, column.integers = "number", whole
    if mixed:
        others = f" The same goes for {listing([columns[p].name for p in mixed[1:]])}." if mixed[1:] else ""
        raise InputError(
            f"{census.first_stray[mixed[0]]} If the column holds categories, "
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
                if not (cells.str.contains(FRACTION) | (whole & short)).all():
                    floats.discard(position)
    return dict.fromkeys(floats, pl.Float64()) | dict.fromkeys(integers, pl.Int64())
