"""Files of format 1, written by version 1.0.0, open and continue for ever. Never remake them to pass these tests.

What the files store is compared exactly. What today's code works out from them is only held to the plain truth of the
planted stream, so that a method is free to improve.
"""

import json
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from formats.stream import KNOWN, METHODS, SECOND, STATES, THIRD, labels, table

from everselect import load
from everselect.cli import main
from everselect.knowledge import archive

CLASSES = ["busy", "idle", "purge", "leak", "new-2"]


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def path(method, tmp_path):
    return shutil.copy(Path(__file__).with_name(f"{method}-1.kb"), tmp_path / "plant.kb")


def usual_answers(selector, *states):
    """Return the commonest prediction for new rows of each state."""
    return [Counter(selector.predict(table({state: 50}, 9)).tolist()).most_common(1)[0][0] for state in states]


def as_given(kb, rows):
    """Spell stored rows as (class id, period, values in the user's units)."""
    values = (
        [column.shown(value) for column, value in zip(kb.schema.columns, row, strict=True)] for row in rows.values
    )
    return sorted(map(repr, zip(rows.labels.tolist(), rows.periods.tolist(), values, strict=True)))


def planted(period, sizes):
    ids = {"busy": 0, "idle": 1, "purge": 2, "leak": 3, "whine": 4, "rattle": -1}
    return [
        repr((ids[state], period, [None, *row[1:]]))
        for state, size in sizes.items()
        for row in table({state: size}, period).rows()
    ]


def test_the_arguments(path, method):
    expected = {
        "method": method,
        "max_features": 6,
        "keep": None,
        "ignore": ["note"],
        "categorical": None,
        "ranges": dict.fromkeys(["load", "flow", "hum", "shake", "damp"], (0, 12)),
        "tolerance": 0.002,
        "sample_size": 1000,
        "n_jobs": None,
        "random_state": 7,
    }
    arguments = load(path).get_params()
    assert {name: arguments[name] for name in expected} == expected


def test_the_columns(path):
    kb = archive.read(path).kb
    assert kb.seed == 327741615
    assert [(c.name, c.kind, c.low, c.span, c.fill, c.has_missing, c.categories) for c in kb.schema.columns] == [
        ("note", "ignored", 0, 0, 0, False, ()),
        ("valve", "category", 0, 0, 0, False, ("shut", "open")),
        ("load", "number", 0, 12, 1.395, False, ()),
        ("flow", "number", 0, 12, 0.925, False, ()),
        ("hum", "number", 0, 12, 0.985, False, ()),
        ("shake", "number", 0, 12, 1.09, False, ()),
        ("damp", "number", 0, 12, 0.99, True, ()),
    ]


def test_the_classes_and_the_periods(path):
    shown = json.loads(CliRunner().invoke(main, ["show", str(path), "--json"]).stdout)
    assert [(c["id"], c["name"], c["discovered"], c["period"], c["size"]) for c in shown["classes"]] == [
        (0, "busy", False, 0, 90),
        (1, "idle", False, 0, 90),
        (2, "purge", False, 0, 90),
        (3, "leak", True, 1, 30),
        (4, "new-2", True, 2, 30),
    ]
    assert [item.named for item in archive.read(path).kb.classes.items] == [True, True, True, True, False]
    assert (shown["unknown_label"], shown["n_pending"]) == ("unknown", 2)

    known = [[0, 30], [1, 30], [2, 30]]
    expected = {
        "period": [0, 1, 2],
        "n_rows": [90, 120, 122],
        "n_unknown": [0, 30, 32],
        "n_pending": [0, 0, 2],
        "n_classes": [3, 4, 5],
        "n_selected": [2, 3, 4],
        "new_classes": [["busy", "idle", "purge"], ["leak"], ["new-2"]],
        "warnings": [[], [], []],
        "class_rows": [known, [*known, [3, 30]], [*known, [4, 30]]],
        "source": [None, None, None],
        "fingerprint": [None, None, None],
    }
    assert {key: [period[key] for period in shown["periods"]] for key in expected} == expected
    assert [sorted(period["added_features"]) for period in shown["periods"]] == [["load", "valve"], ["flow"], ["hum"]]


def test_the_selection_and_its_reasons(path):
    selector = load(path)
    assert list(selector.get_feature_names_out()) == ["valve", "load", "flow", "hum"]
    reasons = {reason.name: reason for reason in selector.feature_reasons_}
    for name, period, other in [("load", 0, "busy"), ("valve", 0, "purge"), ("flow", 1, "leak"), ("hum", 2, "new-2")]:
        assert (reasons[name].period, reasons[name].kept) == (period, False)
        assert any(other in pair for pair in reasons[name].separates)
        assert 0 < reasons[name].gain < 1
    differing = [(reason.name, reason.differences[0].column) for reason in selector.class_reasons_]
    assert differing == [("leak", "flow"), ("new-2", "hum")]


def test_the_rows_are_those_that_were_given(path):
    kb = archive.read(path).kb
    earlier = planted(0, KNOWN) + planted(1, SECOND)
    assert as_given(kb, kb.sample) == sorted(earlier + planted(2, KNOWN | {"whine": 30}))
    assert as_given(kb, kb.pool) == sorted(planted(2, {"rattle": THIRD["rattle"]}))
    before = load(path).undo().knowledge_
    assert as_given(before, before.sample) == sorted(earlier)
    assert before.pool.n_rows == 0


def test_the_balls_are_those_in_the_zip_and_place_rows(path):
    cover = archive.read(path).kb.cover
    read = {f"balls/{name}.npy": array for name, array in cover.balls._asdict().items()}
    read |= {f"method/{name}.npy": array for name, array in cover.state.items()}
    with zipfile.ZipFile(path) as file:
        stored = {name: np.load(file.open(name)) for name in file.namelist() if name.startswith(("balls/", "method/"))}
    np.testing.assert_equal(read, stored)
    assert usual_answers(load(path), *STATES) == ["idle", "busy", "purge", "leak", "new-2", "unknown"]


def test_undo_returns_to_the_second_period(path):
    selector = load(path).undo()
    assert list(selector.classes_) == sorted(CLASSES[:4])
    assert list(selector.get_feature_names_out()) == ["valve", "load", "flow"]
    assert selector.history_ == load(path).history_[:2]
    assert usual_answers(selector, "leak", "whine") == ["leak", "unknown"]


def test_the_next_period_makes_a_class_of_the_pending_rows(path):
    earlier, sizes = load(path).history_, KNOWN | {"rattle": 30}
    load(path).partial_fit(table(sizes, 3), labels(sizes)).save(path)

    selector, kb = load(path), archive.read(path).kb
    *answers, rattle = usual_answers(selector, *STATES)
    assert answers == ["idle", "busy", "purge", "leak", "new-2"]
    assert selector.history_[:3] == earlier
    assert rattle in selector.history_[3].new_classes
    assert "shake" in selector.history_[3].added_features
    assert 2 in kb.sample.periods[kb.sample.labels == kb.classes.require(rattle).id]


def test_the_command_continues_without_labels(path, tmp_path):
    table(KNOWN | {"rattle": 30}, 3).write_csv(tmp_path / "week.csv")
    result = CliRunner().invoke(main, ["update", str(path), str(tmp_path / "week.csv"), "--json"])
    told, selector = json.loads(result.stdout), load(path)
    assert {"valve", "load", "flow", "hum", "shake"} <= set(told["selected"])
    assert set(selector.classes_) >= set(CLASSES)
    assert usual_answers(selector, "rattle")[0] in told["new_classes"]


def test_it_gains_a_log_and_keeps_its_undo_step_in_the_current_format(path):
    old = load(path)
    assert [(step.kind, step.time) for step in old.log_] == [
        (kind, None) for kind in ("fit", "period", "edit", "period")
    ]
    assert (old.alarm_rate, old.min_class_size, old.group, old.row_id) == (0.01, None, None, None)
    assert set(old.knowledge_.stored.positions) == {-1}
    assert [(f.kind, f.classes) for f in old.history_[2].findings] == [("new_class", ["new-2"]), ("new_feature", [])]

    load(path).partial_fit(table(KNOWN, 3)).save(path)
    back, before = load(path).undo().undo().knowledge_, old.undo().knowledge_
    assert (back.history, back.classes) == (before.history, before.classes)
    np.testing.assert_equal([back.stored, back.cover.balls], [before.stored, before.cover.balls])
