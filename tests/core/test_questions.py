"""What `suggest` asks about, and what it leaves alone."""

from dataclasses import replace

import numpy as np
import pytest
from planted import CENTERS, known, planted

from everselect import ContinualFeatureSelector, EverselectWarning, InputError, load
from everselect.knowledge.doubts import open_doubts
from everselect.knowledge.findings import Finding

MORE = CENTERS | {"drip": {"n0": 10, "n2": 9}, "warm": {"n2": 7}, "cool": {"b": 10, "n1": -7}}


def rows_of(queries):
    return [query.row for query in queries]


def test_a_skipped_row_is_asked_again_only_when_no_other_is_left(leaking, tmp_path):
    y, first = planted(known(leak=60), seed=1)[1], leaking.suggest(10)
    skipped = set(rows_of(first[5:]))
    leaking.label({q.row: None if q.row in skipped else y[q.position] for q in first}).save(tmp_path / "a.kb")
    selector = load(tmp_path / "a.kb")
    selector.label({q.row: y[q.position] for q in selector.suggest(5)})
    assert set(rows_of(selector.suggest(1000))[-5:]) == skipped
    assert selector.undo().undo().suggest(10) == first


def test_a_class_of_two_heaps_is_left_alone_once_both_have_its_label():
    X, y = planted(known(100, leak=100, drip=100), seed=1, centers=MORE)
    selector = ContinualFeatureSelector().fit(*planted(centers=MORE)).partial_fit(X)
    selector.merge([name for name in selector.classes_ if name.startswith("new")])
    assert "may be mixed" in selector.suggest(1)[0].reason
    selector.label({q.row: "wet" for q in selector.suggest(30) if y[q.position] in ("leak", "drip")})
    later = selector.suggest(20)
    assert sum(query.guess == "wet" for query in later) < 20 / 4
    assert not any("mixed" in query.reason for query in later)


@pytest.mark.parametrize("seed", range(3))
def test_a_handful_of_very_novel_rows_in_a_large_batch_gets_a_question(seed):
    selector = ContinualFeatureSelector(min_class_size=50).fit(*planted(known(2000), seed=seed))
    X, y = planted(known(7000, leak=8), seed=seed + 10)
    assert "leak" in [y[query.position] for query in selector.partial_fit(X).suggest(5)]


def test_values_that_were_filled_in_part_no_class():
    """Without `b`, the new class's values there are drawn from classes that lie far apart in it."""
    X, y = planted(known(100, leak=200), seed=1)
    selector = ContinualFeatureSelector().fit(*planted())
    with pytest.warns(EverselectWarning, match="'b'"):
        selector.partial_fit(X.assign(b=X.b * 1000))
    assert np.mean(selector.labels_[y == "leak"] == "new-1") > 0.9
    assert [query.reason for query in selector.suggest(10) if "'new-1' may be mixed" in query.reason] == []
    with pytest.raises(InputError, match="show no parts"):
        selector.split("new-1")
    assert "b" not in selector.split("new-1", 2).log_[-1].findings[-1].columns


@pytest.fixture
def doubting():
    """A selector that took `warm` for idle and `cool` for hot, with doubts of 0.3 and 0.45, and the batch's labels."""
    X, y = planted(known(80, warm=25, cool=25, leak=40), seed=1, centers=MORE)
    taken = np.select([y == "warm", y == "cool", y == "leak"], ["idle", "hot", "new-1"], y)
    selector = ContinualFeatureSelector().fit(*planted(centers=MORE)).partial_fit(X, taken)
    kb, marks = selector._kb, np.select([y == "warm", y == "cool"], [2, 1], 0)
    later = kb.sample.periods == 1
    sources = np.where(later, 0, kb.sample.sources).astype(np.int8)
    sample = kb.sample._replace(doubts=later * marks[kb.sample.positions], sources=sources)
    findings = [Finding("doubt", "It may be new.", confidence=chance, doubt=n) for n, chance in ((1, 0.45), (2, 0.3))]
    kb = replace(kb, sample=sample, records=(kb.records[0], replace(kb.records[1], findings=findings)))
    selector._state = replace(selector._state, kb=kb)
    return selector, y


def settled(selector):
    return [finding.settled for finding in selector.history_[1].findings if finding.kind == "doubt"]


def test_groups_in_doubt_head_the_questions_with_one_row_each(doubting):
    selector, y = doubting
    first, second, *others = selector.suggest(10)
    assert [(y[q.position], q.guess) for q in (first, second)] == [("cool", "hot"), ("warm", "idle")]
    assert "medium confidence" in first.reason and "medium confidence" in second.reason
    assert not {y[query.position] for query in others} & {"warm", "cool"}
    assert len(selector.suggest(1000)) == len(y) - 2 * 24
    selector.label({first.row: None, others[0].row: y[others[0].position]})
    again = selector.suggest(1)[0]
    assert y[again.position] == "cool" and again.row != first.row


@pytest.mark.parametrize("name", ["cool", "hot", "busy"])
def test_one_label_settles_a_group_in_doubt(doubting, name, tmp_path):
    selector, y = doubting
    selector.label({selector.suggest(1)[0].row: name}).save(tmp_path / "a.kb")
    assert set(selector.labels_[y == "cool"]) == {name}
    assert set(selector.labels_[y == "hot"]) == {"hot"} and set(selector.labels_[y == "warm"]) == {"idle"}
    loaded = load(tmp_path / "a.kb")
    assert np.mean(loaded.predict(planted({"cool": 100}, seed=5, centers=MORE)[0]) == name) > 0.6
    assert settled(loaded) == [True, False]
    assert [y[q.position] for q in loaded.suggest(10) if "may be a new class" in q.reason] == ["warm"]
    assert settled(loaded.undo()) == [False, False] and y[loaded.suggest(1)[0].position] == "cool"


def test_a_doubt_says_what_sets_it_apart_and_stands_until_it_is_answered():
    selector = ContinualFeatureSelector(max_new_classes=0).fit(*planted())
    selector.partial_fit(planted(known(leak=40), seed=1)[0]).partial_fit(planted(seed=2)[0])
    (doubt,) = open_doubts(selector.knowledge_)
    assert (doubt.period, doubt.finding.classes, doubt.finding.columns) == (1, ["idle"], ["n0"])
    assert open_doubts(selector.label({selector.suggest(1)[0].row: "leak"}).knowledge_) == []
    assert settled(selector) == [True]


def test_a_class_without_a_name_is_first_asked_about_by_its_first_rows(leaking):
    for seed in (2, 3):
        leaking.partial_fit(planted(known(leak=60), seed=seed)[0])
    first, second, *_ = (query.period for query in leaking.suggest(10) if query.guess == "new-1")
    assert first == 1 < second
