"""The decision "new, or moved?": its confidence, its budget, its guard against chance, and its hard cases."""

import os

import numpy as np
import pytest
from methods.test_adaptive import NEW, assert_found, assert_quiet, draw, fitted
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from everselect import ContinualFeatureSelector

pytestmark = pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")


@pytest.fixture(params=range(int(os.environ.get("EVERSELECT_TEST_SEEDS", 2))))
def rng(request):
    return np.random.default_rng(request.param)


def around(rng, centers, sizes):
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return centers[y] + rng.normal(size=(len(y), centers.shape[1])), y


def findings(selector, kind):
    return [finding for finding in selector.history_[-1].findings if finding.kind == kind]


def three_new_classes(rng, **settings):
    centers = np.vstack([np.zeros(8), 12 * np.eye(8)[:5]])
    batch, truth = around(rng, centers, [80, 80, 80, 120, 50, 20])
    return ContinualFeatureSelector(**settings).fit(*around(rng, centers, [150] * 3)).partial_fit(batch), truth


def test_new_classes_come_with_a_confidence_the_surest_first(rng):
    selector, _ = three_new_classes(rng)
    made = findings(selector, "new_class")
    confidences = [finding.confidence for finding in made]
    assert len(made) == 3
    assert confidences == sorted(confidences, reverse=True)
    assert selector.min_confidence <= confidences[-1] <= confidences[0] <= 1


@pytest.mark.parametrize("method", ["gbnrs", "hnrs"])
def test_the_methods_of_the_paper_give_no_confidence(method):
    selector, _ = three_new_classes(np.random.default_rng(0), method=method)
    assert {finding.confidence for finding in findings(selector, "new_class")} == {None}


@pytest.mark.parametrize(
    ("settings", "n_made"), [({"max_new_classes": 1}, 1), ({"max_new_classes": 0}, 0), ({"min_confidence": 1}, 0)]
)
def test_a_group_beyond_the_budget_is_a_doubt_that_takes_a_known_class(rng, settings, n_made):
    selector, truth = three_new_classes(rng, **settings)
    made, doubts = findings(selector, "new_class"), findings(selector, "doubt")
    assert (len(selector.classes_), len(made), len(doubts)) == (3 + n_made, n_made, 3 - n_made)
    assert all(finding.confidence >= doubt.confidence for finding in made for doubt in doubts)
    assert sum(np.isin(selector.labels_[truth == k], [0, 1, 2]).mean() > 0.9 for k in (3, 4, 5)) == 3 - n_made
    stated = sorted(int(doubt.message.split()[3]) for doubt in doubts)
    assert all(min(abs(n - size) for size in (120, 50, 20)) <= 3 for n in stated)


def test_one_label_settles_each_doubt(rng):
    selector, truth = three_new_classes(rng, max_new_classes=0)
    asked = selector.suggest(3)
    assert sorted(truth[question.position] for question in asked) == [3, 4, 5]
    selector.label({question.row: int(truth[question.position]) for question in asked})
    fresh, y = around(rng, np.vstack([np.zeros(8), 12 * np.eye(8)[:5]]), [100] * 6)
    assert np.mean(selector.predict(fresh) == y) >= 0.9


@pytest.mark.parametrize("distance", [3, 4])
@pytest.mark.parametrize("width", [3, 12])
def test_a_rare_class_that_surges_beside_its_neighbour_is_no_new_class(rng, distance, width):
    centers = np.vstack([np.zeros(width), 10 * np.eye(width)[0], distance * np.eye(width)[1]])
    selector = ContinualFeatureSelector().fit(*around(rng, centers, [900, 900, 40]))
    batch, truth = around(rng, centers, [30, 30, 340])
    assert not selector.partial_fit(batch).history_[-1].new_classes
    assert np.mean(selector.labels_[truth == 2] == 2) >= 0.8


@pytest.mark.parametrize("came_before", [False, True])
def test_identical_odd_rows_become_a_class(rng, came_before):
    selector, odd = fitted(rng), np.array([[0, 0, 15, -12, 0, 0, 0, 0]])
    selector.partial_fit(np.vstack([draw(rng, [60] * 3)[0], *[odd] * came_before]))
    selector.partial_fit(np.vstack([draw(rng, [60] * 3)[0], *[odd] * 15]))
    assert_found(selector, np.arange(195) >= 180)


def test_a_small_new_class_is_found_among_many_small_ones(rng):
    centers = rng.normal(0, 3, (51, 16))
    selector = ContinualFeatureSelector().fit(*around(rng, centers, [14] * 50))
    for _ in range(3):
        batch, truth = around(rng, centers, [7] * 51)
        selector.partial_fit(batch)
    assert len(selector.classes_) == 51
    assert np.mean(selector.labels_[truth == 50] == -2) >= 0.7


@pytest.mark.parametrize("width", [4, 30])
def test_a_close_class_is_found_while_its_neighbour_is_absent(rng, width):
    batch, truth = draw(rng, [0, 60, 60, 60], width)
    batch[truth == NEW, :3] += [-10, -10, 6]
    assert_found(fitted(rng, width).partial_fit(batch), truth == NEW)


def test_a_history_of_a_handful_of_rows_still_learns_new_classes(rng):
    selector = ContinualFeatureSelector().fit(*draw(rng, [2, 2], 4))
    batch, _ = draw(rng, [0, 0, 0, 40], 4)
    batch[:, 2] += 30
    selector.partial_fit(batch)  # Four rows say too little of a class's width to tell one new class from two.
    assert np.isin(selector.labels_, selector.history_[-1].new_classes).mean() >= 0.85


def test_a_few_rows_of_a_class_that_is_twice_as_wide_as_the_known_ones_add_up(rng):
    selector = fitted(rng, 4)
    for _ in range(6):
        selector.partial_fit(np.vstack([draw(rng, [10] * 3, 4)[0], rng.normal([20, 20, 0, 0], 2.2, (3, 4))]))
    assert len(selector.classes_) == 4


@pytest.mark.parametrize("width", [4, 12])
def test_a_close_class_of_another_shape_is_no_move_of_its_absent_neighbour(rng, width):
    batch, truth = draw(rng, [150, 60, 60], width)
    batch[truth == 0, 1:] *= 0.4
    batch[truth == 0, 2] += 3.3
    selector = fitted(rng, width).partial_fit(batch)
    assert np.mean(np.isin(selector.labels_[truth == 0], selector.history_[-1].new_classes)) >= 0.6


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_batch_of_rows_that_are_already_pending_changes_nothing(rng):
    selector, strays = fitted(rng), 30 * np.eye(8)[2:5]
    selector.partial_fit(np.vstack([draw(rng, [40] * 3)[0], strays]))
    assert selector.partial_fit(strays).unknown_.all()
    assert_quiet(selector)


def test_quiet_batches_pass_the_guard_no_more_often_than_it_states():
    """The stated rate of 5% allows four of 80 batches."""
    rng, passed = np.random.default_rng(0), 0
    for width in (2, 4, 8, 16):
        selector = ContinualFeatureSelector(min_confidence=0).fit(*draw(rng, [100] * 3, width))
        for _ in range(20):
            selector.partial_fit(draw(rng, rng.integers(5, 150, 3), width)[0])
            passed += bool(selector.history_[-1].new_classes)
            selector.undo()
    assert passed <= 3


def copies(rng, rows, n):
    return rows[rng.integers(len(rows), size=n)]


def interpolated(rng, rows, n):
    """Points between a row and one of its five nearest, as SMOTE draws them."""
    nearest = np.linalg.norm(rows[:, None] - rows, axis=2).argsort(axis=1)[:, 1:6]
    starts = rng.integers(len(rows), size=n)
    return rows[starts] + rng.random((n, 1)) * (rows[nearest[starts, rng.integers(5, size=n)]] - rows[starts])


@pytest.mark.parametrize("oversample", [copies, interpolated])
@pytest.mark.parametrize("width", [4, 12])
def test_an_oversampled_rare_class_does_as_well_as_the_plain_one(rng, oversample, width):
    (X, y), (fresh, _) = draw(rng, [400, 400, 20], width), draw(rng, [0, 0, 300], width)
    plain = ContinualFeatureSelector().fit(X, y)
    X, y = np.vstack([X, oversample(rng, X[y == 2], 380)]), np.append(y, [2] * 380)
    selector = ContinualFeatureSelector().fit(X, y)
    assert np.mean(selector.predict(fresh) == 2) >= np.mean(plain.predict(fresh) == 2) - 0.05
    assert_quiet(selector.partial_fit(np.vstack([fresh, draw(rng, [100, 100], width)[0]])))


@pytest.mark.parametrize("shape", ["plane", "space", "curve", "line", "grid"])
def test_real_rows_that_line_up_are_all_stored(rng, shape):
    a, b, c = rng.normal(size=(3, 600))
    columns = {
        "plane": [a, b, 2 * a - 3 * b],
        "space": [a, b, c],
        "curve": [a, np.sin(a), np.cos(2 * a)],
        "line": [a, 2 * a, 5 * a],
        "grid": [np.round(3 * a), np.round(5 * b), np.round(7 * c)],
    }
    y = np.arange(600) % 2
    assert len(ContinualFeatureSelector().fit(np.transpose(columns[shape]) + 30 * y[:, None], y).export()) == 600


def measured_elsewhere(rng, width, sizes, shift):
    """Three known classes and two more, all 14 apart. The other lab also has a fifth more noise."""
    centers = 10 * np.linalg.qr(rng.normal(size=(width, 6)))[0].T
    selector = ContinualFeatureSelector().fit(*around(rng, centers, [80] * 3))
    batch, truth = around(rng, centers / 1.2, sizes)
    return selector.partial_fit(1.2 * batch + shift * centers[5] / 10), truth


@pytest.mark.parametrize(("width", "shift"), [(12, 4), (300, 20)])
@pytest.mark.parametrize("new_sizes", [[], [60, 40]], ids=str)
def test_a_shift_of_all_classes_makes_no_class_and_hides_none(rng, width, shift, new_sizes):
    selector, truth = measured_elsewhere(rng, width, [50, 50, 50, *new_sizes], shift)
    assert np.mean((selector.labels_ == truth)[truth < 3]) >= 0.9
    assert len(selector.history_[-1].new_classes) == len(new_sizes)
    assert selector.unknown_[truth >= 3].sum() >= 0.85 * sum(new_sizes)


def test_a_fault_that_shifts_most_rows_of_every_class_is_no_shift_of_the_batch(rng):
    batch, _ = draw(rng, [120] * 3)
    faulty = rng.random(len(batch)) < 0.7
    batch[faulty, 2:] += 5
    selector = fitted(rng).partial_fit(batch)
    assert np.mean(selector.unknown_ == faulty) >= 0.95


def test_a_rare_class_is_found_beside_a_common_one_in_a_large_batch(rng):
    centers = np.vstack([np.zeros(4), 10 * np.eye(4)])
    batch, truth = around(rng, centers, [20_000] * 4 + [150])
    selector = ContinualFeatureSelector().fit(*around(rng, centers, [500] * 3)).partial_fit(batch)
    assert len(selector.history_[-1].new_classes) == 2
    rare = min(selector.history_[-1].new_classes, key=lambda name: np.sum(selector.labels_ == name))
    assert np.mean(selector.labels_[truth == 4] == rare) >= 0.8


def test_many_new_classes_that_come_alone_are_told_apart():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order]
    selector = ContinualFeatureSelector().fit(X[y < 5], y[y < 5]).partial_fit(X[y >= 5])
    assert len(selector.history_[-1].new_classes) <= 7
    assert adjusted_rand_score(y[y >= 5], selector.labels_) >= 0.6


def test_a_class_that_was_only_a_doubt_is_found_when_it_returns(rng):
    centers = np.vstack([np.zeros(8), 8 * np.eye(8)[:3]])
    selector = ContinualFeatureSelector(max_new_classes=0).fit(*around(rng, centers, [150] * 3))
    assert findings(selector.partial_fit(around(rng, centers, [80] * 4)[0]), "doubt")
    batch, truth = around(rng, centers, [80] * 4)
    assert_found(selector.set_params(max_new_classes=None).partial_fit(batch), truth == NEW)


def test_columns_that_older_rows_lack_make_no_class_of_known_digits():
    X, y = load_digits(return_X_y=True, as_frame=True)
    X = X.sample(frac=1, random_state=0)
    added = list(X.columns[2::3])
    selector = ContinualFeatureSelector().fit(X[:1000].drop(columns=added), y[X.index[:1000]])
    selector.partial_fit(X[1000:1200], add=added).partial_fit(X[1200:])
    assert len(selector.classes_) == 10


def test_a_class_that_lies_along_a_way_in_which_known_ones_vary_is_found_in_a_wide_table(rng):
    ways = np.linalg.qr(rng.normal(size=(600, 3)))[0].T

    def cells(sizes):
        X, y = around(rng, np.array([[0, 0, 0], [14, 0, 0], [0, 14, 0], [0, 0, 24]]) @ ways, sizes)
        return X + np.outer(rng.normal(0, 4, len(y)), ways[2]), y

    batch, truth = cells([80] * 4)
    assert_found(ContinualFeatureSelector().fit(*cells([150] * 3)).partial_fit(batch), truth == NEW)
