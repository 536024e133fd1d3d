"""The library and the command against a real scheduler with two worker processes."""

import json
import os
import socket
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scale.comparing import assert_same, assert_same_knowledge, follow, stream

from everselect import ContinualFeatureSelector, InputError, load
from everselect.cli import main
from everselect.io.tables import parquet

dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")


def run(line, status=0):
    result = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)


def write_folder(table, name, *bounds):
    Path(name).mkdir()
    for i, (start, stop) in enumerate(zip((0, *bounds), (*bounds, len(table)), strict=True)):
        table[start:stop].write_parquet(f"{name}/{i}.parquet", row_group_size=700)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """history/ and week/, whose files include an empty one and are cut into several pieces."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet, "_PIECE_CELLS", 10_000)
    X, y, batch = stream()
    history, week = (
        pl.from_pandas(rows).with_columns(shift=pl.Series(np.where(rows["n1"] > 0, "day", "night")))
        for rows in (X, batch)
    )
    # Only the last tag shows that tags are no integers.
    tags = pl.Series([*map(str, range(len(week) - 1)), "last"])
    write_folder(history.with_columns(state=pl.Series(y.tolist()), w=pl.int_range(len(y)) % 3), "history", 10, 10)
    write_folder(week.with_columns(tag=tags), "week", 0, 4000)


@pytest.fixture
def scheduler(cluster, client):
    return f"--scheduler {cluster.scheduler_address}"


def test_workers_give_the_local_result(client):
    X, y, batch = stream()
    lazy = dd.from_pandas(batch, npartitions=5)
    selector = follow(dd.from_pandas(X, npartitions=3), y, lazy)
    assert_same(selector, follow(X, y, batch))
    np.testing.assert_array_equal(selector.predict(lazy).compute(), selector.predict(batch))
    with pytest.raises(InputError, match="'a' holds an infinite"):
        selector.partial_fit(lazy.assign(a=np.inf))


def test_the_command_gives_the_local_result(folders, scheduler):
    for name, flag in (("here", ""), ("there", scheduler)):
        run(f"init {name}.kb history --label state --weight w --sample-size 600 {flag}")
        assert run(f"update {name}.kb week --id tag -o {name}-update.parquet {flag}")["new_classes"]
        run(f"transform {name}.kb week --id tag -o {name}-transform.parquet {flag}")
        assert run(f"predict {name}.kb week --id tag -o {name}-predict.parquet {flag}")["n_rows"] == 5500
    assert_same_knowledge(load("here.kb"), load("there.kb"))
    assert run(f"score here.kb history --label state {scheduler}") == run("score here.kb history --label state")
    for command in ("update", "transform", "predict"):
        assert pl.read_parquet(f"there-{command}.parquet").equals(pl.read_parquet(f"here-{command}.parquet"))
    assert run(f"update here.kb week {scheduler}")["skipped"] == [{"source": "week", "period": 1}]


def test_a_partial_folder_that_adds_a_column_gives_the_local_result(folders, scheduler):
    selected = run("init here.kb history --label state --sample-size 600 --weight w --ignore shift")["selected"]
    Path("there.kb").write_bytes(Path("here.kb").read_bytes())
    write_folder(pl.read_parquet("week").select(*selected, "shift"), "small", 4000)
    for name, flag in (("here", ""), ("there", scheduler)):
        run(f"update {name}.kb small --partial --add shift {flag}")
        run(f"predict {name}.kb small --reason -o {name}.parquet {flag}")
    assert_same_knowledge(load("here.kb"), load("there.kb"))
    assert load("there.kb").knowledge_.schema.columns[-1].kind == "category"
    assert pl.read_parquet("there.parquet").equals(pl.read_parquet("here.parquet"))


def test_the_command_refuses_what_workers_cannot_read(folders, scheduler):
    run("init plant.kb history --label state --ignore w --sample-size 100")
    before, rows = Path("plant.kb").read_bytes(), pl.read_parquet("week/1.parquet")
    rows.write_csv("week.csv")
    rows.with_columns(a=rows["a"].scatter(3000, np.inf)).write_parquet("week/1.parquet", row_group_size=700)
    assert "needs a folder of Parquet files" in run(f"update plant.kb week.csv {scheduler}", 1)["error"]
    for command in ("update plant.kb week", "predict plant.kb week -o out.csv"):
        assert run(f"{command} {scheduler}", 1)["error"] == run(command, 1)["error"]
    assert Path("plant.kb").read_bytes() == before
    assert not Path("out.csv").exists()


def test_a_scheduler_that_does_not_answer_is_named(folders):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        ours.bind(("127.0.0.1", 0))  # Held but not listening, so that no one else has the port.
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        error = run(f"init plant.kb history --label state --scheduler {address}", 1)["error"]
    assert f"No Dask scheduler answers at {address}" in error


def test_without_the_extra_the_message_says_how_to_install_it(folders, monkeypatch):
    monkeypatch.delitem(sys.modules, "everselect.cli.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[dask]"' in run("init plant.kb history --label state --scheduler inproc://x", 1)["error"]


def test_a_worker_killed_in_mid_period_changes_nothing(client, tmp_path):
    X, y, batch = stream()
    parent = os.getpid()

    def read(first):
        """The first reading counts the rows. The second, which is to score them, ends its worker."""
        if first == 3000 and os.getpid() != parent:
            n_readings = len(list(tmp_path.iterdir()))
            (tmp_path / str(n_readings)).write_text(str(os.getpid()))
            if n_readings == 1:
                os._exit(1)
        return batch.iloc[first : first + 1000]

    lazy = dd.from_map(read, range(0, len(batch), 1000), meta=batch.iloc[:0])
    selector = ContinualFeatureSelector(sample_size=600).fit(X, y).partial_fit(lazy)
    assert int((tmp_path / "1").read_text()) not in client.run(os.getpid).values()
    assert_same(selector, follow(X, y, batch))
