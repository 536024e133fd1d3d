"""`replay` as an evaluator: own periods, labels, seeds, rivals, and what it says about them."""

import json
import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from numba.core.compiler_lock import global_compiler_lock
from planted import known, planted
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from everselect import ContinualFeatureSelector, InputError
from everselect.cli import main
from everselect.experiments import replay_table
from everselect.experiments.replay import judge, prequential
from everselect.experiments.replay.measures import Run, confidence_measures
from everselect.experiments.replay.plan import given_plan
from everselect.experiments.replay.prequential import Game
from everselect.experiments.replay.rivals import makers
from everselect.experiments.replay.standings import Standings
from everselect.experiments.replay.stream import Stream

SHARED = Path(__file__).parents[2] / "shared"
GBNRS = ContinualFeatureSelector("gbnrs")


def weeks(*sizes):
    batches = [planted(own, seed=seed) for seed, own in enumerate(sizes or (known(60), known(leak=60), known(leak=40)))]
    table = pd.concat([X.assign(week=week, state=y) for week, (X, y) in enumerate(batches)], ignore_index=True)
    return table, table.pop("state")


def measures_of(result, contender, labels=0):
    return next(s.mean for s in result.standings if (s.contender, s.labels) == (contender, labels))


@pytest.fixture(scope="module", autouse=True)
def few_trees():
    with patch.object(judge, "_N_TREES", 5):
        yield


@pytest.fixture(scope="module")
def result():
    rivals = {"bayes": GaussianNB()}
    return replay_table(*weeks(), period="week", labels=[20, 0], seeds=[3, 4], rivals=rivals, confidences=[])


def test_own_periods_are_streamed_whole_and_never_read(result):
    assert [(period.n_rows, period.start) for period in result.periods] == [(180, "0"), (180, "1"), (160, "2")]
    assert [period.n_scored for period in result.periods] == [120, 160, 0] and result.periods[-1].accuracy is None
    assert result.to_dict()["n_features"] == 5 and result.selector.random_state == 3
    ours = measures_of(result, "everselect")
    assert (ours["found"], ours["surplus"], ours["kept"]) == (1, 0, 0.6)
    assert min(ours[name] for name in ("ahead", "ahead_selected", "macro_f1", "kappa", "novelty_auroc")) > 0.9
    assert ours["vs_frozen"] > 10 and abs(ours["vs_all"]) < 2


def test_a_classifier_learns_a_new_class_only_from_as_many_labels(result):
    assert measures_of(result, "bayes")["ahead"] == 0.75 < 0.95 < measures_of(result, "bayes", 20)["ahead"]
    assert {run.measures["n_labels"] - 2 * run.labels for run in result.runs} == {0}


def test_the_plots_the_json_and_the_page_hold_the_same_figures(result, tmp_path):
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    standings = [s for s in document["standings"] if s["contender"] == "bayes"]
    by_seed = [r["measures"]["ahead"] for r in document["runs"] if (r["contender"], r["labels"]) == ("bayes", 20)]
    assert (standings[1]["mean"]["ahead"], standings[1]["sd"]["ahead"]) == pytest.approx(
        (np.mean(by_seed), np.std(by_seed, ddof=1))
    )
    assert result.plot_labels(Figure().subplots()).lines[1].get_ydata().tolist() == [
        s["mean"]["ahead"] for s in standings
    ]
    assert result.plot_periods(Figure().subplots()).lines[1].get_ydata().tolist()[1:] == standings[1]["by_period"][1:]
    result.write_report(tmp_path / "trial.html")
    top = (tmp_path / "trial.html").read_text(encoding="utf-8").partition("What to expect")[2].partition("<h3")[0]
    assert f"mean recall of {document['standings'][0]['mean']['ahead']:.1%}" in top


def test_the_dial_tries_other_values_and_pools_the_classes_of_all_seeds(result):
    X, y = weeks(known(30), known(20, leak=30))
    tried = replay_table(X, y, ContinualFeatureSelector(min_confidence=0.7), period="week")
    assert [run.min_confidence for run in tried.runs] == [0.7, 0.1, 0.5, 0.9]

    def run(bar, alarms, found, discovered):
        measures = result.runs[0].measures | {"alarms": alarms, "found": found}
        return replace(result.runs[0], min_confidence=bar, measures=measures, discovered=discovered)

    runs = [run(0.5, 0.2, 1, [(0.9, True)]), run(0.5, 0.1, 0.5, [(0.6, False)] * 2), run(0.3, 0.4, 1, [])]
    drawn = replace(result, runs=runs).plot_confidences(Figure().subplots())
    assert drawn.lines[0].get_xydata() == pytest.approx(np.array([[0.4, 1], [0.15, 0.75]]))
    assert [text.get_text() for text in drawn.texts] == ["0.3", "0.5"]
    assert "mean confidence of 70%, and 33% of them were truly new" in " ".join(Standings(runs).outlook())


class Scripted:
    """Each row holds the answer to give, how surely, and the class that the period gives it."""

    classes_ = ("a", "b")

    def fit(self, X, y):
        self.learned = False

    def predict(self, X):
        return np.array(["a", "b", "x", "y"])[np.where(self.learned & (X[:, 2] < 0), 0, X[:, 0].astype(int))]

    def predict_proba(self, X):
        return np.eye(4)[X[:, 0].astype(int), : len(self.classes_)] * X[:, [1]]

    def partial_fit(self, X):
        self.classes_, self.learned = ("a", "b", "x", "y"), True
        self.labels_ = np.array(self.classes_)[X[:, 2].astype(int)]


class WantsClasses(Scripted):
    def partial_fit(self, X, y, classes):
        """It could never be given a label."""


class FailsOnLabels(GaussianNB):
    def partial_fit(self, X, y):
        raise RuntimeError("no more labels")


def test_each_measure_is_what_a_count_by_hand_gives():
    rows = [  # period, truth, answer, sureness, given
        *[(0, 0, 0, 1, 0), (0, 1, 1, 1, -1)],
        *[(1, 0, 0, 0.9, 0), (1, 0, 1, 0.9, 3), (1, 1, 1, 0.9, 1), (1, 2, 0, 0.6, 2), (1, 2, 0, 0.95, 2)],
        *[(2, 0, 0, 0.9, 0), (2, 2, 2, 0.7, 2), (2, 2, 0, 0.7, 2)],
    ]
    table = np.array(rows)
    periods, truth = table[:, :2].astype(int).T
    stream = Stream(table[:, 2:], np.arange(10), periods, truth, np.array(list("abc"), object), range(3), [], 2)
    game = Game(Scripted(), stream, 0, 0).play(2)
    game.found = [replace(item, confidence=sure) for item, sure in zip(game.found, (0.8, 0.4), strict=True)]
    run = Run.of("scripted", game, None)
    expected = {
        "ahead": (2 / 3 + 1 + 1 / 2) / 3,
        "accuracy": 4 / 6,
        "macro_f1": 2 / 3,
        "kappa": 11 / 23,
        "right": (2 / 3 + 2) / 3,
        "recalls": 0.5,
        "forgetting": 0.5,
        "overclaim": (0.9 - 2 / 3 - 0.1 + 0.2) / 3,
        "calibration_error": (0.6 + 0.4) / 6,
        "novelty_auroc": 0.5,
        "alarms": 1 / 6,
        "detect": 11 / 12,
        "found": 1,
        "surplus": 0.5,
        "confidence": 0.6,
        "truly_new": 0.5,
        "confidence_auroc": 1,
    }
    assert {name: run.measures[name] for name in expected} == pytest.approx(expected)
    assert run.by_period == [None, 0.75, 0.75]
    assert confidence_measures([]) == dict.fromkeys(["confidence", "truly_new", "confidence_auroc"])


@pytest.mark.parametrize(
    ("theirs", "said"),
    [
        ((0.8, 0.8), "it does better than everselect in mean recall: 80.0% against 70.0% without labels."),
        ((0.6, 0.9), "it does better than everselect in mean recall: 75.0% against 70.0% without labels (within the"),
        ((0.7001, 0.7001), "No rival has a higher mean recall. The nearest is it: 70.0% against 70.0%"),
    ],
)
def test_a_better_rival_is_named(result, theirs, said):
    def run(contender, ahead):
        return replace(result.runs[0], contender=contender, measures=result.runs[0].measures | {"ahead": ahead})

    *_, last = Standings([run("everselect", 0.7), run("everselect", 0.7), *(run("it", x) for x in theirs)]).outlook()
    assert last.startswith(said)


def test_a_rival_gets_each_period_before_its_labels_and_no_more_than_the_budget():
    calls, steps = [], []

    class Own:
        def fit(self, X, y):
            calls.append(("fit", X.shape, set(y)))

        def partial_fit(self, X, y):
            calls.append(("labels", X.shape))

        def predict(self, X):
            calls.append(("predict", X.shape))
            return ["idle"] * len(X)

    X, y = weeks()
    X = X.assign(shade=["red", "blue", None, "red"] * 130, id=range(520), n0=X.n0.where(X.index % 7 > 0))
    result = replay_table(X, y, GBNRS, period="week", labels=3, rivals=[Own], progress=lambda *step: steps.append(step))
    assert steps == [(done, 6) for done in range(1, 7)]
    whole, few = ("predict", (180, 8)), ("labels", (3, 8))
    assert calls == [("fit", (180, 8), {"idle", "busy", "hot"}), whole, whole, few, ("predict", (160, 8)), few, whole]
    assert measures_of(result, "Own", 3)["ahead"] == 0.25


def test_the_forest_of_river_learns_the_new_class():
    pytest.importorskip("river")
    X, y = weeks(known(150), known(leak=150), known(leak=40))
    result = replay_table(X, y, GBNRS, period="week", labels=20, rivals=["arf"])
    theirs = measures_of(result, "arf", 20)
    assert theirs["ahead"] > 0.85 and theirs["found"] == 0


def test_a_discovered_number_is_not_taken_for_the_true_class_of_that_number():
    X, y = weeks(known(60), known(leak=60), known(jam=60, leak=40), known(jam=40, leak=40))
    y = y.map({"idle": 0, "busy": 1, "hot": 2, "jam": 3, "leak": 4})
    result = replay_table(X.to_numpy(), y, period=5, labels=[0, 5], confidences=[])
    assert [run.measures["ahead"] > 0.95 for run in result.runs] == [True, True]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([10, 9, 2.5], ["2.5", "9", "10"]),
        (["week 10", "week 9", "week 11"], ["week 9", "week 10", "week 11"]),
        (["2025-1", "2024-10", "2024-9"], ["2024-9", "2024-10", "2025-1"]),
        (["Q4 2024", "Q1 2025", "Q2 2025"], ["Q4 2024", "Q1 2025", "Q2 2025"]),
        (["Jan", "Feb", "Mar"], ["Jan", "Feb", "Mar"]),
    ],
)
def test_periods_come_in_the_order_of_their_values_or_else_of_the_table(values, expected):
    plan = given_plan(np.repeat([0, 1, 2], 2), values, None)
    assert list(plan.starts) == expected
    assert [plan.starts[period] for period in plan.periods[::2]] == list(map(str, values))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"period": "month"}, "no column 'month'"),
        ({"period": "a"}, "520 values in 520 rows"),
        ({"periods": 3}, "own periods"),
        ({"labels": [5, -1]}, "labels holds -1"),
        ({"seeds": "0,1"}, "seeds holds '0,1'"),
        ({"confidences": 50}, "from 0 to 1"),
        ({"confidences": 0.5}, "Only the method 'adaptive'"),
        ({"rivals": ["forrest"]}, "Give frozen, forest"),
        ({"rivals": ["forest", "forest"]}, "Two contenders"),
        ({"rivals": ["absent.py:Model"]}, "FileNotFoundError"),
        ({"rivals": ["json:Model"]}, "defines no 'Model'"),
        ({"rivals": [object()]}, "needs the methods"),
        ({"rivals": [LinearRegression()]}, "no classifier"),
        ({"rivals": [WantsClasses]}, "partial_fit must take"),
    ],
)
def test_bad_input_is_refused_before_any_fit(monkeypatch, options, cause):
    monkeypatch.delattr(ContinualFeatureSelector, "fit")
    with pytest.raises(InputError, match=cause):
        replay_table(*weeks(), GBNRS, **{"period": "week"} | options)


@pytest.mark.parametrize(
    ("rival", "cause"),
    [("MultinomialNB", "'MultinomialNB' cannot be run.*Negative"), (FailsOnLabels, "no more labels")],
)
def test_a_rival_that_fails_on_the_table_or_on_labels_is_refused_before_the_first_period(rival, cause):
    steps, rivals = [], ["GaussianNB", rival]
    with pytest.raises(InputError, match=cause):
        replay_table(*weeks(), GBNRS, period="week", labels=[0, 3], rivals=rivals, progress=lambda *s: steps.append(s))
    assert steps == []


def test_a_regressor_of_river_is_refused():
    pytest.importorskip("river")
    with pytest.raises(InputError, match="no classifier"):
        makers(["river.linear_model:LinearRegression"], GBNRS)


def test_the_models_of_river_are_seeded_inside_pipelines_and_ensembles():
    pytest.importorskip("river")
    from river import ensemble, forest, preprocessing

    inner = preprocessing.StandardScaler() | forest.ARFClassifier(2)
    rival = preprocessing.MinMaxScaler() | ensemble.VotingClassifier([inner, ensemble.BaggingClassifier(inner, 2)])
    make, (X, y) = makers({"it": rival}, GBNRS)["it"], planted(known(10))
    voters = make(7).model[1].models
    assert voters[0][1].seed == voters[1].seed == voters[1].model[1].seed == 7 and inner[1].seed is None
    make = makers({"it": inner}, GBNRS)["it"]
    first, again = (make(7).fit(X.to_numpy(), y).predict_proba(X.to_numpy()) for _ in range(2))
    assert (first == again).all()


def test_a_rival_s_share_of_the_columns_is_its_own():
    rivals = {
        "rfe": RFE(DecisionTreeClassifier(), n_features_to_select=1),
        "twice": make_pipeline(StandardScaler(), SelectKBest(k=4), SelectKBest(k=2), PCA(), GaussianNB()),
        "picked": make_pipeline(make_column_transformer((StandardScaler(), [0, 1, 2])), GaussianNB()),
        "mixed": make_pipeline(PCA(), SelectKBest(k=1), GaussianNB()),
    }
    result = replay_table(*weeks(known(30), known(30)), GBNRS, period="week", rivals=rivals)
    assert [measures_of(result, name)["kept"] for name in rivals] == [0.2, 0.4, 0.6, 1]
    assert measures_of(result, "rfe")["vs_all"] < -20


def test_a_recall_outside_that_of_every_period_is_explained(result):
    run = replace(result.runs[0], measures=result.runs[0].measures | {"ahead": 0.6}, by_period=[None, 0.9, 0.7])
    assert "from 70.0% to 90.0%. Over the whole stream it lies outside" in list(Standings([run]).outlook())[1]


def test_namesakes_go_by_their_full_addresses():
    given = ["sklearn.naive_bayes:GaussianNB", "GaussianNB", "sklearn.svm:SVC"]
    assert list(makers(given, GBNRS)) == [*given[:2], "SVC"]


def test_a_hidden_class_may_be_named_unknown():
    X, y = weeks()
    plain, renamed = (
        replay_table(X, labels, period="week", labels=10, confidences=[]).runs[0].measures
        for labels in (y, y.replace("leak", "unknown"))
    )
    assert plain["right"] > 0.95
    assert [renamed[name] for name in ("right", "ahead")] == pytest.approx([plain["right"], plain["ahead"]])


def test_periods_that_are_days_show_no_time():
    days = [datetime(2025, 1, 3), datetime(2024, 12, 28)]
    assert given_plan(np.array([0, 0, 1, 1]), days, None).starts == ["2024-12-28", "2025-01-03"]


def test_no_rival_has_the_colour_of_everselect(result):
    runs = [result.runs[0], *(replace(result.runs[0], contender=f"rival {n}") for n in range(12))]
    ours, *theirs = (line.get_color() for line in replace(result, runs=runs).plot_periods(Figure().subplots()).lines)
    assert len(theirs) == 12 and ours not in theirs


def test_compiling_is_charged_to_no_contender(monkeypatch):
    now = [0]

    class Compiles(GaussianNB):
        def fit(self, X, y):
            with global_compiler_lock, global_compiler_lock:
                now[0] += 40
            now[0] += 2
            return super().fit(X, y)

    monkeypatch.setattr(prequential, "time", SimpleNamespace(process_time=lambda: now[0]))
    monkeypatch.setattr("numba.core.event.timer", lambda: now[0])
    stream = Stream(np.eye(4), np.arange(4), np.array([0, 0, 1, 1]), np.arange(4) % 2, np.array(["a", "b"]), [0], [], 1)
    assert Game(Compiles(), stream, 0, 0).seconds == 2


def test_the_command_runs_a_rival_from_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = weeks()
    X.assign(state=y).to_csv("t.csv", index=False)
    Path("mine.py").write_text(
        "from sklearn.neighbors import KNeighborsClassifier\nprint('loaded')\n"
        "near, far = KNeighborsClassifier(1), KNeighborsClassifier(1000)\n"
    )
    words = ["replay", "t.csv", "--label", "state", "--period", "Week", "--method", "gbnrs", "--labels", "0,8"]
    document = json.loads(CliRunner().invoke(main, [*words, "--rival", "mine.py:near", "--json"]).stdout)
    assert [(run["contender"], run["labels"]) for run in document["runs"]] == [
        (name, labels) for labels in (0, 8) for name in ("everselect", "near")
    ]
    printed = CliRunner().invoke(main, [*words, "--rival", "mine.py:near"]).stdout
    assert re.search(rf"near +8 +{document['runs'][-1]['measures']['ahead']:.1%}", printed)
    assert printed.endswith(f"{document['outlook'][-1]}\n")
    for slip, cause in [
        (["--rival", "mine.py:far"], "The rival 'far' cannot be run. ValueError"),
        (["--seeds", "0,x"], "no list of whole numbers"),
        (["--seeds", "0,1", "--seed", "2"], "either"),
        (["--period", "state"], "label column"),
    ]:
        refused = CliRunner().invoke(main, [*words, *slip])
        assert refused.exit_code and cause in refused.stderr


@pytest.mark.skipif(not (SHARED / "streams.py").exists(), reason="needs the shared streams")
@pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")
@pytest.mark.parametrize(("name", "labels"), [("wallrobot", 0), ("emg", 5)])
def test_the_measures_agree_with_the_shared_script(monkeypatch, name, labels):
    monkeypatch.syspath_prepend(SHARED)
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    import streams

    from benchmarks.quality.streams import NeutralJudge

    monkeypatch.setattr("everselect.experiments.replay.run.Judge", NeutralJudge)

    X, y, period = streams.load(SHARED / "streams" / f"{name}.csv.gz", False, 0)
    rows = (period <= 3) & (np.arange(len(y)) % 3 == 0)
    X, y, period = X[rows], y[rows], period[rows]
    expected = streams.run_stream(ContinualFeatureSelector, X, y, period, labels, 1)
    del expected["seconds"]
    (run,) = replay_table(X.assign(period=period), y, period="period", labels=labels, seeds=1, confidences=[]).runs
    assert {name: run.measures[name] for name in expected} == pytest.approx(expected)
