"""Costs, the curve, and changing the budget."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from planted import known, planted
from sklearn.ensemble import ExtraTreesClassifier

from everselect import ContinualFeatureSelector, InputError, load
from everselect.knowledge.costs import Costs

# `scan` parts all three classes, and so do `a` and `b` together.
SCANNED = {"idle": {}, "busy": {"a": 10, "scan": 12}, "hot": {"b": 10, "scan": -12}}


def selected(selector):
    return selector.get_feature_names_out().tolist()


def test_a_bundle_is_paid_for_once():
    costs = Costs(((frozenset({0, 1}), 5), (frozenset({1}), 2)))
    assert [costs.total(columns) for columns in ([], [0], [0, 1], [0, 2])] == [0, 5, 7, 6]
    assert costs.extra([1, 2], paid=[0]) == 3


@pytest.mark.parametrize(("costs", "subset"), [(None, ["scan"]), ({"scan": 50}, ["a", "b"])])
def test_cheap_columns_take_the_place_of_a_dear_one(costs, subset):
    assert selected(ContinualFeatureSelector(costs=costs).fit(*planted(centers=SCANNED))) == subset


def test_a_dear_column_is_bought_if_nothing_else_will_do():
    assert selected(ContinualFeatureSelector(costs={"a": 1e6}).fit(*planted())) == ["a", "b"]


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize(
    ("costs", "subset"),
    [
        ({("a", "b"): 5, "b2": 4, "a2": 9}, ["a", "b"]),
        ({("a", "b"): 5, "b2": 3, "a2": 3}, ["a", "b"]),
        ({("a", "b"): 5, "b2": 1, "a2": 1}, ["a2", "b2"]),
    ],
)
def test_of_two_copies_the_one_that_is_cheaper_in_all_is_taken(costs, subset, noise):
    X, y = planted()
    X[["a2", "b2"]] = X[["a", "b"]] + np.random.default_rng(1).normal(scale=noise, size=(len(X), 2))
    assert selected(ContinualFeatureSelector(costs=costs).fit(X, y)) == subset


@pytest.mark.parametrize("twin", ["n0", "n1"])
def test_a_new_class_gets_a_column_from_a_bundle_that_is_paid_for(twin, tmp_path):
    centers = {"idle": {}, "busy": {"a": 10}, "hot": {"b": 10}, "leak": {"n0": 10, "n1": 10}}
    costs = {("a", twin): 8, ("n1" if twin == "n0" else "n0"): 8}
    ContinualFeatureSelector(costs=costs).fit(*planted(centers=centers)).save(tmp_path / "a.kb")
    selector = load(tmp_path / "a.kb").partial_fit(planted(known(leak=60), seed=1, centers=centers)[0])
    assert (selector.costs, selected(selector)) == (costs, ["a", "b", twin])


@pytest.mark.parametrize(
    ("costs", "cause"), [({"z": 1}, "not known"), ({"a": -1}, "from 0 up"), ({"a": np.nan}, "finite"), ([1], "a dict")]
)
def test_bad_costs_are_refused(costs, cause):
    with pytest.raises(InputError, match=cause):
        ContinualFeatureSelector(costs=costs).fit(*planted())


def test_the_curve_gives_worth_cost_and_stand_ins(method):
    X, y = planted({"idle": 100, "busy": 200, "hot": 50})
    X["echo"] = X.a + np.random.default_rng(1).normal(scale=2, size=len(X))
    selector = ContinualFeatureSelector(method, keep=["a", "b"], max_features=2, costs={("a", "b"): 4}).fit(X, y)
    first, second, *rest = selector.curve()
    assert [(p.column, p.cost, p.stand_in) for p in (first, second)] == [("a", 4, "echo"), ("b", 4, None)]
    assert 0.72 < first.accuracy < 0.88
    assert second.accuracy == pytest.approx(1, abs=0.01)
    assert first.stand_in_accuracy > 0.95
    assert [(p.selected, p.cost) for p in rest] == [(False, cost) for cost in (5, 6, 7, 8)]
    assert selector.curve(1) == [first]


def test_the_curve_is_near_the_accuracy_on_other_rows():
    centers = {"idle": {}, "busy": {"a": 2, "c": 1}, "hot": {"b": 2, "c": -1}}
    (X, y), (later, truth) = (planted(known(300), seed=seed, centers=centers) for seed in (0, 1))
    points = ContinualFeatureSelector().fit(X, y).curve(3)
    for n, point in enumerate(points, 1):
        columns = [p.column for p in points[:n]]
        held_out = ExtraTreesClassifier(20, random_state=0).fit(X[columns], y).score(later[columns], truth)
        assert point.accuracy == pytest.approx(held_out, abs=0.07)


@pytest.mark.parametrize("by_group", [False, True])
def test_the_curve_is_not_fooled_by_near_copies_within_runs(by_group):
    rng, runs = np.random.default_rng(0), np.repeat(np.arange(40), 20)
    X = pd.DataFrame(rng.normal(size=(40, 4))[runs] + rng.normal(scale=0.01, size=(800, 4))).add_prefix("x")
    rows = rng.permutation(800) if by_group else np.arange(800)
    X, y = (X.assign(run=runs) if by_group else X).iloc[rows], runs[rows] % 2
    with warnings.catch_warnings(action="ignore"):
        selector = ContinualFeatureSelector(group="run" if by_group else None).fit(X, y)
    assert selector.curve()[-1].accuracy < 0.75


def test_the_curve_is_not_flattered_by_slow_drift():
    """Both classes creep along `a`, which tells them apart only for rows from about the same time."""
    rng, y = np.random.default_rng(0), np.arange(1500) % 2
    X = pd.DataFrame({"a": 4 * y + np.linspace(0, 10, 1500), "age": np.linspace(0, 10, 1500)})
    X += rng.normal(scale=0.5, size=X.shape)
    selector = ContinualFeatureSelector(keep=["a", "age"], verbatim=["age"]).fit(X[:1000], y[:1000])
    real = selector.evaluate(X[1000:], y[1000:]).selected_accuracy
    assert selector.curve()[-1].accuracy == pytest.approx(real, abs=0.1) and real < 0.9


def test_the_curve_takes_classes_of_a_row_or_two():
    X, y = planted({"idle": 2, "busy": 2, "hot": 1})
    for point in ContinualFeatureSelector().fit(X, y).curve():
        assert [item.name for item in point.classes] == ["busy", "idle"]
        assert all(item.selected.high - item.selected.low > 0.5 for item in point.classes)


def test_a_lowered_cap_holds_at_once_and_says_what_it_costs(method):
    selector = ContinualFeatureSelector(method).fit(*planted())
    promised = selector.curve(1)[0].column
    assert selected(selector.set(max_features=1)) == [promised]
    assert re.search(r"loses about (2[89]|3\d) points of mean recall", selector.log_[-1].findings[0].text)
    assert len(selected(selector.undo().set_params(max_features=1).partial_fit(planted(seed=1)[0]))) == 1


def test_set_applies_at_once_and_is_undone():
    selector = ContinualFeatureSelector(max_features=1).fit(*planted())
    selector.set(max_features=3, keep=["n2"], sample_size=150, costs={("a", "b"): 2})
    assert (selected(selector), selector.knowledge_.sample.n_rows) == (["a", "b", "n2"], 150)
    assert selector.standing_findings_ == []
    assert selector.undo().get_params() == ContinualFeatureSelector(max_features=1).get_params()


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"method": "hnrs"}, "'method' cannot be changed"),
        ({"alarm_rate": 2}, "a share"),
        ({"costs": {"z": 1}}, "not known"),
        ({"keep": ["a", "b"], "max_features": 1}, "more than"),
        ({}, "Nothing"),
    ],
)
def test_a_refused_setting_changes_nothing(fitted, content, changed, cause):
    before = content(fitted)
    with pytest.raises(InputError, match=cause):
        fitted.set(**changed)
    assert content(fitted) == before
