"""Sheets as people keep them."""

import zipfile
from datetime import timedelta

import openpyxl
import pytest
import xlsxwriter

from everselect.errors import InputError
from everselect.tables import open_table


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


def test_stored_results_are_read_and_placeholders_reported(tmp_path, read):
    for results, expected in [([4, ""], [4, None]), ([0, 0], [0, 0])]:
        with xlsxwriter.Workbook(tmp_path / "w.xlsx") as made:
            sheet = made.add_worksheet()
            sheet.write_column(0, 0, ["a", 1, 2])
            sheet.write(0, 1, "b")
            for row, result in enumerate(results, 1):
                sheet.write_formula(row, 1, "=A2*4", None, " " if result == "" else result)
        assert read(tmp_path / "w.xlsx")["b"].to_list() == expected
        assert ("every formula has the result 0" in read.warnings) == (results == [0, 0])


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


def test_an_open_document_sheet(tmp_path, read):
    cells = ['"string"><text:p>a</text:p>', '"float" office:value="0.1234567890123">']
    rows = "".join(
        f"<table:table-row><table:table-cell office:value-type={c}</table:table-cell></table:table-row>" for c in cells
    )
    with zipfile.ZipFile(tmp_path / "w.ods", "w") as packed:
        packed.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        packed.writestr("META-INF/manifest.xml", "<manifest/>")
        packed.writestr(
            "content.xml", f'<office:spreadsheet><table:table table:name="s">{rows}</table:table></office:spreadsheet>'
        )
    assert read(tmp_path / "w.ods").to_dict(as_series=False) == {"a": [0.1234567890123]}
