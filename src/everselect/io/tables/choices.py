"""A workbook's column that a person fills in."""

import os
from collections.abc import Sequence

from openpyxl import load_workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from everselect.atomic import replacing
from everselect.errors import InputError


def offer_choices(path: str | os.PathLike[str], column: int, choices: Sequence[str]) -> None:
    """Format a column as text, so that 1-2 does not become a date, and offer a list beside typing."""
    book = load_workbook(path)
    sheet, letter = book.active, get_column_letter(column + 1)
    cells = f"{letter}2:{letter}{max(2, sheet.max_row)}"
    for (cell,) in sheet[cells]:
        cell.number_format = "@"
    sheet.column_dimensions[letter].width, sheet.freeze_panes = 20, "A2"

    # A list inside the rule could hold neither commas nor more than 255 characters.
    listed = book.create_sheet("classes")
    listed.sheet_state = "hidden"
    for row, choice in enumerate((c for c in choices if not ILLEGAL_CHARACTERS_RE.search(c)), 1):
        cell = listed.cell(row, 1, choice)
        cell.data_type, cell.number_format = "s", "@"
    source = f"classes!$A$1:$A${listed.max_row}"
    sheet.add_data_validation(DataValidation("list", source, allowBlank=True, showErrorMessage=False, sqref=cells))
    try:
        with replacing(path) as file:
            book.save(file)
    except OSError as error:
        raise InputError(f"{os.fspath(path)} cannot be written: {error.strerror or error}.") from None
