"""Numbers that are stored as text: missing values, decimal marks and thousands."""

from collections.abc import Mapping

import polars as pl

from everselect.errors import InputError
from everselect.knowledge.column_types import AMBIGUOUS, INFINITE, MISSING_WORDS, NUMBER, plain_spelling
from everselect.tables.source import Block
from everselect.tables.text import by_distinct

_LONGEST = 1000  # bytes in which a number may be spelled, with its padding


def is_gap(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(MISSING_WORDS).fill_null(True)


class Notation:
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
            mended = by_distinct(unusual.set(unusual.str.len_bytes() > _LONGEST, None), self._mend)
            values = values.scatter(rest, mended)
            rest = rest.filter(mended.is_null())
        return values.fill_nan(None), rest

    def _mend(self, cells: pl.Series) -> pl.Series:
        return self.plain(cells).cast(pl.Float64).set(is_gap(cells), float("nan"))
