"""Cells as text: one spelling for a category or a label, whichever format stored it."""

from collections.abc import Callable
from decimal import Decimal

import polars as pl

from everselect.knowledge.column_types import BOOLEAN, FRACTION

_LAST_DAY = 9e7
_PER_DAY = {"day": 1, "ms": 864e5, "us": 864e8, "ns": 864e11}


def is_plain(dtype: pl.DataType) -> bool:
    """Tell whether a cell of this type is one number, time or text."""
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Object))


def as_text(cells: pl.Series) -> pl.Series:
    """Spell cells of any type as the selector spells a category. Stray spaces go, and empty cells are null."""
    if cells.dtype.is_decimal():
        digits = cells.cast(pl.String)
        return by_distinct(digits, lambda some: pl.Series([_spell_decimal(x) for x in some], dtype=pl.String))
    if cells.dtype.is_float():
        return by_distinct(
            cells.cast(pl.Float64).fill_nan(None),
            lambda some: pl.Series([str(int(x)) if x.is_integer() else str(x) for x in some], dtype=pl.String),
        )
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype in (pl.Date, pl.Datetime):
        return _spell_times(cells)
    if not is_plain(cells.dtype):
        return pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    texts = cells.cast(pl.String)
    return by_distinct(texts, _tidy) if _is_long(texts) else _tidy(texts)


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
