"""One sheet of an Excel workbook, held in memory as text."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from everselect.errors import InputError
from everselect.tables.header import Record, find_layout
from everselect.tables.options import ReadOptions
from everselect.tables.source import Block, rows_per_chunk
from everselect.tables.text import as_text
from everselect.wording import listing


class Worksheet:
    """A sheet whose cells are spelled as in a CSV file, since a column of a sheet has no one type."""

    def __init__(self, path: Path, name: str, options: ReadOptions, known: Collection[str]) -> None:
        self._name = name
        try:
            book = fastexcel.read_excel(path.read_bytes())
            sheet = _choose_sheet(name, book, options.sheet)
            cells = _read_cells(book, sheet, options.decimal)
        except fastexcel.FastExcelError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{name} cannot be read as a workbook ({cause}). Save it again, or pass --format."
            ) from None

        lines = np.arange(1, cells.height + 1)
        if cells.width:
            filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != "")).to_series()
            lines = lines[filled.to_numpy() & (lines >= (options.header_line or 1))]
        records = (Record(line, line, [cell or "" for cell in cells.row(line - 1)]) for line in lines.tolist())
        self.layout = find_layout(name, records, options, known)
        if options.sheet is None and len(book.sheet_names) > 1:
            self.layout.warnings.append(
                f"{name} has the sheets {listing(book.sheet_names)}; {sheet!r} is read. Pass --sheet for another."
            )
        self._lines = lines[lines >= self.layout.first_line]
        self._columns = cells[self._lines - 1].get_columns()
        self.dtypes = cells.dtypes
        self.estimated_rows = len(self._lines)

    def blocks(self, positions: Sequence[int], floats: Collection[int] = ()) -> Iterator[Block]:
        step = rows_per_chunk(len(self._columns))
        for start in range(0, len(self._lines), step):
            cells = {position: self._columns[position].slice(start, step) for position in positions}
            yield Block(cells, self._lines[start : start + step], self._name)


def _choose_sheet(name: str, book: fastexcel.ExcelReader, wanted: str | None) -> str:
    sheets = book.sheet_names
    if wanted is None and len(sheets) == 1:
        return sheets[0]
    if wanted is None:  # a cover sheet with one column of notes gives way to a table
        loaded = (book.load_sheet(sheet, header_row=None, n_rows=1) for sheet in sheets)
        return max(loaded, key=lambda sheet: min(2, sheet.width) * (sheet.visible == "visible")).name
    choices = {str(number): sheet for number, sheet in enumerate(sheets, 1)} | {s.casefold(): s for s in sheets}
    if wanted.casefold() not in choices:
        raise InputError(f"{name} has no sheet {wanted!r}. Pass --sheet with one of {listing(sheets)}.")
    return choices[wanted.casefold()]


def _read_cells(book: fastexcel.ExcelReader, sheet: str, decimal: str | None) -> pl.DataFrame:
    def load(dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)

    as_strings = load("string")
    if not as_strings.width:
        return pl.DataFrame()
    batch, errors = as_strings.to_arrow_with_errors()
    text = pl.concat(pl.DataFrame(batch).get_columns(), rechunk=True)
    height = batch.num_rows

    # As text, fastexcel rounds numbers to nine decimals; as floats, it drops words. Each mends the other.
    exact = pl.concat(load("float").to_polars().get_columns())
    rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    text = text.scatter(rounded.arg_true(), as_text(exact.filter(rounded))) if rounded.any() else text
    if decimal == ",":  # it applies to cells typed as text, so true numbers must be spelled to match
        is_number = pl.concat(load("boolean").to_polars().get_columns()).is_not_null()
        text = text.str.replace(".", ",", literal=True).zip_with(is_number, text)
    if errors is not None:  # failed formulas, which would otherwise pass for gaps
        failed = sorted(error.offset_position[1] * height + error.offset_position[0] for error in errors.errors)
        text = text.scatter(failed, "#ERROR!") if failed else text
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    return pl.DataFrame({str(column): text.slice(column * height, height) for column in range(batch.num_columns)})
