"""Writing an .xlsx file, in which text stays text and no value changes."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl
import xlsxwriter

from everselect.errors import InputError

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CHARACTERS = 32_767
_EXCEL_DIGITS = 15


class Choices(NamedTuple):
    """The position of a column that a person fills in, and the names that it offers beside typing."""

    column: int
    names: Sequence[str]


class _Unrounded(float):
    """XlsxWriter spells a float with 16 digits, and some need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def _is_too_long(number: int | Decimal) -> bool:
    return abs(number) >= 10**_EXCEL_DIGITS or Decimal(f"{float(number):.{_EXCEL_DIGITS}g}") != number


def _beyond_excel(cells: pl.Series) -> bool:
    """Tell times that Excel would change: it has no zones, nothing before March 1900, and only milliseconds."""
    if cells.dtype not in (pl.Date, pl.Datetime, pl.Time):
        return False
    early = cells.dtype != pl.Time and (cells.dt.year() <= 1900).any()
    fine = cells.dtype != pl.Date and (cells.dt.nanosecond() % 1_000_000 != 0).any()
    return bool(getattr(cells.dtype, "time_zone", None) or early or fine)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for its own markup.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)


@contextmanager
def workbook_writer(file: BinaryIO, name: str, choices: Choices | None) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a call that appends rows without nested cells. The file is written when the block ends."""
    with tempfile.TemporaryDirectory(prefix="everselect-") as scratch:
        path = Path(scratch) / "table.xlsx"
        settings = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(path, settings)
        sheet = book.add_worksheet()
        layouts = {"date": "yyyy-mm-dd", "datetime": "yyyy-mm-dd hh:mm:ss", "time": "hh:mm:ss"}
        styles = {kind: book.add_format({"num_format": layout}) for kind, layout in layouts.items()}
        written, as_typed = 0, book.add_format({"num_format": "@"})
        if choices:  # A format for text keeps an answer such as 1-2 from becoming a date.
            sheet.set_column(choices.column, choices.column, 20, as_typed)
            sheet.freeze_panes(1, 0)

        def refuse(limit: str) -> InputError:
            return InputError(f"{name}: Excel holds at most {limit}. Write a .csv or .parquet file instead.")

        def write_cell(column: int, value: Any) -> None:
            # Each type has its own call, since the general one turns text into formulas and links.
            if isinstance(value, str):
                if len(value) > EXCEL_CHARACTERS:
                    raise refuse(f"{EXCEL_CHARACTERS:,} characters in a cell")
                _write_text(sheet, written, column, value)
            elif isinstance(value, bool):
                sheet.write_boolean(written, column, value)
            elif style := styles.get(type(value).__name__):
                sheet.write_datetime(written, column, value, style)
            elif math.isinf(value) or (not isinstance(value, float) and _is_too_long(value)):
                sheet.write_string(written, column, f"{value:f}" if isinstance(value, Decimal) else str(value))
            elif not math.isnan(value):
                sheet.write_number(written, column, _Unrounded(value))

        def write(frame: pl.DataFrame) -> None:
            nonlocal written
            if max(1, written) + frame.height > EXCEL_ROWS:
                raise refuse(f"{EXCEL_ROWS - 1:,} rows below the header")
            if frame.width > EXCEL_COLUMNS:
                raise refuse(f"{EXCEL_COLUMNS:,} columns")
            columns = (cells.alias("") for cells in frame)
            values = [cells.dt.to_string("iso") if _beyond_excel(cells) else cells for cells in columns]
            for row in chain([] if written else [frame.columns], zip(*values, strict=True)):
                for column, value in enumerate(row):
                    if value is not None:
                        write_cell(column, value)
                    elif choices and column == choices.column:
                        sheet.write_blank(written, column, None, as_typed)
                written += 1

        try:
            yield write
            if choices:  # A list inside the rule could hold neither commas nor more than 255 characters.
                listed = book.add_worksheet("classes")
                listed.hide()
                for row, choice in enumerate(choices.names):
                    _write_text(listed, row, 0, choice, as_typed)
                rule = {"validate": "list", "source": f"=classes!$A$1:$A${len(choices.names)}", "show_error": False}
                sheet.data_validation(1, choices.column, max(1, written - 1), choices.column, rule)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise OSError(str(error)) from None
        finally:
            sheet.row_data_fh.close()
        with path.open("rb") as finished:
            shutil.copyfileobj(finished, file)
