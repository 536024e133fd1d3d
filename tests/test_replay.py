import json
import re
from datetime import date, timedelta
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

from everselect import ContinualFeatureSelector, InputError
from everselect.cli import main
from everselect.experiments import replay_table
from everselect.experiments.replay import judge
from everselect.experiments.replay.plan import LEFT_OUT, dealt_plan, timed_plan
from everselect.learning import waking

GBNRS = ContinualFeatureSelector("gbnrs")
RANGES = ContinualFeatureSelector("gbnrs", ranges={f"c{j}": (0, 1) for j in range(4)})


def corners(n_classes=4, n_rows=80):
    """Class k is high in column k alone, so each class but one needs a column."""
    y = np.repeat(np.arange(n_classes), n_rows)
    values = np.eye(4)[y] + np.random.default_rng(0).normal(0, 0.02, (len(y), 4))
    return pl.from_numpy(values, [f"c{j}" for j in range(4)], orient="row"), np.array(list("abcd"))[y]


@pytest.fixture(scope="module", autouse=True)
def few_trees():
    with patch.object(judge, "_N_TREES", 5):
        yield


@pytest.fixture(scope="module")
def result():
    return replay_table(*corners(), RANGES)


def test_hidden_classes_are_found_and_the_frozen_subset_falls_behind(result):
    first, *later = result.periods
    assert [len(period.arrived) for period in result.periods] == [2, 1, 1]
    for period in later:
        assert [(found.mostly, found.share) for found in period.found] == [(period.arrived[0], 1)]
        assert period.n_caught == period.n_new > 0
    assert [period.n_scored for period in result.periods] == [*(p.n_rows - p.n_new for p in later), 80]
    assert sum(period.n_rows for period in result.periods) == 240
    last = later[-1]
    assert last.accuracy.selected == last.accuracy.all_features == last.accuracy.refit == 1
    assert last.accuracy.frozen < 0.8
    assert sorted(name for period in result.periods for name in period.added_features) == last.selected
    assert first.selected != last.selected
    assert not hasattr(RANGES, "history_")


def test_the_plot_and_the_json_hold_the_same_figures(result):
    document = json.loads(json.dumps(result.to_dict()))
    lines = {line.get_label(): line.get_ydata().tolist() for line in result.plot(Figure().subplots()).lines}
    for label, key in [("Selected", "selected"), ("All columns", "all_features"), ("Random", "random")]:
        assert lines[label] == [period["accuracy"][key] for period in document["periods"]]


@pytest.mark.parametrize("time", [None, "row"])
def test_no_selector_has_seen_a_row_when_it_is_scored_and_the_stream_has_no_labels(monkeypatch, time):
    seen, scored, labels = set(), set(), []

    class Spy(ContinualFeatureSelector):
        def fit(self, X, y=None):
            seen.update(X["row"])
            return super().fit(X, y)

        def partial_fit(self, X, y=None):
            seen.update(X["row"])
            labels.append(y)
            return super().partial_fit(X, y)

    def recall(self, period, subset, real=judge.Judge.recall):
        scored.update(rows := self._stream.take(self.asked(period))["row"])
        assert not seen.intersection(rows) and seen.issuperset(self._stream.take(self.taught(period))["row"])
        return real(self, period, subset)

    monkeypatch.setattr(judge.Judge, "recall", recall)
    X, y = corners()
    replay_table(X.with_row_index("row"), y, Spy("gbnrs"), time=time, periods=2)
    assert len(scored - seen) == 80 and len(seen) == 240
    assert labels == [None, None]


def test_a_table_in_runs_is_not_flattered_by_default():
    """Each run has a level of its own, which tells the class only of rows whose run was seen."""
    rng, runs = np.random.default_rng(0), np.arange(960) // 20
    X = rng.permutation(48)[runs, None] + rng.normal(0, 0.01, (960, 1))
    orders = np.arange(960), np.argsort(runs % 3, kind="stable"), rng.permutation(960)
    log, by_class, mixed = (replay_table(X[rows], runs[rows] % 3, GBNRS, periods=2) for rows in orders)
    assert mixed.periods[-1].accuracy.all_features > 0.95
    for result in (log, by_class):
        assert max(result.periods[-1].accuracy.all_features, result.runs[0].measures["ahead"]) < 0.6
    timed = replay_table(np.column_stack([X, np.arange(960)]), runs % 3, GBNRS, periods=2, time=1)
    assert [period.n_rows for period in log.periods] == [period.n_rows for period in timed.periods]


def test_it_says_when_random_columns_or_a_forest_s_do_as_well():
    rng, (X, y) = np.random.default_rng(0), corners(3)
    copies = np.searchsorted(np.unique(y), y)[:, None] + rng.normal(0, 0.02, (len(y), 12))
    among_noise = np.column_stack([X.to_numpy(), rng.random((len(y), 20))])
    anything, few = (replay_table(table, y) for table in (copies, among_noise))
    assert any(line.startswith("Random columns do about as well") for line in anything.outlook)
    assert few.runs[0].measures["vs_random"] > 20 and not any("Random columns" in line for line in few.outlook)
    assert any(line.startswith("A forest's top columns do about as well") for line in few.outlook)


@pytest.mark.parametrize("kind", ["polars", "pandas"])
def test_text_gaps_ids_and_rare_classes(kind):
    X, y = corners()
    X = X.with_row_index("id").with_columns(
        pl.Series("shade", [None if i % 9 == 0 else "red" if i % 2 else "blue" for i in range(320)]),
        pl.Series("c3", [None if i % 50 == 0 else value for i, value in enumerate(X["c3"])]),
    )
    y = [None, "lone", "few", "few", *y[4:].tolist()]
    result = replay_table(X.to_pandas() if kind == "pandas" else X, y, GBNRS)
    assert result.to_dict()["n_features"] == 5
    assert "'id'" in result.periods[0].warnings[0]
    assert not {"lone", "few"} & set(result.periods[0].arrived)
    assert sum(len(period.arrived) for period in result.periods) == 6
    assert [note.split(": ")[1] for note in result.notes] == ["1 row.", "2 classes."]
    assert result.periods[-1].accuracy.all_features > 0.9


def test_a_table_so_wide_that_columns_rest_is_judged_on_all_of_them(monkeypatch):
    for name, value in {"MOST_WITHOUT_REST": 100, "_FIRST_AWAKE": 50, "_FIRST_MARKERS": 30}.items():
        monkeypatch.setattr(waking, name, value)
    y = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 600))
    X[:, -3:] += 12 * np.eye(3)[y]
    result = replay_table(X, y, ContinualFeatureSelector(max_features=2))
    last = result.periods[-1]
    assert result.selector.knowledge_.schema.resting and result.to_dict()["n_features"] == 600
    assert last.selected == list(result.selector.get_feature_names_out()) and last.accuracy.refit > 0.9
    assert {name for period in result.periods for name in period.added_features} >= set(last.selected)
    assert result.runs[0].measures["kept"] == len(last.selected) / 600


def test_with_two_classes_the_smaller_is_hidden():
    X, y = corners(2)
    result = replay_table(X[20:].to_numpy(), y[20:], GBNRS)
    assert [period.arrived for period in result.periods] == [["b"], ["a"]]
    assert result.periods[-1].accuracy.all_features == 1


@pytest.mark.parametrize("n_classes", [3, 7, 26])
@pytest.mark.parametrize(("initial", "n_periods"), [(None, 5), (0.01, 1), (0.99, 3), (0.3, 100)])
def test_a_dealt_plan_keeps_to_its_arguments(n_classes, initial, n_periods):
    classes = np.arange(40 * n_classes) % n_classes
    plan = dealt_plan(classes, initial, n_periods, np.random.default_rng(0))
    assert 1 <= plan.last <= n_periods
    assert len(set(classes[plan.periods == 0])) == min(n_classes - 1, max(2, int((initial or 0.5) * n_classes)))
    assert (np.bincount(classes[plan.periods > plan.last]) == 10).all()
    assert (np.diff(plan.periods.reshape(40, n_classes), axis=0) >= 0).all()


def test_by_time_periods_follow_each_other_and_the_latest_rows_are_held_out():
    rng = np.random.default_rng(0)
    times = rng.integers(0, 50, 600)
    classes = np.where(times < 30, rng.integers(0, 3, 600), rng.integers(0, 4, 600))
    plan = timed_plan(classes, times, None, None, 3)
    assert plan.notes == []
    assert set(classes[plan.periods == 0]) == {0, 1, 2}
    for period in range(3):
        assert times[plan.periods == period].max() < times[plan.periods == period + 1].min()
    held_out = plan.periods[classes == 1] > plan.last
    assert times[classes == 1][~held_out].max() <= times[classes == 1][held_out].min()
    assert held_out.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("options", [{"time": "when"}, {"group": "run"}, {"time": "when", "group": "run"}])
def test_rows_keep_their_order_and_groups_stay_whole(options):
    batches = []

    class Spy(ContinualFeatureSelector):
        def fit(self, X, y=None):
            batches.extend([] if batches else [X])  # The later fits are refits.
            return super().fit(X, y)

        def partial_fit(self, X, y=None):
            batches.append(X)
            return super().partial_fit(X, y)

    X, y = corners(n_rows=120)
    runs = np.arange(480) % 120 // 20 * 4 + np.arange(480) // 120 + 8 * (y == "d")  # Six a class, and d comes late.
    when = np.argsort(np.argsort(runs, kind="stable"))
    rows = np.random.default_rng(0).permutation(480) if "time" in options else np.argsort(when)
    X = X.with_columns(when=when, run=np.char.mod("run %d", runs))
    result = replay_table(X[rows], y[rows], Spy("gbnrs", ignore=["run", "when"]), periods=3, **options)
    assert len(batches) == 4 and pl.concat(batches)["when"].is_sorted()
    assert result.discovery.n_found == result.discovery.n_hidden == 1
    if "group" in options:
        assert {size for batch in batches for size in batch["run"].value_counts()["count"]} == {20}
        assert result.periods[-1].n_scored == 480 - sum(map(len, batches)) == 160


def test_false_alarms_and_surplus_classes_are_counted(tmp_path):
    X, y = corners()
    odd = (y == "a") & (np.arange(320) % 80 >= 45)  # In the last period, a known class turns up far away.
    X = X.with_columns(when=np.arange(320) % 80, c2=pl.col("c2") + 3 * odd)
    result = replay_table(X.filter(y < "c"), y[y < "c"], time="when", periods=3, initial=0.9)
    document = result.to_dict()
    assert document["discovery"]["n_found"] == 1 and 0.15 < document["discovery"]["alarms"] < 0.3
    assert [period["n_surplus"] for period in document["periods"]] == [0, 0, 0, 1]
    result.write_report(tmp_path / "trial.html")
    assert "Surplus classes: 1. False alarms: " in (tmp_path / "trial.html").read_text()


def test_by_time_classes_are_hidden_if_none_would_appear_later():
    classes = np.arange(401) % 4
    classes[-1] = 4  # One stray row is nothing to find.
    plan = timed_plan(classes, np.arange(401), None, None, 3)
    assert set(classes[plan.periods == 0]) == {0, 1}
    assert set(classes[plan.periods == LEFT_OUT]) == {2, 3}
    assert "hidden" in plan.notes[0]


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (["a"] * 320, {}, "two classes"),
        ([None] * 320, {}, "Every row lacks a label"),
        (["a", "b"], {}, "2 labels for 320 rows"),
        (None, {"periods": 0}, "periods is 0"),
        (None, {"initial": 1}, "initial is 1"),
        (None, {"time": "when"}, "no column 'when'"),
        (None, {"time": "month"}, "no order in time"),
        (None, {"time": "same"}, "same time"),
        (None, {"group": "same"}, "too few groups"),
    ],
)
def test_refusals_name_the_cause(labels, options, cause):
    X, y = corners()
    with pytest.raises(InputError, match=cause):
        replay_table(X.with_columns(month=pl.lit("May"), same=1), y if labels is None else labels, GBNRS, **options)


def test_the_command_prints_tables_and_writes_json_and_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = corners()
    days = [date(2024, 1, 13) + timedelta(i // 4) for i in range(320)]
    X.with_columns(state=y, Day=pl.Series(days).dt.strftime("%d/%m/%Y")).reverse().write_csv("t.csv")
    arguments = ["replay", "t.csv", "--label", "state", "--time", "day", "--periods", "2", "--method", "gbnrs"]
    printed = CliRunner().invoke(main, [*arguments, "-o", "r.json", "-o", "r.html", "--no-rows"])
    assert printed.exit_code == 0, printed.output
    document = json.loads((tmp_path / "r.json").read_text())
    assert [period["arrived"] for period in document["periods"]] == [["a", "b"], ["c"], ["d"]]
    assert document["periods"][0]["start"] == "2024-01-13"
    frozen = f"{document['periods'][-1]['accuracy']['frozen']:.1%}"
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert frozen in printed.stdout
    assert frozen in page
    assert "Typical rows" not in page
    assert "2024" not in page.split("base64")[0] + page.split("<table>")[1]
    assert json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["periods"] == document["periods"]
    for slip, cause in [(["-o", "t.csv"], "overwrite"), (["-o", "r.txt"], ".json"), (["--time", "state"], "label")]:
        refused = CliRunner().invoke(main, [*arguments, *slip])
        assert (refused.exit_code, cause in refused.stderr) == (1, True)


def test_the_demo_swaps_columns_beats_its_frozen_subset_and_says_where_its_report_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = CliRunner().invoke(main, ["demo"])
    assert printed.exit_code == 0, printed.output
    assert printed.stdout.endswith(f"{tmp_path / 'everselect-demo.html'}\n")
    page = (tmp_path / "everselect-demo.html").read_text(encoding="utf-8")
    assert "It ends with 10 of 64 columns. It swapped columns in" in page and "7 hidden classes to find" in page
    assert float(re.search(r"(\S+) above its own first choice", printed.stdout)[1]) > 0
