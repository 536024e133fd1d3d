"""Parquet and Arrow files as other programs write them."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from everselect.errors import InputError
from everselect.io.tables import open_table, open_writer, source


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
    assert copied(path, "odd") == [b"[Decimal('1.00')]"]
    with pytest.raises(InputError, match="column 'long', row 1: a cell has more than 1,000,000 characters"):
        read(path)


def test_parts_may_disagree_on_a_column_that_is_not_read(save, read, tmp_path):
    save(pl.DataFrame({"x": [1], "note": [{"a": 1}]}), "parts/1.parquet")
    save(pl.DataFrame({"x": [2], "note": [[2]]}), "parts/2.parquet")
    assert read(tmp_path / "parts", kinds={"x": "number"})["x"].to_list() == [1, 2]
    assert read(tmp_path / "parts").columns == ["x"]
    assert "'note' holds neither" in read.warnings


def test_a_late_int96_date_keeps_its_year(tmp_path):
    never = datetime(9999, 12, 31)
    pq.write_table(
        pa.table({"until": [never]}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert copied(tmp_path / "t.parquet", "until") == [never]


@pytest.mark.parametrize("distinct", [2, 400])
def test_chunks_are_sized_by_their_text_whichever_columns_are_read(store, monkeypatch, distinct):
    monkeypatch.setattr(source, "CHUNK_BYTES", 50_000)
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


def test_a_decimal_comma_leaves_wide_decimals_alone(store, read):
    assert read(store(a=pa.array([Decimal("1.125")], pa.decimal256(40, 3))), decimal=",").item() == 1.125


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        (pa.array([1], pa.duration("ms")), pa.array([5], pa.duration("us")), ["0.001", "5e-06"]),
        (
            pa.array([0], "timestamp[ms]"),
            pa.array([5], "timestamp[us]"),
            [datetime(1970, 1, 1, 0, 0, 0, n) for n in (0, 5)],
        ),
        ([date(2024, 1, 1)], [datetime(2024, 1, 1, 8)], [datetime(2024, 1, 1, hour) for hour in (0, 8)]),
        ([2**53 + 1], [0.5], [str(2**53 + 1), "0.5"]),
        ([date(2024, 1, 1)], pa.array([7], pa.int32()), ["2024-01-01", "7"]),
        ([Decimal("1.5")], [Decimal("10.125")], [Decimal("1.5"), Decimal("10.125")]),
        ([None], [7], [None, 7]),
    ],
)
def test_parts_of_two_types_keep_their_values(tmp_path, first, second, merged):
    for name, cells in enumerate([first, second]):
        pq.write_table(pa.table({"a": cells}), tmp_path / f"{name}.parquet")
    assert copied(tmp_path, "a") == merged


def test_a_linked_partition_is_read_once(save, read, tmp_path):
    (tmp_path / "t").mkdir()
    save(pl.DataFrame({"a": [1]}), "t/week=1/0.parquet")
    save(pl.DataFrame({"a": [2]}), "elsewhere/0.parquet")
    for link, target in {"week=2": "../elsewhere", "latest": "week=1", "up": ".."}.items():
        (tmp_path / "t" / link).symlink_to(target)
    assert read(tmp_path / "t").rows() == [(1, 1), (2, 2)]
    (tmp_path / "t/week=3").symlink_to("../unmounted")
    with pytest.raises(InputError, match="week=3 is a link that leads nowhere"):
        read(tmp_path / "t")


def test_a_delta_table_is_read_only_while_no_row_was_removed(save, read, tmp_path):
    save(pl.DataFrame({"a": [1]}), "t/part-0.parquet")
    save(json.dumps({"add": {"path": "part-0.parquet", "deletionVector": None}}), f"t/_delta_log/{0:020}.json")
    assert read(tmp_path / "t").rows() == [(1,)]
    save(json.dumps({"remove": {"path": "part-0.parquet"}}), f"t/_delta_log/{1:020}.json")
    with pytest.raises(InputError, match="a Delta Lake table"):
        read(tmp_path / "t")


def test_pandas_periods_are_dates(store, read):
    cells = pd.DataFrame(
        {"month": pd.PeriodIndex(["2024-02", None], freq="M"), "hour": pd.Period("2024-02-01 08", "h")}
    )
    table, hour = pa.table(cells), datetime(2024, 2, 1, 8)
    assert read(store(month=table["month"], hour=table["hour"])).rows() == [(date(2024, 2, 1), hour), (None, hour)]


def test_categories_that_are_intervals_block_nothing(tmp_path, read):
    table = pa.table({"x": [1.5], "band": pa.DictionaryArray.from_arrays([0], [{"left": 1, "right": 2}])})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as writer:
        writer.write_table(table)
    assert read(tmp_path / "t.arrow").rows() == [(1.5,)]


@pytest.mark.parametrize("name", ["o.csv", "o.jsonl", "o.xlsx"])
def test_a_written_duration_is_read_as_its_seconds(tmp_path, read, name):
    with open_writer(tmp_path / name) as writer:
        writer.write(pl.DataFrame({"n": [1, 2], "took": [timedelta(days=1, seconds=0.1), None]}))
    assert read(tmp_path / name, kinds={"took": "number"})["took"].to_list() == [86_400.1, None]
