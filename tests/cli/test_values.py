"""Codes, drift and a rejected class, from the command."""

import shlex

import polars as pl
from cli import plant


def _with_code(frame):
    return frame.with_columns(hum=pl.when(pl.int_range(pl.len()) % 15 == 0).then(-999).otherwise("hum"))


def test_a_code_is_named_and_its_advice_takes_it_back(kb, run, ask):
    plant.save(_with_code(plant.batch("idle run", 4)), "coded.csv")
    (period,) = ask("update plant.kb coded.csv")["periods"]
    (finding,) = period["findings"]
    assert finding["columns"] == ["hum"] and "-999" in finding["text"] and period["n_unknown"] < 6
    run("undo plant.kb")
    run(*shlex.split(finding["advice"][0]["command"])[1:])
    assert ask("update plant.kb coded.csv")["periods"][0]["n_unknown"] >= 8

    plant.save(_with_code(plant.rows("idle run", 5)), "old.csv")
    assert "--verbatim" in run("init a.kb old.csv --label state").stderr
    assert "-999" not in run("init b.kb old.csv --label state --verbatim hum").stderr


def test_drift_and_a_rejected_class_are_told(kb, run):
    run("update plant.kb leak.csv")
    run("reject plant.kb new-1")
    week = plant.rows("idle run leak", 6).with_columns(hum=pl.col("hum") + 3 * (pl.col("state") == "idle"))
    plant.save(week.with_columns(pl.col("state").replace("leak", None)), "week.csv")
    said = " ".join(run("update plant.kb week.csv --label state").stdout.split())
    assert "Class 'idle' has moved: 'hum' from 7" in said and "class 'new-1': 60 rows" in said
