"""Budgets hold at all times, are what the curve promised, and are spent anew when classes arrive."""

import re

import numpy as np
import pandas as pd
import pytest
from planted import known, planted

from everselect import ContinualFeatureSelector, EverselectWarning, InputError, load

# `level` alone tells the first three apart, `spare` helps a little, and only `flow` shows the leak.
PLANT = {"idle": {}, "busy": {"level": 4, "spare": 1.5}, "hot": {"level": 8}, "leak": {"flow": 12}}


def names(selector):
    return sorted(selector.get_feature_names_out())


def overlapping(seed, n_columns=16):
    rng, y = np.random.default_rng(seed), np.arange(500) % 5
    centers = np.random.default_rng(99).normal(scale=0.8, size=(5, n_columns))
    return pd.DataFrame(rng.normal(centers[y])).add_prefix("c"), y


@pytest.fixture
def full():
    selector = ContinualFeatureSelector(max_features=2, tolerance=0).fit(*planted(known(200), centers=PLANT))
    assert names(selector) == ["level", "spare"]
    return selector


@pytest.mark.parametrize("n_columns", [16, 200])
def test_a_budget_gives_what_the_curve_promised(n_columns):
    X, y = overlapping(0, n_columns)
    selector = ContinualFeatureSelector(max_features=5, tolerance=0).fit(X, y)
    promised = [point.column for point in selector.curve(8)]
    for k in (1, 3, 8):
        assert names(ContinualFeatureSelector(max_features=k, tolerance=0).fit(X, y)) == sorted(promised[:k])
        assert names(selector.set(max_features=k)) == sorted(promised[:k])
        selector.undo()


def test_the_promise_holds_after_a_swap_and_a_reload(full, tmp_path):
    full.partial_fit(planted(known(100, leak=150), seed=1, centers=PLANT)[0]).save(tmp_path / "a.kb")
    points = full.curve(3)
    assert load(tmp_path / "a.kb").curve(3) == points
    for k in (1, 3):
        assert names(load(tmp_path / "a.kb").set(max_features=k)) == sorted(point.column for point in points[:k])


def test_a_new_class_takes_a_place_and_the_period_says_what_that_gains(full):
    X, y = planted(known(300, leak=300), seed=2, centers=PLANT)
    period = full.partial_fit(planted(known(100, leak=150), seed=1, centers=PLANT)[0]).history_[-1]
    assert (period.added_features, period.dropped_features) == (["flow"], ["spare"])
    (swap,) = (finding for finding in period.findings if finding.kind == "swap")
    assert swap.columns == ["flow", "spare"]
    claimed = int(re.search(r"gains (\d+) points", swap.text)[1])
    after, y = full.predict_proba(X).argmax(axis=1), np.where(y == "leak", "new-1", y)
    before = ContinualFeatureSelector(keep=["level", "spare"], max_features=2)
    before = (
        before.fit(full.export().select(X.columns.tolist()), full.export()["label"]).predict_proba(X).argmax(axis=1)
    )
    own, place = y == swap.classes[0], full.classes_.tolist().index(swap.classes[0])
    assert 100 * (np.mean(after[own] == place) - np.mean(before[own] == place)) == pytest.approx(claimed, abs=12)
    assert names(full.undo()) == ["level", "spare"]


def test_a_label_may_swap_too(full):
    full.label(*planted({"leak": 60}, seed=1, centers=PLANT))
    assert (full.log_[-1].added_features, full.log_[-1].dropped_features) == (("flow",), ("spare",))


def test_a_kept_column_never_goes():
    selector = ContinualFeatureSelector(max_features=2, keep=["spare"]).fit(*planted(known(200), centers=PLANT))
    assert "spare" in names(selector.partial_fit(*planted(known(100, leak=150), seed=1, centers=PLANT)))


@pytest.mark.parametrize("labelled", [False, True])
def test_more_of_the_same_swaps_nothing(labelled):
    selector = ContinualFeatureSelector(max_features=4, tolerance=0).fit(*overlapping(0))
    first = names(selector)
    for X, y in map(overlapping, range(1, 6)):
        assert names(selector.partial_fit(X, y if labelled else None)) == first


def test_without_a_budget_the_selection_only_grows():
    selector = ContinualFeatureSelector().fit(*planted(known(200), centers=PLANT))
    before = names(selector)
    assert names(selector.partial_fit(*planted(known(leak=150), seed=1, centers=PLANT))) == sorted([*before, "flow"])


def test_a_budget_changes_no_discovery():
    results = []
    for cap in (None, 1):
        selector = ContinualFeatureSelector(max_features=cap).fit(*planted(known(200), centers=PLANT))
        for seed in (1, 2):
            results.append(selector.partial_fit(planted(known(leak=80), seed=seed, centers=PLANT)[0]).labels_.tolist())
    assert results[:2] == results[2:]


def sensors(seed, states="abc"):
    """Each sensor has two readings. State b shows in sensor 0, c in sensor 1, and d, which is worst, in sensor 2."""
    rng = np.random.default_rng(seed)
    y = np.resize(list(states), 150 * len(states))
    X = pd.DataFrame(
        rng.normal(size=(len(y), 8)), columns=[f"s{i}_{part}" for i in range(4) for part in ("mean", "sd")]
    )
    X[["s0_mean", "s1_mean", "s2_mean"]] += np.column_stack([8 * (y == "b"), 1.2 * (y == "c"), 8 * (y == "d")])
    return X, y


PRICES = {(f"s{i}_mean", f"s{i}_sd"): 5 for i in range(4)}


def test_money_buys_and_swaps_whole_bundles():
    selector = ContinualFeatureSelector(costs=PRICES, max_cost=12).fit(*sensors(0))
    assert names(selector) == ["s0_mean", "s0_sd", "s1_mean", "s1_sd"]
    assert [(point.columns, point.cost) for point in selector.curve(2)] == [
        (list(b), c) for b, c in zip(PRICES, (5, 10), strict=False)
    ]
    assert selector.partial_fit(*sensors(1, "abcd")).history_[-1].dropped_features == ["s1_mean", "s1_sd"]
    assert names(selector) == ["s0_mean", "s0_sd", "s2_mean", "s2_sd"]
    assert len(names(selector.set(max_cost=7))) == 2


def test_money_that_is_limited_later_goes_to_whole_bundles_too():
    assert names(ContinualFeatureSelector(costs=PRICES).fit(*sensors(0)).set(max_cost=5)) == ["s0_mean", "s0_sd"]


def test_a_kept_column_brings_its_bundle():
    X, y = sensors(0)
    selector = ContinualFeatureSelector(costs=PRICES, max_cost=10, keep=["s2_sd"]).fit(X, y)
    later = ContinualFeatureSelector(costs=PRICES, max_cost=10).fit(X, y).set(keep=["s2_sd"])
    assert names(selector) == names(later) == names(selector.prune()) == ["s0_mean", "s0_sd", "s2_mean", "s2_sd"]
    assert selector.curve(1)[0].columns == ["s2_mean", "s2_sd"]
    assert names(selector.set(max_cost=5)) == ["s2_mean", "s2_sd"]


def test_both_limits_hold_together():
    selector = ContinualFeatureSelector(costs=PRICES, max_cost=10, max_features=3, tolerance=0).fit(*sensors(0))
    assert len(names(selector)) == 3 and {name[:2] for name in names(selector)} == {"s0", "s1"}


def test_cheap_columns_do_not_use_up_what_a_good_one_needs():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    X = pd.DataFrame({"good": rng.normal(6 * y), "poor": rng.normal(y), "none": rng.normal(size=600)})
    assert names(ContinualFeatureSelector(costs={"good": 20}, max_cost=20).fit(X, y)) == ["good"]


@pytest.mark.parametrize("settings", [{"max_cost": -1}, {"max_cost": 3}, {"max_cost": 4, "keep": ["s0_sd"]}])
def test_an_impossible_budget_is_refused(settings):
    with pytest.raises(InputError, match="max_cost"):
        ContinualFeatureSelector(costs=PRICES, **settings).fit(*sensors(0))


def test_the_class_that_a_budget_gives_up_is_named():
    centers = {"idle": {}, "busy": {"a": 10}, "hot": {"a": -10}, "leak": {"b": 10}}
    (X, y), later = (planted(known(150, leak=150), seed=seed, centers=centers) for seed in (0, 1))
    selector = ContinualFeatureSelector(max_features=1).fit(X, y)
    measured, estimated = selector.evaluate(*later).recalls, selector.curve(1)[0].classes
    for classes in (measured, estimated):
        assert {item.name for item in classes if item.sacrificed} == {"idle", "leak"}
        assert all(item.all.low > 0.9 for item in classes)
    assert selector.score(*later) == pytest.approx(0.75, abs=0.05)
    small = selector.evaluate(selector.transform(later[0]), later[1])
    assert small.all_accuracy is None and [item.selected for item in small.recalls] == [i.selected for i in measured]


def test_random_labels_promise_nothing_and_no_column_is_firm():
    points = [
        ContinualFeatureSelector().fit(np.random.default_rng(seed).normal(size=(50, 400)), np.arange(50) % 2).curve(4)
        for seed in range(3)
    ]
    assert np.mean([curve[-1].recall for curve in points]) < 0.6
    assert np.mean([curve[0].firmness for curve in points]) < 0.6
    assert [point.firmness for point in ContinualFeatureSelector().fit(*planted()).curve(3)] == [1, 1, None]


def test_a_class_with_a_clear_marker_pays_nothing_for_the_luck_of_the_others():
    rng, y = np.random.default_rng(0), np.arange(120) % 4
    X = rng.normal(size=(120, 300))
    X[:, 0] += 20 * (y == 0)
    selector = ContinualFeatureSelector(max_features=6, tolerance=0).fit(X, y)
    marked, *others = selector.curve(6)[-1].classes
    assert marked.selected.value > 0.95 and not marked.sacrificed
    assert np.mean([item.selected.value for item in others]) < 0.47
    assert selector.curve(2) == selector.curve(7)[:2]


def test_a_weak_column_does_not_keep_a_team_out():
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], (800, 9))
    y = X[:, :3].prod(axis=1) > 0
    X[:, 8] = rng.normal(y, 0.7)
    assert names(ContinualFeatureSelector(max_features=3, tolerance=0).fit(X, y)) == ["x0", "x1", "x2"]


FOUR = {"idle": {}, "busy": {"a": 12}, "hot": {"b": 12}, "leak": {"c": 3}}


@pytest.mark.parametrize("edit", [lambda s: s.reject("hot"), lambda s: s.merge("idle", "hot")])
def test_the_place_of_a_class_that_is_gone_is_spent_anew(edit):
    selector = ContinualFeatureSelector(max_features=2).fit(*planted(known(leak=100), centers=FOUR))
    assert (names(selector), names(edit(selector))) == (["a", "b"], ["a", "c"])


def test_so_is_that_of_a_column_that_is_no_longer_kept():
    assert names(ContinualFeatureSelector(max_features=2, keep=["n0"]).fit(*planted()).set(keep=None)) == ["a", "b"]


def test_a_new_class_for_which_there_is_no_room_is_told_of():
    selector = ContinualFeatureSelector(max_features=2).fit(*planted(centers=FOUR))
    with pytest.warns(EverselectWarning, match="max_features=2 holds back 'c', with which 'leak' would gain"):
        selector.partial_fit(*planted(known(leak=100), seed=1, centers=FOUR))
