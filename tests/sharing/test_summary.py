"""A summary, read as an auditor would read it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import animals, planted
from sklearn.datasets import load_breast_cancer

from everselect import Chunks, ContinualFeatureSelector, EverselectWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")


def shared(X, y, min_rows=10, **arguments):
    ContinualFeatureSelector(**arguments).fit(X, y).share("s.csv", min_rows)
    return pd.read_csv("s.csv")


def figures(table, kind, columns):
    return table[[f"{kind}({column})" for column in columns]].to_numpy()


@pytest.mark.parametrize("min_rows", [3, 10, 40])
def test_each_line_stands_for_enough_rows_in_the_tables_units_and_is_none_of_them(min_rows):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    table = shared(X, y, min_rows)
    centres = figures(table, "centre", X.columns)
    assert table["count"].min() >= min_rows
    assert table.groupby("class")["count"].sum().to_dict() == y.value_counts().to_dict()
    assert np.abs(np.average(centres, axis=0, weights=table["count"]) - X.mean()).div(X.std()).max() < 0.15
    assert np.isclose(centres[:, None], X.to_numpy(), rtol=1e-4).mean(axis=2).max() < 0.4
    assert ((centres > X.min().to_numpy()) & (centres < X.max().to_numpy())).mean() > 0.99


@pytest.mark.parametrize("n_columns", [1, 2])
def test_no_centre_is_a_row_by_chance(n_columns):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 400)
    X = pd.DataFrame(rng.integers(150, size=(800, n_columns)) + 200 * y[:, None], columns=["a", "b"][:n_columns])
    centres = figures(shared(X, y), "centre", X.columns)
    assert len(centres) > 10
    assert not (centres[:, None] == X.to_numpy()).all(axis=2).any()


@pytest.mark.parametrize("jitter", [0, 1e-10])
@pytest.mark.parametrize("n_others", [0, 8, 30])
def test_copies_of_a_row_count_once(n_others, jitter):
    X, y = planted({"idle": 100, "busy": 300})
    copies = np.flatnonzero(y == "busy")[n_others:]
    row = X.iloc[copies[0]].to_numpy()
    X.iloc[copies] = row + jitter * np.random.default_rng(0).normal(size=(len(copies), 5))
    table = shared(X, y)
    assert table["count"][table["class"] == "busy"].sum() == (31 if n_others == 30 else 0)
    assert np.abs(figures(table, "centre", X.columns) - row).max(axis=1).min() > 0.2


def test_a_class_whose_rows_each_differ_from_one_row_in_one_cell_does_not_show_it():
    X, y = planted({"idle": 100, "busy": 40}, noise=20)
    row = X[y == "busy"].iloc[0].to_numpy()
    X[y == "busy"] = row + np.eye(40, 22)
    assert set(shared(X, y)["class"]) == {"idle"}


@pytest.mark.parametrize("odd", [[7.25], [98765.0], [98765.0, 4321.0], [98765.0] * 4, [-1e200, 1e200]])
def test_a_few_values_in_a_constant_column_leave_no_trace(odd):
    X, y = planted()
    X["dose"] = 5.0
    X.loc[np.flatnonzero(y == "hot")[: len(odd)], "dose"] = odd
    table = shared(X, y, verbatim="dose")
    assert (set(table["centre(dose)"]), set(table["spread(dose)"])) == ({5}, {0})


def test_the_size_of_extreme_values_changes_nothing():
    X, y = planted()
    tables = []
    for size in (100, 700):
        X.loc[:2, "n0"] = size * np.array([1, 1.1, 1.2])
        tables.append(shared(X, y, verbatim="n0").drop(columns=["site", "state", "history"]))
    pd.testing.assert_frame_equal(*tables)
    assert tables[0]["spread(n0)"].max() < 2


def test_no_id_group_or_rare_category_is_named_or_left_over_from_the_shares():
    X, y = planted()
    X["key"], X["ward"] = [f"patient{i}" for i in range(300)], [f"ward{i % 5}" for i in range(300)]
    X["blood"] = np.where(y == "hot", "A", np.where(X["n0"] > 0, "B", "C"))
    X.loc[np.flatnonzero(y == "hot")[:9], "blood"] = "Bombay"
    X.loc[np.flatnonzero(y == "idle")[0], "blood"] = None
    table = shared(X, y, row_id="key", group="ward")
    assert not any(word in Path("s.csv").read_text() for word in ("patient", "ward", "Bombay", "gaps"))
    shares = table["shares(blood)"].map(json.loads)
    assert [sum(cell.values()) for cell in shares] == pytest.approx([1] * len(table))
    assert all(cell == {"A": 1} for cell in shares[table["class"] == "hot"])
    assert {text for cell in shares for text in cell} == {"A", "B", "C"}


def test_one_more_row_cannot_be_found_by_subtracting_two_summaries():
    X, y = planted({"idle": 100, "busy": 15})
    last = np.flatnonzero(y == "busy")[-1]
    sums = []
    for kept in (np.arange(115) != last, np.ones(115, bool)):
        (ball,) = shared(X[kept], y[kept]).query("`class` == 'busy'").to_dict("records")
        sums.append(np.array([ball["count"] * ball[f"centre({column})"] for column in X.columns]))
    assert np.abs(sums[1] - sums[0] - X.iloc[last]).mean() > 0.2


def test_a_small_class_is_left_out_with_a_warning():
    selector = ContinualFeatureSelector().fit(*planted({"idle": 50, "busy": 50, "hot": 9}))
    with pytest.warns(EverselectWarning, match="10 clearly different rows.*'hot'"):
        selector.share("s.csv")
    assert "hot" not in Path("s.csv").read_text()


@pytest.mark.parametrize("min_rows", [1, 2, 2.5, True, None, 1000])
def test_nothing_is_written_if_rows_would_show(site, min_rows):
    with pytest.raises(InputError, match="min_rows"):
        site("idle busy").share("s.csv", min_rows)
    with pytest.raises(InputError, match="would give a row away"):
        ContinualFeatureSelector().fit(*animals("Dog", "Bird")).share("s.csv")
    assert not list(Path().iterdir())


def test_chunks_give_the_same_file():
    X, y = planted()
    ContinualFeatureSelector().fit(X, y).share("whole.csv")
    chunks = Chunks(lambda: ((X[i : i + 70], y[i : i + 70]) for i in range(0, 300, 70)))
    ContinualFeatureSelector().fit(chunks).share("chunks.csv")
    assert Path("whole.csv").read_bytes() == Path("chunks.csv").read_bytes()


@pytest.mark.parametrize("write", ["share", "to_onnx"])
def test_nothing_is_written_that_loses_the_rare_categories_and_the_remedy_works(write):
    if write == "to_onnx":
        pytest.importorskip("onnxruntime")
    y, rng = np.arange(1200) % 3, np.random.default_rng(0)
    X = pd.DataFrame({"part": [f"p{i % 150}" for i in range(1200)], "z": rng.normal(size=1200)})
    selector = ContinualFeatureSelector(keep="part").fit(X, y)
    with pytest.raises(InputError, match=r"lose \d+ points.*categories of 'part'.*Lower `min_rows`"):
        getattr(selector, write)("out.csv")
    assert not Path("out.csv").exists()
    getattr(selector, write)("out.csv", min_rows=5)
