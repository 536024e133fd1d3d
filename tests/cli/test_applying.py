import html
import os
from pathlib import Path

import polars as pl
import pytest
from cli import plant

from everselect import GBNRS, ContinualFeatureSelector, load

READERS = {
    "out.csv": pl.read_csv,
    "out.tsv": lambda name: pl.read_csv(name, separator="\t"),
    "out.parquet": pl.read_parquet,
    "out.xlsx": lambda name: pl.read_excel(name, engine="openpyxl"),
}


@pytest.mark.parametrize("output", READERS)
def test_transform_needs_only_the_selected_columns(kb, run, ask, output):
    selected = ask("update plant.kb leak.csv")["selected"]
    narrow = pl.read_csv("leak.csv").select(selected[::-1]).with_columns(tag=pl.lit("007"))
    told = ask("transform plant.kb --id tag -o", output, plant.save(narrow, "narrow.csv"))
    assert (told["n_rows"], told["columns"]) == (180, ["tag", *selected])
    assert READERS[output](output).select(selected).equals(narrow.select(selected))


def test_transform_names_a_missing_column(kb, ask, refused):
    ask("update plant.kb leak.csv")
    plant.save(plant.read("leak.csv").drop("flow"), "short.csv")
    assert "short.csv lacks the column 'flow'" in refused("transform plant.kb short.csv -o out.csv")


def test_predict_answers_as_python_does_and_learns_nothing(kb, ask):
    before = kb.read_bytes()
    told = ask("predict plant.kb leak.csv -o out.csv")
    assert plant.read("out.csv").to_dict(as_series=False) == {"class": list(load(kb).predict(pl.read_csv("leak.csv")))}
    assert told["counts"]["unknown"] >= 60
    assert kb.read_bytes() == before


def test_an_id_named_class_is_carried_under_another_name(kb, run):
    plant.save(plant.rows("idle run", 4).rename({"state": "class"}), "truth.csv")
    written = pl.read_csv(run("predict plant.kb truth.csv --id class").stdout_bytes)
    assert written.columns == ["class_input", "class"]
    assert (written["class_input"] == written["class"]).mean() > 0.9


@pytest.mark.parametrize("command", ["update", "transform", "predict"])
def test_no_output_replaces_an_input(kb, refused, command):
    Path("link.csv").symlink_to("plant.kb")
    os.link("leak.csv", "twin.csv")
    for output in ("leak.csv", "./plant.kb", "link.csv", "twin.csv"):
        assert "would overwrite" in refused(f"{command} plant.kb leak.csv -o {output}")
    Path("parts").mkdir()
    pl.read_csv("leak.csv").write_parquet("parts/0.parquet")
    assert "part of the table" in refused(f"{command} plant.kb parts -o parts/out.parquet")


def test_a_knowledge_base_with_an_own_method_is_explained_but_not_continued(kb, run, ask, refused):
    class Mine(GBNRS):
        pass

    history = pl.read_csv("history.csv")
    selector = ContinualFeatureSelector(Mine()).fit(history.drop("state"), history["state"])
    selector.partial_fit(pl.read_csv("leak.csv")).save("own.kb")
    assert ask("show own.kb")["method"] == "Mine"
    assert "flow" in ask("transform own.kb leak.csv -o out.csv")["columns"]
    run("report own.kb")
    page = html.unescape(Path("report.html").read_text(encoding="utf-8"))
    assert "<title>own.kb" in page
    assert "selector.rename('new-1'" in page
    assert "everselect rename" not in page
    assert "Pass the method again" in refused("rename own.kb new-1 leak")
