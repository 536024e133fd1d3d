"""JSON Lines and ARFF."""

import gzip
from datetime import datetime

import pytest

from everselect.errors import InputError

ARFF = """% a comment
@RELATION plant
@attribute 'flow rate' integer
@attribute grade {1, 2}
@attribute at date "yyyy-MM-dd"
@attribute y {'a, b', Zürich}
@data
1.5,1,2024-01-31,'a, b'
% another
?,2,?,Zürich
{0 3, 2 2024-02-01, 3 Zürich}
"""


def test_json_lines_may_lack_keys_and_mix_types(save, read, small_chunks):
    lines = (
        '{"x": 1, "y": 1000000000000000000001, "deep": {"a": 1}}\n\n' * 5
        + '{"x": NaN}\n{"late": true, "x": "NA"}\n{"x": 2.5}\n'
    )
    frame = read(save(gzip.compress(lines.encode()), "t.jsonl.gz"), label="y")
    assert frame.rows()[4:] == [(1, str(10**21 + 1), None), (None, None, None), (None, None, "true"), (2.5, None, None)]
    assert "'deep' holds neither" in read.warnings


def test_arff_keeps_decimals_categories_and_sparse_rows(save, read):
    frame = read(save(ARFF, "weka.txt"), label="y")
    assert frame.drop("at").rows() == [(1.5, "1", "a, b"), (None, "2", "Zürich"), (3, "1", "Zürich")]
    assert frame["at"].dt.day().to_list() == [31, None, 1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", '{"x": 1}\n\n{"x": ', "line 3: this is no JSON object"),
        ("t.jsonl", '[{"x": 1}]', "line 1: this is no JSON object"),
        ("t.jsonl", '{"x": 1}\n{"x": 2}\n{"x": "oops"}', "column 'x', line 3: 'oops' is not a number"),
        ("t.jsonl", "\n", "no rows"),
        ("t.arff", ARFF + "1,3,?,Zürich\n", "as ARFF.*line 12"),
        ("t.arff", ARFF + "1,5%\n", "as ARFF.*line 12"),
        ("t.arff", "a,b\n1,2\n", "as ARFF"),
    ],
    ids=range(7),
)
def test_refusals_name_the_line(save, read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content, name))


def test_a_value_is_spelled_alike_whatever_else_its_column_holds(save, read, small_chunks):
    for others in ([], ['"unsure"'], ["true"] * 9 + ['"unsure"']):
        path = save("".join(f'{{"c": {cell}}}\n' for cell in ["true", "false", *others]), "t.jsonl")
        assert read(path, label="c")["c"][:2].to_list() == ["true", "false"]
    path = save("".join(f'{{"c": {cell}}}\n' for cell in [2**53 + 1, 1, 1.0, 2.5, 1.0, '"x"']), "t.jsonl")
    assert read(path, label="c")["c"].to_list() == [str(2**53 + 1), "1", "1", "2.5", "1", "x"]


@pytest.mark.parametrize("n_true", [1, 4])
def test_a_decimal_comma_leaves_true_numbers_alone(save, read, small_chunks, n_true):
    path = save('{"a": 1.125}\n' * n_true + '{"a": "1.002,5"}\n', "t.jsonl")
    assert read(path, decimal=",")["a"].to_list() == [1.125] * n_true + [1002.5]


def test_arff_as_weka_reads_it(save, read):
    text = """@relation\tr
@attribute\t'due date'\t{1,2} % a grade
@attribute share {5%,'a %b'}
@attribute us date "MM/dd/yyyy"
@attribute packed DATE yyyyMMdd
@attribute full date "dd MMM yy'T'HH:mm"
@data
1\t5%\t01/02/2024\t20240102\t'02 Jan 24T00:00' % checked
2, 'a %b', ?, 20240102, ?, {0.5}
"""
    frame, day = read(save(text, "t.arff")), datetime(2024, 1, 2)
    assert frame.rows() == [("1", "5%", day, day, day), ("2", "a %b", None, day, None)]
    assert frame.columns[0] == "due date"
    assert "weights" in read.warnings
    with pytest.raises(InputError, match="'packed', line 8: '20241302' does not fit"):
        read(save(text.replace("20240102", "20241302"), "t.arff"))
