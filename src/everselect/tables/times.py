"""Dates and times that are stored as text."""

import re
from datetime import UTC, datetime

import polars as pl
from dateutil import parser

from everselect.knowledge.column_types import TIMESTAMP
from everselect.tables.text import by_distinct

MONTH_FIRST = r"^\d\d?[-/.](?:1[3-9]|[23]\d)[-/.]"
DAY_FIRST = r"^(?:1[3-9]|[23]\d)[-/.]\d\d?[-/.]|^\d\d?\.\d\d?\."
EITHER_FIRST = r"^\d\d?[-/]\d\d?[-/]"

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?")
_EPOCH = datetime(1970, 1, 1)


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
