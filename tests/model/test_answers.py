"""One classifier gives every answer, and forgets nothing."""

import warnings
from collections import namedtuple
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import CENTERS, known, planted
from sklearn.metrics import get_scorer, log_loss, roc_auc_score

from everselect import ContinualFeatureSelector, EverselectWarning, InputError
from everselect.knowledge.rows import Source
from everselect.model.classifier import Classifier

pytestmark = pytest.mark.filterwarnings("error::everselect.EverselectWarning", "error::RuntimeWarning")

CLOSE = {"idle": {}, "busy": {"a": 2}, "hot": {"b": 2}}


@pytest.fixture(scope="module")
def close():
    """A selector whose classes overlap, and later rows with their labels."""
    selector = ContinualFeatureSelector().fit(*planted(known(200), centers=CLOSE))
    return selector, *planted(known(600), seed=1, centers=CLOSE)


def out_of_order():
    """The class that came last is the first of the alphabet."""
    X, y = planted({"busy": 100, "idle": 100})
    return ContinualFeatureSelector().fit(X, y).partial_fit(*planted({"both": 100}, seed=1))


def test_predict_is_the_likeliest_class_with_no_forced_tie(close):
    selector, X, _ = close
    chances, predicted = selector.predict_proba(X), selector.predict(X)
    placed = predicted != "unknown"
    assert placed.mean() > 0.97
    assert (selector.classes_[chances.argmax(axis=1)] == predicted)[placed].all()
    second, first = np.sort(chances)[:, -2:].T
    assert (first - second).min() > 1e-9
    assert np.mean(first - second < 0.1) > 0.02, "no row is near a border, so nothing was tested"


def test_a_row_is_answered_whatever_comes_with_it(close):
    selector, X, y = close
    chances, predicted = selector.predict_proba(X), selector.predict(X)
    for rows in ([7], np.argsort(y), np.flatnonzero(y == "hot")):
        assert (selector.predict_proba(X.iloc[rows]) == chances[rows]).all()
        assert (selector.predict(X.iloc[rows]) == predicted[rows]).all()


def test_the_probabilities_are_calibrated(close):
    selector, X, y = close
    chances = selector.predict_proba(X)
    sureness, right = chances.max(axis=1), selector.classes_[chances.argmax(axis=1)] == y
    for rows in (sureness < 0.7, sureness >= 0.7):
        assert sureness[rows].mean() == pytest.approx(right[rows].mean(), abs=0.1)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_far_away_class_makes_nothing_forgotten(labelled):
    centers = {"idle": {}, "busy": {"a": 6}, "hot": {"b": 6}, "far": {"a": 1e5, "b": -1e5, "n0": 1e5}}
    selector = ContinualFeatureSelector().fit(*planted(centers=centers))
    later = planted(known(300), seed=1, centers=centers)
    before, (X, y) = selector.score(*later), planted(known(far=200), seed=2, centers=centers)
    assert len(selector.partial_fit(X, y if labelled else None).classes_) == 4
    assert selector.score(*later) >= before - 0.01 > 0.96


def test_a_far_away_fault_of_tep_makes_nothing_forgotten(shared_data):
    table = pd.read_csv(shared_data.with_name("streams") / "tep.csv.gz", dtype={"label": str})
    X, y, period = table.drop(columns=["period", "label", "group"], errors="ignore"), table.label, table.period
    later = (period == 5) & y.isin(y[period == 0])
    with warnings.catch_warnings(action="ignore"):
        selector = ContinualFeatureSelector().fit(X[period == 0], y[period == 0])
        assert selector.partial_fit(X[period == 3]).history_[-1].new_classes
    assert selector.score(X[later], y[later]) >= 0.97


def test_a_given_label_outweighs_a_propagated_one_and_that_an_inferred_one():
    """Half of each class lies in one shared heap, where only the source of the labels can decide."""
    centers = {"left": {"a": -10}, "right": {"a": 10}, "shared": {}}
    X, place = planted({"left": 150, "right": 150, "shared": 300}, centers=centers, noise=1)
    y = np.where(place == "shared", np.resize(["left", "right"], len(X)), place)
    kb = ContinualFeatureSelector().fit(X, y).knowledge_
    doubted = (np.abs(kb.sample.values[:, 0]) < 5) & (kb.sample.labels == 1)
    asked, shares = planted({"shared": 500}, seed=1, centers=centers, noise=1)[0].to_numpy(), []
    for source in (Source.GIVEN, Source.PROPAGATED, Source.INFERRED):
        sample = kb.sample._replace(sources=np.where(doubted, source, Source.GIVEN))
        shares.append(Classifier.of(replace(kb, sample=sample)).classes(asked).mean())
    assert 0.65 > shares[0] > shares[1] + 0.1 > shares[2] + 0.2


def test_rows_may_be_dicts_or_named_tuples_in_any_order_of_columns(close):
    selector, X, y = close
    X, y = X[:20], y[:20]
    dicts = X[X.columns[::-1]].to_dict("records")
    tuples = [namedtuple("Row", row)(**row) for row in dicts]
    for rows, n in ((dicts[0], 1), (dicts, 20), (tuples, 20), (tuples[:1], 1)):
        assert (selector.predict(rows) == selector.predict(X[:n])).all()
        assert (selector.predict_proba(rows) == selector.predict_proba(X[:n])).all()
        assert (selector.novelty_score(rows) == selector.novelty_score(X[:n])).all()
        assert selector.explain(rows) == selector.explain(X[:n])
        assert selector.score(rows, y[:n]) == selector.score(X[:n], y[:n])
    assert (selector.predict([dicts[0], X.iloc[1].to_dict()]) == selector.predict(X[:2])).all()
    with pytest.raises(InputError, match="lacks the column 'a'"):
        selector.predict({name: value for name, value in dicts[0].items() if name != "a"})


def test_a_dict_may_hold_text_and_missing_values():
    X, y = planted()
    X = X.assign(valve=np.where(y == "hot", "open", "shut"), n0=X.n0.mask(X.n0 > 1))
    selector, row = ContinualFeatureSelector().fit(X, y), {"a": 0, "b": 10, "n0": None, "n1": 0, "n2": 0.1}
    assert selector.predict(row | {"valve": "open"}).tolist() == ["hot"]


@pytest.mark.parametrize("names", [["b", "a10", "a9", "Z"], [5, -3, 10, 2]])
def test_sorted_is_the_order_that_scikit_learn_assumes(names):
    spelled = dict(zip(["idle", "busy", "hot", "leak"], names, strict=True))
    selector = ContinualFeatureSelector()
    for seed, sizes in enumerate([known(), {"leak": 40}]):
        X, y = planted(sizes, seed=seed)
        selector.partial_fit(X, [spelled[name] for name in y])
    assert selector.classes_.tolist() == np.unique(names).tolist()


def test_the_scorers_that_need_probabilities_work():
    selector = out_of_order()
    X, y = planted({"both": 50, "busy": 50, "idle": 50}, seed=2)
    chances = selector.predict_proba(X)
    assert get_scorer("roc_auc_ovr")(selector, X, y) == roc_auc_score(y, chances, multi_class="ovr") > 0.99
    assert get_scorer("neg_log_loss")(selector, X, y) == -log_loss(y, chances) > -0.1
    two = ContinualFeatureSelector().fit(*planted({"busy": 100, "idle": 100}))
    assert get_scorer("roc_auc")(two, X[y != "both"], y[y != "both"]) > 0.99


@pytest.mark.parametrize(("setting", "value"), [("sample_size", 1), ("sample_size", 20), ("alarm_rate", 0.6)])
def test_a_crippling_setting_is_warned_of(setting, value):
    with pytest.warns(EverselectWarning, match=setting):
        ContinualFeatureSelector(**{setting: value}).fit(*planted())
    selector = ContinualFeatureSelector().fit(*planted())
    with pytest.warns(EverselectWarning, match=setting):
        selector.set(**{setting: value})
    assert selector.undo().set(sample_size=100, alarm_rate=0.05).score(*planted(seed=1)) > 0.85


@pytest.mark.parametrize("n_rows", [40, 2000])
def test_labels_of_a_batch_follow_an_edit(n_rows):
    centers = CENTERS | {"drip": {"n0": 10, "n2": 8}}
    X, y = planted(known(n_rows, leak=n_rows, drip=n_rows), seed=1, centers=centers)
    selector = ContinualFeatureSelector(sample_size=600).fit(*planted(centers=centers))
    selector.partial_fit(X, np.where(y == "drip", "leak", y)).rename("leak", "wet")
    assert set(selector.labels_[y == "drip"]) == {"wet"}
    selector.split("wet")
    assert pd.crosstab(selector.labels_, y).max().sum() > 0.99 * len(y)
    assert len(set(selector.labels_[np.isin(y, ["leak", "drip"])])) == 2
    if n_rows > 40:
        with pytest.raises(InputError, match=r"out of date.*Call predict"):
            len(deepcopy(selector).labels_)
        X.iloc[:] = X.to_numpy()[::-1].copy()
        with suppress(InputError):  # Unless the selector reads a copy of X, it must notice.
            assert pd.crosstab(selector.labels_, y).max().sum() > 0.99 * len(y)
    assert set(selector.undo().labels_[y == "drip"]) == {"wet"}


def test_in_runs_guessed_labels_make_the_probabilities_less_sure_and_change_no_answer(tmp_path):
    def runs(seed):
        rng, y = np.random.default_rng(seed), np.repeat(np.arange(20) % 2, 20)
        return np.repeat(rng.normal(size=(20, 3)), 20, axis=0) + rng.normal(12 * y[:, None], 0.2, (400, 3)), y

    guessing, told = (ContinualFeatureSelector().fit(*runs(0)).partial_fit(*runs(1)[:n]) for n in (1, 2))
    X, y = runs(2)
    chances = guessing.predict_proba(X)
    assert (chances.argmax(axis=1) == y).all() and np.allclose(chances.sum(axis=1), 1)
    assert chances.max() < 0.93 < told.predict_proba(X).max(axis=1).mean()
    guessing.to_onnx(tmp_path / "model.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    feed = {put.name: X[:, [int(put.name[1:])]] for put in session.get_inputs()}
    np.testing.assert_allclose(session.run(["probabilities"], feed)[0], chances, atol=0.01)
