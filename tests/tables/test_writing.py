import gzip
from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from everselect.cli.sheets import read_form, write_form
from everselect.errors import InputError
from everselect.io.tables import open_writer, workbook_writing

FRAME = pl.DataFrame({"x": [1.5, None, 1e-12], "n": [1, 2, 3], "text": ['a,"b"', "tab\there", "two\nlines"]})
NAMES = ["o.csv", "o.tsv", "o.csv.gz", "o.TSV.gz", "o.parquet", "o.xlsx", "o.jsonl", "o.jsonl.gz", "o.arrow"]


def write(path, *frames):
    with open_writer(path) as writer:
        for frame in frames:
            writer.write(frame)


@pytest.mark.parametrize("name", NAMES)
def test_chunks_come_back_as_one_table(tmp_path, read, name):
    write(tmp_path / name, FRAME[:2], FRAME[2:])
    assert_frame_equal(read(tmp_path / name), FRAME, check_exact=True, check_dtypes=False)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_name_chooses_separator_and_compression(tmp_path):
    write(tmp_path / "o.tsv.gz", FRAME.select("x", "n")[:1])
    assert gzip.decompress((tmp_path / "o.tsv.gz").read_bytes()) == b"x\tn\n1.5\t1\n"


def test_standard_output_keeps_the_gaps_of_a_single_column(capsys):
    write("-", FRAME.select("x")[:2])
    assert capsys.readouterr().out == 'x\n1.5\n""\n'


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), open_writer(tmp_path / name) as writer:
        writer.write(FRAME)
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "{=1+1}", "https://example.org", "007", "1e5", "<r><t>x</t></r>"]
    frame = pl.DataFrame({"=A1": texts}).with_columns(id=1234567890123456789, n=7, day=date(2024, 1, 31))
    write(tmp_path / "o.xlsx", frame)
    sheet = openpyxl.load_workbook(tmp_path / "o.xlsx").active
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]] == [
        (text, "s", None) for text in ["=A1", *texts]
    ]
    assert (sheet["B2"].value, sheet["C2"].value, sheet["D2"].value.day) == ("1234567890123456789", 7, 31)


def test_excels_limits_are_clear_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook_writing, "EXCEL_ROWS", 4)
    with pytest.raises(InputError, match="at most 3 rows"):
        write(tmp_path / "o.xlsx", FRAME, FRAME[:1])
    with pytest.raises(InputError, match="characters in a cell"):
        write(tmp_path / "o.xlsx", pl.DataFrame({"a": ["x" * 40_000]}))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [("o.json", r"\.parquet"), ("absent/o.csv", "cannot be written")])
def test_an_unusable_name_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write(tmp_path / name, FRAME)


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_names_that_polars_takes_for_patterns(tmp_path, read, name):
    frame = pl.DataFrame({"^a.*$": ["x", "y"], "*": [1.5, 2.5], "ab": [1, 2]})
    write(tmp_path / name, frame)
    assert read(tmp_path / name).to_dict(as_series=False) == frame.to_dict(as_series=False)


def test_a_workbook_changes_no_value(tmp_path):
    row = {
        "float": 0.1 + 0.2,
        "short": Decimal("1.50"),
        "long": Decimal("0.12345678901234567891"),
        "zoned": datetime(2024, 1, 31, 8, tzinfo=ZoneInfo("Asia/Kolkata")),
        "early": date(1850, 1, 1),
        "fine": datetime(2024, 1, 31, microsecond=7),
    }
    write(tmp_path / "o.xlsx", pl.DataFrame([pl.Series(name, [value]) for name, value in row.items()]))
    texts = [str(row["long"]), "2024-01-31 08:00:00.000000+05:30", "1850-01-01", "2024-01-31 00:00:00.000007"]
    assert [cell.value for cell in openpyxl.load_workbook(tmp_path / "o.xlsx").active[2]] == [0.1 + 0.2, 1.5, *texts]


@pytest.mark.parametrize("name", ["ask.csv", "ask.tsv", "ask.xlsx"])
def test_a_form_comes_back_as_it_was_written_and_runs_nothing(tmp_path, name):
    texts = ["=1+1", "@a", "-b", "'=c", "'d", "-2", "007", "é"]
    frame = pl.DataFrame({"=row": texts, "n": range(8), "label": pl.Series([None] * 8, dtype=pl.String)})
    write_form(tmp_path / name, frame)
    assert_frame_equal(read_form(tmp_path / name), frame.cast(pl.String))
    if name == "ask.csv":
        cells = [line.split(",")[0] for line in (tmp_path / name).read_text("utf-8").splitlines()]
        assert cells == ["\ufeff'=row", "'=1+1", "'@a", "'-b", "''=c", "'d", "-2", "007", "é"]
