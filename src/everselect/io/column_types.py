"""What a column of text holds. Files and frames both ask here, so that a table has one schema in either form.

The texts are Arrow arrays. polars would hang in a process that a user's program has forked.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.wording import listing

MISSING_WORDS = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"]
SPACERS = " '\u00a0\u202f\u2009\u2019"
MINUS = "\u2212"

# The patterns mean the same to Python, polars and Arrow.
MISSING = f"(?i)^(?:{'|'.join(map(re.escape, MISSING_WORDS))})$"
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


def as_arrow(texts: list[str]) -> Any:
    """Python's text may hold half of a character, which Arrow's may not."""
    return pa.array([text.encode(errors="replace") for text in texts], pa.large_string())


def _match(texts: Any, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(texts, pattern), bool)


def sort_cells(texts: Any) -> Integers:
    """Return the `Cell` of each text."""
    cells = pc.utf8_trim_whitespace(texts)
    patterns = {
        Cell.MISSING: MISSING,
        Cell.CODE: r"^0[0-9]+$",
        Cell.INTEGER: r"^[+-]?[0-9]{1,18}$",
        Cell.NUMBER: NUMBER_LIKE,
        Cell.TIME: TIMESTAMP,
    }
    return np.select([_match(cells, pattern) for pattern in patterns.values()], list(patterns), Cell.WORD)


def kind_of(counts: Integers) -> TextKind:
    """Decide by majority, from a column's number of cells of each `Cell`. A code is a category that looks numeric."""
    if 2 * counts[Cell.TIME] > counts.sum() - counts[Cell.MISSING]:
        return "time"
    if counts[Cell.TIME] + counts[Cell.WORD] > counts[Cell.INTEGER] + counts[Cell.CODE] + counts[Cell.NUMBER]:
        return "category"
    return "code" if counts[Cell.CODE] and not counts[Cell.NUMBER] else "number"


def kinds_of_texts(columns: Sequence[tuple[list[str], Integers]]) -> list[TextKind]:
    """Judge columns by their distinct texts, and how often each occurs. Patterns are dear, so all share one call."""
    sorts = sort_cells(as_arrow([text for texts, _ in columns for text in texts]))
    parts = np.split(sorts, np.cumsum([len(texts) for texts, _ in columns])[:-1])
    tallies = (np.bincount(own, counts, len(Cell)) for own, (_, counts) in zip(parts, columns, strict=True))
    return [kind_of(tally.astype(np.int64)) for tally in tallies]


class NumberFormat:
    """How a table writes its numbers. The first texts that show a decimal mark settle it.

    Parameters
    ----------
    mark : {".", ","}, optional
        The mark that the user named.
    semicolons : bool, default=False
        Whether semicolons separate the cells. Only then may ``1.234`` mean 1234 without the user's word.
    """

    def __init__(self, mark: str | None = None, semicolons: bool = False) -> None:
        self.mark = mark
        self._points_may_group = semicolons or mark == ","

    def settle(self, texts: Any) -> None:
        """Take the mark that more of these texts need, unless it is known or none needs one."""
        if self.mark is None:
            cells = pc.utf8_trim_whitespace(texts)
            point, comma = self._fit(cells, "."), self._fit(cells, ",")
            if (point != comma).any():
                self.mark = "," if comma.sum() > point.sum() else "."

    def _fit(self, cells: Any, mark: str) -> Mask:
        fit = _match(cells, f"{NUMBER[mark]}|{INFINITE}")
        if mark == "," and not self._points_may_group:
            fit &= ~_match(cells, AMBIGUOUS.replace("[.,]", "[.]"))
        return fit

    def plain(self, texts: Any) -> Any:
        """Spell numbers with a decimal point and no thousands marks. Other texts, and ambiguous ones, become null."""
        cells = pc.utf8_trim_whitespace(texts)
        fit = self._fit(cells, self.mark) if self.mark else self._fit(cells, ".") & self._fit(cells, ",")
        fit &= bool(self.mark) | ~_match(cells, "[.,]")
        cells = pc.replace_substring_regex(cells, f"[{'.' if self.mark == ',' else ','}{SPACERS}]", "")
        return pc.if_else(fit, pc.replace_substring(pc.replace_substring(cells, ",", "."), MINUS, "-"), None)

    def read(self, texts: Any) -> tuple[Floats, Mask]:
        """Return the numbers with NaN for a missing value, and which texts are neither."""
        self.settle(texts)
        numbers = np.asarray(self.plain(texts).cast(pa.float64()))
        return numbers, np.isnan(numbers) & ~_match(pc.utf8_trim_whitespace(texts), MISSING)

    def fault(self, text: str) -> str:
        """Say why a text was not read as a number."""
        if not re.match(AMBIGUOUS, text):
            return f"{listing([text])} is not a number"
        if self.mark:
            return f"{text!r} stands among decimal commas"
        return f"{text!r} is ambiguous, since its mark may set off decimals or thousands"
