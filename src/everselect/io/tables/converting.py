"""Giving the columns of a block the types of their kinds."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from everselect.errors import InputError
from everselect.geometry.arrays import Integers
from everselect.io.column_types import NumberFormat
from everselect.io.tables.cells import as_text, by_distinct, seconds
from everselect.io.tables.source import Block, Kind, too_long
from everselect.knowledge.limits import MAX_CELL_LENGTH

_SETTLING_CELLS = 10_000


@dataclass
class Column:
    """How one column of a file is read. Without a kind, it is passed on as it is stored."""

    name: str
    kind: Kind | None = None
    forms: Collection[str] = ()  # that all cells of a category have, so that it is spelled as in a typed format
    hint: str = ""  # ends the refusal of a word among its numbers


def convert(block: Block, columns: Mapping[int, Column], number_format: NumberFormat) -> pl.DataFrame:
    """Return numbers as Float64 and categories as String. Times are never selected from, so they are left empty."""
    numbers = read_numbers(block, {p: c for p, c in columns.items() if c.kind == "number"}, number_format)
    converted = {}
    for position, column in columns.items():
        cells = numbers.get(position, block.cells[position])
        if column.kind == "time":
            cells = pl.Series(dtype=pl.Datetime).clear(len(cells))
        elif column.kind == "category":
            cells = as_text(cells)
            for row in (cells.str.len_chars() > MAX_CELL_LENGTH).arg_true().head(1):
                raise too_long(block.place(row, position, column.name), ", or leave the column out with --ignore")
            if "boolean" in column.forms:
                cells = cells.str.to_lowercase()
            elif "decimal" in column.forms:
                cells = cells.str.replace(r"\.0+$", "")
        converted[column.name] = cells
    return pl.DataFrame(converted)


def read_numbers(block: Block, columns: Mapping[int, Column], number_format: NumberFormat) -> dict[int, pl.Series]:
    """Read columns as Float64, and refuse the first cell that is neither a finite number nor a gap."""
    height = len(block.lines)
    stored: dict[pl.DataType, dict[int, pl.Series]] = {}  # Those of one type are read end to end, in one go.
    for position in columns:
        cells = block.cells[position]
        stored.setdefault(cells.dtype, {})[position] = cells

    numbers: dict[int, pl.Series] = {}
    for dtype, alike in stored.items():
        cells = pl.concat(alike.values(), rechunk=False)
        strays: Integers = np.empty(0, np.int64)
        if dtype.is_numeric() or dtype == pl.Duration:
            values = cells.cast(pl.Float64) if dtype.is_numeric() else seconds(cells)
        else:
            cells = cells if dtype == pl.String else as_text(cells)
            values, strays = _parse(cells, number_format)
        if not math.isfinite(values.sum()):  # One quick look clears most blocks of both NaN and infinity.
            strays, values = np.union1d(strays, values.is_infinite().arg_true()), values.fill_nan(None)
        if len(strays):
            first = int(strays[(strays % height).argmin()])
            position = list(alike)[first // height]
            fault = _fault(str(cells[first]).strip(), values[first], number_format, columns[position].hint)
            raise InputError(f"{block.place(first % height, position, columns[position].name)}: {fault}")
        numbers |= {position: values.slice(i * height, height) for i, position in enumerate(alike)}
    return numbers


def _parse(texts: pl.Series, number_format: NumberFormat) -> tuple[pl.Series, Integers]:
    """Return the numbers, and where there are strays. polars casts the ordinary ones, and leaves few for patterns."""
    if number_format.mark is None:
        marked = texts.filter(texts.str.contains_any([".", ","]))
        for start in range(0, len(marked), _SETTLING_CELLS):
            number_format.settle(marked.slice(start, _SETTLING_CELLS).to_arrow())
            if number_format.mark:
                break
    # A point must fail the cast unless it is known to be the decimal mark.
    swapped = {".": "!", ",": "." if number_format.mark else "!"}
    ordinary = texts if number_format.mark == "." else texts.str.replace_many(swapped)
    values = ordinary.cast(pl.Float64, strict=False).rechunk()
    rest = (values.is_null() & texts.is_not_null()).arg_true()

    def read(unusual: pl.Series) -> pl.Series:
        numbers, is_stray = number_format.read(unusual.to_arrow())
        return pl.Series(numbers).set(pl.Series(is_stray), None)

    if not len(rest):
        return values, np.empty(0, np.int64)
    mended = by_distinct(texts.gather(rest), read)
    return values.scatter(rest, mended), rest.filter(mended.is_null()).to_numpy().astype(np.int64)


def plain_numbers(texts: pl.Series, number_format: NumberFormat) -> pl.Series:
    """Spell numbers with their own digits, a decimal point and no thousands marks, and gaps as null."""
    ordinary = r"^-?[0-9]+(?:\.[0-9]+)?$" if number_format.mark == "." else "^-?[0-9]+$"
    unusual = (~texts.str.contains(ordinary)).arg_true()
    return texts.clone().scatter(unusual, pl.Series(number_format.plain(texts.gather(unusual).to_arrow())))


def _fault(text: str, value: float | None, number_format: NumberFormat, hint: str) -> str:
    if value is not None:
        return "the value is infinite. Put a finite number there, or empty the cell."
    if re.fullmatch(r"[-+\d\s]*[.,][\d.,]+", text):
        return f"{number_format.fault(text)}. Name the decimal mark with --decimal '.' or --decimal ','.{hint}"
    return f"{number_format.fault(text)}. Mend the cell, or empty it to leave the value missing.{hint}"
