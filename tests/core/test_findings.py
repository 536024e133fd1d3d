import re
import shlex
from pathlib import Path

import pytest
from planted import known, planted

import everselect
from everselect import GBNRS, ContinualFeatureSelector, EverselectWarning, load
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.sentences import TOPICS


def told(record):
    return [(finding.kind, finding.classes, finding.columns) for finding in record.findings]


def test_news_are_findings_and_no_warnings(leaking):
    first, second = leaking.history_
    assert told(second) == [("new_class", ["new-1"], ["n0"]), ("new_feature", ["idle", "new-1"], ["n0"])]
    assert first.findings == second.warnings == []
    leaking.partial_fit(*planted(known(leak=30), seed=2))
    assert told(leaking.history_[2]) == [("labels", ["leak"], [])]


def test_warnings_are_the_other_findings(fitted):
    with pytest.warns(EverselectWarning) as caught:
        record = fitted.partial_fit(planted(known(), seed=1)[0].assign(n1=50.0, shift=1)).history_[1]
    assert told(record) == [("schema", [], ["shift"]), ("sensor", [], ["n1"])]
    assert [str(warning.message) for warning in caught] == record.warnings == [f.text for f in record.findings]
    assert "--accept" not in record.warnings[1]
    assert record.findings[1].worded("a.kb", "week 1.csv").endswith("everselect update a.kb 'week 1.csv' --accept n1")


@pytest.mark.parametrize("name", ['Bob\'s "p" $HOME', "-2", "`keep`"])
def test_advice_is_quoted_for_its_reader(name):
    advice = Advice("To go on", "rename_column", (name, "b"), {"partial": True})
    assert advice.worded() == f"selector.rename_column({name!r}, 'b', partial=True)"
    words = ["--partial", "--", "my.kb", name, "b"] if name == "-2" else ["my.kb", name, "b", "--partial"]
    assert shlex.split(advice.worded("my.kb")) == ["everselect", "rename-column", *words]


def test_a_period_builds_its_balls_once():
    class Counting(GBNRS):
        def cover(self, members, previous, context):
            periods.append(context.period)
            return super().cover(members, previous, context)

    periods = []
    selector = ContinualFeatureSelector(Counting()).fit(*planted())
    selector.partial_fit(planted(known(leak=60), seed=1)[0]).partial_fit(*planted(known(leak=30), seed=2))
    assert periods == [0, 1, 2]


def test_a_warning_that_no_command_answers_lapses_with_the_next_update():
    X, y = planted()
    with pytest.warns(EverselectWarning, match="'day'"):
        selector = ContinualFeatureSelector().fit(X.assign(day=range(300)), y)
    assert [finding.columns for _, finding in selector.knowledge_.open_findings] == [["day"]]
    assert selector.partial_fit(planted(seed=1)[0].assign(day=range(300, 600))).knowledge_.open_findings == []


def test_advice_to_merge_has_today_s_names_until_it_is_followed(leaking):
    with pytest.warns(EverselectWarning, match="look alike"):
        leaking.rename("new-1", "Idle")
    (finding,) = leaking.rename("idle", "rest").standing_findings_
    assert finding.text.endswith("selector.merge('rest', 'Idle')")
    assert leaking.merge("rest", "Idle").standing_findings_ == []


def test_a_finding_is_told_with_today_s_names_and_the_log_keeps_those_of_its_time(leaking, tmp_path):
    leaking.split("new-1", 2).rename("new-1", "leak").rename("idle", "rest").rename_column("n0", "flow")
    leaking.save(tmp_path / "plant.kb")
    selector = load(tmp_path / "plant.kb")
    new_class, new_column = selector.history_[1].findings
    assert new_class.message == "New class 'leak': 60 rows. It differs from 'rest' in 'flow'."
    assert new_column.message == "Added to the selection: 'flow'. It best tells 'rest' from 'leak'."
    assert "rows of 'new-1'" in selector.log_[2].findings[0].message
    assert selector.merge("rest", "leak").history_[1].findings[0].message == new_class.message


def test_a_swap_is_told_with_today_s_columns():
    selector = ContinualFeatureSelector(max_features=2, tolerance=0).fit(*planted({"idle": 60, "busy": 60}))
    (went,) = (
        selector.partial_fit(planted({"idle": 60, "busy": 60, "leak": 60}, seed=1)[0]).history_[1].dropped_features
    )
    findings = selector.rename_column("n0", "flow").rename_column(went, "spare").history_[1].findings
    assert findings[0].message.startswith("Swapped in 'flow' for 'spare'.")


def test_a_name_is_never_read_as_part_of_a_sentence():
    finding = Finding.of("new_feature", ["{1}", "[x]"], ["{columns}"])
    assert finding.message == "Added to the selection: '{columns}'. It best tells '{1}' from '[x]'."
    assert Finding.of("new_feature", [], ["a"]).message == "Added to the selection: 'a'."


def test_every_topic_that_is_told_has_a_sentence_and_no_sentence_is_idle():
    paths = (path for path in Path(everselect.__file__).parent.rglob("*.py") if path.name != "sentences.py")
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    assert set(re.findall(r'(?:\.tell|Finding\.of)\(\s*"(\w+)"', source)) <= TOPICS.keys()
    assert [topic for topic in TOPICS if f'"{topic}"' not in source] == []
