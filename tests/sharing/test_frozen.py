import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import known, planted

from everselect import ContinualFeatureSelector, EverselectWarning, InputError

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")


def frozen(selector, X):
    selector.to_onnx("m.onnx")
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx")
    columns = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    types = {put.name: object if put.type == "tensor(string)" else float for put in session.get_inputs()}
    feed = {name: X[[column]].to_numpy(types[name]) for name, column in columns.items()}
    return session.run(["label", "probabilities", "novelty"], feed)


def overlapping(seed, n=900):
    """Three classes that overlap, so that any slip in a threshold changes some answers."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    X = pd.DataFrame({"a": rng.normal(y), "b": rng.normal(y == 1), "noise": rng.normal(size=n)})
    X["c"] = np.array(["x", "y", "z"], object)[np.where(rng.random(n) < 0.5, y, rng.integers(3, size=n))]
    return X, np.array(["p", "q", "r"], object)[y]


CASES = {
    "plain": lambda X: X,
    "large offset": lambda X: X.assign(a=1.7e12 + X["a"], b=1e-9 * X["b"]),
    "gaps": lambda X: X.assign(a=X["a"].mask(X["noise"] > 0.5), c=X["c"].mask(X["noise"] < -1)),
    "codes": lambda X: X.assign(a=X["a"].mask(X["noise"] > 1.3, -999)),
    "booleans": lambda X: X.assign(c=X["c"] == "x"),
    "whole numbers": lambda X: X.assign(a=X["a"].round(), b=(3 * X["b"]).round()),
    "only text": lambda X: X.assign(a=X["a"].round().clip(-1, 3).map("a{}".format), b=np.where(X["b"] > 0, "u", "v")),
}


@pytest.mark.parametrize("case", CASES)
def test_it_answers_as_the_selector_does(case):
    (X, y), (later, _) = overlapping(0), overlapping(1)
    selector = ContinualFeatureSelector(keep=["a", "b", "c"], max_features=3).fit(CASES[case](X), y)
    assert (selector.knowledge_.schema.columns[0].missing_codes == (-999,)) == (case == "codes")
    later = selector.transform(CASES[case](later))
    labels, probabilities, novelty = frozen(selector, later)
    ours = selector.predict(later)
    both = (ours != "unknown") & (labels != "unknown")
    assert both.mean() > 0.93
    assert np.mean(labels[both] == ours[both]) >= 0.998
    assert np.mean(np.abs(probabilities - selector.predict_proba(later))[both].max(axis=1) < 1e-4) > 0.98
    assert ((labels == "unknown") == (novelty > 1)).all()


def test_with_every_column_selected_all_trees_vote_in_the_order_of_the_classes():
    X, y = overlapping(0)
    X, y = X[["a", "b"]], np.array([10, 20, 30])[np.unique(y, return_inverse=True)[1]]
    selector = ContinualFeatureSelector(keep=["a", "b"]).fit(X, y).rename(30, 5)
    labels, probabilities, _ = frozen(selector, pd.concat([X, X[:1] + 100]))
    assert np.abs(probabilities[:-1] - selector.predict_proba(X)).mean() < 1e-4
    assert (set(labels.tolist()), labels[-1]) == ({5, 10, 20, -1}, -1)
    facts = {entry.key: json.loads(entry.value) for entry in onnx.load("m.onnx").metadata_props}
    assert (facts["classes"], facts["unknown_label"], facts["step"]) == ([5, 10, 20], -1, 1)


@pytest.mark.parametrize("distance", [3, 4, 10])
def test_it_flags_about_as_many_rows_of_a_new_class(site, distance):
    selector, (X, y) = site("idle busy hot"), planted(known(300), seed=1)
    X = selector.transform(X)
    turns = np.linspace(0, 2 * np.pi, len(X))
    X[y == "idle"] += distance * np.column_stack([np.cos(turns), np.sin(turns)])[y == "idle"]
    theirs, ours = frozen(selector, X)[2] > 1, selector.novelty_score(X) > 1
    assert theirs[y == "idle"].mean() == pytest.approx(ours[y == "idle"].mean(), abs=0.15)
    assert theirs[y != "idle"].mean() < 0.03


def test_odd_cells_get_an_answer():
    X, y = planted()
    X["a"] = np.where(y == "busy", "on", "off")
    rows = pd.DataFrame(
        {"a": ["on", "never seen", None, "", "on", "on", "on"], "b": [0, 0, 10, 10, np.nan, 1e300, -np.inf]}
    )
    labels, probabilities, novelty = frozen(ContinualFeatureSelector().fit(X, y), rows)
    assert labels[[0, 1, 4, 5, 6]].tolist() == ["busy", "unknown", "busy", "unknown", "unknown"]
    assert novelty[2] == novelty[3] < 1
    assert np.isfinite(novelty).all()
    assert probabilities.sum(axis=1) == pytest.approx(1)


def test_a_column_may_have_the_name_of_an_output():
    X, y = planted()
    X.columns = ["label", "label_input", "novelty", "everselect/0", "größe 1"]
    selector = ContinualFeatureSelector(keep=list(X.columns)).fit(X, y)
    with pytest.warns(EverselectWarning, match="takes that as '(label_input_input|novelty_input)'"):
        assert np.mean(frozen(selector, X)[0] == y) > 0.97


def test_no_stored_value_is_in_the_file():
    X, y = planted({"idle": 150, "busy": 151, "hot": 300})
    X.iloc[np.flatnonzero(y == "hot")[30:]] = X[y == "hot"].iloc[0]
    X.loc[np.flatnonzero(y == "busy")[0], "a"] = 4321.5
    X["key"], X["blood"] = [f"patient{i}" for i in range(len(X))], np.where(X["n0"] > 0, "A", "B")
    X.loc[np.flatnonzero(y == "idle")[:5], "blood"] = "Bombay"
    X.loc[np.flatnonzero(y == "hot")[30:], "blood"] = "Copied"
    ContinualFeatureSelector(row_id="key", keep=["blood", "n0"], verbatim="a").fit(X, y).to_onnx("m.onnx")
    content, graph = Path("m.onnx").read_bytes(), onnx.load("m.onnx").graph
    assert not any(word in content for word in (b"patient", b"Bombay", b"Copied"))
    tensors = [*graph.initializer, *(a.t for node in graph.node for a in node.attribute if a.HasField("t"))]
    arrays = [array.ravel() for array in map(onnx.numpy_helper.to_array, tensors) if array.dtype.kind == "f"]
    numbers, stored = np.concatenate(arrays), X.select_dtypes("number").to_numpy().ravel()
    assert len(numbers) > 300
    assert not np.isin(stored, numbers).any()
    assert max(array.max() for array in arrays[len(arrays) - 1 :]) < 30  # No threshold points at the extreme value.


def test_absorbed_classes_are_frozen_too(site):
    site("hot leak", 1).share("b.csv")
    X, y = planted(known(100, leak=100), seed=2)
    assert np.mean(frozen(site("idle busy").absorb("b.csv"), X)[0] == y) > 0.96


@pytest.mark.parametrize("method", ["gbnrs", "hnrs"])
def test_the_papers_methods_are_frozen_too(site, method):
    X, y = planted(seed=2)
    assert np.mean(frozen(site("idle busy hot", method=method), X)[0] == y) > 0.95


def test_a_small_class_is_warned_of_and_an_empty_selection_refused(site):
    with pytest.warns(EverselectWarning, match="unknown: 'hot'"):
        ContinualFeatureSelector().fit(*planted(known(hot=5))).to_onnx("m.onnx")
    with pytest.raises(InputError, match="No column is selected"):
        site("idle").to_onnx("none.onnx")


def test_a_text_is_read_as_predict_reads_it():
    X, y = planted()
    X["a"] = pd.Series(y).map({"idle": "ok  ", "busy": "a.b (é)", "hot": "1"})
    selector = ContinualFeatureSelector(keep="a").fit(X[["a", "n0"]], y)
    rows = pd.DataFrame({"a": ["ok", " ok\t", "\u00a0ok\r\n", "a.b (e\u0301)", "axb (é)", 1, 1.0, "o k"], "n0": 0.0})
    expected = ["idle"] * 3 + ["busy", "unknown", "hot", "hot", "unknown"]
    assert frozen(selector, rows)[0].tolist() == selector.predict(rows).tolist() == expected


@pytest.mark.parametrize("with_text", [False, True])
def test_rows_of_a_rejected_class_stay_unknown(with_text):
    def rows(seed):
        X, y = planted(known(300), seed=seed)
        X = X[["a", "b"]].assign(a=X["a"] - 7 * (y == "busy"), c=np.where(X["n0"] > 0, "u", "v"))
        return X.iloc[:, : 2 + with_text], y

    X, y = rows(1)
    selector = ContinualFeatureSelector(keep=list(X.columns)).fit(*rows(0)).reject("busy")
    theirs, ours = frozen(selector, X)[0], selector.predict(X)
    assert np.mean(ours[y == "busy"] == "unknown") > 0.8
    assert np.mean(theirs == ours) > 0.95


@pytest.mark.parametrize("n_others", [0, 200])
def test_no_figure_of_the_file_gives_a_columns_largest_value(n_others):
    """Thresholds between 0 and the largest value are drawn on a grid, and a mean and a spread may be its alone."""
    (X, y), top = overlapping(0), 375_494.71
    X["pay"] = np.where(np.arange(len(X)) <= n_others, top, 0)
    ContinualFeatureSelector(keep=["a", "pay"], verbatim="pay").fit(X[["a", "pay"]], y).to_onnx("m.onnx")
    graph = onnx.load("m.onnx").graph
    (thresholds,) = (onnx.numpy_helper.to_array(a.t) for node in graph.node for a in node.attribute if a.HasField("t"))
    places = np.unique(thresholds[thresholds > 100]) / top * 2**17
    assert np.sum(np.abs(places - places.round()) < 0.01) <= len(places) / 10
    assert len(places) > 100 or not n_others
    figures = np.concatenate([onnx.numpy_helper.to_array(t).ravel() for t in graph.initializer if t.data_type == 11])
    assert not np.isclose(figures[:, None], [X["pay"].mean(), 1 / X["pay"].std(ddof=0)], rtol=1e-5, atol=0).any()
