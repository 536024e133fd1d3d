"""The trees in a knowledge base's file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from planted import known, planted

from everselect import ContinualFeatureSelector, InputError, load
from everselect.knowledge import archive
from everselect.knowledge.archive.contents import describe
from everselect.knowledge.archive.disk import pack
from everselect.model.classifier import Training


@pytest.fixture(scope="module")
def selector():
    return ContinualFeatureSelector().fit(*planted()).partial_fit(planted(known(leak=60), seed=1)[0])


def test_trees_are_saved_and_not_grown_again(selector, tmp_path, monkeypatch):
    selector.save(tmp_path / "plant.kb")
    monkeypatch.setattr(Training, "grow", lambda *_: pytest.fail("trees were grown"))
    loaded, (X, y) = load(tmp_path / "plant.kb"), planted(known(leak=40), seed=2)
    assert (loaded.predict_proba(X) == selector.predict_proba(X)).all()
    small = selector.transform(X)
    assert (loaded.predict_proba(small, partial=True) == selector.predict_proba(small, partial=True)).all()
    assert loaded.evaluate(X, y) == selector.evaluate(X, y)
    assert loaded.explain(X) == selector.explain(X)
    assert "leak" in loaded.rename("new-1", "leak").predict(X)


def test_undo_gives_the_same_trees_back(selector, tmp_path):
    selector.save(tmp_path / "plant.kb")
    X = planted(known(leak=40), seed=2)[0]
    assert (load(tmp_path / "plant.kb").partial_fit(X).undo().predict_proba(X) == selector.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        ("roots", lambda roots: roots + 10**6),
        ("roots", lambda roots: roots[:0]),
        ("axes", lambda axes: np.where(axes >= 0, 5, axes)),
        ("axes", lambda axes: np.where(axes < 0, -5, axes)),
        ("children", lambda children: np.arange(len(children))),
        ("children", lambda children: np.full(len(children), len(children) - 1)),
        ("children", lambda children: children.astype(float)),
        ("thresholds", lambda thresholds: thresholds[1:]),
        ("weights", lambda weights: weights * np.nan),
        ("class_weights", lambda weights: weights[1:]),
        ("calibration", lambda calibration: -calibration),
    ],
)
def test_damaged_trees_are_refused(selector, tmp_path, part, damage):
    selector.save(path := tmp_path / "plant.kb")
    kb, settings, _ = archive.read(path)
    trees = kb.model.trees._replace(**{part: damage(getattr(kb.model.trees, part))})
    with path.open("w+b") as file:  # `archive.write` would refuse them too.
        pack(file, *describe(archive.Archive(replace(kb, model=kb.model._replace(trees=trees)), settings)))
    with pytest.raises(InputError, match=r"damaged.*trees"):
        load(path)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("formats/adaptive-[12]*.kb")), ids=lambda p: p.name
)
def test_files_from_before_the_classifier_get_one(path):
    assert archive.read(path).kb.model is None
    selector = load(path)
    assert selector.knowledge_.model is not None
    rows = selector.export().drop_nulls(selector.get_feature_names_out())
    assert selector.score(rows.select(selector.get_feature_names_out()), rows["label"], partial=True) > 0.95
