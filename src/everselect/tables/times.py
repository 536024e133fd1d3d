"""Dates and times that are stored as text."""

import polars as pl

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?|{_MONTH} \d\d?, \d{{4}}"
)
_CLOCK = r"(?P<hour>[012]?\d):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))? ?(?P<half>[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
TIMESTAMP = rf"(?i-u)^(?P<date>{_DATE})?(?:(?:^|t|,? +){_CLOCK}{_ZONE})?$"
MONTH_FIRST = r"^\d\d?[-/.](?:1[3-9]|[23]\d)[-/.]"
DAY_FIRST = r"^(?:1[3-9]|[23]\d)[-/.]\d\d?[-/.]|^\d\d?\.\d\d?\."
EITHER_FIRST = r"^\d\d?[-/]\d\d?[-/]"


def parse_times(cells: pl.Series, month_first: bool) -> pl.Series:
    """Read trimmed text as times, in UTC where a zone is given. A time of day alone falls on 1 January 1970."""

    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".", literal=True).cast(pl.Float64)

    date = pl.col("date").str.replace_all("[-/., ]+", "-")
    order = "%m-%d" if month_first else "%d-%m"
    shapes = {r"^\d{4}": ["%Y-%m-%d"], r"\d{4}$": [f"{order}-%Y", "%d-%B-%Y", "%B-%d-%Y"]}
    shapes[r"^\d\d?-.*-\d\d$"] = [f"{order}-%y", "%d-%B-%y"]
    day = pl.coalesce(
        *(
            pl.when(date.str.contains(shape)).then(date.str.to_date(layout, strict=False))
            for shape, layouts in shapes.items()
            for layout in layouts
        ),
        pl.when(date.is_null() & pl.col("hour").is_not_null()).then(pl.date(1970, 1, 1)),
    )
    half = pl.col("half").str.to_lowercase()
    afternoon = (half == "pm").cast(pl.Float64)
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * afternoon)
    offset = 60 * number("zone_hour") + number("zone_minute").fill_null(0)
    zone = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    seconds = 60 * (60 * hour + number("minute") - zone.fill_null(0)) + number("second").fill_null(0)
    since_midnight = pl.duration(microseconds=(seconds.fill_null(0) * 1e6).round().cast(pl.Int64))
    parts = cells.str.extract_groups(TIMESTAMP).struct.unnest()
    return parts.select(day.cast(pl.Datetime("us")) + since_midnight).to_series()
