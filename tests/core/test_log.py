"""The log, the way back through it, and what a class was called."""

import io
import json
import pickle

import numpy as np
import pytest
from filelock import FileLock, Timeout
from planted import animals, known, planted

from everselect import ContinualFeatureSelector, InputError, editing, load
from everselect.knowledge.archive.disk import unpack
from everselect.knowledge.rows import RowChanges, Rows


def state(selector):
    kb = selector.knowledge_
    arrays = [*kb.sample, *kb.pool, *kb.cover.balls, *kb.cover.state.values()]
    return kb.schema, kb.classes, kb.features, kb.history, kb.log, [json.dumps(a.tolist()) for a in arrays]


def test_each_of_ten_steps_comes_back_exactly_from_the_file(method, tmp_path):
    def week(seed, **new):
        return planted(known(**new), seed=seed)[0]

    selector = ContinualFeatureSelector(method, sample_size=200).fit(*planted())
    states = [state(selector)]
    for change in [
        lambda: selector.partial_fit(week(1)),
        lambda: selector.partial_fit(*planted(known(leak=40), seed=2)),
        lambda: selector.partial_fit(week(3, jam=3)),
        lambda: selector.rename("leak", "drip"),
        lambda: selector.partial_fit(week(4, jam=40)),
        lambda: selector.merge("hot", "busy"),
        lambda: selector.partial_fit(week(5).eval("n2 = n2 + 50"), accept="n2"),
        lambda: selector.retire("n2"),
        lambda: selector.reject("drip"),
        selector.prune,
        lambda: selector.partial_fit(week(6)),
    ]:
        states.append(state(change()))
    assert [step.step for step in selector.log_] == list(range(12))
    assert [step.kind for step in selector.log_[:5]] == ["fit", "period", "period", "period", "edit"]
    selector.save(path := tmp_path / "plant.kb")
    assert state(load(path).undo(to=4)) == states[4]
    with pytest.raises(InputError, match=r"step 0 is not kept\. Give one of the steps 1, 2"):
        selector.undo(to=0)
    for expected in states[10:0:-1]:
        with editing(path) as saved:
            assert state(saved.undo()) == state(selector.undo()) == expected
    with pytest.raises(InputError, match="nothing to undo"):
        load(path).undo()


def test_a_period_after_undo_is_what_it_would_have_been(leaking, content):
    X, straight = planted(known(jam=40), seed=3)[0], pickle.loads(pickle.dumps(leaking))
    leaking.reject("new-1").partial_fit(X).undo(to=1)
    assert content(leaking.partial_fit(X)) == content(straight.partial_fit(X))


@pytest.mark.parametrize("to", [-1, 2, 0.0, "0", True])
def test_undo_refuses_what_is_no_step(leaking, to):
    with pytest.raises(InputError, match="Give one of the steps 0, 1"):
        leaking.undo(to=to)


def test_a_transaction_of_any_length_is_undone_at_once_and_fails_as_a_whole(tmp_path):
    selector = ContinualFeatureSelector("gbnrs", sample_size=40).fit(*animals("Dog", "Bird"))
    before = state(selector.rename("Dog", "dog"))
    with pytest.raises(InputError), selector.transaction():
        selector.partial_fit(animals("Dog", "Bird")[0]).reject("nope")
    assert state(selector) == before
    with selector.transaction():
        for _ in range(14):
            selector.partial_fit(animals("Dog", "Bird", "Swan")[0])
    assert len(selector.prune().knowledge_.earlier) == 11
    selector.save(tmp_path / "zoo.kb")
    assert state(load(tmp_path / "zoo.kb").undo().undo()) == before


def test_rejected_rows_stay_in_the_file_until_the_earlier_states_are_dropped(leaking, content):
    def copies(selector):
        arrays = unpack(io.BytesIO(content(selector)))[1]
        return sum(np.count_nonzero(array == reading) for name, array in arrays.items() if name.endswith("values"))

    sample = leaking.knowledge_.sample
    reading = sample.values[sample.labels == 3][0, 0]
    assert copies(leaking.rename("new-1", "leak").reject("leak").prune()) == 1
    assert copies(leaking.drop_undo()) == 0
    assert len(leaking.log_) == 5


def test_earlier_rows_come_back_after_a_column_was_added_and_without_positions():
    rng = np.random.default_rng(0)
    earlier = Rows.of(rng.normal(size=(9, 2)), np.zeros(9, int), rng.random(9))
    later = earlier.take(np.array([7, 2, 3])).with_columns(3)._replace(ids=np.array(["a", None, None]))
    changes = RowChanges.between(earlier, later)
    assert (changes.dropped.n_rows, list(changes.patches)) == (6, ["ids"])
    np.testing.assert_equal(changes.restore(later), earlier)


def test_a_class_remembers_its_names_and_what_was_merged_into_it(leaking):
    leaking.rename("new-1", "leak").merge("hot", "leak").rename("hot", "warm").merge("idle", "warm")
    merged = leaking.knowledge_.classes.require("idle").merged
    assert [(item.name, item.former_names) for item in merged] == [("warm", ("hot",)), ("leak", ("new-1",))]
    assert leaking.knowledge_.records[1].new_classes == ["new-1"]
    record = leaking.history_[1]
    assert (record.new_classes, record.findings[0].classes) == ([], ["idle"])
    assert dict(record.class_rows)[2] == (leaking.labels_ == "idle").sum()


def test_the_view_cannot_change_the_selector(leaking):
    kb = leaking.knowledge_
    for array in (kb.sample.values, kb.pool.labels, kb.cover.balls.centers, *kb.cover.state.values()):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    with pytest.raises(AttributeError):
        leaking.knowledge_ = kb


def test_editing_holds_the_commands_lock_and_saves_only_after_success(leaking, tmp_path):
    leaking.save(path := tmp_path / "plant.kb")
    with editing(path) as selector:
        selector.rename("new-1", "leak")
        with pytest.raises(Timeout):
            FileLock(tmp_path / ".plant.kb.lock").acquire(timeout=0)
    with pytest.raises(InputError), editing(path) as selector:
        selector.rename("leak", "drip").reject("nope")
    assert load(path).classes_[-1] == "leak"
