from pathlib import Path

import pytest

from everselect import load


def test_a_summary_makes_a_knowledge_base_or_joins_one(kb, run, ask):
    run("update plant.kb leak.csv")
    assert ask("share plant.kb -o a.csv --min-rows 20")["step"] == 1
    assert "Would be done: absorbing a.csv" in run("absorb b.kb a.csv --dry-run").stdout
    assert not Path("b.kb").exists()
    made = ask("absorb b.kb a.csv --max-features 5 --cost FLOW 2 --bundles t*p 3 --keep FL*")
    assert [item["name"] for item in made["classes"]] == ["idle", "run", "new-1"]
    assert (load("b.kb").max_features, load("b.kb").costs) == (5, {"flow": 2, "temp": 3})
    assert load("b.kb").keep == ["flow"]
    assert ask("absorb b.kb a.csv")["change"] is None
    assert "shared from this knowledge base" in ask("absorb plant.kb a.csv")["warnings"][0]
    for line in (
        "show b.kb",
        "log b.kb",
        "curve b.kb",
        "update b.kb rattle.csv",
        "score b.kb history.csv --label state",
    ):
        run(line)

    run("init c.kb history.csv --label state")
    run("share b.kb -o b.parquet")
    joined = ask("absorb c.kb a.csv b.parquet")
    assert (joined["change"], len(joined["classes"])) == ("absorbing a.csv, then absorbing b.parquet", 4)
    assert len(ask("undo c.kb")["classes"]) == 2


def test_freeze_writes_a_model_of_the_selected_columns(kb, ask):
    onnx = pytest.importorskip("onnx")
    assert ask("freeze plant.kb -o m.onnx")["selected"] == [put.name for put in onnx.load("m.onnx").graph.input]


def test_refusals_change_nothing(kb, run, refused):
    run("share plant.kb -o a.csv")
    assert "would overwrite" in refused("share plant.kb -o plant.kb")
    assert "--min-rows must be" in refused("share plant.kb -o b.csv --min-rows 1")
    assert "not a summary" in refused("absorb new.kb a.csv quiet.csv")
    assert "everselect set" in refused("absorb plant.kb a.csv --max-features 1")
    assert "nowhere" in refused("freeze plant.kb -o nowhere/m.onnx")


def test_absorb_takes_an_encoding(kb, run):
    run("rename plant.kb idle čeká")
    run("share plant.kb -o a.csv")
    Path("a.csv").write_bytes(Path("a.csv").read_text(encoding="utf-8").encode("iso8859_2"))
    run("absorb b.kb a.csv --encoding iso8859_2")
    assert "čeká" in load("b.kb").classes_
