from dataclasses import replace
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from cli import plant

from everselect import ContinualFeatureSelector, load
from everselect.knowledge import archive

STATES = ["idle", "run", "leak"] * 60


def filled(name):
    sheet = plant.read(name)
    return sheet.with_columns(label=pl.Series([STATES[int(position)] for position in sheet["position"]]))


def names(document):
    return [item["name"] for item in document["classes"]]


@pytest.fixture
def asked(kb, run):
    run("update plant.kb leak.csv")
    assert "everselect label plant.kb ask.csv" in run("suggest plant.kb -o ask.csv").stdout


def test_a_sheet_goes_out_and_comes_back_as_a_spreadsheet_saves_it(asked, run, ask, refused, kb):
    assert plant.read("ask.csv")["label"].to_list() == [None] * 10
    assert [query["row"] for query in ask("suggest plant.kb")["queries"]] == plant.read("ask.csv")["row"].to_list()
    assert "holds no label" in run("label plant.kb ask.csv").stderr
    sheet = filled("ask.csv").with_columns(pl.col(plant.COLUMNS).str.replace(".", ",", literal=True))
    plant.save(sheet.reverse(), "ask.csv", separator=";", include_bom=True, line_terminator="\r\n")
    assert "never taken in" in refused("suggest plant.kb -o ask.csv")

    before = kb.read_bytes()
    assert "renamed new-1 to leak" in run("label plant.kb ask.csv --dry-run").stdout
    assert kb.read_bytes() == before
    done = ask("label plant.kb ask.csv")
    assert (done["change"], names(done), done["warnings"]) == ("labelling 10 rows", ["idle", "run", "leak"], [])
    run("suggest plant.kb -o ask.csv")
    assert names(ask("undo plant.kb")) == ["idle", "run", "new-1"]


def test_rows_left_empty_in_a_sheet_are_not_asked_again_at_once(asked, run, ask):
    sheet = filled("ask.csv")
    plant.save(sheet.with_columns(label=pl.when(pl.int_range(10) < 1).then("label")), "ask.csv")
    assert ask("label plant.kb ask.csv")["change"] == "labelling 1 row"
    assert not {query["row"] for query in ask("suggest plant.kb -n 30")["queries"]} & set(sheet["row"])


def test_text_stays_text_in_both_formats(run, ask):
    def table(states, seed):
        return plant.rows(states, seed).with_columns(pl.col("state").replace("run", "=run()"), site=pl.lit("@home"))

    run("init plant.kb --label state", plant.save(table("idle run", 0), "history.csv"))
    run("update plant.kb", plant.save(table("run", 1).drop("state"), "week.csv"))
    run("suggest plant.kb -n 1 -o ask.csv")
    assert plant.read("ask.csv").select("guess", "site").row(0) == ("'=run()", "'@home")
    plant.save(plant.read("ask.csv").with_columns(label="guess"), "ask.csv")
    assert names(ask("label plant.kb ask.csv")) == ["=run()", "idle"]

    run("suggest plant.kb -n 1 -o ask.xlsx")
    book = openpyxl.load_workbook("ask.xlsx")
    assert (book.active["C2"].value, book.active["C2"].data_type) == ("=run()", "s")
    book.active["B2"], book.active["B2"].data_type = "=run()", "s"
    book.save("ask.xlsx")
    done = ask("label plant.kb ask.xlsx")
    assert (done["change"], names(done)) == ("labelling 1 row", ["=run()", "idle"])


def test_a_row_that_is_not_stored_is_named_and_taken_by_its_values(asked, ask, refused):
    sheet = filled("ask.csv").with_columns(pl.col("row").shift(-1, fill_value="p9r9-zz").alias("other"))
    sheet = sheet.with_columns(row=pl.when(pl.col("other") == "p9r9-zz").then("other").otherwise("row")).drop("other")
    done = ask("label plant.kb --dry-run", plant.save(sheet.select("row", "label"), "back.csv"))
    assert (done["change"], "p9r9-zz" in done["warnings"][0]) == ("labelling 9 rows", True)
    assert ask("label plant.kb --dry-run", plant.save(sheet, "back.csv"))["change"] == "labelling 10 rows"
    assert "'row'" in refused("label plant.kb", plant.save(sheet.select("label", "temp"), "back.csv"))


def test_whole_rows_and_row_ids_take_labels(kb, run, ask):
    run("update plant.kb leak.csv")
    done = ask("label plant.kb --label state", plant.save(plant.rows("idle run leak", 2).head(12), "late.csv"))
    assert (names(done), len(load(kb).history_)) == (["idle", "run", "leak"], 2)

    def numbered(rows, first):
        return rows.with_columns(serial=pl.Series([f"{first + i:05}" for i in range(len(rows))]))

    run("init id.kb --label state --row-id serial", plant.save(numbered(plant.rows("idle run", 0), 0), "a.csv"))
    week = numbered(plant.rows("idle run leak", 2), 500)
    run("update id.kb", plant.save(week.drop("state"), "b.csv"))
    late = plant.save(week.select("serial", "state").head(9), "late.csv")
    assert names(ask("label id.kb --label state", late)) == ["idle", "run", "leak"]
    assert ask("export id.kb -o rows.csv")["sources"]["given"] == 129
    assert plant.read("rows.csv").filter(serial="00502").select("label", "source").row(0) == ("leak", "given")


def test_a_table_from_before_a_column_was_added_takes_labels(kb, run, ask):
    run("update plant.kb leak.csv")
    run("update plant.kb --add wind", plant.save(plant.batch("idle run", 4).with_columns(wind="hum"), "windy.csv"))
    done = ask("label plant.kb --label state", plant.save(plant.rows("idle run leak", 2).head(12), "late.csv"))
    assert (done["change"], names(done), done["warnings"]) == ("labelling 12 rows", ["idle", "run", "leak"], [])


def test_a_sheet_cut_to_two_columns_serves_a_selector_without_names(run, ask):
    history = plant.rows("idle run", 0)
    selector = ContinualFeatureSelector().fit(history.drop("state").to_numpy(), history["state"])
    selector.partial_fit(plant.batch("idle run leak", 2).to_numpy()).save("bare.kb")
    run("suggest bare.kb -o ask.csv")
    assert "leak" in names(ask("label bare.kb", plant.save(filled("ask.csv").select("row", "label"), "ask.csv")))


def test_split_says_what_sets_the_parts_apart(kb, run, refused):
    run("update plant.kb leak.csv")
    run("merge plant.kb run new-1")
    said = run("split plant.kb run").stdout
    assert all(words in said for words in ("into 2 parts", "'new-2': 60 rows", "'flow' is"))
    assert "show no parts" in refused("split plant.kb idle")
    assert "into 3 parts" in run("split plant.kb idle -n 3").stdout


def test_pending_rows_are_listed_and_can_be_labelled(kb, run, ask, refused):
    run("init big.kb history.csv --label state --min-class-size 100")
    run("update big.kb leak.csv")
    listed = ask("pending big.kb -o wait.csv")
    assert {row["position"] for row in listed["rows"]} >= set(range(2, 180, 3))
    assert listed["rows"][-1]["row"] in run("pending big.kb").stdout
    plant.save(filled("wait.csv").head(5), "wait.csv")
    assert "never taken in" in refused("pending big.kb -o wait.csv")
    plant.save(filled("wait.csv").with_columns(row=pl.lit("p9r9-zz")), "gone.csv")
    assert "never taken in" in refused("suggest big.kb -o gone.csv")
    assert "leak" in names(ask("label big.kb wait.csv"))
    run("pending big.kb -o wait.csv")
    run("pending big.kb -o wait.csv")
    assert ask("pending big.kb")["n_rows"] < 5


def test_explain_and_the_reason_column(kb, run, ask):
    row = ask("explain plant.kb leak.csv")["rows"][2]
    assert (row["label"], row["nearest"], row["differences"][0]["column"]) == ("unknown", "run", "flow")
    assert 47 < row["differences"][0]["low"] < row["differences"][0]["high"] < 53
    assert "Row 3: unknown" in run("explain plant.kb leak.csv --unknown").stdout
    run("explain plant.kb leak.csv --unknown --id temp -o why.csv")
    assert plant.read("why.csv").filter(position="2")["temp"].item() == plant.read("leak.csv")["temp"][2]
    run("predict plant.kb leak.csv --reason -o out.csv")
    assert plant.read("out.csv")["reason"][2] == row["reason"]
    run("update plant.kb leak.csv --reason -o out.csv")
    assert plant.read("out.csv").select("class", "reason").row(2) == ("new-1", row["reason"])


def test_score_gives_classes_confusions_and_the_subset(kb, run, ask):
    result = ask("score plant.kb --label state", plant.save(plant.rows("idle run leak", 5), "truth.csv"))
    assert [(item["name"], round(item["accuracy"])) for item in result["classes"]] == [
        ("idle", 1),
        ("leak", 0),
        ("run", 1),
    ]
    assert result["confusions"][0] == {"label": "leak", "predicted": "unknown", "n_rows": 60}
    assert result["selected_accuracy"] == result["all_accuracy"] == pytest.approx(2 / 3)
    assert result["warnings"][0].endswith("name of no class, so their rows count as wrong: 'leak'.")
    assert "leak called unknown: 60 rows" in run("score plant.kb truth.csv --label state").stdout


def test_alert_on_chooses_the_findings(kb, run):
    plant.save(plant.batch("idle run", 7).with_columns(hum=777), "stuck.csv")
    run("update plant.kb stuck.csv --dry-run --alert")
    run("update plant.kb stuck.csv --dry-run --alert-on labels --alert-on sensor", status=3)
    run("update plant.kb leak.csv --dry-run --alert-on sensor")
    run("update plant.kb leak.csv --dry-run --alert-on sensor --alert", status=3)
    run("update plant.kb leak.csv --alert-on sensors", status=2)


def test_a_table_is_recognised_in_another_order_and_by_the_stored_rows_of_format_1(kb, ask):
    ask("update plant.kb quiet.csv")
    again = plant.save(plant.read("quiet.csv").sample(fraction=1, shuffle=True, seed=0), "again.csv")
    assert ask("update plant.kb", again)["skipped"] == [{"source": "again.csv", "period": 1}]

    saved = archive.read(kb)
    old = replace(saved.kb.records[1], digest=None, digests=[])
    archive.write(kb, saved._replace(kb=replace(saved.kb, records=(saved.kb.records[0], old), earlier=())))
    assert ask("update plant.kb quiet.csv again.csv")["periods"] == []
    assert ask("update plant.kb", plant.save(plant.batch("idle run", 8), Path("other.csv")))["skipped"] == []
