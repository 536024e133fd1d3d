"""The judges in benchmarks/quality, on planted data whose figures are known."""

from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from planted import known, planted


@pytest.fixture
def figures(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.quality.__main__ import main

    def run(*words):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        if result.exit_code:
            return result.output
        last_table = result.stdout.strip().split("\n\n")[-1]
        header, *_, mean = (line[2:-2].split(" | ") for line in last_table.splitlines())
        return {name: float(cell) for name, cell in zip(header[1:], mean[1:], strict=True) if cell}

    return run


def test_a_stream_is_judged_against_its_truth(figures, tmp_path):
    batches = [planted(sizes, seed=seed) for seed, sizes in enumerate([known(100), known(leak=60), known(leak=40)])]
    table = pd.concat(X.assign(period=period, label=y) for period, (X, y) in enumerate(batches))
    table.to_csv(tmp_path / "plant.csv.gz", index=False)

    words = ["--data", tmp_path, "--labels", "0", "--keep", tmp_path / "runs.jsonl"]
    ours = figures("streams", "ours", *words)
    assert (ours["found"], ours["surplus"], ours["kept"]) == (1, 0, 0.6)
    assert ours["right"] > 0.95 and ours["alarms"] < 0.05 and abs(ours["vs_all"]) < 2
    assert figures("streams", "labels", *words) == {"everselect, 0": ours["ahead"]}
    assert len((tmp_path / "runs.jsonl").read_text().splitlines()) == 1
    forest = figures("streams", "rivals", *words, "--rivals", "frozen", "--dealt")
    assert (forest["right"], forest["alarms"], forest["found"], forest["kept"]) == (0.75, 0, 0, 1)
    assert figures("streams", "rivals", "--data", tmp_path, "--labels", "0,10", "--rivals", "random")["right"] > 0.95


def test_a_table_is_judged_and_absent_ones_are_refused(figures, tmp_path):
    X, y = planted(known(100))
    X.assign(**{"class": y}).to_csv(tmp_path / "plant.csv.gz", index=False)
    quiet = figures("tables", "quiet", "--data", tmp_path, "--sets", "plant")
    assert quiet["alarms"] < 0.05 and quiet["grew"] == quiet["minted"] == 0
    assert "lacks isolet.csv.gz, mfeat.csv.gz, coil20.csv.gz" in figures("tables", "wide", "--data", tmp_path)


def test_costs_the_curve_and_the_sensor_check_are_judged(figures, tmp_path):
    # Sensor `s` is needed anyway, and tells what `b` tells, if a little less clearly.
    centers = {"idle": {}, "busy": {"s_1": 20}, "hot": {"b": 20, "s_2": 12}}
    batches = [planted(known(60, busy=120), seed=seed, centers=centers) for seed in range(3)]
    table = pd.concat(
        X.assign(period=period, label=y, n0=X.n0 + 50 * (period == 2)) for period, (X, y) in enumerate(batches)
    )
    table.to_csv(tmp_path / "plant.csv.gz", index=False)
    costs = figures("columns", "costs", "--data", tmp_path)
    assert costs["priced sensors"] < costs["plain sensors"] == 2
    assert abs(figures("columns", "curve-streams", "--data", tmp_path)["at 2"]) < 2
    assert figures("columns", "sensors", "--data", tmp_path) == {"periods": 2, "with a sensor warning": 1}
