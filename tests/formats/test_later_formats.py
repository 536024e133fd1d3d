"""Files of format 2 (version 1.1.0), 3 (1.2.0) and 4 open and continue for ever. Never remake them to pass a test."""

import shutil
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from formats.stream import KNOWN, METHODS, SECOND, keyed, labels

from everselect import EverselectWarning, load
from everselect.knowledge.doubts import open_doubts


@pytest.fixture(
    params=[
        f"{method}-{format}.kb"
        for method in METHODS
        for format in ("2", "2-7760c89", "3", "3-7d78794", "4", "4-findings")
    ]
)
def path(request, tmp_path):
    """A file with a commit in its name was saved by that release, and the others shortly before theirs."""
    return shutil.copy(Path(__file__).with_name(request.param), tmp_path / "plant.kb")


def as_today(sizes, period):
    return keyed(sizes, period).rename({"flow": "throughput"}).with_columns(oil=pl.col("hum").reverse())


def test_the_arguments_and_the_columns(path):
    selector = load(path)
    assert (selector.alarm_rate, selector.min_class_size, selector.group, selector.row_id) == (0.02, 5, "run", "key")
    assert selector.costs == {("hum", "shake"): 3}
    assert [(c.name, c.kind, c.former_names) for c in selector.knowledge_.schema.columns] == [
        ("note", "ignored", ()),
        ("valve", "category", ()),
        ("load", "number", ()),
        ("throughput", "number", (("flow", 2),)),
        ("hum", "number", ()),
        ("shake", "number", ()),
        ("damp", "retired", ()),
        ("key", "row_id", ()),
        ("run", "group", ()),
        ("oil", "number", ()),
    ]
    assert list(selector.get_feature_names_out()) == ["valve", "load", "throughput", "hum"]


def test_the_classes_and_the_log(path):
    selector = load(path)
    classes = selector.knowledge_.classes.items
    assert [(c.name, c.size) for c in classes] == [("busy", 120), ("idle", 120), ("purge", 120), ("leak", 30)]
    assert classes[3].lineage[0].former_names == ("new-1",)
    assert [outline.name for outline in selector.knowledge_.rejected] == ["new-2"]
    assert " ".join(step.kind for step in selector.log_) == "fit period edit period edit edit period edit"
    assert {step.time[:10] for step in selector.log_} in ({"2026-12-27"}, {"2026-12-29"}, {"2027-01-02"})


def test_the_rows_have_their_keys_values_and_sources(path):
    selector, columns = load(path), ["key", "valve", "load", "throughput", "hum", "shake"]
    rows = selector.export()
    given = pl.concat(as_today(sizes, period) for period, sizes in enumerate([KNOWN, SECOND, KNOWN, KNOWN]))
    assert sorted(rows[columns].rows()) == sorted(given[columns].rows())
    assert rows["key"].to_list() == [f"{period}-{position}" for period, position in rows["period", "position"].rows()]
    assert Counter(rows.filter(label="leak")["source"]) == {"given": 3, "propagated": 27}
    assert rows.filter(pl.col("oil").is_not_null())["period"].to_list() == [3] * 90
    assert rows["row"][0] == "p0r0-ny"  # A sheet that was handed out names its rows so.
    assert selector.pending()["key"].to_list() == ["2-120", "2-121"]
    assert len(np.unique(selector.knowledge_.sample.groups)) == 39


def test_the_balls_are_those_in_the_zip(path):
    cover = load(path).knowledge_.cover
    read = {f"balls/{name}.npy": array for name, array in cover.balls._asdict().items()}
    read |= {f"method/{name}.npy": array for name, array in cover.state.items()}
    with zipfile.ZipFile(path) as file:
        stored = {name: np.load(file.open(name)) for name in file.namelist() if name.startswith(("balls/", "method/"))}
    np.testing.assert_equal(read, stored)


def test_undo_reaches_every_earlier_state(path):
    selector, sizes = load(path), []
    for _ in range(7):
        sizes.append(len(selector.undo().export()))
    assert sizes == [390, 300, 300, 330, 210, 210, 90]
    columns = ["key", "load", "flow", "damp"]
    assert selector.export()[columns].rows() == keyed(KNOWN, 0)[columns].rows()


def test_it_recognises_a_batch_and_continues(path):
    with pytest.warns(EverselectWarning, match="applied before"):
        load(path).undo().partial_fit(as_today(KNOWN, 3), labels(KNOWN))
    sizes = KNOWN | {"rattle": 30}
    load(path).partial_fit(as_today(sizes, 4), labels(sizes)).save(path)
    selector = load(path)
    commonest = Counter(selector.predict(as_today({"rattle": 50}, 9))).most_common(1)[0][0]
    assert commonest in selector.history_[-1].new_classes
    assert "shake" in selector.history_[-1].added_features


@pytest.mark.parametrize("method", METHODS)
def test_a_file_with_a_summary_a_cap_and_an_order_of_classes(method):
    """Its release let a lowered cap stand beside a larger subset, and had an argument `class_order`."""
    selector = load(Path(__file__).with_name(f"{method}-3-7d78794-budget.kb"))
    assert list(selector.classes_) == ["busy", "idle", "leak", "purge", "whine"]
    assert (selector.max_features, list(selector.get_feature_names_out())) == (2, ["valve", "load", "flow", "hum"])
    assert [site.site for site in selector.knowledge_.absorbed] == ["north"]
    assert Counter(selector.export().filter(label="leak")["source"]) == {"given": 3, "propagated": 27}
    assert selector.history_[-1].source == "week.csv"
    assert selector.undo().undo().max_features == 4
    assert len(selector.undo().undo().classes_) == 4


def test_the_doubts_of_format_3_keep_their_rows_in_every_state():
    selector = load(Path(__file__).with_name("adaptive-3-7d78794-doubts.kb"))
    for expected in ([(1, 3), (1, 3)], [(2, 9), (1, 3), (1, 3)]):
        assert [(doubt.period, len(doubt.places)) for doubt in open_doubts(selector.knowledge_)] == expected
        selector.undo()
