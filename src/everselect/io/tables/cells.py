"""Cells as text, spelled the same way whichever format stored them."""

from collections.abc import Callable
from datetime import datetime, time, timedelta
from decimal import Decimal

import polars as pl

_LAST_DAY = 9e7
_PER_DAY = {"day": 1, "ms": 864e5, "us": 864e8, "ns": 864e11}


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
    is_long = texts.str.len_bytes().sum() > 200 * len(texts)  # Then finding the repeated cells costs least.
    return by_distinct(texts, _tidy) if is_long else _tidy(texts)


def spell(value: object, decimal: str) -> str:
    """Spell one value of a mixed column as a column of its own type would be, and with the text's decimal mark."""
    if isinstance(value, datetime | time):
        return str(value).removesuffix(" 00:00:00").removesuffix("000")
    value = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(value, bool | float | Decimal):
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        return str(whole).lower().replace(".", decimal)
    return str(value).encode(errors="replace").decode()  # JSON can spell half of a character.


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
