"""One sheet of a workbook, held in memory as text."""

import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from openpyxl.utils import get_column_letter

from everselect.errors import InputError
from everselect.knowledge.limits import MAX_UNPACKED_BYTES
from everselect.tables.header import Record, count_expected, find_layout
from everselect.tables.options import ReadOptions
from everselect.tables.sheets import UNCALCULATED, Book, Cells, OtherBook, Xlsx
from everselect.tables.source import Block, Expected, Layout, rows_per_chunk
from everselect.wording import listing

_PREVIEW_ROWS = 30
_FREE_AREA = 1_000_000  # cells, past which a sheet must fill one in _SPARSEST
_SPARSEST = 100
_RECALCULATE = "Open the workbook in a spreadsheet, let it recalculate and save it."


class Worksheet:
    """A sheet whose cells are spelled as in a CSV file, since a column of a sheet has no one type."""

    def __init__(self, path: Path, name: str, options: ReadOptions, expected: Expected) -> None:
        self._name, self._options, self._expected = name, options, expected
        try:
            with path.open("rb") as file:
                book = _open_book(name, file)
                self._sheet = self._choose_sheet(book)
                cells = book.read(self._sheet, options.decimal or ".")
        except (InputError, MemoryError):
            raise
        except Exception as error:  # zipfile, the XML parser and openpyxl have a dozen exception types for bad bytes.
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{name} cannot be read as a workbook ({cause}). Save it again, or pass --format."
            ) from None

        self._left = min(cells.columns, default=1)
        self.layout, lines = self._find_layout(cells)
        if options.sheet is None and any(book.is_visible(other) for other in book.names if other != self._sheet):
            self.layout.warnings.append(
                f"{name} has the sheets {listing(book.names)}; {self._sheet!r} is read. Pass --sheet for another."
            )
        if cells.results == {0}:
            self.layout.warnings.append(
                f"{name}: every formula has the result 0, as some programs leave it. {_RECALCULATE}"
            )
        for line, column, what in cells.errors:
            if line >= self.layout.first_line:
                remedy = _RECALCULATE if what == UNCALCULATED else "Mend the cell, or empty it."
                fault = f", line {line}: {self._address(line, column - self._left)} holds {what}. {remedy}"
                self.layout.faults.setdefault(column - self._left, fault)
        for column, first, last in cells.merged:  # Each row that a merged cell spans has its value.
            if first >= self.layout.first_line and first in (texts := cells.columns.get(column, {})):
                texts |= dict.fromkeys(lines[bisect_left(lines, first) : bisect_right(lines, last)], texts[first])

        self._lines = np.array(lines, np.int64)
        self._empty = pl.Series(dtype=pl.String).clear(len(lines))
        self._columns = {
            column - self._left: pl.Series([texts.get(line) for line in lines], dtype=pl.String)
            for column, texts in cells.columns.items()
        }
        self.dtypes: list[pl.DataType] = [pl.String()] * len(self.layout.names)
        self.estimated_rows = len(lines)
        self._size = sum(sum(map(len, texts.values())) for texts in cells.columns.values())

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        step = rows_per_chunk(len(self._columns), self._size / max(1, len(self._lines)))
        for start in range(0, len(self._lines), step):
            cells = {position: self._columns.get(position, self._empty).slice(start, step) for position in positions}
            yield Block(cells, self._lines[start : start + step], self._name, address=self._address)

    def _address(self, line: int, position: int) -> str:
        return f"cell {get_column_letter(self._left + position)}{line} of the sheet {self._sheet!r}"

    def _find_layout(self, cells: Cells) -> tuple[Layout, list[int]]:
        """Return the layout, and the lines of the table's rows."""
        lines = sorted(
            line for line in set().union(*cells.columns.values()) if line >= (self._options.header_line or 1)
        )
        span = range(min(cells.columns, default=1), max(cells.columns, default=0) + 1)
        area = (lines[-1] - lines[0] + 1) * len(span) if lines else 0
        if area > max(_FREE_AREA, _SPARSEST * sum(map(len, cells.columns.values()))):
            line, column = max(((max(texts), c) for c, texts in cells.columns.items()), key=lambda at: at[0] * at[1])
            raise InputError(
                f"{self._name}: cell {get_column_letter(column)}{line} of the sheet {self._sheet!r} has a value, "
                "but lies far outside the table. Delete it."
            )
        columns = [cells.columns.get(column, {}) for column in span]
        records = (Record(line, line, [texts.get(line, "") for texts in columns]) for line in lines)
        layout = find_layout(self._name, records, self._options, self._expected)
        return layout, lines[bisect_left(lines, layout.first_line) :]

    def _choose_sheet(self, book: Book) -> str:
        """Return the sheet that the user named, or else the first visible one with a table and the expected names."""

        def merit(sheet: str) -> tuple[bool, int, int]:
            self._sheet, cells = sheet, book.read(sheet, ".", _PREVIEW_ROWS)
            try:
                names = self._find_layout(cells)[0].names
            except InputError:
                names = []
            visible = book.is_visible(sheet) and bool(cells.columns)
            return visible, min(2, count_expected(names, self._expected)), min(2, len(cells.columns))

        wanted = self._options.sheet
        if wanted is None:
            return book.names[0] if len(book.names) == 1 else max(book.names, key=merit)
        choices = {str(n): sheet for n, sheet in enumerate(book.names, 1)} | {s.casefold(): s for s in book.names}
        if wanted.casefold() not in choices:
            raise InputError(f"{self._name} has no sheet {wanted!r}. Pass --sheet with one of {listing(book.names)}.")
        return choices[wanted.casefold()]


def _open_book(name: str, file: BinaryIO) -> Book:
    parts = zipfile.ZipFile(file).infolist() if file.read(2) == b"PK" else []
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB, which is the limit. Export a CSV file."
        )
    file.seek(0)
    return Xlsx(file) if any(part.filename.endswith("workbook.xml") for part in parts) else OtherBook(file)
