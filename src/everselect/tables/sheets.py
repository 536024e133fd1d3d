"""The cells of a workbook's sheets, as text. Only those that hold something take memory."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from itertools import islice
from typing import Any, BinaryIO, Protocol

import fastexcel
import openpyxl
import polars as pl
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from everselect.tables.text import as_text

UNCALCULATED = "a formula without a stored result"


@dataclass
class Cells:
    """A sheet's texts by column and line, both counted from 1."""

    columns: dict[int, dict[int, str]] = field(default_factory=dict)
    errors: list[tuple[int, int, str]] = field(default_factory=list)  # line, column, and what is wrong
    merged: list[tuple[int, int, int]] = field(default_factory=list)  # column, first line and last line
    results: set[object] = field(default_factory=set)  # the first few of formulas


class Book(Protocol):
    names: list[str]

    def is_visible(self, sheet: str) -> bool: ...

    def read(self, sheet: str, decimal: str, n_rows: int | None = None) -> Cells: ...


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """The parser behind openpyxl's sheets, which alone gives results, formulas and merged cells in one sparse pass."""

    def parse_cell(self, element: Any) -> Any:
        return super().parse_cell(element) | {"formula": element.find(FORMULA_TAG) is not None}


class Xlsx:
    def __init__(self, file: BinaryIO) -> None:
        with warnings.catch_warnings(action="ignore"):  # about styles and other parts that are not read
            self._book = openpyxl.load_workbook(file, read_only=True, keep_links=False)
        self.names = [sheet.title for sheet in self._book.worksheets]

    def is_visible(self, sheet: str) -> bool:
        return bool(self._book[sheet].sheet_state == "visible")

    def read(self, sheet: str, decimal: str, n_rows: int | None = None) -> Cells:
        book, stored, cells = self._book, self._book[sheet], Cells()
        with stored._get_source() as source, warnings.catch_warnings(action="ignore"):
            parser = _Parser(
                source, stored._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats
            )
            for cell in (cell for _, row in islice(parser.parse(), n_rows) for cell in row):
                value, line, column = cell["value"], cell["row"], cell["column"]
                if cell["formula"] and len(cells.results) < 3:
                    cells.results.add(value)
                if cell["formula"] and value is None and cell["data_type"] != "str":
                    cells.errors.append((line, column, UNCALCULATED))
                    value = "="
                elif cell["data_type"] == "e" and value == "#N/A":
                    continue
                elif cell["data_type"] == "e":
                    cells.errors.append((line, column, f"the error {value}"))
                if value is not None and (text := _spell(value, decimal)).strip():
                    cells.columns.setdefault(column, {})[line] = text
        if parser.merged_cells:
            cells.merged = [(span.min_col, span.min_row, span.max_row) for span in parser.merged_cells.mergeCell]
        return cells


def _spell(value: Any, decimal: str) -> str:
    if isinstance(value, str):
        return str(unescape(value)).encode(errors="replace").decode() if "_x" in value else value
    if isinstance(value, datetime | time):
        return str(value).removesuffix(" 00:00:00").removesuffix("000")
    number = value.total_seconds() if isinstance(value, timedelta) else value
    # The decimal mark applies to cells typed as text, so true numbers must be spelled to match.
    return (
        str(int(number) if isinstance(number, float) and number.is_integer() else number).lower().replace(".", decimal)
    )


class OtherBook:
    """An .xls, .xlsb or .ods file. fastexcel tells nothing of merged cells or of the kind of an error."""

    def __init__(self, file: BinaryIO) -> None:
        self._book = fastexcel.read_excel(file.read())
        self.names = self._book.sheet_names

    def is_visible(self, sheet: str) -> bool:
        return self._book.load_sheet(sheet, header_row=None, n_rows=1).visible == "visible"

    def read(self, sheet: str, decimal: str, n_rows: int | None = None) -> Cells:
        def load(dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
            return self._book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=n_rows, dtypes=dtype)

        if not (as_strings := load("string")).width:
            return Cells()
        texts, failures = as_strings.to_arrow_with_errors()
        # As text, fastexcel rounds numbers to nine decimals; as floats, it drops words. Each mends the other.
        pairs = zip(pl.DataFrame(texts), load("float").to_polars(), load("boolean").to_polars(), strict=True)
        cells = Cells({column: dict(_mended(*pair, decimal)) for column, pair in enumerate(pairs, 1)})
        for line, column in sorted(error.offset_position for error in failures.errors) if failures else ():
            cells.errors.append((line + 1, column + 1, "an error"))
            cells.columns[column + 1][line + 1] = "#ERROR!"
        cells.columns = {column: texts for column, texts in cells.columns.items() if texts}
        return cells


def _mended(texts: pl.Series, floats: pl.Series, truths: pl.Series, decimal: str) -> Iterator[tuple[int, str]]:
    is_number = truths.is_not_null() & texts.cast(pl.Float64, strict=False).is_not_null()
    texts = as_text(floats).str.replace(".", decimal, literal=True).zip_with(is_number, texts)
    return ((line, text.removesuffix(" 00:00:00")) for line, text in enumerate(texts, 1) if text and text.strip())
