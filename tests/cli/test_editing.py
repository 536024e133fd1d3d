import shlex
from datetime import datetime

import polars as pl
import pytest
from cli import plant

from everselect import ContinualFeatureSelector, load


@pytest.fixture
def found(kb, run):
    run("update plant.kb leak.csv rattle.csv")


def _names(document):
    return {item["id"]: item["name"] for item in document["classes"]}


pytestmark = pytest.mark.usefixtures("found")


def test_rename_keeps_the_id(run, ask):
    assert _names(ask("rename plant.kb new-1 leak")) == {0: "idle", 1: "run", 2: "leak", 3: "new-2"}
    assert run("predict plant.kb leak.csv").stdout.split()[1:4] == ["idle", "run", "leak"]


def test_merge_keeps_the_name_that_a_person_gave(ask):
    assert _names(ask("merge plant.kb new-1 run new-2")) == {0: "idle", 1: "run"}


def test_prune_drops_the_column_of_a_rejected_class(ask):
    rejected = ask("reject plant.kb new-2")
    assert "new-2" not in _names(rejected).values()
    assert "hum" in rejected["selected"]
    pruned = ask("prune plant.kb")
    assert "hum" in pruned["dropped_features"]
    assert "flow" in pruned["selected"]


def test_a_retired_column_is_replaced_and_not_missed(run, ask):
    gone = next(name for name in ask("show plant.kb")["selected"] if name in ("temp", "speed", "load"))
    retired = ask("retire plant.kb", gone.upper())
    assert retired["dropped_features"] == [gone]
    assert {"temp", "speed", "load"} & set(retired["selected"])
    run("update plant.kb --alert", plant.save(plant.batch("idle run", 9).drop(gone), "without.csv"))


@pytest.mark.parametrize("edit", ["rename new-1 leak", "merge new-1 new-2", "reject new-1", "retire flow"])
def test_an_edit_can_be_tried_and_undone(run, ask, refused, edit):
    line = edit.replace(" ", " plant.kb ", 1)
    before = ask("show plant.kb")
    tried = ask(line, "--dry-run")
    assert ask("show plant.kb") == before
    assert ask(line) == tried | {"dry_run": False}
    assert tried["change"] in run("undo plant.kb").stdout
    assert ask("show plant.kb") == before
    assert ask("undo plant.kb")["change"] == "undoing periods 1 to 2"
    assert "nothing to undo" in refused("undo plant.kb")


def test_a_prune_that_drops_nothing_leaves_the_step_to_undo(run, ask):
    run("prune plant.kb")
    run("rename plant.kb new-1 leak")
    assert "No column can be dropped" in run("prune plant.kb").stdout
    assert ask("undo plant.kb")["change"] == "undoing renaming 'new-1' to 'leak'"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rename plant.kb nope x", "no class 'nope'"),
        ("rename plant.kb new-1 run", "merge"),
        ("merge plant.kb run", "two"),
        ("retire plant.kb nope", "no column 'nope'"),
        ("prune nope.kb", "no knowledge base nope.kb"),
    ],
)
def test_a_mistaken_edit_changes_nothing(refused, line, cause):
    assert cause in refused(line)


def test_the_log_has_every_step_and_undo_goes_to_one(run, ask, refused):
    before = ask("show plant.kb")
    run("rename plant.kb new-1 leak")
    merged = ask("merge plant.kb run leak")["classes"][1]["merged"]
    assert merged == [{"id": 2, "name": "leak", "former_names": ["new-1"]}]
    log = ask("log plant.kb")
    assert [step["kind"] for step in log["steps"]] == ["fit", "period", "period", "edit", "edit"]
    assert all(datetime.fromisoformat(step["time"]).tzinfo for step in log["steps"])
    assert log["undo_to"] == [0, 1, 2, 3]
    assert "from rattle.csv" in run("log plant.kb").stdout
    assert ask("undo plant.kb --to 2")["change"] == "undoing steps 3 to 4"
    assert ask("show plant.kb") == before
    assert "step 4 is not kept" in refused("undo plant.kb --to 4")
    assert ask("drop-undo plant.kb")["change"] == "dropping 2 earlier states"
    assert "nothing to undo" in refused("undo plant.kb")


def test_an_edits_advice_is_a_command_that_works(run, ask):
    renamed = ask("rename plant.kb new-1", "Run ")
    (finding,) = renamed["findings"]
    assert (finding["kind"], renamed["warnings"]) == ("labels", [finding["text"]])
    run(*shlex.split(finding["advice"][0]["command"])[1:])
    assert list(_names(ask("show plant.kb")).values()) == ["idle", "run", "new-2"]


def test_a_text_name_among_number_classes_is_predicted_scored_and_taken_back(run, ask):
    history = plant.rows("idle run", 0)
    ContinualFeatureSelector().fit(history.drop("state"), [0, 1] * 60).rename(1, "run").save("mixed.kb")
    week = plant.save(plant.rows("idle run", 1).with_columns(pl.col("state").replace("idle", "0")), "week.csv")
    assert {"0", "run"} <= ask("predict mixed.kb -o out.csv", week)["counts"].keys()
    assert ask("score mixed.kb --label state", week)["warnings"] == []
    run("rename mixed.kb run 1")
    assert load("mixed.kb").classes_.tolist() == [0, 1]
