from datetime import date

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from everselect.errors import InputError

TABLE = pl.DataFrame(
    {
        "x": [1e-12, 0.1234567890123, None, 1.234] * 5,
        "n": [1, 2, 3, None] * 5,
        "ok": [True, False, None, True] * 5,
        "grade": [1.0, 2.5, 3.0, None] * 5,
        "code": ["007", "7", "NA", None] * 5,
        "day": [date(2024, 1, day) for day in range(1, 21)],
        "label": [1, 2, None, 10] * 5,
    }
)
KINDS = {"x": "number", "n": "number", "ok": "category", "grade": "category", "code": "category", "day": None}
FILES = ["t.csv", "t.parquet", "t.xlsx"]


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        with xlsxwriter.Workbook(tmp_path / "w.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for line, row in enumerate(rows):
                    for position, cell in enumerate(row, 1):
                        if cell == "=1/0":
                            sheet.write_formula(line, position, cell, None, "#DIV/0!")
                        else:
                            sheet.write(line, position, cell)
        return tmp_path / "w.xlsx"

    return workbook


@pytest.mark.parametrize("kinds", [None, KINDS])
@pytest.mark.parametrize("name", FILES)
def test_the_formats_agree(save, read, small_chunks, name, kinds):
    frame = read(save(TABLE, name), kinds=kinds, label="label", text=["grade"])
    assert frame.drop("day").rows()[:4] == [
        (1e-12, 1, "true", "1", "007", "1"),
        (0.1234567890123, 2, "false", "2.5", "7", "2"),
        (None, 3, None, "3", "NA", None),
        (1.234, None, "true", None, None, "10"),
    ]
    assert kinds or frame["day"].dtype.is_temporal()


def test_a_folder_of_parquet_files_is_one_table(save, read, tmp_path):
    save(pl.DataFrame({"b": ["y"], "a": [2.5]}), "parts/2.parquet")
    save(pl.DataFrame({"a": [1], "b": ["x"]}), "parts/1.parquet")
    save("", "parts/_SUCCESS")
    assert_frame_equal(read(tmp_path / "parts"), pl.DataFrame({"a": [1.0, 2.5], "b": ["x", "y"]}))
    save(pl.DataFrame({"a": [1.0, float("inf")], "b": ["x", "y"]}), "parts/3.parquet")
    with pytest.raises(InputError, match=r"3\.parquet, column 'a', row 2: the value is infinite"):
        read(tmp_path / "parts")
    save(pl.DataFrame({"a": [1]}), "parts/4.parquet")
    with pytest.raises(InputError, match=r"4\.parquet and the files before it differ in 'b'"):
        read(tmp_path / "parts")


def test_parquet_types(save, read):
    frame = pl.DataFrame({"list": [[1], [2]], "x": [float("nan"), 1.0], "kind": ["1", "2"], "text": ["1.5", "?"]})
    path = save(frame.cast({"kind": pl.Categorical}).with_columns(__index_level_0__=3), "t.parquet")
    assert read(path).rows() == [(None, "1", 1.5), (1.0, "2", None)]
    assert "'list' holds neither" in read.warnings
    assert read(path, kinds={"kind": "number"})["kind"].to_list() == [1.0, 2.0]


@pytest.mark.parametrize("name", FILES[1:])
def test_a_truncated_file_is_refused(save, read, name):
    with pytest.raises(InputError, match=f"{name} cannot be read as"):
        read(save(save(TABLE, name).read_bytes()[:-40], name))


@pytest.mark.parametrize("stray", ["oops", "=1/0"])
def test_a_late_stray_cell_in_a_sheet_is_refused_by_its_row(workbook, read, stray):
    rows = [[], ["Report"], [], ["a", "b", "c"], *[[1, 1.5, "x"]] * 1200, [], [1, stray, "x"]]
    with pytest.raises(InputError, match="column 'b', line 1206"):
        read(workbook(data=rows))


def test_choosing_a_sheet(workbook, read):
    path = workbook(empty=[], first=[["a", "c"], [1, 2]], second=[["b"], [2]])
    assert read(path).columns == ["a", "c"]
    assert "--sheet" in read.warnings
    assert read(path, sheet="Second").columns == read(path, sheet="3").columns == ["b"]
    with pytest.raises(InputError, match="no sheet 'third'"):
        read(path, sheet="third")
    with pytest.raises(InputError, match="is empty"):
        read(path, sheet="empty")


def test_a_decimal_comma_leaves_a_sheets_true_numbers_alone(workbook, read):
    path = workbook(data=[["a", "b"], [1.234, 2.5], ["2,5", 1], ["3,5", 1]])
    assert read(path, decimal=",").rows() == [(1.234, 2.5), (2.5, 1), (3.5, 1)]
    with pytest.raises(InputError, match="--decimal"):
        read(path)
