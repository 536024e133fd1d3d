"""One sheet of an .xlsx, .xls, .xlsb or .ods file, as text."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from everselect.errors import InputError
from everselect.io.tables.cells import spell
from everselect.io.tables.header import Record, find_layout
from everselect.io.tables.source import Block, Request, rows_per_chunk
from everselect.knowledge.limits import MAX_UNPACKED_BYTES
from everselect.wording import listing

_FREE_AREA = 1_000_000  # cells, past which a sheet must fill one in _MAX_AREA_PER_VALUE
_MAX_AREA_PER_VALUE = 100
_UNCALCULATED = "a formula without a stored result. Open the workbook in a spreadsheet, let it recalculate and save it."
_FORMULA = re.compile(rb"<c ([^>]*)>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(<is>|<v[^>/]*>[^<]+)?")


def read_workbook(path: Path, name: str, request: Request) -> "Worksheet":
    """Read the sheet that the user named, or else the first visible one with a table and the expected names."""

    def unreadable(error: Exception) -> InputError:
        if isinstance(error, PasswordError):
            return InputError(f"{name} is protected by a password. Save a copy without one, or export a CSV file.")
        cause = str(error).partition("\n")[0]
        return _Unreadable(f"{name} cannot be read as a workbook ({cause}). Save it again, or pass --format.")

    def read(sheet: str) -> Worksheet | InputError:
        try:
            return Worksheet(book, sheet, request)
        except (InputError, CalamineError) as error:
            return error if isinstance(error, InputError) else unreadable(error)

    def merit(sheet: Worksheet | InputError) -> tuple[int, int]:
        if isinstance(sheet, InputError):  # A table with a fault is a likelier choice than a cover sheet.
            return 0, 2 * isinstance(sheet, _Unreadable)
        return min(2, request.count_expected(sheet.layout.names)), min(2, len(sheet.layout.names))

    try:
        book = _Book(name, path)
        sheet = max(map(read, book.candidates(request.sheet)), key=merit)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, the XML parser and calamine have a dozen exception types for bad bytes.
        raise unreadable(error) from None
    if isinstance(sheet, InputError):
        raise sheet
    if request.sheet is None and len(book.candidates(None)) > 1:
        sheet.layout.warnings.append(
            f"{name} has the sheets {listing(book.sheets)}; {sheet.title!r} is read. Pass --sheet for another."
        )
    return sheet


class _Unreadable(InputError):
    """A sheet that could not be loaded, so it may or may not hold the table."""


class _Book:
    """A workbook's values, and what only the XML of an .xlsx file shows."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self._path = name, path
        self._parts: dict[str, str] = {}  # of an .xlsx file, by sheet
        self._awaits_calculation, self.lists_merges = False, True
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                if sum(part.file_size for part in packed.infolist()) > MAX_UNPACKED_BYTES:
                    limit = f"{MAX_UNPACKED_BYTES >> 30} GB"
                    raise InputError(f"{name} unpacks to more than {limit}, which is the limit. Export a CSV file.")
                self.lists_merges = "content.xml" not in packed.namelist()  # calamine refuses to for an .ods file.
                self._find_parts(packed)
        try:
            with path.open("rb") as file:  # By its bytes, since a name may mislead.
                self.values = CalamineWorkbook.from_filelike(file)
        except CalamineError:  # Only given a name does calamine say why, as that there is a password.
            self.values = CalamineWorkbook.from_path(path)
        sheets = [sheet for sheet in self.values.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.sheets = {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in sheets}

    def candidates(self, wanted: str | None) -> list[str]:
        if wanted is None:
            return [sheet for sheet, visible in self.sheets.items() if visible] or list(self.sheets)
        choices = {str(n): sheet for n, sheet in enumerate(self.sheets, 1)} | {s.casefold(): s for s in self.sheets}
        if wanted.casefold() not in choices:
            raise InputError(f"{self.name} has no sheet {wanted!r}. Pass --sheet with one of {listing(self.sheets)}.")
        return [choices[wanted.casefold()]]

    def _find_parts(self, packed: zipfile.ZipFile) -> None:
        parts = {name.lower().replace("\\", "/"): name for name in packed.namelist()}
        if "xl/workbook.xml" not in parts:
            return
        book = ElementTree.fromstring(packed.read(parts["xl/workbook.xml"]))
        links = ElementTree.fromstring(packed.read(parts["xl/_rels/workbook.xml.rels"]))
        targets = {link.get("Id"): f"xl/{link.get('Target', '').lower().removeprefix('/xl/')}" for link in links}
        self._awaits_calculation = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            for key, link in sheet.items():
                if key.endswith("}id") and targets.get(link) in parts:
                    self._parts[sheet.attrib["name"]] = parts[targets[link]]

    def uncalculated(self, sheet: str) -> list[tuple[int, int]]:
        """Return the row and column of each formula without a result, which calamine gives as an empty cell."""
        if sheet not in self._parts:
            return []
        with zipfile.ZipFile(self._path) as packed:
            xml = packed.read(self._parts[sheet])
        if prefix := re.search(rb"<(\w+:)sheetData", xml[: 1 << 20]):
            xml = xml.replace(b"<" + prefix[1], b"<").replace(b"</" + prefix[1], b"</")
        self._check_area(sheet, xml)
        formulas = _FORMULA.findall(xml) if re.search(rb"<f[ >/]", xml) else []
        # A program that cannot calculate may store 0 for every result, and leave the work to the spreadsheet.
        placeholders = self._awaits_calculation and all(result in (b"<v>0", b"<v>0.0") for _, result in formulas)
        tags = [tag for tag, result in formulas if placeholders or not (result or b't="str"' in tag)]
        addresses = re.findall(r'\br="(\w+)"', b" ".join(tags).decode())
        if len(addresses) < len(tags):
            raise _Unreadable(f"{self.name}: a cell of the sheet {sheet!r} holds {_UNCALCULATED}")
        return list(map(xl_cell_to_rowcol, addresses))

    def _check_area(self, sheet: str, xml: bytes) -> None:
        """calamine takes memory for all the area between the outermost values, and aborts if there is too little."""
        limit = max(_FREE_AREA, _MAX_AREA_PER_VALUE * xml.count(b"</c>"))
        if declared := re.search(rb'<dimension ref="\w+:(\w+)"', xml[: 1 << 20]):
            row, column = xl_cell_to_rowcol(declared[1].decode())
            if (row + 1) * (column + 1) <= limit:
                return
        filled = re.findall(rb'<c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</c>)', xml)
        columns = {letters: xl_cell_to_rowcol(f"{letters.decode()}1")[1] for letters in {cell[0] for cell in filled}}
        places = np.array([(int(line) - 1, columns[letters]) for letters, line in filled])
        if filled and np.prod(np.ptp(places, axis=0) + 1) > limit:
            cell = b"".join(filled[np.prod(places + 1, axis=1).argmax()]).decode()
            raise _Unreadable(
                f"{self.name}: cell {cell} of the sheet {sheet!r} has a value, "
                "but lies far outside the table. Delete it."
            )


class Worksheet:
    """A sheet whose cells are spelled as in a CSV file, since a column of a sheet has no one type."""

    def __init__(self, book: _Book, title: str, request: Request) -> None:
        self._name, self.title = book.name, title
        faults = dict.fromkeys(book.uncalculated(title), _UNCALCULATED)
        sheet = book.values.get_sheet_by_name(title, load_merged_cells=book.lists_merges)
        top, left = np.min([*faults, *filter(None, [sheet.start])] or [(0, 0)], axis=0).tolist()
        bottom, right = np.max([*faults, sheet.end or (0, 0)], axis=0).tolist()
        grid = np.full((bottom + 1 - top, right + 1 - left), "", object)
        if sheet.start:
            row, column = sheet.start[0] - top, sheet.start[1] - left
            grid[row : row + sheet.height, column : column + sheet.width] = sheet.to_python(preserve_errors=True)
        for row, column in np.argwhere(np.frompyfunc(type, 1, 1)(grid) == CellError).tolist():
            error, grid[row, column] = grid[row, column].value, ""
            if error != "#N/A":
                faults[top + row, left + column] = f"the error {error}. Mend the cell, or empty it."
        for row, column in faults:
            grid[row - top, column - left] = "#ERROR!"
        columns = [_as_texts(cells.tolist(), request.decimal or ".") for cells in grid.T]
        used = [i for i, cells in enumerate(columns) if cells.is_not_null().any()] or [0]
        self._left = left + used[0]
        frame = pl.DataFrame({str(p): cells for p, cells in enumerate(columns[used[0] : used[-1] + 1])})
        frame = frame.with_row_index("line", top + 1).filter(
            pl.any_horizontal(pl.exclude("line").is_not_null()), pl.col("line") >= (request.header_line or 1)
        )

        records = (Record(line, line, [cell or "" for cell in cells]) for line, *cells in frame.iter_rows())
        self.layout = find_layout(self._name, records, request)
        frame = frame.filter(pl.col("line") >= self.layout.first_line)
        self._lines, self._columns = frame["line"].to_numpy().astype(np.int64), frame.drop("line").get_columns()
        for (row, column), what in sorted(faults.items()):
            if row + 1 >= self.layout.first_line:
                fault = f", line {row + 1}: {self._address(row + 1, column - self._left)} holds {what}"
                self.layout.faults.setdefault(column - self._left, fault)
        merges = sheet.merged_cell_ranges if book.lists_merges else []
        for (first, column), (last, _) in merges:  # Each row that one spans has its value.
            start, stop = np.searchsorted(self._lines, [first + 1, last + 2]).tolist()
            if stop - start > 1 and self._lines[start] == first + 1 and 0 <= column - self._left < len(self._columns):
                cells = self._columns[column - self._left]
                cells.scatter(range(start, stop), cells[start])
        self.dtypes: list[pl.DataType] = [pl.String()] * len(self._columns)
        self.estimated_rows = len(self._lines)

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        size = sum(int(cells.str.len_bytes().sum()) for cells in self._columns)
        step = rows_per_chunk(len(self._columns), size / max(1, len(self._lines)))
        for start in range(0, len(self._lines), step):
            cells = {position: self._columns[position].slice(start, step) for position in positions}
            yield Block(cells, self._lines[start : start + step], self._name, address=self._address)

    def _address(self, line: int, position: int) -> str:
        return f"cell {xl_rowcol_to_cell(line - 1, self._left + position)} of the sheet {self.title!r}"


def _as_texts(cells: list[Any], decimal: str) -> pl.Series:
    """The decimal mark applies to cells typed as text, so true numbers are spelled to match."""
    # polars spells the floats that need no exponent as Python does, and much faster.
    floats = pl.Series([c if type(c) is float and 1e-4 < abs(c) < 1e15 else None for c in cells], dtype=pl.Float64)
    texts = floats.cast(pl.String).str.strip_suffix(".0").str.replace(".", decimal, literal=True)
    rest = floats.is_null().arg_true()
    others = (spell(cells[row], decimal) for row in rest)
    return texts.scatter(rest, pl.Series([text if text.strip() else None for text in others], dtype=pl.String))
