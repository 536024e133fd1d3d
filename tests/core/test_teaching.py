import re

import numpy as np
import pandas as pd
import pytest
from planted import CENTERS, known, planted

from everselect import Chunks, ContinualFeatureSelector, EverselectWarning, InputError, load
from everselect.knowledge.rows import Source

# `drip` is `leak`, but five standard deviations away in a column that nothing else needs.
TWINS = CENTERS | {"drip": {"n0": 10, "n2": 5}}


def answers(selector, truth, n=10):
    return {query.row: truth[query.period][query.position] for query in selector.suggest(n)}


def sizes(selector):
    return {item.name: item.size for item in selector.knowledge_.classes.items}


def n_counted(selector):
    return sum(sizes(selector).values()) + len(selector.pending())


def told(selector):
    return " ".join(finding.text for finding in selector.log_[-1].findings)


def mixed(method="adaptive", seed=0, noise=6):
    """Return a selector in which new-1 holds both twins, and the batch's labels."""
    selector = ContinualFeatureSelector(method).fit(*planted(seed=seed, noise=noise, centers=TWINS))
    X, y = planted(known(leak=90, drip=60), seed=seed + 100, noise=noise, centers=TWINS)
    found = [name for name in selector.partial_fit(X).classes_ if name.startswith("new")]
    if len(found) > 1:
        selector.merge(found).prune()
    return selector, {1: y}


@pytest.fixture
def truth():
    return {1: planted(known(leak=60), seed=1)[1]}


def test_suggestions_address_their_rows_and_start_with_the_unnamed_class(leaking, content):
    X, before = planted(known(leak=60), seed=1)[0], content(leaking)
    queries = leaking.suggest(10)
    assert len({query.row for query in queries}) == 10
    assert all(query.values == X.iloc[query.position].to_dict() and query.period == 1 for query in queries)
    assert (queries[0].guess, queries[0].id) == ("new-1", None)
    assert "no name" in queries[0].reason
    assert leaking.suggest(3) == queries[:3]
    assert content(leaking) == before


def test_nothing_is_asked_twice_or_of_the_history(fitted, truth):
    assert fitted.suggest() == []
    fitted.partial_fit(planted(known(leak=60), seed=1)[0])
    first = answers(fitted, truth)
    assert len(rest := answers(fitted.label(first), truth, 1000)) == 170
    assert not first.keys() & rest.keys()


def test_copies_of_a_row_are_asked_once():
    dog, bird, swan = ["fur", "no"], ["feathers", "no"], ["feathers", "yes"]
    selector = ContinualFeatureSelector().fit([dog, bird] * 30, ["dog", "bird"] * 30)
    queries = selector.partial_fit([dog, swan] * 30).suggest(10)
    assert [list(query.values.values()) for query in queries] == [swan, dog]


def test_labels_name_a_class_and_count_no_row_twice(leaking, truth, content):
    before, counted = content(leaking), n_counted(leaking)
    leaking.label(answers(leaking, truth))
    assert leaking.classes_.tolist() == ["busy", "hot", "idle", "leak"]
    assert "renamed new-1 to leak" in told(leaking)
    assert (len(leaking.history_), leaking.log_[-1].kind, n_counted(leaking)) == (2, "edit", counted)
    assert set(leaking.export().filter(label="leak")["source"]) == {"given", "propagated"}
    assert content(leaking.undo()) == before


def test_labels_merge_a_class_into_a_known_one(leaking):
    leaking.label({query.row: "idle" for query in leaking.suggest(10) if query.guess == "new-1"})
    assert leaking.classes_.tolist() == ["busy", "hot", "idle"]
    assert "merged new-1 into idle" in told(leaking)


@pytest.mark.parametrize(
    ("method", "seed", "noise"), [("adaptive", 0, 6), ("adaptive", 1, 100), ("gbnrs", 2, 3), ("hnrs", 3, 3)]
)
def test_twelve_labels_part_a_mixed_class_name_both_and_add_the_column(method, seed, noise):
    selector, truth = mixed(method, seed, noise)
    assert any("may be mixed" in query.reason and "'n2'" in query.reason for query in selector.suggest(3))
    assert method != "adaptive" or "n2" not in selector.get_feature_names_out()
    selector.label(answers(selector, truth, 12))
    assert sorted(selector.classes_) == ["busy", "drip", "hot", "idle", "leak"]
    assert "n2" in selector.get_feature_names_out()
    assert np.mean(selector.labels_ == truth[1]) > 0.95
    assert abs(sizes(selector)["drip"] - 60) < 8
    if method == "adaptive":
        assert selector.score(*planted({"leak": 100, "drip": 100}, seed=9, noise=noise, centers=TWINS)) > 0.9


def test_labels_start_a_class_that_waited_in_the_pool():
    selector = ContinualFeatureSelector(min_class_size=50).fit(*planted())
    X, y = planted(known(leak=20), seed=1)
    waiting = selector.partial_fit(X).pending()
    assert set(np.flatnonzero(y == "leak")) <= set(waiting["position"])
    assert waiting["n0"].to_list() == X["n0"][waiting["position"].to_list()].tolist()
    selector.label(answers(selector, {1: y}, 5))
    assert sizes(selector)["leak"] == 20
    assert "n0" in selector.get_feature_names_out()
    assert len(selector.pending()) <= len(waiting) - 20


def test_a_label_moves_a_mislabelled_row_of_the_history():
    X, y = planted()
    row = np.flatnonzero(y == "hot")[0]
    selector = ContinualFeatureSelector().fit(X, np.where(np.arange(300) == row, "idle", y))
    selector.label(X.iloc[[row]], ["hot"])
    assert sizes(selector) == {"busy": 100, "hot": 100, "idle": 100}
    assert "moved 1 row to 'hot'" in told(selector)


@pytest.mark.parametrize("wrong", ["busy", "jam", "laek"])
def test_one_wrong_label_overturns_nothing_unless_it_is_given_again(leaking, truth, wrong, tmp_path):
    rows = leaking.export().filter(label="new-1")["row"][:12]
    with pytest.warns(EverselectWarning, match=f"'{wrong}' of row '{rows[0]}' was held back"):
        leaking.label(dict.fromkeys(rows, "leak") | {rows[0]: wrong})
    assert leaking.classes_.tolist() == ["busy", "hot", "idle", "leak"]
    assert leaking.get_feature_names_out().tolist() == ["a", "b", "n0"]
    assert sizes(leaking)["leak"] == 60
    assert rows[0] not in answers(leaking, truth, 1000)
    leaking.save(tmp_path / "a.kb")
    again = load(tmp_path / "a.kb").label({rows[0]: wrong})
    assert again.export().filter(row=rows[0]).select("label", "source").row(0) == (wrong, "given")


def test_near_misses_and_rows_that_are_not_stored_are_named(leaking, content):
    first, second = leaking.export().filter(label="idle", period=1)["row"][:2]
    with pytest.warns(EverselectWarning) as caught:
        leaking.label({first.upper(): "Idle ", second: "idel", "p1r0-00": "hot"})
    texts = " ".join(str(warning.message) for warning in caught)
    assert all(re.search(words, texts) for words in ["'Idle ' was read as 'idle'", "'idel'.*like 'idle'", "p1r0-00"])
    assert leaking.classes_.tolist() == ["busy", "hot", "idle", "new-1"]
    before = content(leaking)
    with pytest.raises(InputError, match="'nowhere'"):
        leaking.label({"nowhere": "hot"})
    with pytest.raises(InputError, match="dict"):
        leaking.label(planted()[0])
    assert content(leaking.label({}).label({first: None, second: "unknown"})) == before


def test_an_address_from_an_undone_period_names_no_row_of_another(leaking):
    stale = dict.fromkeys((query.row for query in leaking.suggest(3)), "leak")
    with pytest.raises(InputError, match="Not stored"):
        leaking.undo().partial_fit(planted(known(60), seed=5)[0]).label(stale)


def test_whole_rows_are_matched_or_else_added_once(leaking, content):
    X, y = planted(known(leak=60), seed=1)
    n_stored, counted = len(leaking.export()) + len(leaking.pending()), n_counted(leaking)
    whole = content(leaking.label(X[:30].round(9), y[:30]))
    assert (
        content(leaking.undo().label(Chunks(lambda: [(X[:9].round(9), y[:9]), (X[9:30].round(9), y[9:30])]))) == whole
    )
    unseen = planted({"leak": 5}, seed=2)
    leaking.label(*unseen).label(*unseen)
    assert len(leaking.export()) + len(leaking.pending()) == n_stored + 5
    assert n_counted(leaking) <= counted + 5
    assert "leak" in leaking.classes_


def test_numbers_stay_numbers_and_row_ids_name_rows():
    def table(sizes, seed):
        X, y = planted(sizes, seed=seed)
        return X.assign(serial=1000 * seed + np.arange(len(X))), pd.Series(y).map(
            {"idle": 0, "busy": 1, "hot": 2, "leak": 3}
        )

    selector = ContinualFeatureSelector(row_id="serial").fit(*table(None, 0))
    X, y = table(known(leak=60), 1)
    assert all(query.id == str(1000 + query.position) for query in selector.partial_fit(X).suggest())
    assert selector.label(pd.Series(y.to_numpy(), X["serial"])[:20]).classes_.tolist() == [0, 1, 2, 3]


def test_given_labels_are_the_last_to_leave_the_sample():
    selector = ContinualFeatureSelector(sample_size=150).fit(*planted())
    X, y = planted(known(100), seed=1)
    given = answers(selector.partial_fit(X), {1: y}, 9)
    selector.label(given)
    for seed in range(2, 8):
        selector.partial_fit(planted(known(300), seed=seed)[0])
    assert set(given) <= set(selector.export().filter(source="given")["row"])
    assert np.mean(selector.knowledge_.sample.sources == Source.GIVEN) >= 0.8


def test_split_finds_the_parts_and_says_what_sets_them_apart():
    selector, truth = mixed()
    kept, part = selector.classes_[-1], selector.split(selector.classes_[-1]).classes_[-1]
    assert np.mean(selector.labels_[truth[1] == "drip"] == part) > 0.9
    assert np.mean(selector.labels_[truth[1] == "leak"] == kept) > 0.9
    assert selector.log_[-1].findings[-1].columns == ["n2"]
    assert "n2" in selector.get_feature_names_out()
    with pytest.raises(InputError, match="show no parts"):
        selector.split("idle")
    with pytest.raises(InputError, match="from 2 up"):
        selector.split("idle", 1)
    assert len(selector.split("idle", 3).classes_) == 7


def test_swapped_names_are_found_and_true_ones_are_not(fitted):
    X, y = planted(seed=1)
    swapped = pd.Series(y).replace({"idle": "hot", "hot": "idle"})
    with pytest.warns(EverselectWarning, match="may be swapped"):
        (finding,) = (f for f in fitted.partial_fit(X, swapped).history_[-1].findings if f.kind == "labels")
    assert finding.classes == ["hot", "idle"]
    assert fitted.undo().partial_fit(X, y).history_[-1].findings == []


def test_a_corrected_batch_replaces_its_stored_rows_and_keeps_their_labels():
    selector = ContinualFeatureSelector(row_id="serial").fit(*with_serials(None, 0))
    X, y = with_serials(known(leak=60), 1)
    row = np.flatnonzero(y == "hot")[0]
    selector.partial_fit(X).label({f"1/{row}": "hot"})
    selector.partial_fit(X.assign(n0=np.where(y == "leak", X["n0"] - 10, X["n0"]))[::-1])
    stored = selector.export()
    assert stored["serial"].n_unique() == len(stored) == 480 - len(selector.pending())
    assert stored.filter(serial=f"1/{row}").select("period", "source").row(0) == (2, "given")
    assert selector.classes_.tolist() == ["busy", "hot", "idle"]
    assert sum(sizes(selector).values()) == len(stored)

    with pytest.warns(EverselectWarning, match="used before for quite other rows"):
        selector.partial_fit(planted(known(60), seed=7)[0].assign(serial=X["serial"]))
    assert len(selector.export()) > len(stored) + 170


@pytest.mark.parametrize("n_more", [0, 60])
def test_a_batch_may_replace_every_stored_row(method, n_more):
    X, y = with_serials(None, 0)
    selector = ContinualFeatureSelector(method, row_id="serial").fit(X, y)
    selector.partial_fit(pd.concat([X.assign(a=X["a"] + 0.01), with_serials(None, 1)[0][:n_more]]))
    given = selector.export().filter(source="given")
    assert dict(given.select("serial", "label").rows()) == dict(zip(X["serial"], y, strict=True))
    assert n_counted(selector) == len(X) + n_more


def with_serials(sizes, seed):
    X, y = planted(sizes, seed=seed)
    return X.assign(serial=[f"{seed}/{i}" for i in range(len(X))]), y


def test_a_corrected_partial_batch_counts_once_and_leaves_the_other_columns_alone():
    selector = ContinualFeatureSelector(row_id="serial").fit(*with_serials(None, 0))
    X, y = with_serials(known(60), 1)
    selector.partial_fit(X, y)
    selector.partial_fit(X[["serial", "a", "b"]].assign(a=X["a"] + 0.01), partial=True)
    assert sizes(selector) == known(160)
    stored = selector.export().filter(period=1)
    np.testing.assert_allclose(stored.select("a", "n0"), np.column_stack([X["a"] + 0.01, X["n0"]]))


def test_correcting_a_few_rows_of_a_large_batch_keeps_the_sizes():
    selector = ContinualFeatureSelector(row_id="serial", sample_size=300).fit(*with_serials(None, 0))
    X = with_serials(known(2000), 1)[0]
    before, stored = n_counted(selector.partial_fit(X)), selector.export().filter(period=1, label="hot")["position"]
    selector.partial_fit(X.assign(a=X["a"] + 0.01).iloc[stored[:5].to_list()])
    assert n_counted(selector) == before


def test_a_class_that_came_in_a_partial_batch_outlasts_its_correction():
    selector = ContinualFeatureSelector(row_id="serial").fit(*with_serials(None, 0))
    X = with_serials(known(both=60), 1)[0][["serial", "a", "b"]]
    selector.partial_fit(X, partial=True).partial_fit(X.assign(a=X["a"] + 0.01), partial=True)
    stored = selector.export().filter(label="new-1")
    assert sizes(selector)["new-1"] == len(stored) == stored["serial"].n_unique() >= 58


def test_a_large_corrected_partial_batch_blanks_no_value_of_a_labelled_row():
    selector = ContinualFeatureSelector(row_id="serial").fit(*with_serials(None, 0))
    X, y = with_serials(known(2000), 1)
    selector.partial_fit(X, y).partial_fit(X[["serial", "a", "b"]].assign(a=X["a"] + 0.01), partial=True)
    assert selector.export().filter(period=1)["n0"].null_count() == 0


def test_rows_that_came_before_a_column_was_added_take_labels_without_it(leaking, truth):
    X = planted(known(leak=60), seed=1)[0]
    leaking.partial_fit(planted(known(leak=60), seed=2, noise=4)[0], add="n3")
    n_rows, n_stored = n_counted(leaking), leaking.knowledge_.stored.n_rows
    with pytest.warns(EverselectWarning, match=r"without a label: 1 row.*whole, with 'n3'"):
        leaking.label(pd.concat([X, X[:1] + 1]), [*truth[1], "idle"])
    assert leaking.classes_.tolist() == ["busy", "hot", "idle", "leak"]
    assert n_counted(leaking) == n_rows
    assert len(leaking.export().filter(period=1, source="given")) == len(X)
    assert leaking.knowledge_.stored.n_rows == n_stored
    with pytest.raises(InputError, match=r"Not stored.*whole, with 'n2', 'n3'"):
        leaking.label(X.drop(columns="n2"), truth[1])


def test_a_labelled_row_that_was_not_stored_is_said_to_come_from_outside(fitted):
    fitted.label(*planted({"hot": 4}, seed=5))
    assert told(fitted) == "The labels moved 4 rows to 'hot', from outside the sample."


def test_split_is_not_led_by_gaps_that_all_classes_have():
    X, y = planted(dict.fromkeys(["idle", "busy", "hot", "leak"], 400))
    X = X.mask(np.random.default_rng(0).random(X.shape) < [0, 0, 0, 0, 0.05])
    selector = ContinualFeatureSelector().fit(X, np.where(y == "leak", "idle", y))
    with pytest.raises(InputError, match="show no parts"):
        selector.split("hot")
    assert sizes(selector.split("idle")) == {"busy": 400, "hot": 400, "idle": 400, "new-1": 400}
    assert not selector.knowledge_.sample.unmeasured.any()


def test_gaps_that_all_classes_have_are_no_reason_to_ask():
    def with_gaps(X, y):
        return X.mask(np.random.default_rng(0).random(X.shape) < [0, 0, 0, 0, 0.1]), y

    selector = ContinualFeatureSelector().fit(*with_gaps(*planted()))
    selector.partial_fit(with_gaps(*planted(known(300), seed=1))[0])
    assert [query.reason for query in selector.suggest(10) if "mixed" in query.reason] == []


def test_a_renamed_class_is_not_said_to_be_far_from_labelled_rows(leaking):
    reasons = {query.reason for query in leaking.rename("new-1", "leak").suggest(10) if query.guess == "leak"}
    assert reasons == {"Nobody has labelled a row of 'leak' yet, and this one is typical of a part of it."}


def test_after_labels_a_forest_places_the_rows_and_new_classes_are_still_found(leaking, truth):
    leaking.label(answers(leaking, truth))
    X, y = planted(known(leak=40, drip=60), seed=2, centers=CENTERS | {"drip": {"n0": 10, "n2": 8}})
    order = np.argsort(y, kind="stable")
    order[[20, 200]] = order[[200, 20]]  # A lone row in the run of another class keeps its own.
    labels = leaking.partial_fit(X.iloc[order]).labels_
    assert np.mean(labels == np.where(y == "drip", "new-2", y)[order]) > 0.95
    assert labels[[20, 200]].tolist() == y[order][[20, 200]].tolist()


def test_a_taught_class_is_known_again_when_another_column_has_moved():
    def batch(sizes, seed, shift):
        X, y = planted(sizes, seed=seed, centers={"idle": {}, "busy": {"a": 10}, "warm": {"b": 5}}, noise=1)
        return X.assign(n0=X["n0"] + shift * (y == "warm")), y

    selector = ContinualFeatureSelector().fit(*batch({"idle": 500, "busy": 500}, 0, 0))
    X, y = batch({"idle": 100, "busy": 100, "warm": 40}, 1, 1)
    selector.partial_fit(X).label(answers(selector, {1: y}))
    X, y = batch({"idle": 100, "busy": 100, "warm": 100}, 2, -1)
    assert np.mean(selector.partial_fit(X).labels_[y == "warm"] == "warm") > 0.9


def test_rows_that_are_not_stored_name_the_class_that_holds_them(leaking):
    assert leaking.label(*planted({"leak": 5}, seed=7)).classes_.tolist() == ["busy", "hot", "idle", "leak"]
