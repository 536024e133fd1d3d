"""What `adaptive` promises on rows as they really arrive: in runs, on the move, and for a long time."""

import os

import numpy as np
import pandas as pd
import pytest
from methods.test_adaptive import NEW, assert_found, assert_quiet, draw, fitted, subset
from scipy.signal import lfilter

from everselect import ContinualFeatureSelector

pytestmark = pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")

PLACES = np.array([[0, 0], [10, 0], [0, 10], [0, 0]])


@pytest.fixture(params=range(int(os.environ.get("EVERSELECT_TEST_SEEDS", 1))))
def rng(request):
    return np.random.default_rng(request.param)


def recorded(rng, sizes, width, memory=0.0, offset=0.0, shuffled=False):
    """Rows with unit noise that remembers its last value. The new class is 14 away, in the third column."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.permutation(y) if shuffled else y
    X = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(len(y) + 200, width)), axis=0)[200:]
    X[:, :2] += PLACES[y]
    X[:, 2] += 14 * (y == NEW)
    return X + rng.normal(0, offset, width), y


@pytest.mark.parametrize("noise", [{"memory": 0.8}, {"memory": 0.95}, {"offset": 0.6}], ids=str)
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("width", [6, 30])
def test_runs_make_no_class_and_hide_none(rng, noise, shuffled, width):
    selector = ContinualFeatureSelector().fit(*recorded(rng, [200] * 3, width, shuffled=shuffled, **noise))
    flagged = []
    for _ in range(8):
        selector.partial_fit(recorded(rng, [80] * 3, width, shuffled=shuffled, **noise)[0])
        flagged.append(selector.unknown_.mean())
    assert_quiet(selector)
    assert np.mean(flagged) <= 0.05
    batch, truth = recorded(rng, [80] * 4, width, shuffled=shuffled, **noise)
    assert_found(selector.partial_fit(batch), truth == NEW)


@pytest.mark.parametrize("width", [20, 100])
def test_an_offset_in_many_columns_moves_all_classes_together(rng, width):
    selector = ContinualFeatureSelector().fit(*recorded(rng, [200] * 3, width, offset=0.6, shuffled=True))
    for _ in range(4):
        assert (
            selector.partial_fit(recorded(rng, [80] * 3, width, offset=0.6, shuffled=True)[0]).unknown_.mean() <= 0.05
        )
    assert_quiet(selector)


@pytest.mark.parametrize("seed", range(4))
def test_a_short_excursion_is_no_class(seed):
    rng = np.random.default_rng(seed)
    selector = ContinualFeatureSelector().fit(*recorded(rng, [200] * 3, 3, memory=0.8))
    for _ in range(8):
        selector.partial_fit(recorded(rng, [80] * 3, 3, memory=0.8)[0])
    assert_quiet(selector)


@pytest.mark.parametrize(("distance", "kind"), [(5, "doubt"), (14, "new_class")])
def test_a_short_stretch_is_asked_about_and_a_class_only_if_far_out(distance, kind):
    rng = np.random.default_rng(0)
    selector = ContinualFeatureSelector().fit(*recorded(rng, [200] * 3, 3, memory=0.8))
    batch = recorded(rng, [80] * 3, 3, memory=0.8)[0]
    batch[30:50, 2] = distance + batch[30:50, 2] / 2
    found = selector.partial_fit(batch).history_[-1].findings
    assert {finding.kind for finding in found} & {"doubt", "new_class"} == {kind}
    assert 30 <= selector.suggest(1)[0].position < 50


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_long_memory_makes_no_class(seed):
    test_runs_make_no_class_and_hide_none(np.random.default_rng(seed), {"memory": 0.95}, False, 6)


def test_rows_in_runs_that_mingle_with_the_known_ones_are_judged_keenly(rng):
    """A sorted table that is dealt at random has runs, yet each batch is a fair draw."""
    X, y = draw(rng, [600, 600, 600, 120], 4)
    X[y == NEW] = rng.normal([0, 0, 4.5, 0], size=(120, 4))
    order = np.lexsort((X[:, 3], *X[:, :3].T.round(), y))
    X, y = X[order], y[order]
    early = (rng.random(len(y)) < 0.7) & (y != NEW)
    selector = ContinualFeatureSelector().fit(X[early], y[early])
    assert selector.knowledge_.cover.state["in_runs"]
    assert_found(selector.partial_fit(X[~early]), y[~early] == NEW)


def test_a_group_tells_the_runs_of_shuffled_rows(rng):
    def individuals(first, sizes):
        centers, y = draw(rng, sizes, 20)
        runs = rng.permutation(np.repeat(np.arange(len(y)), 15))
        X = pd.DataFrame(centers[runs] + rng.normal(0, 0.2, (len(runs), 20))).add_prefix("x")
        return X.assign(run=runs + first), y[runs]

    selector = ContinualFeatureSelector(group="run").fit(*individuals(0, [8] * 3))
    assert "run" not in selector.get_feature_names_out()
    assert np.mean(selector.predict(individuals(50, [20] * 3)[0]) == selector.unknown_label_) <= 0.15
    for period in range(1, 5):
        selector.partial_fit(individuals(100 * period, [3] * 3)[0])
    assert_quiet(selector)
    batch, truth = individuals(900, [3] * 4)
    assert_found(selector.partial_fit(batch), truth == NEW)


@pytest.mark.parametrize("move", [[3, 0, 0], [-3, 0, 0], [0, 0, 3], [1.7, 1.7, 1.7]], ids=str)
@pytest.mark.parametrize("width", [3, 30])
def test_a_class_that_moves_at_once_keeps_its_rows(rng, move, width):
    selector = fitted(rng, width, size=200)
    for _ in range(3):
        batch, truth = draw(rng, [100] * 3, width)
        batch[truth == 0, :3] += move
        assert np.mean(selector.partial_fit(batch).labels_[truth == 0] == 0) >= 0.9
    assert_quiet(selector)


@pytest.mark.parametrize("alarm_rate", [0.003, 0.01, 0.1])
@pytest.mark.parametrize(("width", "noise"), [(3, "normal"), (30, "normal"), (8, "lognormal")])
def test_the_alarm_rate_is_what_predict_calls_unknown(rng, alarm_rate, width, noise):
    selector = ContinualFeatureSelector(alarm_rate=alarm_rate).fit(*draw(rng, [700] * 3, width, noise))
    share = np.mean(selector.predict(draw(rng, [5000] * 3, width, noise)[0]) == selector.unknown_label_)
    assert alarm_rate / 3 <= share <= 2 * alarm_rate


@pytest.mark.parametrize("spread_over", [1, 30])
def test_rare_classes_are_found_throughout_a_long_life(rng, spread_over):
    selector, places = fitted(rng, 30), []
    columns = rng.permutation(np.arange(2, 30))
    for period in range(48):
        if period % 12 == 0:
            direction = np.eye(30)[columns[len(places)]] if spread_over == 1 else rng.normal(size=30)
            direction[:2] = 0
            places.append(8 * direction / np.linalg.norm(direction))
        rare = [place + rng.normal(size=(rng.integers(3, 6), 30)) for place in places]
        selector.partial_fit(rng.permutation(np.vstack([draw(rng, [32] * 3, 30)[0], *rare])))
    answers = [pd.Series(selector.predict(place + rng.normal(size=(100, 30)))).mode()[0] for place in places]
    assert answers == [name for period in selector.history_[1:] for name in period.new_classes]


def test_counters_that_are_nearly_always_zero_make_nothing(rng):
    def rows(size):
        X, y = draw(rng, [size] * 3, 4)
        return np.hstack([X, (rng.random((len(y), 8)) < 0.003) * rng.integers(1, 3, (len(y), 8))]), y

    selector = ContinualFeatureSelector(sample_size=1000).fit(*rows(150))
    for _ in range(200):
        selector.partial_fit(rows(33)[0])
    assert_quiet(selector)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("stages", [[(8, 60)], [(8, 14), (14, 25), (25, 45)], [(10, 10), (20, 20), (40, 40)]], ids=str)
def test_a_fault_that_grows_along_a_ray_is_one_class(rng, stages, shuffled):
    selector = fitted(rng)
    for first, last in stages:
        fault = np.geomspace(first, last, 300 // len(stages))[:, None] * [0, 0, 0.8, 0.6, 0, 0, 0, 0]
        batch = np.vstack([fault + rng.normal(size=fault.shape), draw(rng, [50] * 3)[0]])
        order = rng.permutation(len(batch)) if shuffled else np.arange(len(batch))
        labels = selector.partial_fit(batch[order]).labels_
        assert len(selector.classes_) == 4
        assert np.mean(labels[order < len(fault)] == selector.history_[1].new_classes[0]) >= 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_a_class_between_two_orders_of_magnitude_is_found(rng, sign):
    def rows(levels, size):
        y = np.repeat(np.arange(len(levels)), size)
        return np.column_stack(
            [sign * np.take(levels, y) * rng.lognormal(0, 0.2, len(y)), rng.normal(size=(len(y), 2))]
        ), y

    batch, truth = rows([1, 1000, 30], 60)
    selector = ContinualFeatureSelector().fit(*rows([1, 1000], 200)).partial_fit(batch)
    assert_found(selector, truth == 2)
    assert subset(selector) == {0}


@pytest.mark.parametrize("levels", [2, 5])
def test_one_hot_columns_that_mean_nothing_do_not_split_a_new_class(rng, levels):
    def rows(sizes):
        X, y = draw(rng, sizes, 4)
        return np.hstack([X, np.eye(levels)[rng.integers(levels, size=len(y))]]), y

    batch, truth = rows([60, 60, 60, 150])
    selector = ContinualFeatureSelector().fit(*rows([200] * 3)).partial_fit(batch)
    assert_found(selector, truth == NEW)
    assert subset(selector) == {0, 1}


def test_copies_of_an_odd_row_do_not_join_a_new_class(rng):
    batch, truth = draw(rng, [60] * 4, 4)
    selector = fitted(rng, 4).partial_fit(np.vstack([batch, np.tile([0, 0, -15, 12], (50, 1))]))
    name = pd.Series(selector.labels_[:240][truth == NEW]).mode()[0]
    assert name in selector.history_[-1].new_classes
    assert name not in selector.labels_[240:]


def test_copies_in_the_history_do_not_split_a_later_class(rng):
    (X, y), (batch, truth) = draw(rng, [100] * 3), draw(rng, [60, 60, 60, 150])
    selector = ContinualFeatureSelector().fit(np.vstack([X, np.tile(X[0], (400, 1))]), np.append(y, [y[0]] * 400))
    assert_found(selector.partial_fit(batch), truth == NEW)


@pytest.mark.parametrize(("width", "background", "seed"), [(200, 0.1, 0), (200, 0.1, 1), (200, 0.1, 2), (120, 0.4, 0)])
def test_classes_that_differ_in_a_few_of_many_flags(width, background, seed):
    rng = np.random.default_rng(seed)
    chances = np.full((4, width), background)
    for id in range(4):
        chances[id, 6 * id : 6 * id + 6] = 0.95

    y, truth = np.arange(900) % 3, rng.permutation(np.arange(600) % 4)
    selector = ContinualFeatureSelector().fit(rng.random((900, width)) < chances[y], y)
    selector.partial_fit(rng.random((600, width)) < chances[truth])
    (name,) = selector.history_[-1].new_classes
    assert np.mean((selector.labels_ == name) == (truth == NEW)) >= 0.9
    assert {column // 6 for column in subset(selector)} == {0, 1, 2, 3}
    assert len(subset(selector)) >= 8


def test_a_batch_that_mixes_its_classes_after_a_history_that_did_not_keeps_its_known_rows(rng):
    selector = ContinualFeatureSelector().fit(*recorded(rng, [200] * 3, 6, memory=0.8))
    batch, truth = recorded(rng, [50, 50, 50, 150], 6, memory=0.8, shuffled=True)
    assert_found(selector.partial_fit(batch), truth == NEW)
