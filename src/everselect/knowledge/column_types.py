"""What a column of text holds. Files and frames both ask here, so that a table has one schema in either form."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Literal

import numpy as np

from everselect.geometry.arrays import Integers

MISSING_WORDS = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"]
SPACERS = " '\u00a0\u202f\u2009\u2019"
MINUS = "\u2212"

# The patterns mean the same to Python, polars and Arrow.
BOOLEAN = r"(?i)^(?:true|false)$"
CODE = r"^0[0-9]+$"
FRACTION = r"^-?(?:0|[1-9][0-9]*)\.[0-9]+$"
INFINITE = r"^[+-]?(?i:inf|infinity)$"
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _number(mark: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{SPACERS}][0-9]{{3}})+)"
    return rf"^[+\-{MINUS}]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
# What a person would call a number, whether or not it can be read as one.
NUMBER_LIKE = "|".join([*NUMBER.values(), INFINITE, r"^-?[$€£] ?-?[0-9][0-9.,]*$", r"^-?[0-9][0-9.,]*\s?[%$€£]$"])

# Only the shape of a time. Date libraries also take "May", "3a" and "1.5" for one.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?|{_MONTH} \d\d?, \d{{4}})"
)
_CLOCK = r"[012]?\d:[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?"
TIMESTAMP = rf"(?i)^(?:{_DATE}(?:(?:t|,? +)(?:{_CLOCK}|\d\d|\d{{4}}(?:\d\d)?z?))?|{_CLOCK})$".replace(r"\d", "[0-9]")

TextKind = Literal["number", "category", "code", "time"]


class Cell(IntEnum):
    """The sorts of cell that decide a column's kind."""

    MISSING = 0
    INTEGER = 1
    CODE = 2
    NUMBER = 3
    TIME = 4
    WORD = 5


def sort_cells(texts: Any) -> Integers:
    """Return the `Cell` of each text in a list or an Arrow array."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(texts, list):
        texts = pa.array([text.encode(errors="replace") for text in texts], pa.large_string())
    cells = pc.utf8_trim_whitespace(texts)
    patterns = {
        Cell.MISSING: f"(?i)^(?:{'|'.join(map(re.escape, MISSING_WORDS))})$",
        Cell.CODE: CODE,
        Cell.INTEGER: r"^[+-]?[0-9]{1,18}$",
        Cell.NUMBER: NUMBER_LIKE,
        Cell.TIME: TIMESTAMP,
    }
    found = [np.asarray(pc.match_substring_regex(cells, pattern)) for pattern in patterns.values()]
    return np.select(found, list(patterns), Cell.WORD)


def kind_of(counts: Integers) -> TextKind:
    """Decide by majority, from a column's number of cells of each `Cell`. A code is a category that looks numeric."""
    if 2 * counts[Cell.TIME] > counts.sum() - counts[Cell.MISSING]:
        return "time"
    if counts[Cell.TIME] + counts[Cell.WORD] > counts[Cell.INTEGER] + counts[Cell.CODE] + counts[Cell.NUMBER]:
        return "category"
    return "code" if counts[Cell.CODE] and not counts[Cell.NUMBER] else "number"


def plain_spelling(mark: str) -> dict[str, str]:
    """Return the replacements that leave a number with a decimal point and no thousands marks."""
    return dict.fromkeys(".," + SPACERS, "") | {mark: ".", MINUS: "-"}


def read_numbers(texts: Sequence[str]) -> list[float | None]:
    """Read a frame's texts as numbers, with NaN for a missing value and None for a stray word or an ambiguous mark."""
    cells = [text.strip() for text in texts]
    point, comma = ({cell for cell in cells if re.match(NUMBER[mark], cell)} for mark in ".,")
    either = point & comma
    mark = "," if len(comma) > len(point) else "."
    readable = (comma if mark == "," else point) - {cell for cell in either if mark == "," and "." in cell}
    if not any("." in cell for cell in point) and point == comma:
        readable -= {cell for cell in either if "," in cell}
    spelling = str.maketrans(plain_spelling(mark))

    def read(cell: str) -> float | None:
        if cell in readable or re.match(INFINITE, cell):
            return float(cell.translate(spelling))
        return np.nan if cell.lower() in MISSING_WORDS else None

    return list(map(read, cells))
