import pickle

import numpy as np
import pytest
from planted import animals, known, planted

from everselect import ContinualFeatureSelector, EverselectWarning, InputError, load

LEAKS = planted({"leak": 50}, seed=7)[0]


def share_of_leaks(selector, name):
    return (selector.predict(LEAKS) == name).mean()


def test_rename_changes_the_name_everywhere_and_keeps_the_id(leaking):
    n_rows = (leaking.labels_ == "new-1").sum()
    leaking.rename("new-1", "leak")
    assert share_of_leaks(leaking, "leak") > 0.9
    assert (leaking.labels_ == "leak").sum() == n_rows
    assert leaking.history_[1].new_classes == ["leak"]
    assert (leaking.class_reasons_[0].id, leaking.class_reasons_[0].name) == (3, "leak")
    assert ("idle", "leak") in leaking.feature_reasons_[-1].separates


def test_a_number_can_become_a_word(tmp_path):
    X = animals("Dog", "Bird", "Swan")[0]
    selector = ContinualFeatureSelector().fit(X[:60], [0] * 30 + [1] * 30).partial_fit(X)
    selector.rename(-2, "swan").save(tmp_path / "zoo.kb")
    selector = load(tmp_path / "zoo.kb")
    assert selector.partial_fit(X, selector.predict(X)).labels_[::30].tolist() == ["0", "1", "swan"]
    assert (selector.classes_.tolist(), selector.predict(X[:1].assign(wing="?"))[0]) == (["0", "1", "swan"], "-1")
    assert selector.unknown_label_ == "-1"


def test_renaming_to_a_lookalike_warns(leaking):
    with pytest.warns(EverselectWarning, match="look alike"):
        leaking.rename("new-1", "Idle")


@pytest.mark.parametrize("arguments", [("new-1", "idle"), ("idle", "new-1"), (["new-1", "idle"],)])
def test_merge_keeps_the_name_that_a_person_gave(leaking, arguments):
    n_rows = np.isin(leaking.labels_, ["new-1", "idle"]).sum()
    assert leaking.merge(*arguments).classes_.tolist() == ["busy", "hot", "idle"]
    assert share_of_leaks(leaking, "idle") > 0.9
    assert (leaking.labels_ == "idle").sum() == n_rows


def test_reject_forgets_the_rows(leaking):
    assert "new-1" not in leaking.reject("new-1").classes_
    assert share_of_leaks(leaking, "unknown") == 1
    assert "new-1" not in leaking.labels_
    assert leaking.knowledge_.sample.values[:, 2].max() < 6


def test_only_prune_drops_a_column_that_no_class_needs(method):
    selector = ContinualFeatureSelector(method, keep="jump").fit(*animals("Dog", "Bird"))
    first = selector.get_feature_names_out().tolist()
    selector.partial_fit(animals("Dog", "Bird", "Swan")[0])
    assert selector.prune().reject("new-1").get_feature_names_out().tolist() == [*first, "swims"]
    assert selector.prune().get_feature_names_out().tolist() == first


def test_a_retired_column_is_replaced_and_never_read_again(method):
    selector = ContinualFeatureSelector(method).fit(*animals("Dog", "Bird"))
    (gone,) = selector.get_feature_names_out()
    assert selector.retire(gone).get_feature_names_out().tolist() == list({"wing", "mammal"} - {gone})
    X, y = animals("Dog", "Bird")
    for table in (X.drop(columns=gone), X.assign(**{gone: np.inf}), X.drop(columns=gone).to_numpy(), X.to_numpy()):
        assert selector.partial_fit(table).labels_.tolist() == y.tolist()
        assert selector.transform(table).shape == (60, 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda selector: selector.rename("new-1", "leak"),
        lambda selector: selector.merge("new-1", "hot"),
        lambda selector: selector.reject("new-1"),
        lambda selector: selector.retire("a"),
        lambda selector: selector.prune(),
        lambda selector: selector.partial_fit(planted(known(jam=60), seed=2)[0]),
    ],
)
def test_undo_takes_back_one_step_also_after_loading(leaking, change, tmp_path):
    def seen(selector):
        return selector.history_, selector.feature_reasons_, selector.class_reasons_, selector.predict(LEAKS).tolist()

    before, labels = seen(leaking), leaking.labels_.tolist()
    change(leaking).save(tmp_path / "plant.kb")
    assert seen(load(tmp_path / "plant.kb").undo()) == seen(leaking.undo()) == before
    assert leaking.labels_.tolist() == labels
    assert len(leaking.undo().history_) == 1
    with pytest.raises(InputError, match="nothing to undo"):
        leaking.undo()


@pytest.mark.parametrize(
    ("edit", "arguments", "message"),
    [
        ("rename", ("nope", "x"), "no class 'nope'. The classes are 'busy'"),
        ("rename", ("new-1", "idle"), "already.*merge"),
        ("rename", ("new-1", "unknown"), "without a class"),
        ("rename", ("new-1", " "), "without a class"),
        ("rename", ("new-1", np.inf), "without a class"),
        ("rename", ("new-1", None), "text or a number"),
        ("merge", ("idle", "idle"), "at least two"),
        ("merge", ("idle", "nope"), "no class 'nope'"),
        ("reject", ("nope",), "no class 'nope'"),
        ("retire", ("nope",), "no column 'nope'"),
        ("retire", (5,), "no column 5"),
    ],
)
def test_a_refused_edit_changes_nothing(leaking, edit, arguments, message):
    before = pickle.dumps(leaking)
    with pytest.raises(InputError, match=message):
        getattr(leaking, edit)(*arguments)
    assert pickle.dumps(leaking) == before


def test_the_last_class_and_the_last_column_stay(method):
    X, y = animals("Dog", "Bird")
    selector = ContinualFeatureSelector(method).fit(X[["wing", "jump"]], y).reject("Dog").retire("wing")
    with pytest.raises(InputError, match="only class"):
        selector.reject("Bird")
    with pytest.raises(InputError, match="last column"):
        selector.retire("jump")
    with pytest.raises(InputError, match="retired already"):
        selector.retire("wing")
