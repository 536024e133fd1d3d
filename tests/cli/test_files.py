"""Files as people save them give the result of the clean file, through the whole command."""

import gzip
import os
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from cli import plant

from everselect import ContinualFeatureSelector, load


def _european(frame):
    return frame.write_csv(separator=";").replace(".", ",")


FORMS = {
    "semicolons.csv": lambda frame: _european(frame).encode(),
    "bom.csv": lambda frame: frame.write_csv().encode("utf-8-sig"),
    "utf16.txt": lambda frame: frame.write_csv(separator="\t").encode("utf-16"),
    "windows.csv": lambda frame: ("Résumé für März\n\n" + _european(frame)).replace("\n", "\r\n").encode("cp1252"),
    "spaced.csv": lambda frame: frame.write_csv().replace("\n", "\n\n").encode(),
    "packed.tsv.gz": lambda frame: gzip.compress(frame.write_csv(separator="\t").encode()),
    "gaps.csv": lambda frame: frame.write_csv(null_value="?").encode(),
    "table.jsonl": lambda frame: frame.write_ndjson().encode(),
    "table.arrow": lambda frame: frame.write_ipc(None).getvalue(),
    "r.txt": lambda frame: frame.write_csv(separator=" ", quote_style="non_numeric", null_value="NA").encode(),
    "table.parquet": None,
    "table.xlsx": None,
}


def _write(frame, name):
    if name.endswith(".parquet"):
        frame.write_parquet(name)
    elif name.endswith(".xlsx"):
        frame.write_excel(name)
    else:
        Path(name).write_bytes(FORMS[name](frame))
    return name


def _with_gaps(frame):
    return frame.with_columns(frame["load"].clone().scatter([3, 40], None))


def _result(ask, name):
    shown = ask("show", name)
    return shown | {"periods": [record | {"source": None} for record in shown["periods"]]}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_result(run, ask, name):
    first, later = _with_gaps(plant.rows("idle run", 0)), _with_gaps(plant.batch("idle run leak", 1))
    run("init clean.kb --label state", plant.save(first, "clean.csv"))
    run("update clean.kb", plant.save(later, "clean.csv"))
    run("init other.kb --label state", _write(first, name))
    run("update other.kb", _write(later.select(later.columns[::-1]).rename(lambda name: f" {name.upper()} "), name))
    assert _result(ask, "other.kb") == _result(ask, "clean.kb")


def test_flags_override_what_is_found(kb, run):
    expected = run("predict plant.kb leak.csv").stdout
    Path("odd.dat").write_bytes(("x\ny\n" + _european(pl.read_csv("leak.csv")).replace(";", "~")).encode("utf-32"))
    flags = "--encoding utf-32 --separator ~ --decimal , --header-line 3 --format csv"
    assert run(f"predict plant.kb odd.dat {flags}").stdout == expected


def test_tables_without_a_header_go_by_position(kb, run, ask):
    plant.save(plant.rows("idle run", 0), "first.csv", include_header=False)
    plant.save(plant.batch("idle run leak", 2), "later.csv", include_header=False)
    run("init bare.kb first.csv --no-header --label column_6")
    assert "column_4" in ask("update bare.kb later.csv --no-header")["added_features"]
    assert run("predict plant.kb later.csv --no-header").stdout == run("predict plant.kb leak.csv").stdout


def test_a_table_without_a_header_may_hold_only_what_is_needed(kb, run, ask):
    selected = ask("update plant.kb leak.csv")["selected"]
    plant.save(plant.read("leak.csv").select(selected), "selected.csv", include_header=False)
    assert run("transform plant.kb selected.csv --no-header").stdout == run("transform plant.kb leak.csv").stdout
    run("retire plant.kb speed")
    plant.save(plant.read("rattle.csv").drop("speed"), "four.csv", include_header=False)
    assert "hum" in ask("update plant.kb four.csv --no-header")["added_features"]


@pytest.fixture
def bare(run):
    """A knowledge base made in Python from an array and number labels."""
    first = plant.rows("idle run", 0, each=150)
    ContinualFeatureSelector().fit(first.drop("state").to_numpy(), [0, 1] * 150).save("bare.kb")


@pytest.mark.usefixtures("bare")
@pytest.mark.parametrize("form", ["own names", "shuffled x names", "no header"])
def test_a_selector_fitted_without_names_goes_by_position(run, ask, form):
    later = plant.batch("idle run leak", 2)
    expected = load("bare.kb").partial_fit(later.to_numpy())
    if form == "shuffled x names":
        later = later.select(pl.col(name).alias(f"x{j}") for j, name in reversed(list(enumerate(later.columns))))
    plant.save(later, "later.csv", include_header=form != "no header")
    flag = "--no-header" * (form == "no header")
    assert ask(f"update bare.kb later.csv -o out.csv {flag}")["new_classes"] == [-2]
    assert pl.read_csv("out.csv")["class"].to_list() == expected.labels_.tolist()
    assert pl.read_csv(run(f"predict bare.kb later.csv {flag}").stdout_bytes)["class"][:3].to_list() == [0, 1, -2]
    written = pl.read_csv(run(f"transform bare.kb later.csv {flag}").stdout_bytes)
    assert (written.to_numpy() == expected.transform(plant.batch("idle run leak", 2).to_numpy())).all()


@pytest.mark.usefixtures("bare")
def test_number_labels_stay_numbers(run, refused):
    later = plant.batch("idle run rattle", 2).with_row_index("tag").with_columns(state=pl.Series([0, 1, 5] * 60))
    run("update bare.kb --label state --id tag -o out.csv", plant.save(later, "labelled.csv"))
    assert "7 columns" in refused("predict bare.kb labelled.csv")
    run("update bare.kb", plant.save(plant.batch("idle run leak", 3), "leak.csv"))
    run("rename bare.kb -2 7")
    assert load("bare.kb").classes_.tolist() == [0, 1, 5, 7]
    run("rename bare.kb 7 leak")
    assert load("bare.kb").classes_.tolist() == ["0", "1", "5", "leak"]


def test_a_name_is_no_formula_in_a_workbook(kb, run):
    run("rename plant.kb idle =1+1")
    run("predict plant.kb quiet.csv -o out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_a_point_among_decimal_commas_asks_for_the_flag(kb, run, refused):
    Path("mixed.tsv").write_text("temp\tspeed\tload\tflow\thum\n20,5\t1.725\t5,1\t50,2\t7,3\n")
    assert "among decimal commas. Name the decimal mark with --decimal" in refused("predict plant.kb mixed.tsv")
    run("predict plant.kb mixed.tsv --decimal ,")


def test_boolean_labels_are_spelled_alike_by_every_command(run):
    ContinualFeatureSelector().fit(plant.batch("idle run", 0), [False, True] * 60).save("on.kb")
    later = plant.save(plant.batch("idle run", 1).with_columns(on=pl.Series([False, True] * 60)), "later.csv")
    for line in ("predict on.kb", "update on.kb --label on -o -"):
        assert plant.read(run(line, later).stdout_bytes)["class"][:2].to_list() == ["false", "true"]


def test_text_that_a_spreadsheet_would_run_draws_a_warning(kb, run, ask):
    run("rename plant.kb run -- -2")
    assert not ask("predict plant.kb quiet.csv -o out.csv")["warnings"]
    run("rename plant.kb idle =1+1")
    for command in ("predict", "update"):
        (warning,) = ask(f"{command} plant.kb quiet.csv -o out.csv")["warnings"]
        assert "'=1+1', which a spreadsheet would run as a formula. For a spreadsheet, write an .xlsx" in warning
    assert pl.read_csv("out.csv")["class"][0] == "=1+1"


def test_the_output_is_checked_before_any_work(kb, ask, refused, monkeypatch):
    assert "to choose a format" in refused("update plant.kb leak.csv --dry-run -o out.doc")
    assert "without -o" in ask("update plant.kb quiet.csv --dry-run --id temp")["warnings"][0]
    monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)  # root may write anything
    assert "write-protected. Nothing was changed" in refused("update plant.kb leak.csv -o out.csv")


def test_the_shared_forms_give_the_clean_result(run, ask):
    forms = Path(__file__).parents[3] / "shared" / "inputs" / "forms"
    if not forms.is_dir():
        pytest.skip("The sample files are absent.")
    run("init clean.kb --label state", forms / "clean.csv")
    for path in forms.iterdir():
        run("init other.kb --force --label state", path)
        assert _result(ask, "other.kb") == _result(ask, "clean.kb")


@pytest.mark.parametrize("sheet", ["e.csv", "e.xlsx"])
def test_a_class_name_keeps_its_apostrophes_through_an_export(kb, run, sheet):
    run("rename plant.kb idle", "'-5 C'")
    run("export plant.kb -o", sheet)
    run("label plant.kb", sheet)
    assert set(load(kb).classes_) == {"'-5 C'", "run"}
