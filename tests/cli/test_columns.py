"""The command on columns that come, go, break and cost money."""

import shlex

import numpy as np
import polars as pl
import pytest
from cli import plant

from everselect import ContinualFeatureSelector, load


def follow(run, document, kind, action):
    """Run the advice of the last period's finding of that kind, as it is printed."""
    (finding,) = (f for f in document["periods"][-1]["findings"] if f["kind"] == kind and not f["news"])
    (command,) = (a["command"] for a in finding["advice"] if action in a["command"])
    return run("", *shlex.split(command)[1:])


def shifted(name, seed, columns=plant.COLUMNS):
    return plant.save(plant.batch("idle run", seed).with_columns(pl.col("hum") + 100).select(columns), name)


@pytest.mark.parametrize("flags", ["", "--partial"])
def test_the_advice_to_accept_works_as_printed_and_counts_no_row_twice(kb, run, ask, flags):
    table = shifted("off.csv", 4, plant.COLUMNS if not flags else ["temp", "speed", "load", "hum"])
    result = follow(run, ask(f"update plant.kb {table} {flags}"), "sensor", "--accept")
    assert "take the place of those of period 1" in " ".join(result.stdout.split())
    assert not result.stderr
    assert [record.n_rows for record in load(kb).history_] == [300, 120]
    assert "Skipped" in run(f"update plant.kb {table} --accept hum {flags}").stdout
    assert ask("update plant.kb", shifted("next.csv", 5))["warnings"] == []


def test_late_advice_leaves_the_later_periods_and_ends_the_warnings(kb, run, ask):
    first = ask("update plant.kb", shifted("one.csv", 4))
    run("update plant.kb", shifted("two.csv", 5))
    assert "broken sensor" in run("show plant.kb").stdout
    follow(run, first, "sensor", "--accept")
    assert [record.n_rows for record in load(kb).history_] == [300, 0, 120, 120]
    run("report plant.kb")
    assert "broken sensor" not in run("show plant.kb").stdout


def test_a_redone_table_and_those_after_it_are_undone_together(kb, run):
    run("update plant.kb", shifted("one.csv", 4))
    run("update plant.kb one.csv", shifted("two.csv", 5), "--accept", "h*")
    assert [record.warnings for record in load(kb).history_] == [[], [], []]
    run("undo plant.kb")
    assert len(load(kb).history_) == 1


def test_the_advice_to_add_works_as_printed(kb, run, ask):
    plant.save(plant.batch("idle run", 4).with_columns(shift=pl.Series(["a", "a", "b"] * 40)), "more.csv")
    follow(run, ask("update plant.kb more.csv"), "schema", "--add")
    assert load(kb).knowledge_.schema.columns[-1].categories == ("a", "b")
    assert len(load(kb).history_) == 2


def test_a_renamed_header_is_refused_with_the_command_that_mends_it(kb, run, refused):
    plant.save(plant.batch("idle run", 4).rename({"hum": "humidity [%]"}), "new.csv")
    assert "everselect rename-column plant.kb hum 'humidity [%]'" in refused("update", "plant.kb", "new.csv")
    run("rename-column plant.kb HUM", "humidity [%]")
    run("update plant.kb new.csv")
    assert "retiring 'humidity [%]'" in run("retire plant.kb", "* [%]").stdout


def test_predict_takes_the_selected_columns_alone(kb, run, ask):
    run("transform plant.kb quiet.csv -o small.csv")
    counts = ask("predict plant.kb small.csv -o out.csv")["counts"]
    assert min(counts["idle"], counts["run"]) > 54


def test_a_knowledge_base_without_names_takes_its_selection_as_a_partial_table(kb, run, ask, refused):
    history = plant.rows("idle run", 0, each=150)
    ContinualFeatureSelector().fit(history.drop("state").to_numpy(), history["state"]).save(kb)
    run("transform plant.kb quiet.csv -o small.csv")
    assert ask("update plant.kb small.csv --partial")["periods"][0]["n_unknown"] < 10
    assert "none can be renamed" in refused("rename-column plant.kb x0 temp")


def test_patterns_stand_for_columns(kb, run, ask, refused):
    run("init all.kb history.csv --label state --keep *e* --ignore h* --categorical fl?w --range ?oad 0 100")
    given = load("all.kb").get_params()
    assert [given[name] for name in ("keep", "ignore", "categorical")] == [["temp", "speed"], ["hum"], ["flow"]]
    assert given["ranges"] == {"load": (0, 100)}
    run("predict plant.kb quiet.csv --id *o* -o out.csv")
    assert plant.read("out.csv").columns == ["load", "flow", "class"]
    assert ask("retire plant.kb *o* hum")["change"] == "retiring 'load', 'flow', 'hum'"
    assert ask("restore plant.kb *")["change"] == "restoring 'load', 'flow', 'hum'"
    assert "no column 'z*'" in refused("retire plant.kb z*")
    assert "no column 'z*'" in refused("init new.kb history.csv --label state --cost z* 2")


def test_a_lowered_cap_cuts_at_once_and_says_what_that_costs(kb, run, ask, refused):
    run("update plant.kb leak.csv")
    assert "--max-features 1 cuts" in run("set plant.kb --max-features 1 --dry-run").stdout
    assert load(kb).max_features is None
    cut = ask("set plant.kb --max-features 1")
    assert len(cut["selected"]) == len(cut["dropped_features"]) == 1
    assert "points of mean recall" in cut["findings"][0]["text"]
    assert len(ask("set plant.kb --unset max-features")["selected"]) == 2
    run("undo plant.kb")
    assert load(kb).max_features == 1
    assert "Give a setting" in refused("set plant.kb", status=2)


def test_costs_add_up_over_several_settings_and_show_in_the_curve(kb, run, ask):
    run("set plant.kb --cost temp,speed,load 9 --cost hum 2")
    run("set plant.kb --cost load,speed,temp 5 --cost flow 0.5")
    assert load(kb).costs == {"hum": 2, ("load", "speed", "temp"): 5, "flow": 0.5}
    first, *_, last = ask("curve plant.kb")["curve"]
    assert (first["cost"], first["accuracy"], first["selected"], last["cost"]) == (5, pytest.approx(1), True, 7.5)
    assert first["stand_in"] in {"temp", "speed", "load"} - {first["column"]}
    assert run("curve plant.kb -n 1").stdout.splitlines()[1].split()[:6] == [
        "*",
        "1",
        first["column"],
        "100.0%",
        "100.0%",
        "5",
    ]


# Each state's means where they are not 0. `spare` is a noisier `load`, and `shake` comes only in the first autumn.
STATES = {
    "idle": {},
    "busy": {"load": 12, "spare": 8},
    "hot": {"heat": 12},
    "overload": {"load": 12, "spare": 8, "heat": 12, "n1": 4},
    "leak": {"flow": -12},
    "rattle": {"shake": 12},
}
DEBUTS = {"overload": 4, "leak": 12, "rattle": 24}


def half_month(number, columns, each=20):
    present = [state for state in STATES if DEBUTS.get(state, 0) <= number]
    rng = np.random.default_rng(number)
    states = rng.permutation([s for s in present for _ in range(2 * each if DEBUTS.get(s) == number else each)])
    means = np.array([[STATES[state].get(column, 0) for column in columns.values()] for state in states])
    return pl.DataFrame((means + rng.normal(size=means.shape)).round(3), list(columns)), states


def test_two_years_without_a_fresh_start(run, ask):
    """The site records every sensor once a quarter and when it touches one, and else only the selection."""
    sensors = {name: name for name in ["load", "spare", "heat", "flow", "n1", "n2", "n3", "n4"]}  # By their headers.
    rows, states = half_month(0, sensors, each=150)
    plant.save(rows.with_columns(state=pl.Series(states)), "history.csv")
    selected = ask("init plant.kb history.csv --label state")["selected"]
    assert selected == ["load", "heat"]
    warned, found = {}, {}
    for number in range(1, 49):
        flags = ["--add", "shake"] * (number == 18)
        if number == 18:
            sensors["shake"] = "shake"
        if number == 21:
            sensors["temperature"] = sensors.pop("heat")
            selected = ask("rename-column plant.kb heat temperature")["selected"]
        rows, states = half_month(number, sensors)
        if number >= 30:
            rows = rows.with_columns(pl.col("flow") * 1000)
        if number == 36:
            rows = rows.with_columns(load=pl.lit(0.0))
        if number == 42:
            rows = rows.with_columns(n2=None, n3=None)
        if number % 6:
            rows, flags = rows.select(selected), ["--partial"]
        result = ask("update plant.kb", plant.save(rows, f"{number}.csv"), *flags)
        found |= dict.fromkeys(result["new_classes"], number)
        if result["warnings"]:
            warned[number] = [name for f in result["periods"][0]["findings"] if not f["news"] for name in f["columns"]]
        if number == 30:
            follow(run, result, "sensor", "--accept")
        if number in (36, 42):
            follow(run, result, "sensor", "retire")
            sensors = {header: name for header, name in sensors.items() if header not in warned[number]}
        selected = load("plant.kb").knowledge_.selected_names if number in warned else result["selected"]

    assert found == {"new-1": 4, "new-2": 12, "new-3": 24}
    assert warned == {30: ["flow"], 36: ["load"], 42: ["n2", "n3"]}
    assert selected == ["spare", "temperature", "flow", "shake"]
    rows, states = half_month(49, sensors, each=50)
    run("predict plant.kb -o out.csv", plant.save(rows.with_columns(pl.col("flow") * 1000), "last.csv"))
    answers = plant.read("out.csv")["class"].replace(dict(zip(found, DEBUTS, strict=True)))
    assert (answers.to_numpy() == states).mean() > 0.95


def test_a_kept_column_that_was_retired_does_not_stop_another_being_kept(run, kb):
    for line in ["set plant.kb --keep hum", "retire plant.kb hum", "set plant.kb --keep flow"]:
        run(line)
    assert load(kb).keep == ["flow"]


def test_one_flag_prices_many_bundles_and_a_swap_sets_off_the_alert(kb, run, ask, refused):
    def sensors(seed, states):
        rng, y = np.random.default_rng(seed), np.resize(states, 100 * len(states))
        names = [f"s{i}_{part}" for i in range(3) for part in ("max", "daily_sd")]
        shifts = np.column_stack([8 * (y == "b"), 1.2 * (y == "c"), 8 * (y == "d")])
        X = pl.DataFrame(rng.normal(size=(len(y), 6)) + np.kron(shifts, [1, 0]), names)
        return plant.save(X.with_columns(state=y), f"{seed}.csv")

    run("init s.kb --label state --bundles *_* 5 --max-cost 10", sensors(0, list("abc")))
    assert load("s.kb").costs == {(f"s{i}_max", f"s{i}_daily_sd"): 5 for i in range(3)}
    said = run("update s.kb --label state --alert", sensors(1, list("abcd")), status=3).stdout
    assert "Swapped in 's2_max', 's2_daily_sd' for 's1_max', 's1_daily_sd'" in said.replace(" and ", ", ")
    assert "sacrifices" not in run("score s.kb --label state", sensors(2, list("bd"))).stdout
    run("set s.kb --max-cost 5")
    assert "sacrifices" in run("score s.kb --label state", sensors(3, list("abcd"))).stdout
    assert "first *" in refused("set s.kb --bundles s0_max 5")
