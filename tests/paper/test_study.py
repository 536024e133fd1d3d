from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsClassifier

from everselect.experiments import load_dataset
from everselect.experiments.datasets import sample_rows
from everselect.paper.reproduction.contenders import Contender
from everselect.paper.reproduction.protocols import FULL, QUICK, THIN, encode, plan_trials
from everselect.paper.reproduction.study import ResultStore, Study

CAPPED = replace(QUICK, rows=150, selection_rows=60, svm_rows=50)
K_BEST = Contender("best", lambda k, *_: SelectKBest(k=k), (1, 3, 6))


class Fixed:
    def __init__(self, subset, n_features, seed):
        self.support = np.isin(np.arange(n_features), subset)

    def fit(self, X, y):
        return self

    def get_support(self):
        return self.support


def fixed(*subsets):
    return Contender("fixed", Fixed, subsets)


@pytest.fixture
def study(tmp_path):
    with closing(ResultStore(tmp_path / "results.sqlite")) as store:
        yield lambda X, y, protocol, budget=QUICK: Study(
            "set", plan_trials(X, y, protocol, budget, 0), budget, store, 0
        )


@pytest.mark.parametrize("budget", [FULL, THIN, CAPPED])
def test_held_out_tests_every_row_once_and_hides_it_from_its_selection(budget):
    trials = plan_trials(*load_dataset("wine"), "held-out", budget, 0)
    folds = [fold for trial in trials for fold in trial.folds]
    assert len(folds) == 10
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(min(178, budget.rows or 178)))
    for trial in trials:
        seen = set(trial.visible).union(*(part for fold in trial.tuning for part in fold))
        for train, test in trial.folds:
            assert not set(test) & (seen | set(train))
            assert set(trial.y[test]) == {0, 1, 2}


@pytest.mark.parametrize(("protocol", "leaks"), [("held-out", False), ("paper", True)])
def test_wild_test_rows_change_what_a_selector_sees_only_under_the_papers_protocol(protocol, leaks):
    y = np.arange(90) % 3
    values = np.arange(90.0)
    clean = plan_trials(pl.DataFrame({"x": values}), y, protocol, QUICK, 0)[0]
    tested = np.random.default_rng(0).permutation(90)[clean.folds[0].test]
    values[tested] = 1e6
    wild = plan_trials(pl.DataFrame({"x": values}), y, protocol, QUICK, 0)[0]
    assert (wild.X[wild.folds[0].test] >= 1).all()
    assert (wild.visible_key != clean.visible_key) == leaks


def test_only_the_papers_protocol_finds_skill_in_noise(study):
    X, y = pl.DataFrame(np.random.default_rng(0).random((90, 600))), np.arange(90) % 3
    paper, held_out = (np.mean(study(X, y, p).classify(K_BEST, "kNN").scores) for p in ("paper", "held-out"))
    assert held_out < 43 < 50 < paper


def test_a_cell_is_the_best_of_its_grid_by_scikit_learns_own_scores(study):
    wine = study(*load_dataset("wine"), "paper")
    cell = wine.classify(fixed([0], [0, 6, 9], [2, 4]), "kNN")
    trial = wine.trials[0]
    scores = cross_validate(
        KNeighborsClassifier(3), trial.X[:, [0, 6, 9]], trial.y, cv=trial.folds, scoring=["accuracy", "f1_macro"]
    )
    assert cell.sizes == [3] * 10
    assert cell.scores == pytest.approx(100 * scores["test_accuracy"])
    assert cell.f1 == pytest.approx(scores["test_f1_macro"])


def test_a_tie_goes_to_the_smaller_subset_and_an_empty_one_guesses(study):
    y = np.arange(60) % 3
    copies = study(pl.DataFrame({"a": y, "b": y}), y, "paper")
    assert copies.classify(fixed([0, 1], [1]), "DT").sizes == [1] * 10
    assert np.mean(copies.classify(fixed([]), "DT").scores) == pytest.approx(100 / 3)


def test_stored_results_are_not_reused_for_other_data(study):
    X, y = load_dataset("wine")
    assert np.mean(study(X, y, "paper").classify(K_BEST, "kNN").scores) > 90
    assert np.mean(study(X, np.arange(178) % 3, "paper").classify(K_BEST, "kNN").scores) < 60


def test_detectors_find_later_classes_only_in_a_column_that_shows_them(study):
    y = np.arange(300) % 3
    noise = np.random.default_rng(0).normal(size=(2, 300))
    data = study(pl.DataFrame({"signal": 30 * y + noise[0], "noise": noise[1], "flat": 0 * y}), y, "held-out")
    assert np.mean(data.detect(fixed([0]), "Local outlier factor").scores) > 0.85
    assert np.mean(data.detect(fixed([1]), "Local outlier factor").scores) < 0.65
    assert data.detect(fixed([2]), "Robust covariance").scores == []


def test_encoding_learns_from_the_reference_rows_alone():
    table = pl.DataFrame({"number": [0, None, 4, 1, 8], "text": ["b", "a", None, "a", "c"], "empty": [None] * 5})
    assert encode(table, np.arange(4)).T.tolist() == [[0, 0.25, 1, 0.25, 2], [1, 0.5, 0, 0.5, 0], [0] * 5]


def test_a_sample_is_proportional_but_keeps_a_rare_class():
    y = np.repeat([0, 1, 2], [3000, 1000, 4])
    assert np.bincount(y[sample_rows(np.arange(len(y)), y, 404)]).tolist() == [300, 100, 4]


def test_a_budget_names_what_it_thins():
    assert FULL.describe() == "Budget full: nothing is thinned."
    for cut in (
        "nsi tries 0.025, 0.05,",
        "(9 of 39)",
        "20,000 rows",
        "SVM",
        "5 selections",
        "4 of the 10",
    ):
        assert cut in THIN.describe()
    for budget in (THIN, QUICK):
        assert all(set(grid) <= set(FULL.grids[method]) for method, grid in budget.grids.items())
