import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import CENTERS, KNOWN, animals, known, planted

from everselect import ContinualFeatureSelector, EverselectWarning, InputError, load

BATCH = animals("Dog", "Bird", "Swan")[0]
TWINS = CENTERS | {"drip": {"n0": 10, "n2": 4}}


def fit_animals(dog, bird, wrap=list):
    return ContinualFeatureSelector().fit(animals("Dog", "Bird")[0], wrap([dog] * 30 + [bird] * 30))


@pytest.mark.parametrize(
    ("dog", "bird", "unknown", "new"),
    [
        ("dog", "bird", "unknown", "new-1"),
        ("unknown", "new-1", "unknown_", "new-2"),
        ("None", "NA", "unknown", "new-1"),
        (0, 1, -1, -2),
        (3.0, 7.0, -1, -2),
        (-1, 1, -2, -3),
        (-7.5, 0.5, -8, -9),
        (False, True, -1, -2),
        (2**62 + 1, 2**62 + 2, -1, -2),
    ],
)
def test_made_up_names_collide_with_no_label(dog, bird, unknown, new, tmp_path):
    fit_animals(dog, bird).save(tmp_path / "zoo.kb")
    selector = load(tmp_path / "zoo.kb")
    assert selector.unknown_label_ == unknown
    assert selector.predict(BATCH)[::30].tolist() == [dog, bird, unknown]
    assert selector.partial_fit(BATCH, selector.predict(BATCH)).labels_[::30].tolist() == [dog, bird, new]
    assert selector.partial_fit(BATCH, selector.labels_).classes_.tolist() == sorted([dog, bird, new])


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        lambda y: np.array(y, np.uint8),
        pytest.param(lambda y: np.array(y)[:, None], marks=pytest.mark.filterwarnings("ignore:A column-vector")),
        lambda y: pd.Series(y, index=range(60, 0, -1), dtype="Int8"),
        lambda y: pd.DataFrame({"y": y}),
        pd.Categorical,
        pl.Series,
    ],
)
def test_labels_pair_by_position_whatever_holds_them(wrap):
    assert fit_animals(1, 2, wrap).partial_fit(BATCH).labels_[::30].tolist() == [1, 2, -2]


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        pl.Series,
        lambda y: pl.Series(y, dtype=pl.Categorical),
        lambda y: pd.Series(y, dtype="string"),
        pd.Categorical,
        lambda y: [label or np.nan for label in y],
        lambda y: [label or "unknown" for label in y],
        lambda y: np.ma.masked_equal([label or "?" for label in y], "?"),
    ],
)
def test_a_batch_may_be_partly_labelled(wrap):
    selector = fit_animals("dog", "bird").partial_fit(BATCH, wrap(["dog", *[None] * 88, "swan"]))
    assert selector.labels_[::30].tolist() == ["dog", "bird", "swan"]
    assert (selector.history_[1].new_classes, selector.history_[1].added_features) == (["swan"], ["swims"])


def test_a_fully_labelled_batch_brings_its_class(method):
    X, y = planted(known(leak=40), seed=1)
    selector = ContinualFeatureSelector(method).fit(*planted()).partial_fit(X, y)
    assert selector.labels_.tolist() == y.tolist()
    assert selector.unknown_.tolist() == (y == "leak").tolist()
    assert "n0" in selector.get_feature_names_out()


def test_dates_can_be_labels(tmp_path):
    fit_animals(pd.Timestamp("2020-01-01"), pd.Timestamp("2021-01-01"), pd.Series).save(tmp_path / "zoo.kb")
    assert [name[:4] for name in load(tmp_path / "zoo.kb").classes_] == ["2020", "2021"]


def test_unlabelled_rows_are_left_out_of_the_first_fit():
    X, y = planted()
    with pytest.warns(EverselectWarning, match="lack of a label: 100 rows"):
        selector = ContinualFeatureSelector().fit(X, np.where(y == "hot", None, y))
    assert selector.classes_.tolist() == ["busy", "idle"]


def test_a_label_per_row_draws_a_warning():
    X = np.random.default_rng(0).normal(size=(30, 2))
    warnings.filterwarnings("ignore", "The selected columns are a guess")
    with pytest.warns(EverselectWarning, match="30 classes with under two rows each"):
        ContinualFeatureSelector().fit(X, [f"{value:.4f}" for value in X[:, 0]])


@pytest.mark.parametrize("names", [("007", "7"), ("hid", "hId"), ("a b", "ab")])
def test_labels_that_look_alike_are_two_classes_with_a_warning(names):
    with pytest.warns(EverselectWarning, match="look alike"):
        assert set(fit_animals(*names).classes_) == set(names)
    with pytest.warns(EverselectWarning, match="look alike"):
        fit_animals(names[0], "bird").partial_fit(BATCH[60:], [names[1]] * 30)


def test_measurements_are_no_labels():
    X, _ = planted()
    with pytest.raises(InputError, match="continuous"):
        ContinualFeatureSelector().fit(X, X.a)


def label_leaks(selector, *names, others=40):
    X, y = planted(known(others, leak=max(len(names), others)), seed=2)
    labels = np.full(len(y), None)
    labels[np.flatnonzero(y == "leak")[: len(names)]] = names
    return selector.partial_fit(X, labels).labels_[y == "leak"]


@pytest.mark.parametrize("others", [0, 40])
def test_late_labels_name_a_class(method, others):
    selector = ContinualFeatureSelector(method).fit(*planted()).partial_fit(planted(known(leak=100), seed=1)[0])
    assert set(label_leaks(selector, *["leak"] * 5, others=others)) <= {"leak", "unknown"}
    assert selector.classes_.tolist() == ["busy", "hot", "idle", "leak"]
    assert [record.new_classes for record in selector.history_[1:]] == [["leak"], []]


@pytest.mark.parametrize("seed", range(3))
def test_a_few_labels_name_a_young_class(seed):
    selector = ContinualFeatureSelector("hnrs").fit(*planted(seed=seed))
    selector.partial_fit(planted(known(leak=40), seed=seed + 50)[0]).partial_fit(*planted({"leak": 5}, seed=seed + 99))
    assert "new-1" not in selector.classes_


def test_a_few_strays_of_a_new_label_name_nothing(leaking):
    X, _ = planted({"jam": 100, "leak": 4}, seed=2)
    assert leaking.partial_fit(X, ["jam"] * 104).classes_.tolist()[3:] == ["jam", "new-1"]


def test_late_labels_merge_a_class_into_one_that_exists(leaking):
    assert (label_leaks(leaking, *["hot"] * 5) == "hot").mean() > 0.9
    assert leaking.classes_.tolist() == sorted(KNOWN)


@pytest.mark.parametrize("late", [False, True])
def test_labels_on_rows_that_joined_later_name_the_first_rows_only_if_those_are_like_them(late):
    """`drip` is taken for new-1, but lies apart from its first rows in a column."""

    def taught(name):
        selector = ContinualFeatureSelector(max_new_classes=1).fit(*planted(centers=TWINS))
        selector.partial_fit(planted(known(leak=60), seed=1, centers=TWINS)[0]).set(max_new_classes=0)
        X, y = planted(known(**{name: 60}), seed=2, centers=TWINS)
        rows = np.flatnonzero(y == name)[:5]
        if late:
            return selector.partial_fit(X).label(X.iloc[rows], y[rows])
        return selector.partial_fit(X, np.where(np.isin(np.arange(len(y)), rows), y, None))

    X = planted({"leak": 100}, seed=3, centers=TWINS)[0]
    assert np.mean(taught("leak").predict(X) == "leak") > 0.9
    assert np.mean(taught("drip").predict(X) == "new-1") > 0.9


def test_labels_beside_a_class_do_not_outvote_the_one_on_its_first_rows():
    centers = CENTERS | {"drip": {"n0": 10, "n2": 3}}
    X, y = planted(known(leak=60), seed=1, centers=centers)
    selector = ContinualFeatureSelector().fit(*planted(centers=centers)).partial_fit(X)
    later = planted({"drip": 60}, seed=2, centers=centers)[0]
    row = selector.suggest(1)[0].row
    selector.partial_fit(later, ["drip"] * 60)
    others = selector.export().filter(period=2)["row"]
    stored = selector.label(dict.fromkeys(others, "drip") | {row: "leak"}).export().filter(period=1)
    assert np.mean(stored["label"].to_numpy() == y[stored["position"]]) > 0.98


def test_a_batch_s_labels_part_a_class_that_holds_two():
    X, y = planted(known(leak=60, drip=60), seed=1, centers=TWINS)
    selector = ContinualFeatureSelector().fit(*planted(centers=TWINS))
    selector.partial_fit(X, np.where(np.isin(y, KNOWN), y, "wet"))
    kb = selector._kb
    unnamed = kb.classes.put(replace(kb.classes.require("wet"), named=False))
    selector._state = replace(selector._state, kb=replace(kb, classes=unnamed))
    selector.partial_fit(*planted(known(leak=30, drip=30), seed=2, centers=TWINS))
    stored = selector.export().filter(period=1)
    assert np.mean(stored["label"].to_numpy() == y[stored["position"]]) > 0.95
    assert selector.classes_.tolist() == ["busy", "drip", "hot", "idle", "leak"]
    assert sum(item.size for item in selector.knowledge_.classes.items) == 300 + 240 + 180


def test_a_batch_s_label_is_read_as_the_class_that_it_respells(fitted):
    X, y = planted(seed=1)
    with pytest.warns(EverselectWarning, match="'Idle ' was read as 'idle'"):
        assert fitted.partial_fit(X, np.where(y == "idle", "Idle ", y)).labels_.tolist() == y.tolist()


def test_a_row_that_was_missed_in_correcting_labels_does_not_revive_the_old_name(leaking):
    assert set(label_leaks(leaking, "new-1", *["leak"] * 39)) == {"leak"}
    assert "new-1" not in leaking.classes_


def test_labels_from_before_a_rename_mean_the_same_class(leaking):
    assert (label_leaks(leaking.rename("new-1", "leak"), *["new-1"] * 40) == "leak").mean() > 0.9
    assert "new-1" not in leaking.classes_


def test_a_label_never_renames_a_class_that_a_person_named(leaking):
    label_leaks(leaking.rename("new-1", "leak"), *["drip"] * 5)
    assert {"leak", "drip"} <= set(leaking.classes_)


def test_names_are_not_used_twice(leaking):
    leaking.reject("new-1").partial_fit(planted(known(jam=60), seed=3)[0])
    assert [(reason.id, reason.name) for reason in leaking.class_reasons_] == [(4, "new-2")]
    assert fit_animals("new-1", "bird").rename("new-1", "dog").partial_fit(BATCH).labels_[-1] == "new-2"
