import gzip
import io
import re
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from everselect.errors import InputError
from everselect.io.tables import open_table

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


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED_AS["gzip"])))
    with open_table("-") as table:
        assert table.name == "standard input"
        for _ in range(2):
            assert_frame_equal(pl.concat(table.chunks()), EXPECTED, check_dtypes=False)


def test_flags_override_what_is_found(read):
    content = "x y z\nskipped\nимя вид\nдля 1,234\n".encode("cp1251")
    frame = read(content, encoding="cp1251", separator="space", decimal=",", header_line=3)
    assert frame.to_dict(as_series=False) == {"имя": ["для"], "вид": [1.234]}


@pytest.mark.parametrize("option", [{"encoding": "nope"}, {"separator": ";;"}, {"format": "doc"}])
def test_bad_options_are_refused(read, option):
    with pytest.raises(InputError, match=next(iter(option))):
        read("a,b\n1,2\n", **option)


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
        ("c," * 10**6 + "\n", "has 1,000,001 columns, and the limit is"),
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


def test_without_a_header_a_batch_is_matched_by_position(read):
    body = CLEAN.partition("\n")[2]
    assert read(body, header=False).columns == ["column_1", "column_2", "column_3", "column_4"]
    assert_frame_equal(read(body, header=False, kinds=KINDS, label="label"), EXPECTED, check_dtypes=False)
    assert read("x,1\ny,2\n", header=False, kinds={"column_2": "number"})["column_2"].to_list() == [1, 2]
    with pytest.raises(InputError, match="has 4 columns to match by position, but must have these 3"):
        read(body, header=False, kinds=KINDS)


def test_a_nul_in_a_cell_is_text(read):
    assert read("a,b\n1,x\0\n2,y\n")["b"].to_list() == ["x\0", "y"]


def test_utf8_that_would_pass_for_windows_1252_is_utf8(read):
    assert read("Œuvre\r\nŒuvre\r\n€\r\nŒuvre\r\nŒuvre\r\n").columns == ["Œuvre"]


UNITS = CLEAN.replace("label\n", "label\n°C,m3/h,,\n")
R_TABLE = '"temp" "count" "site" "label"\n' + "".join(
    f'"{row}" {"NA" if temp is None else temp} {count} "{site}" "{label}"\n'
    for row, (temp, count, site, label) in enumerate(EXPECTED.rows(), 1)
)
LOGGED_AS = {
    "units": UNITS,
    "units under a title": "Plant report, week 3\n" + UNITS,
    "units and averages": CLEAN.replace("label\n", "label\n[°C],[-],,\nAvg,Smp,Smp,Smp\n"),
    "R": R_TABLE,
    "R with tabs": R_TABLE.replace('" ', '"\t').replace(' "', '\t"').replace("5 ", "5\t").replace("NA ", "NA\t"),
    "R with decimal commas": R_TABLE.replace(".", ","),
    "R without row names": re.sub(r'(?m)^"\d" ', "", R_TABLE),
}


@pytest.mark.parametrize("kinds", [None, KINDS])
@pytest.mark.parametrize("form", LOGGED_AS)
def test_files_of_loggers_and_of_r(read, form, kinds):
    assert_frame_equal(read(LOGGED_AS[form], kinds=kinds, label="label"), EXPECTED, check_dtypes=False)
    assert ("is taken for units" in read.warnings) == ("units" in form)


@pytest.mark.parametrize("first", ["ERR,ERR,Oslo,good", "ERR,3,Rome,odd"])
def test_a_first_row_with_stray_words_is_not_taken_for_units(read, first):
    with pytest.raises(InputError, match="line 2: 'ERR' is not a number"):
        read(CLEAN.replace("label\n", f"label\n{first}\n"))


@pytest.mark.parametrize("content", ["a,b\n1,5,x\n2,5,y\n", "a\tb\n1\t5\t\n2\t6\t\n"])
def test_longer_rows_are_not_shifted_as_if_they_had_names(read, content):
    with pytest.raises(InputError, match="--separator"):
        read(content)


@pytest.mark.parametrize(("title", "label"), [("Report, week 3", None), ("Report,week 3", "b")])
def test_a_title_as_wide_as_the_table(read, title, label):
    assert read(f"{title}\na,b\n1,x\n3,y\n", label=label).to_dict(as_series=False) == {"a": [1, 3], "b": ["x", "y"]}


@pytest.mark.parametrize("title", ["", "Report, week 3\n"])
def test_a_single_column_of_decimal_commas(read, title):
    assert read(title + "x\n1,5\n2\nNA\n-3,25\n")["x"].to_list() == [1.5, 2, None, -3.25]


def test_a_long_cell_is_read_up_to_the_limit(read):
    assert len(read(f'a,b\n1,"{"x" * 200_000}"\n2,y\n')["b"][0]) == 200_000
    for before in (1, 300):
        with pytest.raises(InputError, match=f"line {before + 2}: a cell has more than 1,000,000 characters"):
            read("a,b\n" + "1,y\n" * before + f"2,{'x' * 1_000_001}\n")


def test_a_quoted_line_end_is_copied_as_it_is_and_read_as_in_any_file(save):
    with open_table(save('a,b\r\n1,"x\r\ny"\r\n2,"z\rz"\r\n')) as table:
        assert next(table.originals(["b"], typed=False))["b"].to_list() == ["x\r\ny", "z\rz"]
        assert next(table.chunks())["b"].to_list() == ["x\ny", "z\nz"]


def test_a_long_decimal_is_copied_with_every_digit(save):
    with open_table(save("id,short\n0.12345678901234567891,0.30000000000000004\n"), kinds={}) as table:
        assert next(table.originals(["id", "short"], typed=True)).row(0) == ("0.12345678901234567891", 0.1 + 0.2)
