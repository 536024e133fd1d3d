"""A rejected class whose rows come back."""

import re

import numpy as np
import pytest
from planted import CENTERS, KNOWN, animals, known, planted

from everselect import ContinualFeatureSelector, load


def news(selector):
    return [finding.text for finding in selector.history_[-1].findings]


def test_its_rows_are_back_and_change_nothing(leaking, tmp_path):
    leaking.reject("new-1").prune().drop_undo().save(tmp_path / "plant.kb")
    selector = load(tmp_path / "plant.kb")
    for seed, sizes in enumerate([known(leak=60), known(leak=2), {"leak": 80}, known(1500, leak=900)], 2):
        X, y = planted(sizes, seed=seed)
        (text,) = news(selector.partial_fit(X))
        n_back = int(re.search(r"like the rejected class 'new-1': ([\d,]+) rows", text)[1].replace(",", ""))
        assert n_back == pytest.approx(sizes["leak"], rel=0.05 * (len(X) > 4000))  # A large batch is sampled.
        assert set(selector.labels_[y == "leak"]) == {"unknown"} and selector.unknown_[y == "leak"].all()
        assert np.sum(selector.labels_ == y) >= 0.9 * np.sum(y != "leak")
        assert selector.knowledge_.stored.values[:, 2].max() < 5
    assert selector.classes_.tolist() == sorted(KNOWN) and selector.get_feature_names_out().tolist() == ["a", "b"]
    assert news(selector.partial_fit(planted(known(), seed=9)[0])) == []


def test_its_rows_stay_out_of_a_close_class_in_a_batch_of_any_size():
    """At four standard deviations, 2.3% of each class lie beyond the middle."""
    centers = CENTERS | {"leak": {"n0": 4}}
    selector = ContinualFeatureSelector().fit(*planted(known(300, leak=300), centers=centers)).reject("leak")
    for n_rows in (900, 30_000):
        X, y = planted(known(n_rows // 4, leak=n_rows // 4), seed=n_rows, centers=centers)
        for labels in (selector.predict(X), selector.partial_fit(X).labels_):
            assert np.mean(labels[y == "leak"] != "unknown") < 0.05
            assert np.mean(labels[y == "idle"] == "idle") > 0.93
        assert selector.classes_.tolist() == sorted(KNOWN)
        selector.undo()


def test_another_class_beside_it_is_still_found(leaking):
    X, y = planted(known(leak=60, beside=60), seed=2, centers={**CENTERS, "beside": {"n0": 10, "n2": 9}})
    leaking.reject("new-1").partial_fit(X)
    assert leaking.history_[-1].new_classes == ["new-2"] and set(leaking.labels_[y == "leak"]) == {"unknown"}
    assert np.mean(leaking.labels_[y == "beside"] == "new-2") > 0.95


def test_the_space_between_its_modes_is_not_rejected(fitted):
    centers = CENTERS | {"far": {"n0": 34}, "between": {"n0": 22}}
    fitted.partial_fit(*planted({"leak": 50, "far": 50}, seed=1, centers=centers)).merge("leak", "far").reject("leak")
    X, y = planted(known(leak=40, far=40, between=40), seed=2, centers=centers)
    assert set(y[fitted.partial_fit(X).labels_ == "new-1"]) == {"between"} and len(fitted.classes_) == 4


@pytest.mark.parametrize(("name", "n_labels"), [("leak", 1), ("idle", 8)])
def test_labels_bring_it_back(leaking, name, n_labels):
    X, y = planted(known(leak=60), seed=2)
    labels = np.full(len(y), None)
    labels[np.flatnonzero(y == "leak")[:n_labels]] = name
    leaking.reject("new-1").partial_fit(X, labels)
    assert "count again" in news(leaking)[0] and np.mean(leaking.labels_[y == "leak"] == name) > 0.9
    assert np.mean(leaking.partial_fit(X + 0.01).labels_[y == "leak"] == name) > 0.9


def test_undo_brings_it_back(leaking):
    X, y = planted(known(leak=60), seed=2)
    assert np.mean(leaking.reject("new-1").undo().partial_fit(X).labels_[y == "leak"] == "new-1") > 0.9


def test_a_class_of_categories_is_known_again(method):
    selector = ContinualFeatureSelector(method).fit(*animals("Dog", "Bird", "Swan")).reject("Swan")
    X, y = animals("Dog", "Bird", "Swan")
    assert selector.partial_fit(X).labels_.tolist() == np.where(y == "Swan", "unknown", y).tolist()
    assert selector.history_[-1].n_pending == 0
