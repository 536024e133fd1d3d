import html
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli import plant

from everselect import load
from everselect.cli.summaries import class_lines
from everselect.knowledge.reasons import ClassReason, Difference


def test_a_new_class_is_reported_with_its_reason(kb, run):
    said = run("update plant.kb leak.csv").stdout
    assert "New class new-1" in said
    assert "nearest to run" in said
    assert "flow is" in said
    assert "flow" in load(kb).get_feature_names_out()


def test_only_news_raises_the_alert(kb, run, ask):
    run("update plant.kb quiet.csv --alert")
    news = ask("update plant.kb leak.csv --alert", status=3)
    assert (news["ok"], news["new_classes"]) == (True, ["new-1"])
    assert "flow" in news["added_features"]
    run("update plant.kb leak.csv --alert")


def test_a_dry_run_tells_the_same_and_writes_nothing(kb, ask):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    dry = ask("update plant.kb leak.csv -o out.csv --dry-run")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert dry | {"dry_run": False, "output": "out.csv"} == ask("update plant.kb leak.csv -o out.csv")


def test_applied_content_is_skipped_until_forced_or_undone(kb, run, ask):
    run("update plant.kb leak.csv")
    before = kb.read_bytes()
    pl.read_csv("leak.csv").write_parquet("copy.parquet")
    assert "Skipped copy.parquet: it was applied in period 1" in run("update plant.kb copy.parquet -o out.csv").stdout
    assert ask("update plant.kb history.csv")["skipped"] == [{"source": "history.csv", "period": 0}]
    assert kb.read_bytes() == before
    assert not Path("out.csv").exists()
    run("undo plant.kb")
    assert len(ask("update plant.kb copy.parquet leak.csv")["periods"]) == 1
    assert [record["period"] for record in ask("update plant.kb leak.csv --force")["periods"]] == [2]


def test_a_table_that_python_applied_is_skipped_also_after_a_column_is_retired(kb, run, ask):
    load(kb).partial_fit(pl.read_csv("leak.csv")).retire("hum").save(kb)
    assert [item["period"] for item in ask("update plant.kb history.csv leak.csv")["skipped"]] == [0, 1]


def test_several_tables_are_periods_that_one_undo_takes_back(kb, run, ask):
    before = ask("show plant.kb")
    shutil.copy(kb, "single.kb")
    run("update plant.kb leak.csv rattle.csv")
    run("update single.kb leak.csv")
    run("update single.kb rattle.csv")
    assert ask("show plant.kb") == ask("show single.kb") | {"undo": "periods 1 to 2"}
    run("undo plant.kb")
    assert ask("show plant.kb") == before


def test_one_bad_table_applies_none(kb, refused):
    plant.save(plant.batch("idle run", 5).drop("hum"), "short.csv")
    message = refused("update plant.kb leak.csv short.csv -o out.csv")
    assert "short.csv lacks the column 'hum'" in message
    assert "everselect retire" in message


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,2,3,oops,5", "column 'flow', line 4"),
        ("1,2,3,inf,5", "column 'flow', line 4"),
        ("1,2,3", "line 4"),
        ("1,2,3,4,5,6", "line 4"),
    ],
)
def test_a_bad_row_refuses_the_batch(kb, refused, row, cause):
    lines = Path("quiet.csv").read_text().splitlines()
    Path("bad.csv").write_text("\n".join([*lines[:3], row, *lines[3:]]))
    message = refused("update plant.kb bad.csv")
    assert "bad.csv" in message
    assert cause in message


def test_rows_are_written_with_their_ids(kb, ask):
    tagged = plant.batch("idle run leak", 2).with_columns(tag=pl.Series([f"{i:04}" for i in range(180)]))
    expected = load(kb).partial_fit(tagged.drop("tag"))
    assert not ask("update plant.kb -o out.parquet --id TAG", plant.save(tagged, "tagged.csv"))["warnings"]
    written = pl.read_parquet("out.parquet")
    assert written.columns == ["tag", "class", "novelty"]
    assert written["tag"].equals(tagged["tag"])
    assert written["class"].to_list() == list(expected.labels_)
    np.testing.assert_allclose(written["novelty"], expected.novelty_, rtol=1e-5)


@pytest.mark.parametrize("ids", ["", "--id temp"])
def test_rows_are_written_in_parts(kb, run, monkeypatch, ids):
    run(f"update plant.kb leak.csv -o whole.csv {ids}")
    run("undo plant.kb")
    pl.read_csv("leak.csv").write_parquet("leak.parquet")
    monkeypatch.setattr("everselect.cli.outputs._ROWS_PER_WRITE", 7)
    monkeypatch.setattr("everselect.io.tables.source.CHUNK_ROWS", 50)
    run(f"update plant.kb leak.parquet -o parts.csv {ids}")
    assert pl.read_csv("parts.csv").drop("novelty").equals(pl.read_csv("whole.csv").drop("novelty"))


def test_rows_of_several_tables_name_their_source(kb, run):
    plant.batch("idle run", 5).with_row_index("tag").write_parquet("a.parquet")
    plant.save(plant.batch("idle run", 6).with_columns(tag=pl.lit("x")), "b.csv")
    run("update plant.kb a.parquet b.csv -o out.parquet --id tag")
    written = pl.read_parquet("out.parquet")
    assert written.select("tag", "source")[[0, -1]].rows() == [("0", "a.parquet"), ("x", "b.csv")]


def test_rows_on_standard_output_have_it_to_themselves(kb, run, refused):
    assert "standard output" in run("update plant.kb leak.csv -o - --json", status=2).stderr
    result = run("update plant.kb - -o -", input=Path("leak.csv").read_bytes())
    assert pl.read_csv(result.stdout_bytes).shape == (180, 2)
    assert "Period 1, standard input" in result.stderr


def test_an_output_that_cannot_be_written_leaves_the_batch_unapplied(kb, refused):
    assert "cannot be written" in refused("update plant.kb leak.csv -o nowhere/out.csv")


def test_labels_are_used_only_when_named(kb, run, ask):
    plant.save(plant.rows("idle run leak", 2), "labelled.csv")
    unnamed = ask("update plant.kb labelled.csv --dry-run")
    assert unnamed["new_classes"] == ["new-1"]
    assert "--label 'state'" in unnamed["warnings"][-1]
    named = ask("update plant.kb labelled.csv --label state")
    assert (named["new_classes"], named["warnings"]) == (["leak"], [])


def test_a_feature_is_no_label(kb, refused):
    assert "'temp'" in refused("update plant.kb leak.csv --label temp")


def test_late_labels_name_a_class(kb, run, ask):
    run("update plant.kb leak.csv")
    late = plant.batch("leak", 7).with_columns(state=pl.Series(["leak"] * 5 + [None] * 55))
    classes = ask("update plant.kb --label state", plant.save(late, "late.csv"))["classes"]
    assert [item["name"] for item in classes] == ["idle", "run", "leak"]


@pytest.mark.parametrize(("label", "news"), [("leak", "renamed new-1 to leak"), ("run", "merged new-1 into")])
def test_what_late_labels_do_is_told(kb, run, label, news):
    run("update plant.kb leak.csv")
    late = plant.batch("leak", 7).with_columns(state=pl.Series([label] * 10 + [None] * 50))
    assert news in run("update plant.kb --label state", plant.save(late, "late.csv")).stdout


def test_equal_typical_values_are_not_set_against_each_other():
    reason = ClassReason(2, "new-1", 1, 20, "run", [Difference("country", "DE", "DE", 1.2)])
    assert "country is spread differently" in list(class_lines(reason))[1]


def test_an_extra_column_is_ignored_with_a_warning(kb, ask):
    extra = plant.save(plant.batch("idle run", 5).with_columns(shift=pl.lit("night")), "extra.csv")
    (warning,) = ask("update plant.kb", extra)["warnings"]
    assert warning.startswith("extra.csv: ")
    assert "'shift'" in warning


@pytest.mark.parametrize(("cells", "kind"), [(["1.5", "2.5"], "number"), (["on", "off"], "category")])
def test_a_blank_column_takes_its_type_from_its_first_values(run, ask, cells, kind):
    run("init a.kb --label state", plant.save(plant.rows("idle run", 0).with_columns(spare=None), "first.csv"))
    run("update a.kb", plant.save(plant.batch("idle run", 1).with_columns(spare=None), "empty.csv"))
    assert ask("show a.kb")["columns"][-1] == {"name": "spare", "kind": "blank"}
    filled = plant.batch("idle run", 2).with_columns(spare=pl.Series([None] * 100 + cells * 10))
    run("update a.kb", plant.save(filled, "filled.csv"))
    assert ask("show a.kb")["columns"][-1] == {"name": "spare", "kind": kind}


@pytest.mark.parametrize("fault", [pl.lit(3.0), pl.lit(None), pl.col("flow") + 40, pl.col("flow") * 1000])
def test_a_broken_sensor_is_no_class(kb, ask, fault):
    broken = ask("update plant.kb --alert", plant.save(plant.batch("idle run", 5).with_columns(flow=fault), "bad.csv"))
    assert "'flow'" in broken["warnings"][0]
    assert ask("update plant.kb quiet.csv --alert")["warnings"] == []


def test_a_change_can_be_accepted(kb, ask):
    for seed in (5, 6):
        plant.save(plant.batch("idle run", seed).with_columns(flow=pl.col("flow") + 40), f"{seed}.csv")
    assert "--accept" in ask("update plant.kb 5.csv --dry-run")["warnings"][0]
    assert ask("update plant.kb 5.csv 6.csv --accept flow --alert")["warnings"] == []


def test_jobs_holds_for_one_run(kb, run):
    run("update plant.kb quiet.csv --jobs 1")
    assert load(kb).n_jobs is None


def test_pendigits_goes_from_init_to_transform(run, ask, shared_data):
    digits = pl.read_csv(shared_data / "pendigits.csv.gz").sample(4000, shuffle=True, seed=0)
    plant.save(digits[:1500].filter(pl.col("class") < 4), "first.csv")
    first = ask("init pen.kb first.csv --label class")["selected"]
    for week, start in enumerate((1500, 2300, 3100)):
        plant.save(digits[start : start + 800].filter(pl.col("class") < 6 + 2 * week).drop("class"), f"{week}.csv")
    last = ask("update pen.kb 0.csv 1.csv 2.csv --alert", status=3)
    assert set(first) < set(last["selected"])
    assert len(last["new_classes"]) >= 3
    run("transform pen.kb 2.csv -o small.csv")
    assert plant.read("small.csv").equals(plant.read("2.csv").select(last["selected"]))


def test_a_warnings_advice_is_a_command_in_the_json_and_on_the_page(run, ask):
    odd = {"hum": "Bob's $HOME"}
    run("init odd.kb --label state --keep", odd["hum"], plant.save(plant.rows("idle run", 0).rename(odd), "odd.csv"))
    stuck = plant.batch("idle run " * 10 + "leak", 1, each=20).with_columns(hum=777.0).rename(odd)
    sensor = ask("update odd.kb", plant.save(stuck, "week 1.csv"))["periods"][0]["findings"][0]
    retire, accept = (shlex.split(advice["command"])[1:] for advice in sensor["advice"])
    assert (sensor["kind"], retire) == ("sensor", ["retire", "odd.kb", odd["hum"]])

    run("report odd.kb")
    page = html.unescape(Path("report.html").read_text(encoding="utf-8"))
    text = re.sub("<[^>]*>", "", page)
    assert f"Column {odd['hum']!r} is stuck at 777" in text
    assert [f"{advice['purpose']}{advice['command']}" in text for advice in sensor["advice"]] == [True, True]
    assert page.count("not measured") == 3
    run("undo odd.kb")
    assert ask(accept[0], *accept[1:])["warnings"] == []
