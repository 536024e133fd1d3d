from datetime import datetime

import polars as pl
import pytest

from everselect.errors import InputError
from everselect.io.tables import open_table


def column(*cells):
    return "a,b\n" + "".join(f"{cell},x\n" for cell in cells)


def times(path):
    with open_table(path) as table:
        return table.whole_column("a").to_list()


def test_kinds_come_from_the_whole_file(read, small_chunks):
    frame = read("whole,late,empty,code\n" + "1,1,,1\n" * 50 + "2,2.5,,007\n")
    assert frame.dtypes == [pl.Float64, pl.Float64, pl.Float64, pl.String]
    assert frame.row(-1) == (2, 2.5, None, "007")
    assert "'code' is read as text" in read.warnings


def test_a_stray_word_in_a_first_table_is_refused_until_the_column_is_declared(read, small_chunks):
    content = column(*range(50), "oops")
    with pytest.raises(InputError, match=r"t\.csv, column 'a', line 52: 'oops'.*--categorical"):
        read(content)
    assert read(content, text=["A"])["a"][-2:].to_list() == ["49", "oops"]


@pytest.mark.parametrize(("cell", "message"), [("oops", "'oops' is not"), ("-inf", "infinite"), ("1e999", "infinite")])
@pytest.mark.parametrize("kinds", [None, {"a": "number"}])
def test_a_bad_number_is_refused_by_column_and_line(read, small_chunks, cell, message, kinds):
    with pytest.raises(InputError, match=f"column 'a', line 42: .*{message}"):
        read(column(*[1.5] * 40, cell), kinds=kinds)


def test_gaps_after_the_first_chunk(read, small_chunks):
    assert read(column(*[1.5] * 40, "nan", "", "NA", "?", "2 "))["a"][39:].to_list() == [1.5, *[None] * 4, 2]


def test_numbers_with_units_do_not_become_categories(read):
    with pytest.raises(InputError, match="'12%' is not a number"):
        read(column("12%", "15%"))


def test_labels_are_never_retyped(read):
    labels = ["007", "7", "7.0", "NA", "None", "?", "hid", "hId", "True"]
    assert read(column(*labels, ""), label="a")["a"].to_list() == [*labels, None]


def test_labels_that_a_gap_turned_into_floats_are_the_same_classes(read):
    assert read(column("1.0", "", "2.0"), label="a")["a"].to_list() == ["1", None, "2"]


def test_booleans_are_respelled_only_if_the_whole_column_is_boolean(read, small_chunks):
    assert set(read(column(*["TRUE", "False"] * 20))["a"]) == {"true", "false"}
    assert set(read(column(*["TRUE", "False"] * 20, "Maybe"))["a"]) == {"TRUE", "False", "Maybe"}


def test_a_later_batch_takes_the_first_tables_kinds_and_spelling(read):
    kinds = {"Temp": "number", "code": "category", "id": None, "absent": "number"}
    frame = read("extra, CODE ,extra,temp,ID\nx,1,y,007,inf\nx,2,y,8,oops\n", kinds=kinds)
    assert frame.columns == ["extra", "code", "extra_3", "Temp", "id"]
    assert frame.row(0) == ("x", "1", "y", 7.0, "inf")


def test_exact_names_win_and_ambiguous_ones_are_refused(read):
    assert read("AB,ab\n1,2\n", kinds={"ab": "number", "Ab": "number"}).columns == ["Ab", "ab"]
    with pytest.raises(InputError, match="ambiguous"):
        read("AB,Ab\n1,2\n", kinds={"ab": "number"})


def test_an_absent_label_is_refused_with_the_choices(read):
    with pytest.raises(InputError, match=r"no column 'class'.*'a', 'b'"):
        read(column(1), label="class")


def test_columns_that_are_not_needed_are_not_checked(read):
    assert read("a,b\noops,1\n", kinds={"a": "number", "b": "number"}, only=["b"]).rows() == [(1.0,)]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-01-31", datetime(2024, 1, 31)),
        ("2024/01/31 08:05", datetime(2024, 1, 31, 8, 5)),
        ("2024-01-31T08:05:09.25Z", datetime(2024, 1, 31, 8, 5, 9, 250_000)),
        ("2024-01-31 08:05:00-01:30", datetime(2024, 1, 31, 9, 35)),
        ("31/01/2024", datetime(2024, 1, 31)),
        ("1/31/24 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        ("01.02.2024 20:05:09", datetime(2024, 2, 1, 20, 5, 9)),
        ("31 Jan 2024", datetime(2024, 1, 31)),
        ('"January 31, 2024"', datetime(2024, 1, 31)),
        ("8:05 pm", datetime(1970, 1, 1, 20, 5)),
    ],
)
def test_timestamps_are_left_empty_and_read_when_asked_for(read, save, cell, expected):
    assert read(column(cell, "")).to_dict()["a"].dtype == pl.Datetime
    assert times(save(column(cell, "", cell, "soon"))) == [expected, None, expected, None]


def test_dates_that_could_have_either_order_are_refused_if_their_order_depends_on_it(save):
    assert times(save(column("01/02/2024", "03/04/2024"))) == [datetime(2024, 2, 1), datetime(2024, 4, 3)]
    assert times(save(column("01/02/2024", "02/01/2024", "02/13/2024")))[0] == datetime(2024, 1, 2)
    with pytest.raises(InputError, match="day or the month first"):
        times(save(column("01/02/2024", "02/01/2024")))


def test_originals_keep_the_users_values_in_step_with_the_chunks(save, small_chunks):
    path = save("code;id;x;n;grade\n" + "007;1234567890123456789;1,50;3;1\n\n8;2;?;NA;2\n" * 20)
    kinds = {"code": None, "id": None, "x": "number", "n": "number", "grade": "category"}
    with open_table(path, kinds=kinds, only=["x"]) as table:
        text, typed = (list(table.originals(list(kinds), typed=typed)) for typed in (False, True))
        assert [len(chunk) for chunk in text] == [len(chunk) for chunk in table.chunks()]
    assert len(text) > 1
    assert text[0].rows()[:2] == [("007", "1234567890123456789", "1.50", "3", "1"), ("8", "2", None, None, "2")]
    assert typed[0].rows()[:2] == [("007", 1234567890123456789, 1.5, 3, 1), ("8", 2, None, None, 2)]
    assert typed[0].dtypes == [pl.String, pl.Int64, pl.Float64, pl.Int64, pl.Int64]


def test_a_column_that_held_only_gaps_takes_its_kind_from_a_later_batch(read):
    assert read(column(1.5, "NA"), kinds={"a": "infer", "b": "infer"}).rows() == [(1.5, "x"), (None, "x")]
