"""`sample_weight`: which rows count, and by how much."""

import numpy as np
import pandas as pd
import pytest
from planted import known, planted

from everselect import Chunks, ContinualFeatureSelector, EverselectWarning, InputError, load


def test_rows_of_weight_zero_teach_nothing(content):
    (X, y), batch = planted(), planted(known(leak=60), seed=1)[0]
    X["shift"], batch["shift"] = "day", "day"
    rubbish = X[:80].assign(a=1e4, shift="never")
    plain = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    selector = ContinualFeatureSelector().fit(pd.concat([X, rubbish]), [*y, *["odd"] * 80], [1] * len(X) + [0] * 80)
    selector.partial_fit(pd.concat([batch, rubbish]), sample_weight=[1] * len(batch) + [0] * 80)
    assert content(selector) == content(plain)
    assert selector.labels_.tolist() == [*plain.labels_, *[selector.unknown_label_] * 80]


def test_a_row_of_weight_zero_is_answered_but_not_counted():
    X, y = planted()
    selector = ContinualFeatureSelector().fit(X, y).partial_fit(X + 0.01, sample_weight=np.arange(len(y)) % 2)
    assert np.mean(selector.labels_ == y) > 0.97
    assert selector.history_[-1].n_rows == len(y) // 2


def test_weights_are_stored_as_given_and_saved(tmp_path):
    (X, y), batch = planted(), planted(seed=1)[0]
    weights = np.linspace(1, 4, len(y))
    ContinualFeatureSelector().fit(X, y, weights).partial_fit(batch).save(tmp_path / "kb")
    sample = load(tmp_path / "kb").knowledge_.sample
    np.testing.assert_array_equal(sample.weights, np.where(sample.periods == 0, weights[sample.positions], 1))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_method_sees_the_ratios_of_the_weights(unit):
    X, y = planted()
    heavy = y == y[0]
    balls = ContinualFeatureSelector("gbnrs").fit(X, y, np.where(heavy, 4, 1) * unit).knowledge_.cover.balls
    np.testing.assert_allclose(sorted(np.bincount(balls.labels, balls.sizes)), [50, 50, 200])


@pytest.mark.parametrize("heavy", [0, 1])
def test_the_heavy_rows_choose_the_column(heavy):
    """Each column tells the classes apart in one half of the rows only."""
    rng = np.random.default_rng(0)
    y, half = rng.integers(2, size=(2, 600))
    X = rng.normal(size=(600, 2)) + 4 * np.eye(2)[half] * (2 * y[:, None] - 1)
    selector = ContinualFeatureSelector(max_features=1).fit(X, y, np.where(half == heavy, 20, 1))
    assert selector.get_support(indices=True).tolist() == [heavy]


@pytest.mark.parametrize("heavy", [0, 1])
def test_the_heavy_rows_decide_where_labels_disagree(heavy):
    rng = np.random.default_rng(0)
    side, half = rng.integers(2, size=(2, 600))
    X = rng.normal(size=(600, 1)) + 10 * side[:, None]
    selector = ContinualFeatureSelector().fit(X, side ^ half, np.where(half == heavy, 20, 1))
    assert np.mean(selector.predict(X + 0.1) == side ^ heavy) > 0.85


def test_chunks_carry_weights(content):
    X, y = planted()
    weights = np.arange(len(y)) % 3 * (np.arange(len(y)) >= 20)
    parts = [(X[rows], y[rows], weights[rows]) for rows in (slice(20), slice(20, 150), slice(150, None))]
    in_chunks = ContinualFeatureSelector().fit(Chunks(lambda: parts))
    assert content(in_chunks) == content(ContinualFeatureSelector().fit(X, y, weights))


def test_scores_go_by_weight_and_counts_by_row():
    X, y = planted()
    selector, told = ContinualFeatureSelector().fit(X, y), y.copy()
    told[:10] = [next(name for name in y if name != own) for own in y[:10]]
    weights = np.r_[np.full(10, 29.0), np.zeros(40), np.ones(len(y) - 50)]
    expected = np.average(selector.predict(X) == told, weights=weights)
    assert selector.score(X, told, weights) == pytest.approx(expected)
    evaluation = selector.evaluate(X, told, weights)
    assert (evaluation.n_rows, evaluation.accuracy) == (len(y) - 40, pytest.approx(expected))
    assert expected < 0.5


def test_rows_of_next_to_no_weight_do_not_narrow_an_interval():
    selector, (X, y) = ContinualFeatureSelector().fit(*planted()), planted(seed=1)
    heavy = np.arange(len(y)) < 30
    few, weighted = selector.evaluate(X[heavy], y[heavy]), selector.evaluate(X, y, np.where(heavy, 1, 1e-9))
    assert [c.selected.low for c in weighted.recalls] == pytest.approx([c.selected.low for c in few.recalls], abs=1e-4)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1] * 299, "299 weights for 300 rows"),
        ([1] * 299 + [-1], "A weight is -1"),
        ([1] * 299 + [None], "A weight is missing"),
        ([1] * 299 + [np.inf], "A weight is inf"),
        (["heavy"] * 300, "must be a number"),
        (np.ones((300, 2)), "one weight per row"),
        ([0] * 300, "weight of zero"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(InputError, match=cause):
        ContinualFeatureSelector().fit(*planted(), weights)


def test_a_batch_that_comes_again_with_other_weights_takes_its_period_s_place():
    X, weights = planted(seed=1)[0], np.linspace(1, 3, 300)
    selector = ContinualFeatureSelector().fit(*planted()).partial_fit(X).partial_fit(X, sample_weight=weights)
    stored = selector.knowledge_.stored
    assert len(selector.history_) == 2
    np.testing.assert_array_equal(stored.weights[stored.periods == 1], weights[stored.positions[stored.periods == 1]])
    for again in (weights, None):
        with pytest.warns(EverselectWarning, match="applied before"):
            selector.partial_fit(X, sample_weight=again)
