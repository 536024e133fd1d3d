"""Which columns the search finds in tables whose answer is known."""

import numpy as np
import pandas as pd
import pytest
from planted import known, planted
from sklearn.ensemble import RandomForestClassifier

from everselect import ContinualFeatureSelector

SEEDS = pytest.mark.parametrize("seed", range(3))


def chosen(X, y, weights=None, **settings):
    return set(np.flatnonzero(ContinualFeatureSelector(**settings).fit(X, y, weights).get_support()).tolist())


@SEEDS
def test_two_genotypes_of_which_one_must_be_mixed(seed):
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, 0.5, (1200, 40))
    y = ((X[:, 7] == 1) != (X[:, 30] == 1)) != (rng.random(len(X)) < 0.1)
    assert chosen(X, y) == {7, 30}


@SEEDS
@pytest.mark.parametrize("switches", [True, False])
def test_three_columns_whose_signs_multiply_to_the_class(seed, switches):
    X = np.random.default_rng(seed).normal(size=(1000, 25))
    X = np.sign(X) if switches else X
    assert chosen(X, X[:, [2, 11, 20]].prod(axis=1) > 0) == {2, 11, 20}


@SEEDS
def test_one_of_several_readings_of_a_quantity_is_enough(seed):
    rng = np.random.default_rng(seed)
    quantities = rng.normal(size=(800, 3))
    X = (np.repeat(quantities, 4, axis=1) + rng.normal(scale=0.04, size=(800, 12))) * 10.0 ** np.arange(12)
    assert sorted(j // 4 for j in chosen(X, quantities.sum(axis=1) > 0)) == [0, 1, 2]


@SEEDS
def test_a_small_table_gets_no_columns_that_only_go_with_each_other(seed):
    rng, y = np.random.default_rng(seed), np.arange(80) % 2
    X = rng.normal(size=(80, 1)) + rng.normal(scale=0.6, size=(80, 24))
    X[:, 5] = rng.normal(2.5 * y)
    assert {5} <= (columns := chosen(X, y)) and len(columns) <= 2


@SEEDS
def test_columns_that_only_tell_who_was_measured_are_left_out(seed):
    rng = np.random.default_rng(seed)
    person = rng.permutation(np.repeat(np.arange(24), 25))
    y, builds = person % 2, rng.normal(size=(24, 6))[person] + rng.normal(scale=0.05, size=(600, 6))
    X = np.column_stack([rng.normal(1.5 * y), rng.normal(1.5 * y), builds, person])
    assert chosen(X, y, group=8) == {0, 1}


@pytest.mark.parametrize("slight", [0, 0.02])
def test_weights_say_which_rows_decide(slight):
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    recent = np.arange(600) % 10 < 3
    X = rng.normal(size=(600, 4)) + 4 * y[:, None] * np.column_stack([recent, ~recent, 0 * y, 0 * y])
    assert chosen(X, y, max_features=1) == {1}
    assert chosen(X, y, np.where(recent, 1, slight), max_features=1) == {0}


@pytest.mark.parametrize("counts", [False, True])
def test_many_classes_with_a_marker_each_are_told_apart_as_by_a_forest(counts):
    rng = np.random.default_rng(0)
    y = rng.integers(30, size=2100)
    marks = np.eye(30, 50)[y]
    X = rng.poisson(0.5 + 7 * marks) if counts else rng.normal(5 * marks)
    selector = ContinualFeatureSelector().fit(X[:1500], y[:1500])
    forest = RandomForestClassifier(30, random_state=0).fit(X[:1500], y[:1500])
    assert 29 <= selector.get_support()[:30].sum() == selector.get_support().sum()
    assert selector.score(X[1500:], y[1500:]) > forest.score(X[1500:], y[1500:]) - 0.06


def test_a_marker_is_found_among_more_columns_than_are_searched():
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    X = rng.normal(size=(150, 2500))
    X[:, [1200, 2400]] += 6 * np.eye(3, 2)[y]
    selector = ContinualFeatureSelector().fit(X, y)
    assert np.flatnonzero(selector.get_support()).tolist() == [1200, 2400]


@pytest.mark.parametrize("method", ["adaptive", "hnrs"])
def test_every_column_has_a_rank_in_the_order_of_the_curve(method):
    X, y = planted(known(60))
    selector = ContinualFeatureSelector(method, ignore=["note"]).fit(X.assign(note="-", flat=1.0), y)
    ranks = pd.Series(selector.ranking_, selector.feature_names_in_).sort_values()
    assert ranks.tolist() == list(range(1, 8))
    assert ranks.index[:5].tolist() == [point.column for point in selector.curve()]
    assert set(ranks.index[5:]) == {"note", "flat"}
