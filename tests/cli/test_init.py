from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli import plant

from everselect import ContinualFeatureSelector, load


def test_init_gives_what_python_gives(kb, ask):
    history = pl.read_csv("history.csv")
    selector = ContinualFeatureSelector().fit(history.drop("state"), history["state"])
    shown = ask("show plant.kb")
    assert shown["selected"] == list(selector.get_feature_names_out())
    assert [(item["name"], item["discovered"]) for item in shown["classes"]] == [("idle", False), ("run", False)]
    assert (shown["periods"][0]["n_rows"], shown["periods"][0]["source"]) == (300, "history.csv")


def test_every_argument_has_a_flag(kb, run):
    run(
        "init all.kb history.csv --label STATE --method hnrs --max-features 3 --keep HUM --ignore load "
        "--max-cost 20 --tolerance 0.01 --categorical flow --range temp -5 100 --sample-size all --seed 0 --jobs 1 "
        "--alarm-rate 0.05 --min-class-size 20 --cost temp,h?m 5 --min-confidence 0.8 --max-new-classes 2"
    )
    assert load("all.kb").get_params() == {
        "method": "hnrs",
        "max_features": 3,
        "max_cost": 20,
        "keep": ["hum"],
        "ignore": ["load"],
        "categorical": ["flow"],
        "verbatim": None,
        "ranges": {"temp": (-5, 100)},
        "group": None,
        "row_id": None,
        "alarm_rate": 0.05,
        "costs": {("temp", "hum"): 5},
        "min_class_size": 20,
        "min_confidence": 0.8,
        "max_new_classes": 2,
        "tolerance": 0.01,
        "sample_size": None,
        "random_state": 0,
        "n_jobs": 1,
    }


def test_groups_and_row_ids_are_stored_as_the_file_spells_them(kb, run, ask):
    def keyed(rows, first):
        return rows.with_columns(serial=pl.Series([f"{first + i:05}" for i in range(rows.height)]))

    first = plant.save(keyed(plant.rows("idle run", 0), 0).with_columns(day=pl.lit("2026-01-05")), "keyed.csv")
    assert ask("init keyed.kb", first, *["--label", "state", "--group", "DAY", "--row-id", "Serial"])["warnings"] == []
    assert ask("update keyed.kb", plant.save(keyed(plant.batch("idle run", 1), 500), "later.csv"))["warnings"] == []
    rows = load("keyed.kb").knowledge_.stored
    assert rows.ids.tolist() == [
        f"{500 * period + at:05}" for period, at in zip(rows.periods, rows.positions, strict=True)
    ]
    assert (np.isnan(rows.groups) == (rows.periods == 1)).all()
    assert ask("update keyed.kb keyed.csv --label state")["skipped"]
    run("predict keyed.kb leak.csv")


def test_init_overwrites_only_when_forced(kb, run, refused):
    assert "--force" in refused("init plant.kb history.csv --label state")
    assert "overwrite history.csv" in refused("init history.csv history.csv --label state --force")
    run("init plant.kb history.csv --label state --force --keep hum")
    assert load(kb).keep == ["hum"]


def test_a_dry_run_makes_no_file(kb, run):
    before = set(Path().iterdir())
    assert "Selected" in run("init new.kb history.csv --label state --dry-run").stdout
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("new.kb history.csv --label stat", "no column 'stat'"),
        ("new.kb history.csv --label state --keep state", "label column"),
        ("new.kb history.csv --label state --keep nope", "no column 'nope'"),
        ("new.kb history.csv --label state --range temp 9 1", "'temp'"),
        ("new.kb nope.csv --label state", "nope.csv cannot be read"),
        ("nowhere/new.kb history.csv --label state", "no folder nowhere"),
    ],
)
def test_mistakes_are_named(kb, refused, arguments, cause):
    assert cause in refused(f"init {arguments}")


def test_an_empty_label_column_is_named(run, refused):
    plant.save(plant.batch("idle run", 0).with_columns(state=None), "blank.csv")
    assert "'state' is empty" in refused("init a.kb blank.csv --label state")


def test_labels_are_never_retyped(run, ask):
    names = ["007", "7", "hid", "hId", "None", "NA"]
    plant.save(plant.batch("idle run", 0).with_columns(state=pl.Series(names * 20)), "odd.csv")
    made = ask("init odd.kb odd.csv --label state")
    assert {item["name"] for item in made["classes"]} == set(names)
    assert sum("look alike" in warning for warning in made["warnings"]) == 2


def test_ids_and_timestamps_are_left_out_unless_kept(run, ask):
    times = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(120)]
    plant.save(plant.rows("idle run", 0).with_row_index("row").with_columns(at=pl.Series(times)), "logged.csv")
    (warning,) = ask("init a.kb logged.csv --label state")["warnings"]
    assert "'row', 'at'" in warning
    assert "--keep" in warning
    assert {"row", "at"} <= set(ask("init b.kb logged.csv --label state --keep row --keep at")["selected"])
    run("update b.kb logged.csv --force --label state")
    run("transform b.kb logged.csv -o out.csv")
    assert plant.read("out.csv")["at"].equals(plant.read("logged.csv")["at"])


def test_an_ignored_column_may_hold_anything(run, ask):
    plant.save(plant.rows("idle run", 0).with_columns(note=pl.Series(["1"] * 119 + ["broken"])), "noted.csv")
    run("init a.kb noted.csv --label state --ignore note")
    assert ask("update a.kb", plant.save(plant.batch("idle run", 1), "later.csv"))["warnings"] == []


def test_limits_are_refused_clearly(run, refused, monkeypatch):
    many = pl.DataFrame({"x": [0.5, 1.5] * 1100, "state": [f"c{i // 2}" for i in range(2200)]})
    assert "1,000 classes" in refused("init a.kb --label state", plant.save(many, "classes.csv"))
    many = pl.DataFrame({"word": [f"w{i // 2}" for i in range(24_000)], "state": ["a", "b"] * 12_000})
    assert "10,000 categories" in refused("init a.kb --label state", plant.save(many, "words.csv"))
    Path("wide.csv").write_text(",".join(f"c{j}" for j in range(102)) + "\n" + ",".join("1" * 102) + "\n")
    monkeypatch.setattr("everselect.io.batches.frames.MAX_COLUMNS", 100)
    assert "101 columns; the limit is 100" in refused("init a.kb wide.csv --label c0")


def test_swapped_arguments_get_no_advice_to_replace_the_table(kb, refused):
    message = refused("init history.csv new.kb --label state")
    assert "knowledge base first" in message
    assert "--force" not in message


@pytest.mark.parametrize("flags", ["--range temp 5 1", "--keep temp --ignore temp"])
def test_a_refusal_names_the_flag(kb, refused, flags):
    assert flags.split()[0] in refused(f"init new.kb history.csv --label state {flags}")
