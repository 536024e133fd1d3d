"""What each column holds, and turning a block's cells into that."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from everselect.errors import InputError
from everselect.knowledge.column_types import AMBIGUOUS
from everselect.tables.numbers import Notation, is_gap
from everselect.tables.source import Block
from everselect.tables.text import as_text, respell
from everselect.tables.times import parse_times
from everselect.wording import listing

Kind = Literal["number", "category", "time", "infer"]


@dataclass
class Column:
    """How one column of a file is read. Without a kind, it is passed on as it is stored."""

    name: str
    kind: Kind | None = None
    integers: bool = False  # a number column that Int64 holds exactly
    spelling: str | None = None  # the pattern that every cell of a category column matches
    month_first: bool = False
    lenient: bool = False  # a first table's timestamps, in which a stray word is a missing value


def convert(
    block: Block, columns: Mapping[int, Column], notation: Notation, times: bool = True
) -> dict[int, pl.Series]:
    """Give each column of a block the type of its kind. Without `times`, timestamps are left empty."""
    numbers = read_numbers(block, {p: c.name for p, c in columns.items() if c.kind == "number"}, notation)
    converted = {}
    for position, column in columns.items():
        cells = block.cells[position]
        if column.kind == "number":
            cells = _integers(cells) if column.integers else numbers[position]
        elif column.kind == "category":
            cells = respell(as_text(cells), column.spelling)
        elif column.kind == "time" and not cells.dtype.is_temporal():
            cells = _times(block, position, column) if times else pl.Series(dtype=pl.Datetime).clear(len(cells))
        converted[position] = cells
    return converted


def read_numbers(block: Block, names: Mapping[int, str], notation: Notation) -> dict[int, pl.Series]:
    """Read columns as Float64, and refuse the first cell that is neither a finite number nor a gap."""
    height = len(block.lines)
    typed = {p: block.cells[p].cast(pl.Float64) for p in names if block.cells[p].dtype.is_numeric()}
    spelled = {position: name for position, name in names.items() if position not in typed}
    numbers = {}
    if spelled:
        stored = {p: block.cells[p] for p in spelled}
        text = replace(block, cells={p: c if c.dtype == pl.String else as_text(c) for p, c in stored.items()})
        notation.settle(text, spelled)
        cells = text.stack(list(spelled))
        values, strays = notation.parse(cells)
        if len(strays):
            first = strays[(strays % height).arg_min() or 0]
            place = block.place(first % height, *list(spelled.items())[first // height])
            raise InputError(not_a_number(place, cells[first]))
        numbers = {position: values.slice(i * height, height) for i, position in enumerate(spelled)}
    numbers |= typed
    for position, values in numbers.items():
        if not math.isfinite(values.sum()):  # one quick look clears most columns of both NaN and infinity
            numbers[position] = values.fill_nan(None)
            for row in values.is_infinite().arg_true().head(1):
                raise InputError(
                    f"{block.place(row, position, names[position])}: the value is infinite. "
                    "Put a finite number there, or empty the cell."
                )
    return numbers


def not_a_number(place: str, cell: str) -> str:
    if re.match(AMBIGUOUS, cell.strip()):
        return f"{place}: {cell!r} stands among decimal commas. If its point sets off thousands, pass --decimal ','."
    hint = " If the decimal mark was misjudged, pass --decimal." if re.fullmatch(r"[-+\d\s]*[.,][\d.,]+", cell) else ""
    return f"{place}: {listing([cell])} is not a number. Mend the cell, or empty it to leave the value missing.{hint}"


def _times(block: Block, position: int, column: Column) -> pl.Series:
    cells = as_text(block.cells[position])
    times = parse_times(cells, column.month_first)
    if not column.lenient:
        for row in (times.is_null() & ~is_gap(cells)).arg_true().head(1):
            raise InputError(
                f"{block.place(row, position, column.name)}: {listing([cells[row]])} is not a time. "
                "Write it as 2024-01-31 08:05:00, or empty the cell."
            )
    return times


def _integers(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() if cells.dtype == pl.String else cells).cast(pl.Int64, strict=False)
