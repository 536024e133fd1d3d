"""Turning a column's cells into categories, numbers or times, the same way whichever format stored them."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

import polars as pl
from dateutil import parser

from everselect.errors import InputError
from everselect.io.tables.source import Block
from everselect.knowledge.column_types import (
    AMBIGUOUS,
    BOOLEAN,
    FRACTION,
    INFINITE,
    MISSING_WORDS,
    NUMBER,
    TIMESTAMP,
    plain_spelling,
)
from everselect.wording import listing

_LAST_DAY = 9e7
_PER_DAY = {"day": 1, "ms": 864e5, "us": 864e8, "ns": 864e11}
_LONGEST = 1000  # bytes in which a number may be spelled, with its padding
MONTH_FIRST = r"^\d\d?[-/.](?:1[3-9]|[23]\d)[-/.]"
DAY_FIRST = r"^(?:1[3-9]|[23]\d)[-/.]\d\d?[-/.]|^\d\d?\.\d\d?\."
EITHER_FIRST = r"^\d\d?[-/]\d\d?[-/]"

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?")
_EPOCH = datetime(1970, 1, 1)
Kind = Literal["number", "category", "time", "infer"]


def is_plain(dtype: pl.DataType) -> bool:
    """Tell whether a cell of this type is one number, time or text."""
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Object))


def as_text(cells: pl.Series, decimal: str = ".") -> pl.Series:
    """Spell cells of any type as the selector spells a category. Stray spaces go, and empty cells are null."""
    if decimal != "." and (cells.dtype.is_numeric() or cells.dtype == pl.Duration):
        return as_text(cells).str.replace(".", decimal, literal=True)
    if cells.dtype.is_decimal():
        digits = cells.cast(pl.String)
        return by_distinct(digits, lambda some: pl.Series([_spell_decimal(x) for x in some], dtype=pl.String))
    if cells.dtype.is_float():
        return by_distinct(
            cells.cast(pl.Float64).fill_nan(None),
            lambda some: pl.Series([str(int(x)) if x.is_integer() else str(x) for x in some], dtype=pl.String),
        )
    if cells.dtype == pl.Duration:
        return as_text(seconds(cells))
    if cells.dtype == pl.Binary:
        return pl.Series([(cell and cell.decode(errors="backslashreplace")) or None for cell in cells], dtype=pl.String)
    if cells.dtype in (pl.Date, pl.Datetime):
        return _spell_times(cells)
    if not is_plain(cells.dtype):
        return pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    texts = cells.cast(pl.String)
    return by_distinct(texts, _tidy) if _is_long(texts) else _tidy(texts)


def seconds(durations: pl.Series) -> pl.Series:
    per_second = _PER_DAY[getattr(durations.dtype, "time_unit", "")] / 86_400
    return pl.Series(durations.to_physical().to_numpy() / per_second, nan_to_null=True)


def _spell_times(cells: pl.Series) -> pl.Series:
    """polars panics over a time beyond its calendar, such as a database's infinity. That is spelled as its number."""
    counts, unit = cells.to_physical(), getattr(cells.dtype, "time_unit", "day")
    known = counts.cast(pl.Float64).abs() < _LAST_DAY * _PER_DAY[unit]
    times = counts.set(~known.fill_null(False), None).cast(cells.dtype)
    spelled = times.dt.to_string("%F" if unit == "day" else "%F %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return spelled.zip_with(known, counts.cast(pl.String))


def _is_long(texts: pl.Series) -> bool:
    """Whether finding the repeated cells is cheap beside any other work on them."""
    return bool(texts.str.len_bytes().sum() > 200 * len(texts))


def _tidy(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars().str.normalize("NFC").replace("", None)


def by_distinct(cells: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Convert each distinct cell once."""
    distinct = cells.drop_nulls().unique()
    converted = convert(distinct)
    return cells.replace_strict(distinct, converted, default=None, return_dtype=converted.dtype).cast(converted.dtype)


def _spell_decimal(digits: str) -> str:
    """Spell it as its float, unless that would lose a digit."""
    number = Decimal(digits)
    if number == int(number):
        return str(int(number))
    return str(float(number)) if Decimal(str(float(number))) == number else digits.rstrip("0")


def respell(cells: pl.Series, pattern: str | None) -> pl.Series:
    """Spell a column in which every cell matches `pattern` as its typed twin in another format is spelled."""
    if pattern == BOOLEAN:
        return cells.str.to_lowercase()
    return cells.str.replace(r"\.0+$", "") if pattern == FRACTION else cells


def is_gap(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(MISSING_WORDS).fill_null(True)


class NumberFormat:
    """How one file writes its numbers. The first block that shows a decimal mark settles it.

    Parameters
    ----------
    mark : {".", ","} or None
        The mark that the user named.
    semicolons : bool
        Whether semicolons separate the cells. Only then may ``1.234`` mean 1234 without the user's word.
    """

    def __init__(self, mark: str | None, semicolons: bool) -> None:
        self.mark = mark
        self._points_may_group = semicolons or mark == ","

    def settle(self, block: Block, columns: Mapping[int, str]) -> None:
        """Take the decimal mark from text columns of numbers, or refuse a block that could have either."""
        if self.mark is not None or not columns:
            return
        cells = block.stack(list(columns))
        marked = cells.str.contains_any([".", ","]).arg_true()
        cells = cells.gather(marked).str.strip_chars()
        point, comma = (cells.str.contains(NUMBER[mark]) for mark in ".,")
        if not self._points_may_group:
            comma &= ~(point & cells.str.contains(".", literal=True))
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if points or commas:
            self.mark = "," if commas > points else "."
        elif (point & comma).any():
            first = (point & comma).arg_true()[0]
            column, row = divmod(marked[first], len(block.lines))
            raise InputError(
                f"{block.place(row, *list(columns.items())[column])}: {cells[first]!r} is ambiguous, since its mark "
                "may set off decimals or thousands. Name the decimal mark with --decimal '.' or --decimal ','."
            )

    def plain(self, cells: pl.Series) -> pl.Series:
        """Spell numbers with a decimal point and no thousands marks, and other cells as null."""
        mark = self.mark or "."
        cells = cells.str.strip_chars()
        valid = cells.str.contains(NUMBER[mark]) | cells.str.contains(INFINITE)
        if mark == "," and not self._points_may_group:
            valid &= ~(cells.str.contains(AMBIGUOUS) & cells.str.contains(".", literal=True))
        spelling = plain_spelling(mark)
        return cells.str.replace_many(list(spelling), list(spelling.values())).set(~valid.fill_null(False), None)

    def parse(self, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return the cells as floats with null for a missing value, and the indices of those that are neither."""
        # Polars casts the ordinary cells; only the rest meet a regular expression.
        ordinary = cells.str.replace_many([",", "."], [".", "!"]) if self.mark == "," else cells
        values = ordinary.cast(pl.Float64, strict=False).rechunk()
        rest = (values.is_null() & cells.is_not_null()).arg_true()
        if len(rest):
            unusual = cells.gather(rest)
            mended = by_distinct(unusual.set(unusual.str.len_bytes() > _LONGEST, None), self._parse_unusual)
            values = values.scatter(rest, mended)
            rest = rest.filter(mended.is_null())
        return values.fill_nan(None), rest

    def _parse_unusual(self, cells: pl.Series) -> pl.Series:
        return self.plain(cells).cast(pl.Float64).set(is_gap(cells), float("nan"))


def parse_times(cells: pl.Series, month_first: bool) -> pl.Series:
    """Read trimmed text as times, in UTC where a zone is given. A time of day alone falls on 1 January 1970."""

    def parse(text: str) -> datetime | None:
        day_first = not month_first and not text[:4].isdecimal()
        try:
            time = (
                datetime.fromisoformat(text)
                if _ISO.fullmatch(text)
                else parser.parse(text, default=_EPOCH, dayfirst=day_first)
            )
            return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
        except (ValueError, OverflowError):
            return None

    shaped = cells.set(~cells.str.contains(TIMESTAMP).fill_null(False), None)
    return by_distinct(shaped, lambda some: pl.Series([parse(text) for text in some], dtype=pl.Datetime("us")))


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
    block: Block, columns: Mapping[int, Column], number_format: NumberFormat, times: bool = True
) -> dict[int, pl.Series]:
    """Give each column of a block the type of its kind. Without `times`, timestamps are left empty."""
    numbers = read_numbers(block, {p: c.name for p, c in columns.items() if c.kind == "number"}, number_format)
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


def read_numbers(block: Block, names: Mapping[int, str], number_format: NumberFormat) -> dict[int, pl.Series]:
    """Read columns as Float64, and refuse the first cell that is neither a finite number nor a gap."""
    height = len(block.lines)
    typed = {p: block.cells[p].cast(pl.Float64) for p in names if block.cells[p].dtype.is_numeric()}
    spelled = {position: name for position, name in names.items() if position not in typed}
    numbers = {}
    if spelled:
        stored = {p: block.cells[p] for p in spelled}
        text = replace(block, cells={p: c if c.dtype == pl.String else as_text(c) for p, c in stored.items()})
        number_format.settle(text, spelled)
        cells = text.stack(list(spelled))
        values, strays = number_format.parse(cells)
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
