"""What `adaptive` promises, on planted data with unit noise."""

import os

import numpy as np
import pandas as pd
import pytest

from everselect import ContinualFeatureSelector

pytestmark = pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")

PLACES = np.array([[0, 0], [10, 0], [0, 10], [10, 10]])
NEW = 3


@pytest.fixture(params=range(int(os.environ.get("EVERSELECT_TEST_SEEDS", 1))))
def rng(request):
    return np.random.default_rng(request.param)


def draw(rng, sizes, width=8, noise="normal"):
    """Shuffled rows of classes that differ in the first two columns alone."""
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = getattr(rng, noise)(size=(len(y), width))
    X[:, :2] += PLACES[y] * (2.2 if noise == "lognormal" else 1)
    return X, y


def fitted(rng, width=8, noise="normal", size=150):
    return ContinualFeatureSelector().fit(*draw(rng, [size] * 3, width, noise))


def subset(selector):
    return set(np.flatnonzero(selector.get_support()).tolist())


def assert_found(selector, planted):
    (name,) = selector.history_[-1].new_classes
    assert (selector.labels_[planted] == name).mean() >= 0.85
    assert planted.all() or selector.unknown_[~planted].mean() <= 0.1
    return name


def assert_quiet(selector):
    assert [(r.new_classes, r.added_features) for r in selector.history_[1:] if r.new_classes or r.added_features] == []


@pytest.mark.parametrize(("width", "size"), [(6, 25), (32, 60), (32, 1000), (200, 100)])
def test_the_two_separating_columns_are_selected(rng, width, size):
    chosen = subset(fitted(rng, width, size=size))
    assert chosen >= {0, 1}
    assert len(chosen) <= 3


@pytest.mark.parametrize("n_mistyped", [1, 2, 5])
def test_a_mistyped_label_brings_no_noise_columns(rng, n_mistyped):
    X, y = draw(rng, [250] * 3, 20)
    y[np.flatnonzero(y == 0)[:n_mistyped]] = 9
    assert subset(ContinualFeatureSelector().fit(X, y)) == {0, 1}


def test_a_rare_class_in_a_small_table_brings_no_noise_columns(rng):
    chosen = subset(ContinualFeatureSelector().fit(*draw(rng, [60, 60, 6], 16)))
    assert chosen >= {0, 1}
    assert len(chosen) <= 3


@pytest.mark.parametrize("was_constant", [False, True])
@pytest.mark.parametrize("n_faulty", [20, 80])
def test_a_fault_in_one_noise_column_adds_that_column_alone(rng, was_constant, n_faulty):
    (X, y), (batch, truth) = draw(rng, [150] * 3, 32), draw(rng, [60 + n_faulty, 60, 60], 32)
    if was_constant:
        X[:, 17] = batch[:, 17] = 5
    faulty = np.isin(np.arange(len(batch)), np.flatnonzero(truth == 0)[:n_faulty])
    batch[faulty, 17] += rng.normal(10, 1 if was_constant else 0, n_faulty)
    selector = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    assert_found(selector, faulty)
    assert selector.history_[-1].added_features == ["x17"]


@pytest.mark.parametrize("noise", ["normal", "exponential", "lognormal"])
@pytest.mark.parametrize("width", [3, 20])
def test_batches_with_nothing_new_are_quiet(rng, noise, width):
    selector = fitted(rng, width, noise, size=80)
    for sizes in ([4, 4, 4], [4000] * 3, [0, 200, 0], [300, 10, 30], [4, 4, 4], [80] * 3):
        selector.partial_fit(draw(rng, sizes, width, noise)[0])
    assert_quiet(selector)


@pytest.mark.parametrize(("seed", "width", "noise"), [(1, 3, "normal"), (9, 3, "normal"), (1, 20, "exponential")])
def test_a_tail_that_waits_in_the_pool_is_no_class(seed, width, noise):
    test_batches_with_nothing_new_are_quiet(np.random.default_rng(seed), noise, width)


@pytest.mark.parametrize(("size", "columns"), [(150, [0]), (1000, [0]), (150, slice(None))])
def test_a_drifting_class_stays_that_class(rng, size, columns):
    selector = fitted(rng, 6, size=size)
    for period in range(1, 51):
        batch, truth = draw(rng, [40] * 3, 6)
        shift = np.zeros(6)
        shift[columns] = -0.1 * period
        selector.partial_fit(batch + (truth == 0)[:, None] * shift)
    assert_quiet(selector)
    assert (selector.labels_[truth == 0] == 0).mean() >= 0.85


@pytest.mark.parametrize("sizes", [[60, 60, 60, 60], [0, 0, 0, 60], [0, 0, 0, 1500], [300, 5, 300, 20], [9, 9, 9, 400]])
@pytest.mark.parametrize("width", [2, 12])
def test_one_new_class_is_found_and_keeps_its_name(rng, sizes, width):
    batch, truth = draw(rng, sizes, width)
    selector = fitted(rng, width).partial_fit(batch)
    name = assert_found(selector, truth == NEW)
    selector.partial_fit(draw(rng, [40] * 3, width)[0])
    batch, truth = draw(rng, [30, 30, 30, 100], width)
    selector.partial_fit(batch)
    assert len(selector.classes_) == 4
    assert (selector.labels_[truth == NEW] == name).mean() >= 0.85


@pytest.mark.parametrize("size", [60, 200])
@pytest.mark.parametrize("marker", ["x0", "channel"])
def test_flags_and_gaps_that_mean_nothing_do_not_split_a_new_class(rng, size, marker):
    def mixed(sizes):
        X, y = draw(rng, sizes, 3)
        X[rng.random(len(y)) < 0.1, 1] = np.nan
        table = pd.DataFrame(X).add_prefix("x")
        return table.assign(vip=rng.random(len(y)) < 0.3, channel=rng.choice(["web", "mail"], len(y))), y

    batch, truth = mixed([2 * size, size])
    new = np.isin(np.arange(len(batch)), np.flatnonzero(truth == 0)[:size])
    batch.loc[new, marker] = "api" if marker == "channel" else batch.x0[new] - 10
    selector = ContinualFeatureSelector().fit(*mixed([120] * 3)).partial_fit(batch)
    assert_found(selector, new)
    assert "vip" not in selector.get_feature_names_out()


def test_a_class_that_differs_in_many_columns_is_found(rng):
    centers = rng.normal(size=(4, 48)) * 10 / np.sqrt(2 * 48) * 1.2
    y, truth = np.arange(600) % 3, np.arange(400) % 4
    selector = ContinualFeatureSelector().fit(centers[y] + rng.normal(size=(600, 48)), y)
    assert_found(selector.partial_fit(centers[truth] + rng.normal(size=(400, 48))), truth == NEW)


@pytest.mark.parametrize("width", [2, 8, 32])
def test_a_rare_class_forms_within_six_batches(rng, width):
    selector = fitted(rng, width)
    for _ in range(6):
        selector.partial_fit(draw(rng, [40, 40, 40, 4], width)[0])
    assert len(selector.classes_) == 4
    assert (selector.predict(draw(rng, [0, 0, 0, 200], width)[0]) == -2).mean() >= 0.85


@pytest.mark.parametrize("seed", [5, 8])
def test_a_rare_class_forms_although_its_rows_fall_into_several_groups(seed):
    test_a_rare_class_forms_within_six_batches(np.random.default_rng(seed), 8)


@pytest.mark.parametrize("width", [3, 8])
def test_scattered_outliers_are_unknown_and_never_a_class(rng, width):
    selector = fitted(rng, width)
    for _ in range(25):
        directions = rng.normal(size=(3, width))
        outliers = directions / np.linalg.norm(directions, axis=1, keepdims=True) * rng.uniform(25, 50, (3, 1))
        selector.partial_fit(np.vstack([draw(rng, [30] * 3, width)[0], outliers]))
        assert selector.unknown_[-3:].all()
    assert_quiet(selector)


def test_a_batch_of_one_row(rng):
    selector = fitted(rng)
    assert selector.partial_fit([[10, 0, 0, 0, 0, 0, 0, 0]]).labels_.tolist() == [1]
    assert selector.partial_fit([[10, 10, 0, 0, 0, 0, 0, 0]]).unknown_.tolist() == [True]
    assert_quiet(selector)


@pytest.mark.parametrize("where", ["history", "batch", "batch, unseen"])
def test_copies_of_a_known_row_are_harmless(rng, where):
    (X, y), (batch, _) = draw(rng, [100] * 3), draw(rng, [100] * 3)
    if where == "history":
        X, y = np.vstack([X, np.tile(X[0], (500, 1))]), np.append(y, [y[0]] * 500)
    else:
        batch = np.vstack([batch, np.tile(X[0] if where == "batch" else batch[0], (500, 1))])
    selector = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    assert selector.unknown_[:300].mean() <= 0.06
    assert selector.partial_fit(draw(rng, [100] * 3)[0]).unknown_.mean() <= 0.06
    assert_quiet(selector)


@pytest.mark.parametrize("size", [6, 100])
def test_twins_and_constants_are_not_selected(rng, size):
    X, y = draw(rng, [size] * 3)
    X[:, :2] += rng.normal(0, 3, (len(X), 2))  # Overlap, so that a second copy would widen the margin.
    X[:, 2], X[:, 3] = X[:, 0], 7
    chosen = subset(ContinualFeatureSelector().fit(X, y))
    assert len(chosen & {0, 2}) == 1
    assert 3 not in chosen


@pytest.mark.parametrize("form", ["uniform", "blobs", "flags"])
@pytest.mark.parametrize(("n_rows", "width"), [(300, 10), (600, 32), (3000, 32)])
def test_columns_that_matter_only_together_are_found(rng, form, n_rows, width):
    X = rng.uniform(-1, 1, (n_rows, width))
    y = (X[:, 3] > 0) ^ (X[:, 7] > 0)
    if form == "blobs":
        X = 5 * np.sign(X) * np.isin(np.arange(width), [3, 7]) + rng.normal(size=X.shape)
    selector = ContinualFeatureSelector().fit(X > 0 if form == "flags" else X, y)
    assert subset(selector) >= {3, 7}
    assert len(subset(selector)) <= 4


@pytest.mark.parametrize("convert", [lambda x: x * 1000, lambda x: x / 1e6, lambda x: x + 1e9])
@pytest.mark.parametrize("column", [0, 5])
def test_a_unit_changes_no_result(rng, convert, column):
    (X, y), (batch, _) = draw(rng, [100] * 3), draw(rng, [50] * 4)
    plain = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    X[:, column], batch[:, column] = convert(X[:, column]), convert(batch[:, column])
    converted = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    assert subset(converted) == subset(plain)
    assert converted.labels_.tolist() == plain.labels_.tolist()


@pytest.mark.parametrize("where", ["history", "batch"])
@pytest.mark.parametrize("column", [0, 5])
def test_a_stray_value_blinds_nothing(rng, where, column):
    (X, y), (batch, truth) = draw(rng, [100] * 3), draw(rng, [100, 50, 50])
    faulty = np.isin(np.arange(len(batch)), np.flatnonzero(truth == 0)[:50])
    batch[faulty, column] -= 10
    (X if where == "history" else batch)[7, column] = 999999
    selector = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    assert_found(selector, faulty)
    assert subset(selector) == {0, 1, column}


@pytest.mark.parametrize("size", [70, 1000])
def test_wrong_labels_hardly_change_the_subset(rng, size):
    X, y = draw(rng, [size] * 3, 32)
    wrong = np.where(rng.random(len(y)) < 0.03, (y + 1) % 3, y)
    clean, noisy = (ContinualFeatureSelector().fit(X, labels) for labels in (y, wrong))
    assert len(subset(clean) ^ subset(noisy)) <= 2


def test_scattered_gaps_are_no_class(rng):
    selector = fitted(rng)
    for _ in range(3):
        batch, truth = draw(rng, [100] * 3)
        batch[rng.random(batch.shape) < 0.05] = np.nan
        selector.partial_fit(batch)
    assert_quiet(selector)
    assert (selector.labels_ == truth).mean() >= 0.9


@pytest.mark.parametrize("change", ["goes empty", "was empty"])
def test_a_column_that_empties_or_fills_in_many_rows_is_a_class(rng, change):
    (X, y), (batch, truth) = draw(rng, [100] * 3), draw(rng, [140, 60, 60])
    changed = np.isin(np.arange(len(batch)), np.flatnonzero(truth == 0)[:80])
    if change == "was empty":
        X[:, 5], batch[:, 5] = np.nan, np.where(changed, 3, np.nan)
    else:
        batch[changed, 5] = np.nan
    selector = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    assert_found(selector, changed)
    assert selector.history_[-1].added_features == ["x5"]


def test_tolerance_trades_size_for_accuracy(rng):
    y = np.arange(1200) % 4
    X = rng.normal(size=(4, 20))[y] * np.linspace(1.5, 0.2, 20) + rng.normal(size=(1200, 20))
    sizes = [len(subset(ContinualFeatureSelector(tolerance=t).fit(X, y))) for t in (0.0005, 0.05, 0.5)]
    assert sizes[0] > sizes[1] > sizes[2] >= 1
