import warnings

import numpy as np
import pandas as pd
import pytest
from planted import CENTERS, KNOWN, METHODS, known, planted

from everselect import GBNRS, Chunks, ContinualFeatureSelector, EverselectWarning, InputError

FAULTS = {
    "stuck": (lambda values: 0 * values + 0.25, "is stuck at 0.25"),
    "stuck far off": (lambda values: 0 * values - 999, "is stuck at -999"),
    "empty": (lambda values: values * np.nan, "has gone empty"),
    "shifted": (lambda values: values + 50, "has shifted"),
    "shifted onto another class": (lambda values: values + 10, "has shifted"),
    "smaller unit": (lambda values: values * 1000, "changed its unit"),
    "larger unit": (lambda values: values / 1000, "changed its unit"),
    "fahrenheit": (lambda values: values * 1.8 + 32, "changed its unit"),
}
# Every class differs from the others in two columns, so that either can break.
REDUNDANT = {"idle": {}, "busy": {"a": 10, "b": 10}, "hot": {"a": 20, "b": -10}, "leak": {"n0": 10}}


def broken(X, column, fault):
    return X.assign(**{column: FAULTS[fault][0](X[column])})


def learned(selector):
    return selector.history_[-1].new_classes + selector.history_[-1].added_features


def assert_reported(selector, X, *patterns):
    with pytest.warns(EverselectWarning, match="nothing was learned") as caught:
        selector.partial_fit(X)
    assert [str(warning.message) for warning in caught] == selector.history_[-1].warnings
    assert len(caught) == len(patterns)
    assert all(pattern in str(warning.message) for pattern, warning in zip(patterns, caught, strict=True))
    assert learned(selector) == []


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("column", ["a", "n0"])
def test_a_fault_is_named_and_teaches_nothing(column, fault):
    method = METHODS[list(FAULTS).index(fault) % len(METHODS)]  # The check is the same for all, so they take turns.
    selector = ContinualFeatureSelector(method).fit(*planted())
    assert_reported(selector, broken(planted(known(), seed=1)[0], column, fault), f"Column {column!r}")
    assert FAULTS[fault][1] in selector.history_[-1].warnings[0]
    assert learned(selector.partial_fit(planted(known(), seed=2)[0])) == []


@pytest.mark.parametrize("fault", ["stuck", "empty", "shifted"])
def test_thirty_rows_suffice_among_thirty_noise_columns(fault):
    selector = ContinualFeatureSelector().fit(*planted(noise=30))
    assert_reported(selector, broken(planted(known(10), seed=1, noise=30)[0], "n7", fault), "'n7'")


def test_fewer_than_thirty_rows_are_not_judged(fitted):
    assert fitted.partial_fit(broken(planted(known(9), seed=1)[0], "n0", "shifted")).history_[-1].warnings == []


def test_the_warning_gives_the_remedies(fitted):
    with pytest.warns(EverselectWarning, match=r"selector.retire\('n1'\).*partial_fit\(X, accept=\['n1'\]\)"):
        fitted.partial_fit(broken(planted(known(), seed=1)[0], "n1", "stuck"))


def test_two_columns_can_break_at_once(fitted):
    X = broken(broken(planted(known(), seed=1)[0], "a", "shifted"), "n1", "smaller unit")
    assert_reported(fitted, X, "'a'", "'n1'")


def test_a_whole_group_of_columns_can_go_empty():
    selector = ContinualFeatureSelector().fit(*planted(noise=10))
    X = planted(known(), seed=1, noise=10)[0].assign(**{f"n{j}": np.nan for j in range(5)})
    assert_reported(selector, X, "5 columns, 'n0', 'n1', 'n2', 'n3', 'n4', have gone empty")


def test_zeros_do_not_hide_a_change_of_unit():
    def sparse(X):
        return X.assign(n0=(X.n0 > 0) * (X.n0 + 1))

    X, y = planted()
    selector = ContinualFeatureSelector().fit(sparse(X), y)
    X = broken(sparse(planted(known(), seed=1)[0]), "n0", "smaller unit")
    assert_reported(selector, X, "'n0'")
    assert learned(selector.partial_fit(X, accept="n0")) == []
    assert selector.unknown_.mean() < 0.1


def test_a_new_class_in_a_column_of_mostly_zeros_is_no_change_of_unit():
    def sparse(X):
        return X.assign(n0=(X.n0 > 2) * X.n0)

    X, y = planted()
    selector = ContinualFeatureSelector().fit(sparse(X), y)
    assert learned(selector.partial_fit(sparse(planted(known(leak=60), seed=1)[0])))[0] == "new-1"


def test_nearly_all_rows_suffice(fitted):
    X = planted(known(), seed=1)[0]
    X.loc[4:, "n0"] += 30
    assert_reported(fitted, X, "'n0'")


def test_rows_keep_their_classes_in_every_chunk_of_a_large_batch():
    selector = ContinualFeatureSelector().fit(*planted(centers=REDUNDANT))
    X, y = planted(known(2000), seed=1, centers=REDUNDANT)
    X = broken(X, "a", "shifted")
    assert_reported(selector, Chunks(lambda: (X[start : start + 1000] for start in range(0, 6000, 1000))), "'a'")
    assert (selector.labels_ == y).mean() > 0.95
    assert np.median(selector.novelty_) < 1


@pytest.mark.parametrize(("n", "max_features"), [(100, None), (100, 1), (1500, None)])
def test_rows_whose_class_a_broken_column_decides_get_none(n, max_features):
    with warnings.catch_warnings(action="ignore"):
        selector = ContinualFeatureSelector(max_features=max_features).fit(*planted())
        X, y = planted(known(n), seed=1)
        told = np.arange(len(y)) < 10
        selector.partial_fit(broken(X, "a", "smaller unit"), np.where(told, y, None))
    assert np.mean(selector.labels_[y == "hot"] == "hot") > 0.95 and (selector.labels_[told] == y[told]).all()
    assert np.mean(selector.labels_[(y != "hot") & ~told] == "unknown") > 0.99
    stored = selector.partial_fit(planted(known(), seed=2)[0]).export().filter(period=1)
    assert stored["label"].to_list() == y[stored["position"]].tolist()
    assert selector.knowledge_.classes.find("idle").size <= 150


def test_a_new_class_is_still_found_beside_a_broken_sensor(fitted):
    X, y = planted(known(leak=40), seed=1)
    with pytest.warns(EverselectWarning, match="'n2' has gone empty"):
        fitted.partial_fit(broken(X, "n2", "empty"))
    assert learned(fitted) == ["new-1", "n0"]
    assert (fitted.labels_[y == "leak"] == "new-1").mean() > 0.85


def test_a_doubtful_group_waits_until_the_sensor_is_mended():
    class Eager:
        def fit_predict(self, points):
            return np.zeros(len(points), int)

    selector = ContinualFeatureSelector(GBNRS(clusterer=Eager())).fit(*planted(known(20)))
    assert_reported(selector, broken(planted(known(100), seed=1)[0], "a", "empty"), "'a'")
    assert selector.unknown_.sum() > 2


@pytest.mark.parametrize("every", [2, 4])
def test_if_unchanged_rows_remain_the_changed_ones_are_new(fitted, every):
    X = planted(known(80), seed=1)[0]
    changed = X.index % every > 0
    X.loc[changed, "n0"] += 30
    fitted.partial_fit(X)
    assert fitted.history_[-1].new_classes
    assert fitted.unknown_[changed].all()


def test_a_batch_of_one_class_makes_the_class_and_warns(method):
    selector = ContinualFeatureSelector(method).fit(*planted())
    with pytest.warns(EverselectWarning, match="'n0' has shifted.*either a new class"):
        selector.partial_fit(planted({"leak": 100}, seed=1)[0])
    assert selector.history_[-1].new_classes == ["new-1"]


def test_a_lone_class_that_differs_from_two_known_ones_in_one_column_is_a_class(fitted):
    with pytest.warns(EverselectWarning, match="either a new class"):
        fitted.partial_fit(broken(planted({"idle": 100}, seed=1)[0], "a", "shifted"))
    assert fitted.history_[-1].new_classes == ["new-1"]


def test_classes_that_are_absent_from_a_batch_raise_no_alarm():
    selector = ContinualFeatureSelector().fit(*planted(known(100, both=100)))
    X, y = planted({"busy": 60, "both": 60, "idle": 60}, seed=1)
    X.loc[y == "idle", "a"] += 40
    assert selector.partial_fit(X).history_[-1].new_classes == ["new-1"]


def test_copies_of_known_rows_are_not_stuck_sensors(fitted):
    X, y = planted()
    rows = [X.n0[y == name].idxmax() for name in KNOWN]
    assert fitted.partial_fit(X.loc[np.repeat(rows, 100)]).history_[-1].warnings == []


def test_a_column_that_varies_next_to_nothing_within_its_range_is_no_obstacle():
    X, y = planted()
    selector = ContinualFeatureSelector("gbnrs", ranges={"n1": (0, 1e30)}).fit(X, y)
    assert_reported(selector, broken(planted(known(), seed=1)[0], "n0", "shifted"), "'n0'")


def test_slow_drift_is_no_fault(fitted):
    for period in range(1, 26):
        X = planted(known(30), seed=period)[0]
        fitted.partial_fit(X.assign(n0=X.n0 + period / 5))
    assert not any(record.warnings for record in fitted.history_)


def test_overlapping_real_classes_show_a_fault_and_nothing_else(shared_data):
    X = pd.read_csv(shared_data / "vehicle.csv.gz").sample(frac=1, random_state=0)
    y = X.pop("class")
    selector = ContinualFeatureSelector().fit(X[:400], y[:400])
    assert selector.partial_fit(X[400:600]).history_[-1].warnings == []
    assert_reported(selector, broken(X[600:], X.columns[3], "empty"), repr(X.columns[3]))


def with_colours(X, y, colours=("red", "green", "blue")):
    return X.assign(colour=pd.Series(y).map(dict(zip(KNOWN, colours, strict=True))))


@pytest.mark.parametrize("colours", [["red"] * 3, ["pink"] * 3, [None] * 3, ["R", "G", "B"], ["green", "blue", "red"]])
def test_a_category_column_can_break_and_be_accepted(colours):
    X, y = planted(centers=REDUNDANT)
    selector = ContinualFeatureSelector(keep="colour").fit(with_colours(X, y), y)
    X, y = planted(known(), seed=1, centers=REDUNDANT)
    assert_reported(selector, with_colours(X, y, colours), "'colour'")
    assert selector.partial_fit(with_colours(X, y, colours), accept="colour").history_[-1].new_classes == []
    assert (selector.labels_ == y).mean() > 0.9


@pytest.mark.parametrize(
    ("fault", "column"), [*((fault, "a") for fault in FAULTS), ("empty", "n0"), ("fahrenheit", "n0")]
)
def test_an_accepted_change_is_the_new_normal_for_absent_classes_too(column, fault):
    selector = ContinualFeatureSelector().fit(*planted(centers=REDUNDANT))
    X, _ = planted({"idle": 60, "busy": 60}, seed=1, centers=REDUNDANT)
    assert selector.partial_fit(broken(X, column, fault), accept=[column]).history_[-1].new_classes == []
    X, y = planted(known(), seed=2, centers=REDUNDANT)
    assert learned(selector.partial_fit(broken(X, column, fault))) == []
    assert (selector.labels_ == y).mean() > 0.9


@pytest.mark.parametrize("fault", ["shifted", "shifted onto another class", "smaller unit", "fahrenheit"])
def test_classes_that_only_the_accepted_column_separates_stay_apart(method, fault):
    selector = ContinualFeatureSelector(method).fit(*planted())
    X, y = planted({"idle": 90, "busy": 30, "hot": 40}, seed=1)
    assert learned(selector.partial_fit(broken(X, "a", fault), accept="a")) == []
    assert (selector.labels_ == y)[~selector.unknown_].all()
    assert selector.unknown_.mean() < 0.2


@pytest.mark.parametrize("unit", [1e-6, 1e3, 1e6])
@pytest.mark.parametrize("n_busy", [0, 8, 100])
def test_any_change_of_unit_is_accepted_whichever_classes_the_batch_has(fitted, unit, n_busy):
    X = planted({"idle": 100, "busy": n_busy, "hot": 50}, seed=1)[0]
    fitted.partial_fit(X.assign(a=X.a * unit), accept="a")
    X, y = planted(seed=2)
    assert fitted.score(X.assign(a=X.a * unit), y) > 0.95


def test_a_selected_column_that_is_accepted_as_useless_is_replaced():
    X, y = planted()
    selector = ContinualFeatureSelector().fit(X.assign(spare=X.a), y)
    (column,) = set(selector.get_feature_names_out()) - {"b"}
    X = planted(known(), seed=1)[0]
    selector.partial_fit(broken(X.assign(spare=X.a), column, "stuck"), accept=column)
    assert set(selector.prune().get_feature_names_out()) == {"a", "b", "spare"} - {column}


@pytest.mark.parametrize("fault", ["stuck", "empty"])
def test_a_sensor_that_comes_back_can_be_accepted_again(fitted, fault):
    fitted.partial_fit(broken(planted(known(), seed=1)[0], "n0", fault), accept="n0")
    assert "'n0' say nothing about the accepted ones" in fitted.history_[-1].findings[0].text
    assert learned(fitted.partial_fit(planted(known(), seed=2)[0], accept="n0")) == []
    assert learned(fitted.partial_fit(planted(known(), seed=3)[0])) == []
    assert fitted.unknown_.mean() < 0.1


def test_accepting_an_unchanged_column_hides_no_class(fitted):
    assert learned(fitted.partial_fit(planted(known(leak=30), seed=1)[0], accept="n0")) == ["new-1", "n0"]


def test_only_a_column_that_is_read_can_be_accepted(fitted):
    with pytest.raises(InputError, match="no column 'z'"):
        fitted.partial_fit(planted()[0], accept="z")
    with pytest.raises(InputError, match="'n0' is not read"):
        fitted.retire("n0").partial_fit(planted(seed=1)[0], accept="n0")


def warned(selector, X):
    with pytest.warns(EverselectWarning):
        selector.partial_fit(X)
    return [finding for finding in selector.history_[-1].findings if not finding.news]


@pytest.mark.parametrize("seed", range(3))
def test_a_new_class_is_not_split_by_what_a_broken_column_might_have_held(seed):
    centers = {"idle": {}, "busy": {"a": 10, "b": 10}, "leak": {"a": 5, "n0": 10}}
    selector = ContinualFeatureSelector().fit(*planted({"idle": 150, "busy": 150}, seed=seed, centers=centers))
    X, _ = planted({"idle": 80, "busy": 80, "leak": 40}, seed=seed + 5, centers=centers)
    assert [finding.columns for finding in warned(selector, broken(X, "b", "smaller unit"))] == [["b"]]
    assert selector.history_[-1].new_classes == ["new-1"]
    X, _ = planted({"idle": 80, "busy": 80, "leak": 40}, seed=seed + 9, centers=centers)
    assert selector.partial_fit(X).history_[-1].new_classes == []


@pytest.mark.parametrize("fault", ["larger unit", "stuck", "shifted"])
@pytest.mark.parametrize("sizes", [known(leak=50), known(3, leak=80, jam=80), {"leak": 80, "jam": 80}])
def test_a_gross_fault_shows_however_many_rows_are_new(fitted, sizes, fault):
    assert [f.columns for f in warned(fitted, broken(planted(sizes, seed=1)[0], "n2", fault))] == [["n2"]]
    assert len(fitted.history_[-1].new_classes) == len(sizes.keys() - KNOWN)
    assert "n2" not in fitted.get_feature_names_out()


@pytest.mark.parametrize("n_twins", [1, 6])
def test_a_column_has_not_faded_because_the_classes_that_show_in_it_are_absent(n_twins):
    faults = {f"leak {i}": {"a": 10, "b": 10, "n0": 40 * i} for i in range(1, n_twins + 1)}
    classes = REDUNDANT | faults | {"leak": {"n0": -40}}
    selector = ContinualFeatureSelector().fit(*planted(dict.fromkeys(classes, 100), centers=classes))
    X = planted({"idle": 60, "busy": 60, "hot": 60}, seed=1, centers=classes)[0]
    assert selector.partial_fit(X).history_[-1].warnings == []
    assert [f.columns for f in warned(selector, broken(X, "n0", "larger unit"))] == [["n0"]]


def test_the_columns_of_a_dying_sensor_share_one_warning():
    selector = ContinualFeatureSelector().fit(*planted(noise=10))
    X, dying = planted(known(leak=40), seed=1, noise=10)[0], ["n4", "n5", "n6", "n7"]
    assert [f.columns for f in warned(selector, X.assign(**X[dying] / 50))] == [dying]


@pytest.mark.parametrize("n_twins", [0, 4])
def test_a_column_has_not_faded_because_a_far_class_stays_away(n_twins):
    centers = CENTERS | {"leak": {"n0": 500}}
    selector = ContinualFeatureSelector().fit(*planted(known(100, leak=50), centers=centers))
    selector.partial_fit(planted(known(leak=n_twins), seed=1, centers=centers)[0])
    assert selector.history_[-1].warnings == []


def test_a_wild_column_among_hundreds_shows_beside_new_letters(shared_data):
    X = pd.read_csv(shared_data / "isolet.csv.gz").sample(frac=1, random_state=0)
    y, early = X.pop("class"), np.arange(len(X)) < len(X) / 2
    selector = ContinualFeatureSelector().fit(X[early & (y <= "J")], y[early & (y <= "J")])
    assert [f.columns for f in warned(selector, broken(X[~early & (y <= "N")], "f300", "smaller unit"))] == [["f300"]]
    assert "f300" not in selector.history_[-1].added_features


@pytest.mark.parametrize("n_rows", [3, 40])
def test_most_columns_can_go_empty(n_rows):
    selector = ContinualFeatureSelector().fit(*planted(noise=14))
    X, y = planted(known(n_rows), seed=1, noise=14)
    empty = list(X.columns[4:])
    (finding,) = warned(selector, X.assign(**dict.fromkeys(empty, np.nan)))
    assert (finding.kind, finding.columns) == ("sensor", empty)
    assert (selector.labels_ == y).mean() > 0.85
    with pytest.raises(InputError, match="No column is left"):
        selector.partial_fit(X * np.nan)


@pytest.mark.parametrize("n_new", [20, 40])
def test_a_class_that_completes_a_grid_is_no_fault(fitted, n_new):
    assert fitted.partial_fit(planted(known(both=n_new), seed=1)[0]).history_[-1].new_classes == ["new-1"]


@pytest.mark.parametrize("column", ["a", "n0"])
def test_a_known_class_that_moves_three_deviations_is_no_fault(fitted, column):
    X, y = planted(known(80), seed=1)
    X.loc[y == "busy", column] += 3
    assert fitted.partial_fit(X).history_[-1].warnings == []


def test_a_warning_stands_until_its_column_is_retired_or_accepted(fitted):
    X = broken(planted(known(), seed=1)[0], "n0", "shifted")
    assert warned(fitted, X) == fitted.standing_findings_
    assert fitted.rename_column("n0", "flow").standing_findings_[0].advice[0].arguments == ("flow",)
    assert fitted.retire("flow").standing_findings_ == []
    fitted.undo(to=1).partial_fit(broken(planted(known(), seed=2)[0], "n0", "shifted"), accept="n0")
    assert [finding.settled for finding in fitted.history_[1].findings] == [True]
