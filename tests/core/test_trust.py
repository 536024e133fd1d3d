import numpy as np
import pytest
from planted import animals, known, planted

from everselect import Chunks, ContinualFeatureSelector, InputError


def test_explain_gives_the_columns_that_set_a_row_apart(fitted):
    X, y = planted({"leak": 5, "hot": 5}, seed=3)
    explained = fitted.explain(X)
    assert [e.label for e in explained] == fitted.predict(X).tolist()
    assert [e.novelty for e in explained] == fitted.novelty_score(X).tolist()
    judged = [(row, e) for row, e in enumerate(explained) if (e.label == "hot") == (y[row] == "hot")]
    assert len(judged) >= 9
    for row, explanation in judged:
        first = explanation.differences[0]
        assert (explanation.nearest, first.column) == ("idle", "n0" if y[row] == "leak" else "b")
        assert first.value == X[first.column][row]
        assert -2.3 < first.low < first.nearest_value < first.high < 2.3
        assert explanation.reason.startswith(f"{first.column} is {first.value:.4g}, against -")


def test_explain_spells_categories_that_were_never_seen():
    selector = ContinualFeatureSelector().fit(*animals("Dog", "Bird"))
    (swan,) = selector.explain(animals("Swan", n=1)[0])
    assert (swan.label, swan.nearest, swan.reason) == ("unknown", "Bird", "swims is Yes, against No in Bird")


def test_probabilities_agree_with_predict_and_doubt_a_border(method):
    centers = {"left": {}, "right": {"a": 2}}
    selector = ContinualFeatureSelector(method).fit(*planted({"left": 150, "right": 150}, centers=centers))
    X = planted({"left": 200, "right": 200}, seed=1, centers=centers)[0]
    probabilities, predicted = selector.predict_proba(X), selector.predict(X)
    assert np.allclose(probabilities.sum(axis=1), 1)
    placed = predicted != "unknown"
    assert (selector.classes_[probabilities.argmax(axis=1)] == predicted)[placed].all()
    sureness = probabilities.max(axis=1)
    assert (sureness > 0.5).all()  # No tie is forced.
    assert sureness[abs(X["a"] - 1) < 0.3].mean() + 0.1 < sureness[abs(X["a"] - 1) > 2].mean()


def test_evaluate_shows_that_the_subset_no_longer_serves():
    selector = ContinualFeatureSelector(max_features=1).set_params(keep=["a"])
    selector.fit(*planted())
    X, y = planted(known(50, leak=50), seed=1)
    result = selector.evaluate(X, y)
    assert result.accuracy == selector.score(X, y) == np.mean(selector.predict(X) == y)
    accuracies = {score.name: score.accuracy for score in result.classes}
    assert accuracies["busy"] > 0.9 and accuracies["leak"] == 0
    assert accuracies["hot"] + accuracies["idle"] == pytest.approx(1, abs=0.25)
    assert (result.confusions[0].label, result.confusions[0].predicted) == ("leak", "unknown")
    assert result.selected_accuracy < 0.6 < 0.74 < result.all_accuracy
    with pytest.raises(InputError, match="No row has a label"):
        selector.score(X, [None] * len(X))


def test_chunks_and_dask_give_the_same(leaking):
    dd = pytest.importorskip("dask.dataframe")
    X, y = planted(known(leak=30), seed=2)
    lazy, chunks = dd.from_pandas(X, npartitions=3), Chunks(lambda: [(X[:70], y[:70]), (X[70:], y[70:])])
    assert leaking.explain(X) == leaking.explain(chunks) == list(leaking.explain(lazy).compute())
    assert (leaking.predict_proba(X) == leaking.predict_proba(chunks)).all()
    assert (leaking.predict_proba(X) == leaking.predict_proba(lazy).compute()).all()
    assert leaking.evaluate(X, y) == leaking.evaluate(chunks) == leaking.evaluate(lazy, y)
    here = leaking.partial_fit(X).label(X[:40], y[:40]).export(), leaking.labels_
    there = leaking.undo(to=1).partial_fit(lazy).label(lazy.loc[:39], y[:40]).export(), leaking.labels_.compute()
    assert here[0].equals(there[0])
    assert (here[1] == there[1]).all()
