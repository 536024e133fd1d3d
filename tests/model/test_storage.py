"""The classifier is not saved, and is the same when it is trained again."""

from pathlib import Path

import pytest
from planted import known, planted

from everselect import ContinualFeatureSelector, load


@pytest.fixture(scope="module")
def selector():
    return ContinualFeatureSelector().fit(*planted()).partial_fit(planted(known(leak=60), seed=1)[0])


def test_a_loaded_selector_answers_the_same(selector, tmp_path):
    selector.save(tmp_path / "plant.kb")
    loaded, (X, y) = load(tmp_path / "plant.kb"), planted(known(leak=40), seed=2)
    assert (loaded.predict_proba(X) == selector.predict_proba(X)).all()
    small = selector.transform(X)
    assert (loaded.predict_proba(small) == selector.predict_proba(small)).all()
    assert loaded.evaluate(X, y) == selector.evaluate(X, y)
    assert loaded.explain(X) == selector.explain(X)
    assert "leak" in loaded.rename("new-1", "leak").predict(X)


def test_undo_gives_the_same_trees_back(selector, tmp_path):
    selector.save(tmp_path / "plant.kb")
    X = planted(known(leak=40), seed=2)[0]
    assert (load(tmp_path / "plant.kb").partial_fit(X).undo().predict_proba(X) == selector.predict_proba(X)).all()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("formats/adaptive-[123]*.kb")), ids=lambda p: p.name
)
def test_old_files_answer(path):
    selector = load(path)
    rows = selector.export().drop_nulls(selector.get_feature_names_out())
    assert selector.score(rows.select(selector.get_feature_names_out()), rows["label"]) > 0.95
