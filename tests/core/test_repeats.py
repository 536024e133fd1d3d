"""A batch that comes again counts once, whatever has happened since."""

import warnings

import numpy as np
import pandas as pd
import pytest
from planted import animals, known, planted

from everselect import Chunks, ContinualFeatureSelector, EverselectWarning, load


@pytest.fixture(autouse=True)
def findings_speak(no_stray_warnings):
    warnings.simplefilter("ignore", EverselectWarning)


def counts(selector):
    """Return the rows of each period, after checking that the classes and the pool have no more than they."""
    kb = selector.knowledge_
    assert sum(item.size for item in kb.classes.items) + kb.pool.n_rows <= sum(r.n_rows for r in kb.records)
    return [record.n_rows for record in kb.records]


def assert_skipped(selector, period, *batch, **options):
    before = selector.knowledge_
    with pytest.warns(EverselectWarning, match=f"applied before, in period {period},"):
        selector.partial_fit(*batch, **options)
    assert selector.knowledge_ is before


def test_a_repeat_is_skipped_in_any_order_and_its_rows_are_still_answered(leaking):
    X, first, unknown = planted(known(leak=60), seed=1)[0], leaking.labels_, leaking.unknown_
    assert_skipped(leaking.rename("hot", "hot!").undo(), 1, Chunks(lambda: [X[50:][::-1], X[:50][::-1]]))
    assert (leaking.labels_[::-1] == first).all() and (leaking.unknown_[::-1] == unknown).all()
    assert_skipped(leaking, 0, *planted())
    assert (leaking.rename("new-1", "leak").labels_ == planted()[1]).all()
    assert counts(leaking.partial_fit(X, force=True)) == [300, 180, 180]


def test_a_batch_with_one_other_value_is_no_repeat(leaking):
    X = planted(known(leak=60), seed=1)[0]
    X.loc[7, "n2"] += 0.001
    assert counts(leaking.partial_fit(X)) == [300, 180, 180]


def test_the_last_digit_of_another_parser_makes_no_other_batch(leaking):
    X = planted(known(leak=60), seed=1)[0]
    assert counts(leaking.partial_fit(np.nextafter(X, 0))) == [300, 180]


def test_a_repeat_is_known_after_the_columns_have_changed(tmp_path):
    X, y = planted(noise=40)
    week = planted(seed=1, noise=40)[0]
    selector = ContinualFeatureSelector().fit(X.assign(serial=range(300)), y).partial_fit(week).retire("n7")
    coded = planted(seed=2, noise=40)[0]
    coded.loc[::20, "n3"] = -999
    selector.partial_fit(coded).save(tmp_path / "plant.kb")
    selector = load(tmp_path / "plant.kb")
    assert_skipped(selector, 0, X, y)
    assert_skipped(selector, 1, week.drop(columns="n7"))
    assert_skipped(selector, 2, coded)


def test_few_rows_that_recur_anyway_are_a_repeat_only_under_the_same_name():
    selector, X = ContinualFeatureSelector().fit(*animals("Dog", "Bird")), animals("Dog", n=5)[0]
    for batch in (X, X, Chunks(lambda: [X], "monday.csv"), Chunks(lambda: [X], "tuesday.csv")):
        selector.partial_fit(batch)
    assert counts(selector) == [60, 5, 5, 5, 5]
    assert_skipped(selector, 3, Chunks(lambda: [X], "monday.csv"))


def test_a_single_measured_row_is_not_equal_by_chance(fitted):
    row = planted(seed=1)[0][:1]
    assert_skipped(fitted.partial_fit(row), 1, row)


@pytest.mark.parametrize("late", [False, True])
def test_a_batch_that_now_brings_labels_takes_its_own_place(leaking, late):
    X, y = planted(known(leak=60), seed=1)
    if late:
        leaking.partial_fit(planted(known(), seed=2)[0])
    for labels in (np.where(y == "leak", "leek", y), y):
        leaking.partial_fit(X, labels)
    assert sum(counts(leaking)) == 480 + 120 * late
    assert leaking.classes_.tolist() == ["busy", "hot", "idle", "leak"]
    assert (leaking.export()["label"] == "leak").sum() == leaking.knowledge_.classes.find("leak").size == 60
    for labels in (None, y, np.where(y == "leak", "leek", y)):
        assert_skipped(leaking, len(leaking.history_) - 1, X, labels)


def test_labels_for_other_rows_add_up(fitted):
    X, y = planted(seed=1)
    for rows in (range(5), range(5, 10)):
        fitted.partial_fit(X, np.where(np.isin(np.arange(300), rows), y, None))
    given = fitted.export().filter(source="given").filter(period=len(fitted.history_) - 1)
    assert sum(counts(fitted)) == 600 and given["position"].to_list() == list(range(10))


def test_rows_that_waited_get_their_classes_once_another_batch_has_the_change_accepted(fitted):
    (first, y), second = planted(seed=1), planted(seed=2)[0]
    first, second = (X.assign(a=X["a"] * 1000 + 50_000) for X in (first, second))
    fitted.partial_fit(first).partial_fit(second, accept="a").partial_fit(first)
    assert counts(fitted) == [300, 0, 300, 300] and np.mean(fitted.labels_ == y) > 0.95
    assert_skipped(fitted, 3, first)


def test_accepts_add_up(fitted):
    X = planted(seed=1)[0]
    X[["n0", "n1"]] = X[["n0", "n1"]] * 1000 + 50_000
    fitted.partial_fit(X).partial_fit(X, accept="n0").partial_fit(X, accept="n1")
    assert counts(fitted) == [300, 300] and fitted.standing_findings_ == []
    assert_skipped(fitted, 1, X, accept="n1")


def test_an_accept_after_other_steps_counts_once_and_keeps_them(leaking, tmp_path):
    X, y = planted(known(jam=60), seed=2)
    X["n2"] += 100
    leaking.partial_fit(X)
    row = next(query for query in leaking.suggest(10) if query.guess == "new-2")
    leaking.label({row.row: "jam"}).rename("new-1", "leak").partial_fit(X, accept="n2").save(tmp_path / "plant.kb")
    selector = load(tmp_path / "plant.kb")
    assert counts(selector) == [300, 180, 0, 180] and selector.standing_findings_ == []
    assert np.mean(leaking.labels_ == y) > 0.95 and selector.knowledge_.classes.find("jam").size <= 60
    assert selector.export().filter(label="jam", source="given")["position"].to_list() == [row.position]


def test_a_batch_with_its_broken_column_mended_takes_its_own_place(fitted):
    X, y = planted(seed=1)
    fitted.partial_fit(X.assign(a=X["a"] * 1000 + 50_000)).partial_fit(X)
    assert counts(fitted) == [300, 300] and np.mean(fitted.labels_ == y) > 0.95


@pytest.mark.parametrize("first_padded", [True, False])
def test_a_corrected_batch_is_known_by_ids_with_other_leading_zeros(first_padded):
    X, y = planted()
    week, numbers = planted(seed=1)[0], pd.Series(range(300, 600))
    first, second = [numbers.map("{:06}".format), numbers][:: 1 if first_padded else -1]
    selector = ContinualFeatureSelector(row_id="serial").fit(X.assign(serial=range(300)), y)
    selector.partial_fit(week.assign(serial=first)).partial_fit(week.assign(serial=second, a=week["a"] + 0.01))
    assert (
        selector.knowledge_.stored.n_rows == 600 == sum(selector.knowledge_.classes.sizes()) + len(selector.pending())
    )


@pytest.mark.parametrize("correct", [False, True])
def test_a_batch_that_comes_again_after_a_split_leaves_the_sizes_exact(correct):
    (X, y), (week, truth) = planted(), planted(known(70), seed=1)
    selector = ContinualFeatureSelector(row_id="key").fit(X.assign(key=[f"a{i}" for i in X.index]), y)
    week = week.assign(key=[f"b{i}" for i in week.index])
    selector.partial_fit(week).split("idle", 2).split("hot", 3)
    with warnings.catch_warnings(action="ignore"):
        kb = selector.partial_fit(*((week.assign(b=week.b + 0.01),) if correct else (week, truth))).knowledge_
    assert kb.classes.sizes().sum() + kb.pool.n_rows == 510
