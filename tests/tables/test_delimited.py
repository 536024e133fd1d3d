import gzip
import io
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from everselect.errors import InputError
from everselect.tables import ReadOptions, open_table

CLEAN = "temp,count,site,label\n20.5,3,Zürich,good\n-3.25,1200,São Paulo,bad\n,7,Zürich,good\n0.125,15,Oslo,bad\n"
KINDS = {"temp": "number", "count": "number", "site": "category"}
EXPECTED = pl.DataFrame(
    {
        "temp": [20.5, -3.25, None, 0.125],
        "count": [3, 1200, 7, 15],
        "site": ["Zürich", "São Paulo", "Zürich", "Oslo"],
        "label": ["good", "bad", "good", "bad"],
    }
)
SAVED_AS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "title": "Plant report, week 3\n\n" + CLEAN,
    "title over semicolons": "Plant report, week 3\n" + CLEAN.replace(",", ";").replace(".", ","),
    "padded title": "Plant report,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("bad\n", "bad\n\n  \n,,,\n"),
    "question mark": CLEAN.replace("\n,7", "\n?,7"),
    "NA": CLEAN.replace("\n,7", "\nNA,7"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row labels": "".join(f"{i},{line}\n" for i, line in zip(["", 2, 0, 3, 1], CLEAN.splitlines(), strict=True)),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
}


@pytest.mark.parametrize("kinds", [None, KINDS])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(read, form, kinds):
    assert_frame_equal(read(SAVED_AS[form], kinds=kinds, label="label"), EXPECTED, check_dtypes=False)


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_fingerprint_is_the_same_however_it_was_saved(save, form):
    with open_table(save(CLEAN, "a.csv")) as clean, open_table(save(SAVED_AS[form]), kinds=KINDS) as table:
        assert table.fingerprint() == clean.fingerprint()


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED_AS["gzip"])))
    with open_table("-") as table:
        assert table.name == "standard input"
        for _ in range(2):
            assert_frame_equal(pl.concat(table.chunks()), EXPECTED)


def test_flags_override_what_is_found(read):
    content = "x y z\nskipped\nимя вид\nдля 1,234\n".encode("cp1251")
    frame = read(content, encoding="cp1251", separator="space", decimal=",", header_line=3)
    assert frame.to_dict(as_series=False) == {"имя": ["для"], "вид": [1.234]}


@pytest.mark.parametrize(
    "option", [{"encoding": "nope"}, {"separator": ";;"}, {"decimal": "x"}, {"header_line": 0}, {"format": "doc"}]
)
def test_bad_options_are_refused(option):
    with pytest.raises(InputError, match=next(iter(option)).replace("_", "-")):
        ReadOptions(**option)


@pytest.mark.parametrize("cell", ["x", '"x,y"', '5" pipe'])
@pytest.mark.parametrize(("row", "fault"), [("1,a", "few"), ("1,a,2,3", "many"), ("1,a,2,", "many")])
def test_a_ragged_row_is_refused_by_line(read, small_chunks, cell, row, fault):
    with pytest.raises(InputError, match=rf"t\.csv, line 33: too {fault} cells"):
        read("a,b,c\n\n" + f"1,{cell},2\n" * 30 + row + "\n1,x,2\n")


def test_quoted_line_breaks_survive_chunking_and_count_as_lines(read, small_chunks):
    content = "n,note\n" + "".join(f'{i},"a\n\nb, ""{i}"""\n' for i in range(40))
    assert read(content).rows() == [(i, f'a\n\nb, "{i}"') for i in range(40)]
    with pytest.raises(InputError, match="column 'n', line 122: 'oops'"):
        read(content + "oops,x\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("a,b\n", "no rows"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quoted cell"),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 are both named 'a'"),
        ("1.5,2,x\n3.5,4,y\n", "--no-header"),
        ("a;b\n1.234;x\n2.500;y\n", r"column 'a', line 2: '1\.234' is ambiguous.*--decimal"),
        ('a,b\n"1,234",x\n12,y\n', "'1,234' is ambiguous.*--decimal"),
        ("a;b\n1,5;x\n2,5;x\n3.5;y\n", "line 4.*--decimal"),
        ("a,b,\n" + "1,2,\n" * 300 + "1,2,3\n", "line 302: cell 3 has a value"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (bytes(range(256)) * 4, "--encoding"),
        (",".join(f"c{i}" for i in range(20_001)) + "\n", "limit is 20,000"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_missing_file_is_refused(read, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv cannot be read"):
        read(tmp_path / "absent.csv")


def test_a_failure_to_decode_further_on_names_the_line(read):
    content = ("a,b\n" + f"1,{'x' * 200}\n" * 6000 + "2,é\n").encode("cp1252")
    with pytest.raises(InputError, match=r"line 6002.*--encoding"):
        read(content)
    assert read(content, encoding="cp1252")["b"][-1] == "é"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_sample_for_the_encoding_ends_between_characters(read, encoding):
    assert read(("ab,c\n" + f"1,{'😀' * 50}\n" * 6000).encode(encoding))["c"].unique().to_list() == ["😀" * 50]


@pytest.mark.parametrize(
    ("content", "values"),
    [("x\n1.5\n\n2\n", [1.5, 2.0]), ("x\nNew York\nOslo\n", ["New York", "Oslo"]), ('x\n1\n""\n2\n', [1, None, 2])],
)
def test_a_single_column(read, content, values):
    assert read(content)["x"].to_list() == values


def test_a_blank_name_becomes_the_position_and_numbered_names_are_a_header(read):
    assert read("a,,c\n1,2,3\n").columns == ["a", "column_2", "c"]
    assert read("0,1,2,y\n5,3,4,a\n").columns == ["0", "1", "2", "y"]


def test_skipping_a_title_is_reported(read):
    read(SAVED_AS["title"])
    assert "line 3 is read as the header" in read.warnings


def test_a_row_of_totals_is_reported(read):
    read("site,n\nOslo,1\nRome,2\nTotal,3\n")
    assert "line 4: this looks like a row of totals" in read.warnings


def test_without_a_header_a_batch_is_matched_by_position(read):
    body = CLEAN.partition("\n")[2]
    assert read(body, header=False).columns == ["column_1", "column_2", "column_3", "column_4"]
    assert_frame_equal(read(body, header=False, kinds=KINDS, label="label"), EXPECTED, check_dtypes=False)
    assert read("x,1\ny,2\n", header=False, kinds={"column_2": "number"})["column_2"].to_list() == [1, 2]
    with pytest.raises(InputError, match="has 4 columns, but with --no-header it must have these 3"):
        read(body, header=False, kinds=KINDS)


def test_a_nul_in_a_cell_is_text(read):
    assert read("a,b\n1,x\0\n2,y\n")["b"].to_list() == ["x\0", "y"]


def test_utf8_that_would_pass_for_windows_1252_is_utf8(read):
    assert read("Œuvre\r\nŒuvre\r\n€\r\nŒuvre\r\nŒuvre\r\n").columns == ["Œuvre"]
