"""Parquet and Arrow files as other programs write them."""

from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from everselect.errors import InputError
from everselect.tables import open_table, open_writer, source


def copied(path, column):
    with open_table(path, kinds={}) as table:
        return pl.concat(table.originals([column], typed=True))[column].to_list()


@pytest.fixture(params=["t.parquet", "t.arrow"])
def store(request, tmp_path):
    def store(**columns):
        table, path = pa.table(columns), tmp_path / request.param
        with (pq.ParquetWriter if path.suffix == ".parquet" else pa.ipc.new_file)(path, table.schema) as writer:
            writer.write_table(table)
        return path

    return store


def test_folders_give_their_files_a_column(tmp_path, read):
    rows = pa.table(
        {"x": [1.5, 2.5, 3.5], "site": ["a/b", "a/b", None], "state": ["007", "7", "7"], "year": [9, 10, 10]}
    )
    pq.write_to_dataset(rows, tmp_path / "t", partition_cols=["year", "site", "state"])
    assert read(tmp_path / "t", label="state").rows() == [
        (1.5, 9, "a/b", "007"),
        (3.5, 10, None, "7"),
        (2.5, 10, "a/b", "7"),
    ]
    assert not read.warnings
    with open_table(tmp_path / "t", kinds={}) as table:
        assert [next(piece.originals(["state"], typed=False)).item() for piece in table.split_rows()] == [
            "007",
            "7",
            "7",
        ]


def test_parts_are_read_in_the_order_of_their_numbers(save, read, tmp_path):
    for number in range(12):
        save(pl.DataFrame({"n": [number]}), f"parts/part.{number}.parquet")
    assert read(tmp_path / "parts")["n"].to_list() == list(range(12))


def test_long_decimal_labels_stay_apart(store, read):
    labels = [Decimal(10**18 + i) for i in range(3)]
    path = store(
        y=pa.array(labels, pa.decimal128(38, 0)), z=[Decimal("2.50"), Decimal("1.00"), Decimal("1." + "0" * 20 + "1")]
    )
    frame = read(path, label="y", text=["z"])
    assert frame["y"].to_list() == list(map(str, labels))
    assert frame["z"].to_list() == ["2.5", "1", "1." + "0" * 20 + "1"]


def test_types_that_polars_lacks(store, read):
    noon, key = datetime(2024, 1, 31, 12, tzinfo=UTC), UUID(int=2**100)
    path = store(
        at=pa.array([noon], pa.timestamp("us", "+05:30")),
        wide=pa.array([Decimal("1.25")], pa.decimal256(50, 2)),
        key=pa.array([key.bytes], pa.uuid()),
    )
    assert read(path).rows() == [(noon, 1.25, str(key))]
    assert (copied(path, "at"), copied(path, "key")) == ([noon], [str(key)])


def test_a_column_that_is_not_read_blocks_nothing(store, read):
    path = store(
        x=[1.5],
        odd=pa.array([[Decimal(1)]], pa.list_(pa.decimal256(50, 2))),
        far=pa.array([2**62], pa.timestamp("ms")),
        long=["x" * 1_000_001],
    )
    with open_table(path, kinds={"x": "number"}) as later, open_table(path, unread=["far", "long"]) as first:
        assert next(later.chunks())["x"].to_list() == next(first.chunks())["x"].to_list() == [1.5]
    with pytest.raises(InputError, match=r"column 'odd' has the type list.*decimal256"):
        copied(path, "odd")
    with pytest.raises(InputError, match="column 'long', row 1: a cell has more than 1,000,000 characters"):
        read(path)


def test_parts_may_disagree_on_a_column_that_is_not_read(save, read, tmp_path):
    save(pl.DataFrame({"x": [1], "note": [{"a": 1}]}), "parts/1.parquet")
    save(pl.DataFrame({"x": [2], "note": [[2]]}), "parts/2.parquet")
    assert read(tmp_path / "parts", kinds={"x": "number"})["x"].to_list() == [1, 2]
    with pytest.raises(InputError, match=r"column 'note' is List.*2\.parquet"):
        read(tmp_path / "parts", label="note")


def test_a_late_int96_date_keeps_its_year(tmp_path):
    never = datetime(9999, 12, 31)
    pq.write_table(
        pa.table({"until": [never]}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert copied(tmp_path / "t.parquet", "until") == [never]


@pytest.mark.parametrize("distinct", [2, 400])
def test_chunks_are_sized_by_their_text_whichever_columns_are_read(store, monkeypatch, distinct):
    for module in ("source", "arrow"):
        monkeypatch.setattr(f"everselect.tables.{module}.CHUNK_BYTES", 50_000)
    notes = [f"w{i % distinct:04}" * 1000 for i in range(400)]
    with open_table(store(x=range(400), note=notes)) as table:
        chunks = list(table.chunks())
        assert [len(chunk) for chunk in table.originals(["x"], typed=False)] == list(map(len, chunks))
    assert pl.concat(chunks)["note"].to_list() == notes
    assert max(map(len, chunks)) <= source.CHUNK_BYTES // 5000 + 1


def test_an_arrow_stream_and_a_cut_file(tmp_path, save, read):
    with pa.ipc.new_stream(tmp_path / "stream", pa.schema({"x": pa.float16()})) as writer:
        writer.write_table(pa.table({"x": pa.array([1.5], pa.float32()).cast(pa.float16())}))
    assert read(tmp_path / "stream").rows() == [(1.5,)]
    with pytest.raises(InputError, match="cannot be read as Arrow"):
        read(save((tmp_path / "stream").read_bytes()[:-20], "t.arrow"))


def test_categories_may_change_between_the_chunks_of_an_arrow_file(tmp_path):
    with open_writer(tmp_path / "o.arrow") as writer:
        for level in "ab":
            writer.write(pl.DataFrame({"c": [level]}, {"c": pl.Categorical}))
    assert copied(tmp_path / "o.arrow", "c") == ["a", "b"]
