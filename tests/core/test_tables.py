"""Tables as users hold them."""

import warnings
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import known, planted

from everselect import Chunks, ContinualFeatureSelector, EverselectWarning, InputError
from everselect.io.batches.frames import factorize
from everselect.knowledge.limits import MAX_CATEGORIES, MAX_CLASSES, MAX_COLUMNS


def mixed(n=60):
    """Return columns as lists, and labels that `valve` and `load` decide together."""
    rng = np.random.default_rng(0)
    is_open, heavy = rng.random((2, n)) < 0.5
    columns = {
        "load": (10 * heavy + rng.integers(3, size=n)).tolist(),
        "valve": np.where(is_open, "open", "shut").tolist(),
        "lamp": [None if i % 7 == 0 else bool(on) for i, on in enumerate(rng.integers(2, size=n))],
        "level": [None if i % 5 == 0 else level for i, level in enumerate(rng.integers(8, size=n) / 4)],
        "void": [None] * n,
    }
    return columns, 2 * is_open + heavy


def polars_typed(columns):
    kinds = {"load": pl.UInt8, "valve": pl.Enum(["shut", "open"]), "level": pl.Decimal(6, 2), "void": pl.String}
    return pl.DataFrame(columns).cast(kinds)


HOLDERS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda columns: pd.DataFrame(columns).astype({"valve": "category", "lamp": "category"}),
    "polars": pl.DataFrame,
    "polars typed": polars_typed,
    "objects": lambda columns: np.array(list(columns.values()), object).T,
    "lists": lambda columns: list(map(list, zip(*columns.values(), strict=True))),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_kind_of_table_gives_the_same_answers(holder):
    columns, y = mixed()
    X, plain = HOLDERS[holder](columns), pd.DataFrame(columns)
    selector, expected = ContinualFeatureSelector().fit(X, y), ContinualFeatureSelector().fit(plain, y)
    assert selector.get_support().tolist() == [True, True, False, False, False]
    for table in (X, plain):
        np.testing.assert_array_equal(selector.novelty_score(table), expected.novelty_score(plain))
    selected = selector.transform(X)
    assert type(selected) is (np.ndarray if holder == "lists" else type(X))
    assert np.asarray(selected).tolist() == plain[["load", "valve"]].to_numpy().tolist()
    if hasattr(X, "dtypes"):
        assert list(selected.dtypes) == list(X.dtypes)[:2]


def test_every_method_reads_a_mixed_table(method):
    columns, y = mixed(200)
    selector = ContinualFeatureSelector(method).fit(pd.DataFrame(columns), y)
    assert selector.get_support()[[0, 1, 4]].tolist() == [True, True, False]
    assert (selector.partial_fit(pl.DataFrame(columns), force=True).labels_ == y).mean() > 0.8


@pytest.mark.parametrize("dtype", [str, bytes, np.dtypes.StringDType()])
def test_numbers_in_an_array_of_text_are_numbers(dtype):
    X = np.array([["1.5", "a"], ["2.5", "a"], ["8.5", "b"], ["9.5", "b"]] * 5, dtype)
    selector = ContinualFeatureSelector().fit(X, [0, 0, 1, 1] * 5)
    assert [column.kind for column in selector.knowledge_.schema.columns] == ["number", "category"]
    assert selector.predict([[1.5, "a"], [9.5, "b"]]).tolist() == [0, 1]


def test_masked_cells_are_gaps(fitted):
    X = planted(known(3), seed=1)[0].to_numpy()
    mask = np.eye(*X.shape, dtype=bool)
    scores = fitted.novelty_score(np.ma.array(X + 99 * mask, mask=mask))
    np.testing.assert_array_equal(scores, fitted.novelty_score(np.where(mask, np.nan, X)))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("cell", [lambda value: timedelta(seconds=value), lambda value: Decimal(f"{value:.3f}")])
def test_durations_and_decimals_are_numbers(library, cell):
    X, y = planted()
    table = library.DataFrame({"a": [*map(cell, X.a[:-1]), None], "b": X.b.tolist()})
    selector = ContinualFeatureSelector().fit(table, y)
    assert selector.get_support().all()
    assert selector.predict([[10, 0]]).tolist() == ["busy"]


def test_a_duration_keeps_its_length_however_short_or_long():
    cells = [pd.Timedelta(1500, "ns"), np.timedelta64(2500, "ns"), timedelta(days=200_000_000)]
    assert factorize(cells)[1] == [1.5e-6, 2.5e-6, 200_000_000 * 86_400]


@pytest.mark.parametrize("spelling", [(1, 0), (1.0, 0.0), ("True", "False"), ("TRUE", "FALSE")])
def test_booleans_are_recognised_after_a_change_of_type(spelling):
    selector = ContinualFeatureSelector().fit(pd.DataFrame({"on": [True, False] * 10}), ["yes", "no"] * 10)
    assert selector.predict(pd.DataFrame({"on": spelling})).tolist() == ["yes", "no"]


def test_columns_are_matched_by_name_and_transform_needs_only_the_selected(fitted):
    X = planted(known(), seed=1)[0].set_axis(range(500, 380, -1))
    np.testing.assert_array_equal(fitted.novelty_score(X[X.columns[::-1]]), fitted.novelty_score(X))
    pd.testing.assert_frame_equal(fitted.transform(X[["b", "a"]]), X[["a", "b"]])
    with pytest.raises(InputError, match="lacks the column 'a'"):
        fitted.transform(X[["b"]])


def test_an_extra_column_is_ignored_with_a_warning(fitted):
    with pytest.warns(EverselectWarning, match="Ignored.*'note'"):
        fitted.partial_fit(planted(known(), seed=1)[0].assign(note=np.inf))
    assert fitted.history_[1].new_classes == []


def test_a_number_that_names_a_column_is_not_a_position():
    X, y = planted()
    selector = ContinualFeatureSelector(keep=[3]).fit(X.set_axis(range(1, 6), axis=1), y)
    assert selector.get_feature_names_out().tolist() == ["1", "2", "3"]


@pytest.mark.parametrize(("before", "after"), [("x", "y"), (5.0, 5.001), (None, "y"), (True, False)])
def test_a_column_that_starts_to_vary_is_evidence(method, before, after):
    X, y = planted(noise=0, centers={name: {"a": 10 * i} for i, name in enumerate(known())})
    selector = ContinualFeatureSelector(method).fit(X.assign(quiet=before), y)
    changed = (y == "idle") & (X.index % 2 == 0)
    selector.partial_fit(X.assign(quiet=[after if flag else before for flag in changed]))
    assert set(selector.labels_[changed]) == {"new-1"}
    assert selector.history_[1].added_features == ["quiet"]


def test_an_empty_column_takes_its_type_from_its_first_values():
    X, y = planted()
    selector = ContinualFeatureSelector().fit(X.assign(late=None), y).partial_fit(X[:2].assign(late=[3.0, 5.0]))
    with pytest.raises(InputError, match="'late' holds numbers"):
        selector.partial_fit(X[:1].assign(late="high"))


def test_a_value_of_any_size_is_merely_unknown(method):
    selector = ContinualFeatureSelector(method, verbatim="a").fit(*planted())
    X = planted(known(), seed=1)[0]
    X.loc[:2, "a"] = [1e308, -1e308, 999999]
    assert selector.partial_fit(X).unknown_[:3].all()
    assert np.isfinite(selector.novelty_).all()


def test_the_callers_arrays_are_neither_changed_nor_kept(method, content):
    X, y = planted()
    X, y = X.to_numpy().copy(order="C"), np.unique(y, return_inverse=True)[1]
    X[::9, 3] = np.nan
    batch, copy = X[:50].copy(), X.copy()
    selector = ContinualFeatureSelector(method).fit(X, y).partial_fit(batch, y[:50])
    np.testing.assert_array_equal(np.vstack([X, batch]), np.vstack([copy, copy[:50]]))
    before = content(selector)
    assert not np.shares_memory(selector.transform(X), X)
    X[:], y[:], batch[:], selector.classes_[:] = 0, 0, 0, 0
    selector.history_[0].new_classes.clear()
    assert content(selector) == before


def test_one_row_of_one_class_is_a_start(method):
    with pytest.warns(EverselectWarning, match="only 1 class"):
        selector = ContinualFeatureSelector(method).fit([[1.0, "a"]], ["first"])
    assert selector.transform([[1.0, "a"]]).shape == (1, 0)
    assert selector.partial_fit([[1.0, "a"]], force=True).labels_.tolist() == ["first"]
    assert selector.partial_fit([[1.0, "b"]] * 3, ["second"] * 3).get_support().tolist() == [False, True]


def test_a_table_without_any_value_selects_nothing(method):
    with pytest.warns(EverselectWarning, match="No column was selected"):
        selector = ContinualFeatureSelector(method).fit(np.full((40, 2), np.nan), [0, 1] * 20)
    assert not selector.partial_fit(np.full((40, 2), np.nan)).get_support().any()


IDS = {
    "row number": lambda rows: rows,
    "rising with holes": lambda rows: rows**2 + 1_700_000_000,
    "text": lambda rows: [f"id-{row}" for row in rows],
    "timestamp": lambda rows: pd.to_datetime(rows, unit="h", utc=True),
    "date": lambda rows: [date(2020, 1, 1) + timedelta(days=int(row) // 9) for row in rows],
}


@pytest.mark.parametrize("kind", IDS)
@pytest.mark.parametrize("holder", [pd.DataFrame, pl.from_pandas])
def test_ids_and_times_are_left_out_unless_kept(kind, holder):
    X, y = planted()
    order = np.argsort(y, kind="stable")  # Sorted by class, an id would be the best column of all.
    X, y = holder(X.iloc[order].assign(key=IDS[kind](np.arange(300)))), y[order]
    with pytest.warns(EverselectWarning, match="Left out.*'key'"):
        selector = ContinualFeatureSelector().fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["a", "b"]
    batch = planted(known(), seed=1)[0]
    for table in (batch, batch.assign(key=IDS[kind](np.arange(300, 420)))):
        assert selector.partial_fit(table, force=True).history_[-1].new_classes == []
    assert "key" in ContinualFeatureSelector(keep="key").fit(X, y).transform(X).columns
    assert "key" not in ContinualFeatureSelector(ignore="key").fit(X, y).transform(X).columns


@pytest.mark.parametrize("kind", IDS)
def test_a_kept_id_makes_no_classes_as_it_runs_on(kind):
    X, y = planted()
    selector = ContinualFeatureSelector(keep="key").fit(X.assign(key=IDS[kind](np.arange(300))), y)
    for period in (1, 2, 3):
        batch = planted(known(100), seed=period)[0].assign(key=IDS[kind](np.arange(300) + 300 * period))
        with warnings.catch_warnings(action="ignore"):
            assert selector.partial_fit(batch).history_[-1].new_classes == []


def test_large_or_sorted_measurements_are_no_ids():
    X, y = planted()
    X = X.assign(a=(X.a * 1000).round() + 1_700_000_000, n0=np.sort(X.n0), n1=np.arange(300) // 20)
    assert ContinualFeatureSelector().fit(X, y).get_feature_names_out().tolist() == ["a", "b"]


def test_categorical_makes_codes_unordered_and_ranges_set_the_scale():
    X = pd.DataFrame({"code": [1, 3, 900, 902] * 10, "level": [4.0, 5.0] * 20})
    selector = ContinualFeatureSelector("gbnrs", categorical="code", ranges={"level": (0, 100)}).fit(
        X, [0, 0, 1, 1] * 10
    )
    assert selector.predict(pd.DataFrame({"code": [1.0, 2.0], "level": 4.0})).tolist() == [0, -1]
    assert (selector.knowledge_.schema.columns[1].low, selector.knowledge_.schema.columns[1].span) == (0, 100)


def test_a_column_must_not_change_its_type_between_chunks():
    parts = [(pd.DataFrame({"a": cells}, dtype=object), [0, 1]) for cells in ([1.5, 2.5], ["x", "y"])]
    with pytest.raises(InputError, match="'a' holds numbers"):
        ContinualFeatureSelector().fit(Chunks(lambda: parts))


def test_limits_are_refused_by_name():
    with pytest.raises(InputError, match=f"limit is {MAX_COLUMNS:,}"):
        ContinualFeatureSelector().fit(np.zeros((2, MAX_COLUMNS + 1)), [0, 1])
    with pytest.raises(InputError, match=f"more than {MAX_CLASSES:,} classes"):
        ContinualFeatureSelector().fit(np.zeros((MAX_CLASSES + 1, 1)), range(MAX_CLASSES + 1))
    X = pd.DataFrame({"word": [f"w{i // 2}" for i in range(2 * MAX_CATEGORIES + 2)], "a": 0.0})
    with pytest.raises(InputError, match=f"'word' has more than {MAX_CATEGORIES:,} categories"):
        ContinualFeatureSelector().fit(X, X.index % 2)
    with pytest.raises(InputError, match=f"'word' has more than {MAX_CATEGORIES:,} categories"):
        ContinualFeatureSelector().fit(X[:8], [0, 0, 1, 1] * 2).partial_fit(X)


@pytest.mark.parametrize("layout", ["2024-01-{:02}", "{}/1/2024", "2024-01-{:02}T08:00"])
def test_dates_as_text_are_left_out_unless_they_are_meant_as_categories(layout):
    columns, y = mixed()
    X = pd.DataFrame(columns).assign(day=[layout.format(1 + i // 10) for i in range(len(y))])
    with pytest.warns(EverselectWarning, match="ids or timestamps: 'day'"):
        selector = ContinualFeatureSelector().fit(X, y)
    later = X.assign(day=layout.format(31))
    assert selector.predict(later).tolist() == selector.predict(X).tolist()
    as_categories = ContinualFeatureSelector(categorical="day").fit(X, y)
    assert as_categories.novelty_score(later).mean() > as_categories.novelty_score(X).mean()
    for argument in ("ignore", "categorical", "keep"):
        assert ContinualFeatureSelector(**{argument: "day"}).fit(X, y).history_[0].warnings == []
