"""Columns that are added, renamed, retired, restored or left out of a batch."""

import pickle

import numpy as np
import pandas as pd
import pytest
from planted import CENTERS, known, planted

from everselect import Chunks, ContinualFeatureSelector, EverselectWarning, InputError, load

# `shake` is `idle` but for `v`, and `hot` has a level of its own there.
WITH_V = CENTERS | {"shake": {"v": 10}, "hot": {"b": 10, "v": -10}}


def with_v(sizes, seed):
    return planted(sizes, seed=seed, centers=WITH_V)


def news(selector):
    return selector.history_[-1].new_classes


def selected(selector):
    return selector.get_feature_names_out().tolist()


def test_an_added_column_is_no_news_and_then_shows_a_class(method):
    selector = ContinualFeatureSelector(method).fit(*planted())
    assert news(selector.partial_fit(with_v(known(100), 1)[0], add="v")) == []
    assert selector.unknown_.mean() < 0.2
    X, y = with_v(known(shake=60), 2)
    assert news(selector.partial_fit(X)) == ["new-1"]
    assert (selector.labels_[y == "shake"] == "new-1").mean() > 0.7
    assert "v" in selected(selector)
    assert selector.feature_names_in_[-1] == "v"


def test_old_rows_are_not_filled_in_from_the_class_that_only_the_new_column_shows(fitted):
    fitted.partial_fit(with_v(known(), 1)[0], add="v").partial_fit(with_v(known(shake=200), 2)[0])
    X, y = with_v(known(shake=40), 3)
    assert (fitted.predict(X) == np.where(y == "shake", "new-1", y)).mean() > 0.93
    sample = fitted.knowledge_.sample
    assert np.isnan(sample.values[sample.periods == 0, -1]).all()


def test_real_columns_that_are_added_make_no_class(shared_data):
    X = pd.read_csv(shared_data / "letter.csv.gz").sample(frac=1, random_state=0)[:2800]
    y, new = X.pop("class"), list(X.columns[::4])
    selector = ContinualFeatureSelector().fit(X[:2000].drop(columns=new), y[:2000])
    assert news(selector.partial_fit(X[2000:2400], add=new)) == news(selector.partial_fit(X[2400:])) == []


def test_a_class_that_was_away_when_the_column_came_is_known_on_its_return(fitted):
    fitted.partial_fit(with_v({"idle": 60, "busy": 60}, 1)[0], add="v")
    X, y = with_v(known(), 2)
    assert (fitted.predict(X) == y).mean() > 0.9
    assert (pickle.loads(pickle.dumps(fitted)).predict(X[:7]) == fitted.predict(X)[:7]).all()
    for seed in (2, 3):
        X, y = with_v(known(), seed)
        assert news(fitted.partial_fit(X)) == []
        assert (fitted.labels_ == y).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_an_added_column_of_noise_is_not_selected(seed):
    close = {"idle": {}, "busy": {"a": 2}, "hot": {"b": 2}}
    selector = ContinualFeatureSelector().fit(*planted(known(400), seed=seed, centers=close))
    X, y = planted(known(15), seed=seed + 5, centers=close, noise=4)
    assert "n3" not in selected(selector.partial_fit(X, y, add="n3"))


@pytest.mark.filterwarnings("ignore:Most rows labelled")  # Without `v`, idle and busy do look the same.
def test_an_added_column_is_selected_once_two_classes_have_been_seen_with_it():
    centers = {"idle": {}, "busy": {"v": 10}, "hot": {"b": 10}}
    X, y = planted(centers=centers, noise=0)
    selector = ContinualFeatureSelector().fit(X[["b"]], y)
    assert selected(selector.partial_fit(*planted({"idle": 50}, seed=1, centers=centers, noise=0), add="v")) == ["b"]
    assert selected(selector.partial_fit(*planted(known(50), seed=2, centers=centers, noise=0))) == ["b", "v"]


def test_a_column_can_be_added_before_it_has_values_and_hold_categories(fitted):
    assert news(fitted.partial_fit(planted(known(), seed=1)[0].assign(shift=None), add="shift")) == []
    for seed in (2, 3):
        X = planted(known(), seed=seed)[0].assign(shift=["day", "night"] * 60)
        assert news(fitted.partial_fit(X, add="shift")) == []
    assert set(fitted.knowledge_.schema.columns[-1].categories) == {"day", "night"}


@pytest.mark.parametrize("n_known", [0, 40])
def test_pending_rows_may_bring_an_added_column_its_only_values_of_a_kind(fitted, tmp_path, n_known):
    X, y = planted(known(n_known, leak=2), seed=1)
    fitted.partial_fit(X.assign(shift=np.where(y == "leak", "night", "day")), add="shift").save(tmp_path / "a.kb")
    assert load(tmp_path / "a.kb").pending()["shift"].to_list().count("night" if n_known else None) == 2


def test_an_added_column_of_codes_follows_categorical(fitted):
    X = planted(known(), seed=1)[0].assign(line=[1, 2] * 60)
    fitted.set_params(categorical=["line"]).partial_fit(X, add="line")
    assert fitted.knowledge_.schema.columns[-1].categories == ("1", "2")


def test_without_names_a_column_is_added_at_the_end_and_a_partial_batch_is_the_selection():
    X, y = planted()
    selector = ContinualFeatureSelector().fit(X.to_numpy(), y)
    selector.partial_fit(with_v(known(), 1)[0].to_numpy(), add=5)
    assert news(selector.partial_fit(with_v(known(shake=60), 2)[0].to_numpy())) == ["new-1"]
    X, y = with_v(known(), 3)
    assert (selector.partial_fit(selector.transform(X.to_numpy()), partial=True).labels_ == y).mean() > 0.9


def test_adding_is_saved_and_undone(fitted, content, tmp_path):
    before = content(fitted)
    fitted.partial_fit(with_v(known(), 1)[0], add="v").save(tmp_path / "v.kb")
    X = with_v(known(), 2)[0]
    np.testing.assert_array_equal(load(tmp_path / "v.kb").novelty_score(X), fitted.novelty_score(X))
    assert content(load(tmp_path / "v.kb").undo()) == before


def test_what_cannot_be_added_is_refused(fitted):
    X = planted(known(), seed=1)[0]
    with pytest.raises(InputError, match="no column 'v'"):
        fitted.partial_fit(X, add="v")
    with pytest.raises(InputError, match="'day' holds dates"):
        fitted.partial_fit(X.assign(day=np.datetime64("2026-01-01")), add="day")
    assert fitted.n_features_in_ == 5


def test_the_warning_about_an_extra_column_stands_until_it_is_added(fitted):
    with pytest.warns(EverselectWarning, match=r"partial_fit\(X, add=\['v'\]\)"):
        fitted.partial_fit(with_v(known(), 1)[0])
    assert [finding.columns for finding in fitted.standing_findings_] == [["v"]]
    fitted.partial_fit(with_v(known(), 2)[0], add="v")
    assert fitted.history_[1].findings[0].settled


def test_a_renamed_column_keeps_its_past_and_its_arguments(tmp_path):
    selector = ContinualFeatureSelector(keep=["n0"], costs={("a", "n0"): 3}).fit(*planted())
    X, y = planted(known(), seed=1)
    X = X.rename(columns={"n0": "flow"})
    with pytest.raises(InputError, match=r"selector.rename_column\('n0', 'flow'\)"):
        selector.partial_fit(X)
    selector.rename_column("n0", "flow").partial_fit(X).save(tmp_path / "a.kb")
    assert (selector.labels_ == y).mean() > 0.9
    assert selector.history_[0].added_features[0] == "flow"
    assert (selector.keep, selector.costs) == (["flow"], {("a", "flow"): 3})
    earlier = load(tmp_path / "a.kb").undo(to=0)
    assert (earlier.keep, earlier.costs, selected(earlier)) == (["n0"], {("a", "n0"): 3}, ["a", "b", "n0"])


@pytest.mark.parametrize(("old", "new", "cause"), [("a", "b", "already"), ("z", "y", "no column"), ("a", " ", "empty")])
def test_a_bad_renaming_is_refused(fitted, old, new, cause):
    with pytest.raises(InputError, match=cause):
        fitted.rename_column(old, new)


def test_several_columns_are_retired_in_one_step_and_restored_whole(method):
    selector = ContinualFeatureSelector(method).fit(*planted())
    before = selector.knowledge_
    selector.retire(["a", "n1"])
    assert selector.log_[-1].text == "retiring 'a', 'n1'"
    assert "a" not in selected(selector)
    after = selector.restore("a", "n1").knowledge_
    assert after.schema == before.schema
    np.testing.assert_array_equal(after.sample.values, before.sample.values)
    assert "a" in selected(selector)
    with pytest.raises(InputError, match="'a' is not retired"):
        selector.restore("a")
    with pytest.raises(InputError, match="are the last columns"):
        selector.retire(selector.feature_names_in_)


def test_a_column_whose_values_are_gone_is_restored_like_a_new_one(fitted):
    fitted.retire("n0").drop_undo().restore("n0")
    X, y = planted(known(), seed=1)
    X = X.assign(n0=X.n0 + 500)
    assert (fitted.predict(X) == y).mean() > 0.9
    assert news(fitted.partial_fit(X)) == []
    X = planted(known(leak=50), seed=2)[0]
    assert news(fitted.partial_fit(X.assign(n0=X.n0 + 500))) == ["new-1"]


def test_a_partial_batch_says_what_went_unwatched_and_changes_no_stored_row(method):
    selector = ContinualFeatureSelector(method).fit(*planted())
    before, (X, y) = selector.knowledge_, planted(known(), seed=1)
    novelty, unselected = selector.novelty_score(X), [name for name in X if name not in selected(selector)]
    selector.partial_fit(selector.transform(X), partial=True)
    assert (selector.labels_ == y).mean() > 0.8
    assert [(f.kind, f.columns) for f in selector.history_[-1].findings] == [("schema", unselected)]
    assert selector.knowledge_.schema == before.schema
    np.testing.assert_array_equal(selector.knowledge_.sample.values, before.sample.values)
    np.testing.assert_array_equal(selector.novelty_score(X), novelty)


def test_a_class_from_a_partial_batch_is_known_again_in_a_full_one():
    centers = CENTERS | {"both": {"a": 10, "b": 10, "n0": 15, "n7": -8}}
    selector = ContinualFeatureSelector().fit(*planted(noise=30))
    X, y = planted(known(both=40), seed=1, noise=30, centers=centers)
    assert news(selector.partial_fit(X[["a", "b"]], partial=True)) == ["new-1"]
    for seed in (2, 3, 4):
        X, y = planted(known(both=40), seed=seed, noise=30, centers=centers)
        assert news(selector.partial_fit(X)) == []
        assert (selector.labels_[y == "both"] == "new-1").mean() > 0.8


def test_a_partial_batch_needs_the_flag_and_the_selected_columns(fitted):
    X, y = planted(known(), seed=1)
    with pytest.raises(InputError, match=r"lacks the columns 'n0', 'n1', 'n2'.*`partial`"):
        fitted.partial_fit(X[["a", "b"]])
    for call in (lambda X: fitted.partial_fit(X, partial=True), fitted.predict, fitted.novelty_score):
        with pytest.raises(InputError, match=r"lacks the column 'b'\."):
            call(X[["a", "n0"]])
    assert (fitted.predict(X[["b", "a"]]) == y).mean() > 0.9
    assert (fitted.novelty_score(X[["a", "b"]] + 30) > 1).all()


def test_a_large_partial_batch_with_a_new_column_is_the_same_in_chunks_and_on_dask(content):
    dd = pytest.importorskip("dask.dataframe")
    X, y = with_v(known(1500, both=300), 1)
    X, results = X[["a", "b", "v"]], []
    for batch in (X, Chunks(lambda: (X[i : i + 700] for i in range(0, len(X), 700))), dd.from_pandas(X, 3)):
        selector = ContinualFeatureSelector().fit(*planted()).partial_fit(batch, add="v", partial=True)
        results.append((content(selector), np.asarray(selector.labels_).tolist()))
    assert results[0] == results[1] == results[2]
    assert (results[0][1] == np.where(y == "both", "new-1", y)).mean() > 0.95


@pytest.mark.parametrize("argument", ["row_id", "group", "ignore"])
def test_a_column_that_was_no_feature_is_not_restored_as_one(argument, tmp_path):
    X, y = planted(known())
    selector = ContinualFeatureSelector(**{argument: "key"}).fit(X.assign(key=np.arange(len(X))), y)
    before = selector.knowledge_
    selector.retire("key").drop_undo().save(tmp_path / "plant.kb")
    assert load(tmp_path / "plant.kb").restore("key").knowledge_.schema == before.schema


def test_retired_ids_and_groups_are_forgotten_until_they_are_restored():
    X, y = planted(known())
    selector = ContinualFeatureSelector(row_id="key", group="run").fit(X.assign(key=X.index, run=X.index // 10), y)
    before, retired = selector.knowledge_.sample, selector.retire("key", "run").knowledge_.sample
    assert not any(retired.ids)
    assert np.isnan(retired.groups).all()
    restored = selector.restore("key", "run").knowledge_.sample
    assert (restored.ids.tolist(), restored.groups.tolist()) == (before.ids.tolist(), before.groups.tolist())
