"""Sheets as people keep them."""

import io
import re
import zipfile
from datetime import datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter
import xlwt

from everselect.errors import InputError
from everselect.io.tables import open_table


@pytest.fixture
def book(tmp_path):
    def book(*rows, merge=(), **cells):
        made = openpyxl.Workbook()
        made.active.title = "data"
        for row in rows:
            made.active.append(row)
        for span in merge:
            made.active.merge_cells(span)
        for address, value in cells.items():
            made.active[address] = value
        made.save(tmp_path / "w.xlsx")
        return tmp_path / "w.xlsx"

    return book


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as plain, zipfile.ZipFile(path.with_stem("other"), "w") as other:
        for name in plain.namelist():
            other.writestr(name, re.sub(old, new, plain.read(name)))
    return path.with_stem("other")


@pytest.mark.parametrize(
    ("cell", "what"), [("=A3*2", "a formula without a stored result"), ("#REF!", "the error #REF!")]
)
@pytest.mark.parametrize("good", [1.5, "word"])
def test_a_cell_without_a_value_is_named_if_its_column_is_read(book, read, cell, what, good):
    path = book(["a", "b"], [1, good], [2, cell], [3, good])
    with pytest.raises(InputError, match=f"column 'b', line 3: cell B3 of the sheet 'data' holds {what}"):
        read(path)
    with open_table(path, unread=["b"]) as table:
        assert next(table.chunks())["a"].to_list() == [1, 2, 3]


def test_stored_results_are_read_and_placeholders_refused(tmp_path, read):
    def with_results(*results):
        with xlsxwriter.Workbook(tmp_path / "w.xlsx") as made:
            sheet = made.add_worksheet()
            sheet.write_column(0, 0, ["a", 1, 2, 3])
            sheet.write(0, 1, "b")
            for row, result in enumerate(results, 1):
                sheet.write_formula(row, 1, "=A2*4", None, result)
        return tmp_path / "w.xlsx"

    assert read(with_results(4, " ", 0))["b"].to_list() == [4, None, 0]
    with pytest.raises(InputError, match="cell B2 of the sheet 'Sheet1' holds a formula without a stored result"):
        read(with_results(0, 0, 0))
    calculated = rewritten(tmp_path / "w.xlsx", b' fullCalcOnLoad="1"', b"")
    assert read(calculated)["b"].to_list() == [0, 0, 0]


@pytest.mark.parametrize("name", ["w.xlsx", "w.xls"])
def test_a_password_is_named(save, read, name):
    made, stored = xlwt.Workbook(), io.BytesIO()
    made.add_sheet("s").write(0, 0, "a")
    made.save(stored)
    if name == "w.xls":  # A record of the type FILEPASS says that the rest is encrypted.
        content = stored.getvalue().replace(b"\xe1\x00\x02\x00\xb0\x04", b"\x2f\x00\x02\x00\x01\x00", 1)
    else:  # An encrypted .xlsx file is one stream in the container of an .xls file.
        old, new = (
            f"{stream}\0".encode("utf-16-le").ljust(64, b"\0") + bytes([2 * len(stream) + 2])
            for stream in ("Workbook", "EncryptedPackage")
        )
        content = stored.getvalue().replace(old, new)
    with pytest.raises(InputError, match=f"{name} is protected by a password"):
        read(save(content, name))


def test_not_available_is_a_missing_value(book, read):
    assert read(book(["a", "y"], [1.5, "#N/A"], ["#N/A", "x"]), label="y").rows() == [(1.5, None), (None, "x")]


def test_a_merged_cell_labels_all_its_rows(book, read):
    rows = ["Report"], ["a", "b", "y"], [1, 1, "idle"], [2, 2], [3, 3], [4, 4], [5, 5, "run"], [6, 6]
    path = book(*rows, merge=["A1:C1", "C3:C5", "C7:C9"])
    assert read(path, label="y")["y"].to_list() == ["idle", "idle", "idle", None, "run", "run"]


def test_a_duration_is_its_seconds(book, read):
    assert read(book(["took"], [timedelta(hours=26, minutes=30)], [timedelta(minutes=5)]))["took"].to_list() == [
        95_400,
        300,
    ]


def test_the_sheet_that_has_the_names_is_chosen_over_one_that_describes_them(book, read):
    made = openpyxl.load_workbook(path := book(["column", "meaning"], ["a", "flow"], ["b", "load"], ["y", "class"]))
    sheet = made.create_sheet("rows")
    for row in (["a", "b", "y"], ["l/min", "kg"], [1, 2, "x"]):
        sheet.append(row)
    made.save(path)
    assert read(path, label="y").rows() == read(path, kinds={"a": "number", "b": "number"}).rows() == [(1, 2, "x")]


def test_a_value_beside_the_table_is_named(book, read):
    with pytest.raises(InputError, match="cell E290 of the sheet 'data' has a value, but its column has no name"):
        read(book(["a", "b"], *[[1, 2]] * 300, E290="note"))


def test_text_is_unescaped_once_and_east_asian_dates_are_dates(tmp_path, read):
    with xlsxwriter.Workbook(tmp_path / "w.xlsx") as made:
        sheet = made.add_worksheet()
        sheet.write_row(0, 0, ["tile_x1024_y0768", "day", "month"])
        sheet.write(1, 0, "cam_x0100_\x01")
        for column, builtin in enumerate((31, 57), 1):
            sheet.write(1, column, 45322, made.add_format({"num_format": builtin}))
    day = datetime(2024, 1, 31)
    assert read(tmp_path / "w.xlsx").to_dicts() == [{"tile_x1024_y0768": "cam_x0100_\x01", "day": day, "month": day}]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006", rb"purl.oclc.org/ooxml/\1"),
        (rb"<(/?)(sheetData|row|c|v|f|is|t)\b", rb"<\1x:\2"),
    ],
    ids=["strict", "prefixed"],
)
def test_other_spellings_of_the_xml(book, read, tmp_path, old, new):
    rewritten(book(["a", "b"], [1, 2], [3, "=A3"]), old, new)
    assert read(tmp_path / "other.xlsx", kinds={"a": "number"}, only=["a"]).rows() == [(1,), (3,)]
    with pytest.raises(InputError, match="cell B3"):
        read(tmp_path / "other.xlsx")


@pytest.fixture
def ods(tmp_path):
    """Save one column, from cell C2 down, as an OpenDocument sheet."""

    def ods(*cells):
        empty = '<table:table-cell table:number-columns-repeated="2"/>'
        filled = (
            f"<table:table-cell office:value-type={c}</table:table-cell>"
            for c in ['"string"><text:p>a</text:p>', *cells]
        )
        rows = "".join(f"<table:table-row>{empty}{cell}</table:table-row>" for cell in ["", *filled])
        with zipfile.ZipFile(tmp_path / "w.ods", "w") as packed:
            packed.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            packed.writestr("META-INF/manifest.xml", "<manifest/>")
            packed.writestr(
                "content.xml",
                f'<office:spreadsheet><table:table table:name="s">{rows}</table:table></office:spreadsheet>',
            )
        return tmp_path / "w.ods"

    return ods


def test_an_open_document_sheet(ods, read):
    number = '"float" office:value="0.1234567890123">'
    assert read(ods(number)).to_dict(as_series=False) == {"a": [0.1234567890123]}
    assert read(ods('"time" office:time-value="PT08H05M00S">')).item().time() == time(8, 5)
    error = '"string" office:string-value="" calcext:value-type="error"><text:p>#DIV/0!</text:p>'
    with pytest.raises(InputError, match="cell C4 of the sheet 's' holds the error #DIV/0!"):
        read(ods(number, error))


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A"])
def test_an_error_in_an_xls_file_is_named_by_its_cell(tmp_path, read, error):
    made = xlwt.Workbook()
    sheet = made.add_sheet("s")
    for line, cells in enumerate([["a", "b"], [1, 2], [3]], 1):
        for column, cell in enumerate(cells, 3):
            sheet.write(line, column, cell)
    sheet.row(3).set_cell_error(4, error.replace("N/A", "N/A!"))
    made.save(tmp_path / "w.xls")
    if error == "#N/A":
        assert read(tmp_path / "w.xls").rows() == [(1, 2), (3, None)]
    else:
        with pytest.raises(InputError, match="cell E4 of the sheet 's' holds the error #DIV/0!"):
            read(tmp_path / "w.xls")
