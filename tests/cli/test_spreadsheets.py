"""Answers as a spreadsheet gives them back."""

import warnings
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from cli import plant

from everselect import ContinualFeatureSelector, EverselectWarning, InputError, load
from everselect.learning.teaching.spelling import is_no_answer


def started(names=("idle", "run"), ids=None):
    """Return a selector after a batch whose rows are of the two classes in turn, and that batch."""
    history, week = plant.rows("idle run", 0), plant.batch("idle run", 1)
    if ids:
        history = history.with_columns(key=pl.Series([ids(i) for i in range(120)]))
        week = week.with_columns(key=pl.Series([ids(i + 500) for i in range(120)]))
    selector = ContinualFeatureSelector("gbnrs", row_id=ids and "key").fit(history.drop("state"), list(names) * 60)
    return selector.partial_fit(week), week


def answered(run, selector, answers):
    selector.save("k.kb")
    run("suggest k.kb -o ask.csv")
    sheet = plant.read("ask.csv")
    return sheet.with_columns(label=pl.Series([answers[int(at) % 2] for at in sheet["position"]]))


def n_given():
    return load("k.kb").export().filter(source="given", period=1).height


def test_a_marker_for_nothing_makes_no_class():
    selector, week = started()
    markers = ["#N/A", "#REF!", "#NAME?", "#DIV/0!", "#NV", "Err:502", "n/a", "?"]
    with pytest.warns(EverselectWarning, match="no answer, so it labels nothing"):
        selector.label(week[:14], ["idle", "run", "idle", *markers, None, None, None])
    assert (list(selector.classes_), selector.log_[-1].text) == (["idle", "run"], "labelling 3 rows")


def test_a_class_that_is_named_like_a_marker_or_a_date_takes_its_labels():
    selector, week = started(("#N/A", "02-Jan"))
    with warnings.catch_warnings(action="error"):
        assert selector.label(week[:6], ["#N/A", "02-Jan"] * 3).log_[-1].text == "labelling 6 rows"
    names = ["none", "#3", "Na", "12-bolt", "1-2", "may", "1.2.3", "type-12", "-1"]
    assert [name for name in names if is_no_answer(name)] == []


@pytest.mark.parametrize(
    ("names", "typed"),
    [
        (("1-2", "10-14"), ("02-Jan", "14-Oct", "01. Feb", "Oct-14")),
        (("1/2", "10/14"), ("1/2/2026", "2026-10-14 00:00:00")),
        (("1:30", "2:45"), ("01:30:00", "02:45:00 AM")),
        (("true", "false"), ("1", "0", "WAHR", "FALSCH")),
        ((1, 0), ("TRUE", "FALSE")),
    ],
)
def test_a_respelled_label_is_read_as_its_class_and_that_is_said(names, typed):
    selector, week = started(names)
    with pytest.warns(EverselectWarning, match="was read as") as caught:
        given = selector.label(week[: len(typed)], typed).export().filter(source="given", period=1)
    assert (given["label"].to_list(), len(caught)) == (list(names) * (len(typed) // 2), len(typed))


def test_a_date_that_fits_two_classes_is_refused():
    selector, _ = started(("1-2", "2-1"))
    leaks = plant.batch("leak", 3)[:5]
    with pytest.raises(InputError, match="made of one of '1-2', '2-1'"):
        selector.label(leaks, ["02-Jan"] * 5)


def test_ids_get_their_zeros_back(run, refused):
    selector, week = started(ids="{:06}".format)
    answers = week[:8].with_columns(pl.col("key").cast(int), label=pl.Series(["idle", "run"] * 4))
    for table in (answers.select("key", "label"), answers):
        Path("k.kb").unlink(missing_ok=True)
        selector.save("k.kb")
        assert not run("label k.kb", plant.save(table, "back.csv")).stderr
        assert load("k.kb").export().filter(source="given", period=1)["key"].to_list() == week["key"][:8].to_list()
    assert selector.label(answers.drop("label"), answers["label"]).export().height == load("k.kb").export().height

    Path("back.csv").write_text("key,label\n1.23457E+11,idle\n")
    assert "rounded long ids" in refused("label k.kb back.csv")


def test_names_that_were_sorted_without_their_values_are_refused_and_rounding_is_not(run, refused):
    selector, week = started(ids="k{}".format)
    sheet = answered(run, selector, ("idle", "run"))
    said = refused("label k.kb", plant.save(sheet.with_columns(pl.col("row", "key").reverse()), "back.csv"))
    name, stored, given = sheet["row"][-1], float(sheet["temp"][-1]), float(sheet["temp"][0])
    assert f"The row '{name}' has 'temp' {given} here, but {stored} as it was stored" in said
    assert "has the id" in refused("label k.kb", plant.save(sheet.with_columns(pl.col("key").reverse()), "back.csv"))
    with pytest.raises(InputError, match="The row 'k501' has 'temp'"):
        selector.label(week[:2].with_columns(pl.col("key").reverse()), ["idle", "run"])
    run("label k.kb", plant.save(sheet.with_columns(pl.col(plant.COLUMNS).cast(float).round(1)), "back.csv"))
    assert n_given() == 10


def test_a_sheet_from_before_a_new_unit_was_accepted_is_still_taken(run):
    selector, _ = started()
    sheet = answered(run, selector, ("idle", "run"))
    selector.partial_fit(plant.batch("idle run", 2).with_columns(pl.col("flow") * 1000), accept=["flow"]).save("k.kb")
    run("label k.kb", plant.save(sheet, "back.csv"))
    assert n_given() == 10


@pytest.mark.parametrize("name", ["ask.csv", "ask.xlsx", "header.csv"])
def test_a_sheet_without_answers_says_so_and_is_no_failure(run, name):
    started()[0].save("k.kb")
    run("suggest k.kb -o", name)
    if name == "header.csv":
        plant.save(plant.read(name).clear(), name)
    assert "holds no label" in run("label k.kb", name).stderr
    assert n_given() == 0


def test_the_workbook_has_text_cells_and_lists_the_classes(run):
    names = ("1-2", "=a, b")
    started(names)[0].save("k.kb")
    run("suggest k.kb -o ask.xlsx")
    book = openpyxl.load_workbook("ask.xlsx")
    sheet, (rule,) = book.active, book.active.data_validations.dataValidation
    assert (sheet["B1"].value, {cell.number_format for cell in sheet["B"][1:]}) == ("label", {"@"})
    listed, cells = rule.formula1.split("!")
    assert [(cell.value, cell.data_type) for (cell,) in book[listed][cells]] == [(name, "s") for name in names]
    assert (rule.type, str(rule.sqref), rule.showErrorMessage) == ("list", "B2:B11", False)
    for row in sheet.iter_rows(min_row=2):
        row[1].value, row[1].data_type = row[2].value, "s"
    book.save("ask.xlsx")
    assert not run("label k.kb ask.xlsx").stderr
    assert n_given() == 10

    # In a workbook of the user's own, the cell becomes a real date.
    for row in sheet.iter_rows(min_row=2):
        row[1].value, row[1].number_format = datetime(2026, 1, 2) if row[2].value == "1-2" else None, "d-mmm"
    book.save("ask.xlsx")
    assert "was read as '1-2'" in run("label k.kb ask.xlsx").stderr


def test_split_counts_the_given_labels_that_it_overrides():
    history = plant.rows("idle run leak", 0)
    selector = ContinualFeatureSelector("gbnrs").fit(history.drop("state"), history["state"].replace("leak", "run"))
    said = selector.split("run").log_[-1].findings[-1].text
    assert said == "The split overrode the label 'run', which a person had given to 60 stored rows now in 'new-1'."
    assert np.sum(selector.export()["source"].to_numpy() != "given") == 60
