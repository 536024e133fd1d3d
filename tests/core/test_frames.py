"""Less usual tables in memory, and what scikit-learn expects around them."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from planted import known, planted
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

from everselect import ContinualFeatureSelector, EverselectWarning, InputError, load
from everselect.io.batches import sources, summary
from everselect.knowledge import classes
from everselect.knowledge.schema import code


def test_arrow_backed_decimals_are_numbers():
    X, y = planted()
    decimals = pa.table({name: [Decimal(f"{value:.3f}") for value in X[name]] for name in X})
    expected = ContinualFeatureSelector().fit(X.map(lambda value: float(f"{value:.3f}")), y).knowledge_
    for table in (decimals, decimals.to_pandas(types_mapper=pd.ArrowDtype), pl.DataFrame(decimals)):
        found = ContinualFeatureSelector().fit(table, y).knowledge_
        assert (found.schema, found.selected) == (expected.schema, expected.selected)


@pytest.mark.parametrize("labels", [[2, 0, 1], [7, 3, 5]])
def test_integer_labels_keep_their_order(labels):
    X, y = planted()
    X = X[["a", "n0", "b"]].set_axis(labels, axis=1)
    assert ContinualFeatureSelector().fit(X, y).get_support().tolist() == [True, False, True]
    columns = ColumnTransformer([("kept", ContinualFeatureSelector(), [0, 1, 2])]).set_output(transform="pandas")
    np.testing.assert_array_equal(columns.fit_transform(X, y), X.iloc[:, [0, 2]])
    assert columns.get_feature_names_out().tolist() == ["kept__x0", "kept__x2"]


def test_a_table_that_lost_its_names_draws_a_warning(fitted):
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        fitted.predict(planted()[0].to_numpy())


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
def test_a_sparse_matrix_is_made_dense_a_block_at_a_time(form, monkeypatch):
    (X, y), batch = planted(), planted(known(leak=50), seed=1)[0]
    X, batch = (np.where(abs(table) > 1, table, 0) for table in (X, batch))
    expected = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    X, batch = form(X), form(batch)
    heights, read = [], summary.read_values
    monkeypatch.setattr(summary, "read_values", lambda kb, frame: heights.append(frame.n_rows) or read(kb, frame))
    monkeypatch.setattr(sources, "_CHUNK_CELLS", 40 * X.shape[1])
    selector = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    assert max(heights) == 40
    np.testing.assert_array_equal(selector.labels_, expected.labels_)
    np.testing.assert_array_equal(selector.transform(X).toarray(), expected.transform(X.toarray()))


@pytest.mark.parametrize("text", [pl.String, pl.Categorical, pl.Enum(["x", "y"]), pl.Binary])
def test_an_arrow_table_made_from_polars_is_read_as_the_frame_is(text):
    X, y = planted()
    frame = pl.from_pandas(X[["a", "n0"]]).with_columns(
        shift=pl.Series(np.where(y == "hot", "x", "y")).cast(text), label=pl.Series(list(y))
    )
    table, rows = pa.table(frame), pa.table(frame.drop("label"))
    selector = ContinualFeatureSelector().fit(rows, table["label"]).partial_fit(rows[:100])
    assert selector.transform(rows).column_names == ["a", "shift"]
    assert selector.predict(rows).tolist() == selector.predict(frame.drop("label")).tolist()
    assert selector.score(rows, table["label"]) > 0.95


def test_one_stored_row_in_each_class():
    warnings.simplefilter("ignore", EverselectWarning)
    for seed in range(30, 40):
        rng = np.random.default_rng(seed)
        centers = rng.choice([0, 0, 8, -8], size=(6, 5))
        first, later = (
            pd.DataFrame(centers[y] + rng.normal(size=(len(y), 5)))
            .add_prefix("x")
            .assign(t=rng.choice([*"mno"], len(y)))
            for y in (np.arange(12) % 6, np.zeros(40, int))
        )
        selector = ContinualFeatureSelector().fit(first, [f"k{i}" for i in range(12)])
        assert selector.partial_fit(later).history_[-1].n_rows == 40


@pytest.mark.parametrize("convert", [pa.table, pl.from_pandas])
def test_pandas_output_from_another_librarys_table(convert):
    X, y = planted()
    selected = ContinualFeatureSelector().set_output(transform="pandas").fit_transform(convert(X), y)
    pd.testing.assert_frame_equal(selected, X[["a", "b"]], check_column_type=False)


def test_a_pipeline_scores_with_metadata_routing():
    with config_context(enable_metadata_routing=True):
        assert make_pipeline(ContinualFeatureSelector()).fit(*planted()).score(*planted()) > 0.95


def test_pandas_own_types():
    X, y = planted()
    odd = X.astype({"a": pd.SparseDtype(float, 0)}).assign(month=pd.Period("2024-01"), band=pd.cut(X.n0, 2))
    odd["grade"] = pd.Categorical([1, "a"] * 150)
    selector = ContinualFeatureSelector(keep="month").fit(odd, y)
    assert [column.kind for column in selector.knowledge_.schema.columns] == [
        *["number"] * 5,
        "time",
        "category",
        "category",
    ]
    assert selector.get_feature_names_out().tolist() == ["a", "b", "month"]


def test_a_column_of_records_is_named():
    X, y = planted()
    table = pl.from_pandas(X).with_columns(place=pl.struct("n0", "n1"))
    with pytest.raises(InputError, match="'place' holds records"):
        ContinualFeatureSelector().fit(table, y)
    assert ContinualFeatureSelector(ignore="place").fit(table, y).get_feature_names_out().tolist() == ["a", "b"]


def test_the_list_of_classes_may_be_passed_as_to_a_classifier():
    X, y = planted()
    selector = ContinualFeatureSelector().partial_fit(X, y, classes=[*set(y), "later"])
    assert set(selector.partial_fit(X, classes=None, force=True).classes_) == set(y)


@pytest.mark.parametrize("cells", [[np.nan, 2.5], [None, "open"]])
def test_the_inverse_keeps_missing_values_and_text(fitted, cells):
    np.testing.assert_equal(fitted.inverse_transform(np.array([cells])).tolist(), [[*cells, 0, 0, 0]])


def test_too_many_discovered_classes_are_not_blamed_on_the_labels(fitted, monkeypatch):
    monkeypatch.setattr(classes, "MAX_CLASSES", len(fitted.classes_))
    with pytest.raises(InputError, match=r"classes discovered in this batch.*`min_class_size`"):
        fitted.partial_fit(planted(known(leak=50), seed=1)[0])


def test_many_text_columns_take_three_axes_each_unless_they_tell_the_classes_apart(tmp_path):
    rng = np.random.default_rng(0)
    y, levels = rng.integers(2, size=600), rng.integers(20, size=(600, 30))
    levels[:, 7] = 2 * rng.integers(10, size=600) + (y ^ (rng.random(600) < 0.1))
    X = pd.DataFrame(np.char.add("v", levels.astype(str)))
    ContinualFeatureSelector().fit(X, y).save(tmp_path / "kb")
    selector = load(tmp_path / "kb")
    schema = selector.knowledge_.schema
    assert np.bincount(schema.source).tolist() == [*[3] * 7, 21, *[3] * 22]
    assert selector.get_support()[7]
    cells = np.array([*map(code, [*schema.columns[0].categories, "unseen"]), np.nan])
    assert pdist(schema.encode_in(np.tile(cells[:, None], 30), [0])).min() > 0.2
    assert np.bincount(ContinualFeatureSelector().fit(X.iloc[:, :10], y).knowledge_.schema.source).tolist() == [21] * 10
