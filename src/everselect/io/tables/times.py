"""Times that are stored as text. They are read only where they order the rows."""

import re
from datetime import UTC, datetime

import polars as pl
from dateutil import parser

from everselect.errors import InputError
from everselect.io.column_types import TIMESTAMP
from everselect.io.tables.cells import by_distinct

_MONTH_FIRST = r"^\d\d?[-/.](?:1[3-9]|[23]\d)[-/.]"
_DAY_FIRST = r"^(?:1[3-9]|[23]\d)[-/.]\d\d?[-/.]|^\d\d?\.\d\d?\."
_EITHER_FIRST = r"^\d\d?[-/]\d\d?[-/]"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?")


def read_times(texts: pl.Series, place: str) -> pl.Series:
    """Read a whole column, in UTC where a zone is given. What is no time is missing."""
    texts = texts.set(~texts.str.contains(TIMESTAMP).fill_null(False), None)

    def read(month_first: bool) -> pl.Series:
        return by_distinct(texts, lambda some: pl.Series([_parse(t, month_first) for t in some], dtype=pl.Datetime))

    month_first, day_first, either = (texts.str.contains(p).any() for p in (_MONTH_FIRST, _DAY_FIRST, _EITHER_FIRST))
    times = read(month_first)
    if either and not (month_first or day_first) and not times.rank("dense").equals(read(True).rank("dense")):
        raise InputError(
            f"{place}: the dates could have the day or the month first, which changes their order. "
            "Write them as 2024-01-31."
        )
    return times


def _parse(text: str, month_first: bool) -> datetime | None:
    try:
        if _ISO.fullmatch(text):  # dateutil is a hundred times slower.
            time = datetime.fromisoformat(text)
        else:
            time = parser.parse(text, default=datetime(1970, 1, 1), dayfirst=not (month_first or text[:4].isdecimal()))
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None
