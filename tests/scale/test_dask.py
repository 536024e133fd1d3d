"""Dask frames and arrays give what a local run gives. These tests use Dask's own threads, not a cluster."""

import gc
import pickle
import subprocess
import sys
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from planted import known, planted
from scale.comparing import assert_same, follow, stream
from threadpoolctl import threadpool_info

from everselect import GBNRS, ContinualFeatureSelector, InputError
from everselect.geometry import compute

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


def cut_at(table, *bounds):
    edges = [0, *bounds, len(table)]
    parts = [dask.delayed(table.iloc[start:stop]) for start, stop in pairwise(edges)]
    return dd.from_delayed(parts, meta=table.iloc[:0])


def of_unknown_size(X):
    array = da.from_array(np.asarray(X), chunks=(1700, -1))
    return array[array[:, 0] < np.inf]


SPREADS = {
    "one partition": lambda X: dd.from_pandas(X, npartitions=1),
    "more partitions than one merge takes": lambda X: dd.from_pandas(X, npartitions=11),
    "empty and tiny partitions": lambda X: cut_at(X, 0, 1, 1, 3000, len(X)),
    "array chunked along columns": lambda X: da.from_array(X.to_numpy(), chunks=(2500, 2)),
    "unknown chunk sizes": of_unknown_size,
}


def refuse_to_compute(*_, **__):
    raise AssertionError("Something was computed.")


@cache
def followed_locally(named):
    X, y, batch = stream()
    return follow(X, y, batch) if named else follow(X.to_numpy(), y, batch.to_numpy())


@pytest.mark.parametrize("spread", SPREADS)
def test_the_partitioning_changes_nothing(spread):
    X, y, batch = stream()
    local = followed_locally(named="partition" in spread)
    assert len(local.history_[-1].new_classes) == 1
    assert_same(follow(SPREADS[spread](X), y, SPREADS[spread](batch)), local)


@pytest.mark.parametrize("method", ["adaptive", "gbnrs"])
def test_text_gaps_and_partial_labels_give_the_local_result(method):
    X, y, batch = (part.copy() for part in stream())
    for table in (X, batch):
        table["shift"] = np.where(table["n1"] > 0, "day", "night")
        table.loc[::50, "n2"] = np.nan
    told = pd.Series(np.where((batch["a"] > 8) & (batch["b"] < 2), "busy", None), dtype="string")
    local = ContinualFeatureSelector(method).fit(X, y).partial_fit(batch, told)
    lazy = ContinualFeatureSelector(method).fit(dd.from_pandas(X, npartitions=3), y)
    assert_same(lazy.partial_fit(dd.from_pandas(batch, npartitions=4), dd.from_pandas(told, npartitions=7)), local)


@pytest.mark.parametrize(
    "spread",
    [
        lambda y: cut_at(pd.Series(y, dtype="string"), 0, 77, 77),
        lambda y: dd.from_pandas(pd.DataFrame({"label": y}), npartitions=2),
        lambda y: da.from_array(y.astype(str), chunks=41),
        list,
    ],
)
def test_labels_pair_with_rows_by_position(spread):
    X, y = planted()
    for table in (cut_at(X, 100, 100, 130), X):
        np.testing.assert_array_equal(ContinualFeatureSelector().fit(table, spread(y)).labels_, y)


@pytest.mark.parametrize("spread", [list, lambda weights: da.from_array(weights, chunks=777)])
def test_weights_give_the_local_result(spread):
    X, y, batch = stream()
    first, later = (np.arange(len(table)) % 4 * (np.arange(len(table)) > 9) for table in (X, batch))
    local = ContinualFeatureSelector(sample_size=600).fit(X, y, first).partial_fit(batch, None, later)
    lazy = ContinualFeatureSelector(sample_size=600).fit(cut_at(X, 0, 5, 2000), y, spread(first))
    assert_same(lazy.partial_fit(cut_at(batch, 5, 5, 3000), None, spread(later)), local)
    assert lazy.score(cut_at(X, 100), y[::-1], spread(first)) == pytest.approx(local.score(X, y[::-1], first))


def test_columns_of_objects_are_judged_by_their_cells_in_any_partition():
    X, y = planted()
    X["day"] = [None] * 150 + [stamp.date() for stamp in pd.date_range("2024-01-01", periods=150)]
    with dask.config.set({"dataframe.convert-string": False}), pytest.warns(match="timestamps: 'day'"):
        lazy = ContinualFeatureSelector().fit(cut_at(X, 0, 100), y)
    assert "day" not in lazy.get_feature_names_out()


@pytest.mark.parametrize("spread", ["empty and tiny partitions", "unknown chunk sizes"])
def test_answers_per_row_are_lazy(spread):
    X, y, batch = stream()
    lazy, plain = SPREADS[spread](batch), batch if "partition" in spread else batch.to_numpy()
    selector = follow(X, y, lazy)
    with dask.config.set(scheduler=refuse_to_compute):
        answers = {name: getattr(selector, name)(lazy) for name in ("predict", "novelty_score", "transform")}
        results = [selector.labels_, selector.unknown_, selector.novelty_]
    assert all(isinstance(result, da.Array) and result.shape == (len(batch),) for result in results)
    assert type(answers["transform"]) is type(lazy)
    for name, answer in answers.items():
        assert answer.npartitions == lazy.npartitions
        np.testing.assert_array_equal(answer.compute(), getattr(selector, name)(plain))


def test_lazy_results_outlive_later_periods_and_follow_edits():
    X, y, batch = stream()
    lazy = dd.from_pandas(batch, npartitions=3)
    selector, local = follow(X, y, lazy), follow(X, y, batch)
    held = [selector.labels_, selector.unknown_, selector.novelty_, selector.predict(lazy)]
    expected = [local.labels_, local.unknown_, local.novelty_, local.predict(batch)]
    assert_same(
        selector.merge("idle", "busy").rename("new-1", "leak"), local.merge("idle", "busy").rename("new-1", "leak")
    )
    selector.partial_fit(planted(known(jam=80), seed=5)[0])
    for result, answer in zip(held, expected, strict=True):
        np.testing.assert_array_equal(result.compute(), answer)


def test_dask_tells_selectors_of_the_same_arguments_apart():
    def classes(part, selector):
        return pd.Series(selector.predict(part), part.index)

    X, y = planted()
    lazy, selectors = dd.from_pandas(X, npartitions=2), [ContinualFeatureSelector().fit(X, own) for own in (y, y + "!")]
    first, second = [lazy.map_partitions(classes, selector, meta=(None, object)) for selector in selectors]
    assert (first.compute() + "!").tolist() == second.compute().tolist()


def test_the_selector_holds_no_copy_of_the_rows():
    selector = ContinualFeatureSelector().fit(*planted())
    rows = da.random.default_rng(0).normal(size=(200_000, 5), chunks=(50_000, 5))
    assert len(pickle.dumps(selector.partial_fit(rows))) < rows.nbytes / 5


def test_a_task_keeps_to_its_one_thread():
    seen = set()

    class Watched(GBNRS):
        def identify(self, points, cover):
            blas = (pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
            seen.add((compute.n_threads(), min(blas)))
            return super().identify(points, cover)

    X, y = planted()
    selector = ContinualFeatureSelector(Watched(), n_jobs=4).fit(X, y)
    answer = selector.predict(dd.from_pandas(X, npartitions=2))
    seen.clear()
    with compute.threads(4):
        answer.compute(scheduler="synchronous")
    assert seen == {(1, 1)}


def spoiled(X):
    return X.assign(a=X["a"].where(X.index != 250, np.inf))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda X, y: [cut_at(spoiled(X), 100, 200)], "'a' holds an infinite"),
        (lambda X, y: [cut_at(X.drop(columns="b"), 100)], "lacks the column 'b'"),
        (lambda X, y: [cut_at(X.iloc[:0], 0)], "no rows"),
        (lambda X, y: [cut_at(X, 100), y[1:]], "299 labels for 300 rows"),
        (lambda X, y: [cut_at(X, 100), da.zeros(301, chunks=50)], "301 labels for 300 rows"),
        (lambda X, y: [cut_at(X, 100), da.zeros((300, 2))], "one label per row"),
        (lambda X, y: [cut_at(X, 100), dask.delayed(y)], "one value per row"),
        (lambda X, y: [cut_at(X, 100)["a"]], "but got a Series"),
        (lambda X, y: [dask.delayed(X)], "Expected a Dask frame"),
        (lambda X, y: [da.zeros(300)], "1 dimension"),
        (lambda X, y: [da.ones((300, 5))[:, da.ones(5) > 0]], "compute_chunk_sizes"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(arguments, cause):
    X, y = planted()
    selector = ContinualFeatureSelector().fit(X, y)
    before = pickle.dumps(selector)
    with pytest.raises(InputError, match=cause):
        selector.partial_fit(*arguments(X, y))
    assert pickle.dumps(selector) == before


def test_a_missing_column_is_refused_before_anything_is_computed():
    X, y = planted()
    selector = ContinualFeatureSelector().fit(X, y)
    for answer in (selector.predict, selector.transform):
        with pytest.raises(InputError, match="lacks the column 'a'"):
            answer(cut_at(X.drop(columns="a"), 100))


def test_a_table_that_changes_between_passes_is_refused():
    X, y = planted()
    lengths = iter(range(300, 0, -1))
    shrinking = dd.from_delayed([dask.delayed(lambda: X.iloc[: next(lengths)])()], meta=X.iloc[:0])
    with pytest.raises(InputError, match="changed between two passes"):
        ContinualFeatureSelector().fit(X, y).partial_fit(shrinking)


def test_a_local_run_does_not_import_dask():
    script = (
        "import sys, everselect\n"
        "everselect.ContinualFeatureSelector().fit([[0], [9]] * 9, [0, 1] * 9).transform([[0]])\n"
        "sys.exit('dask' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def merged():
    X, y = planted()
    left, right = X.assign(key=X.index), pd.DataFrame({"key": X.index, "y": y})[::-1].reset_index(drop=True)
    return dd.from_pandas(left, npartitions=6).merge(dd.from_pandas(right, npartitions=5)).drop(columns="key")


@pytest.mark.parametrize(("scheduler", "held"), [("threads", False), ("threads", True), ("client", False)])
def test_rows_keep_their_labels_after_a_merge(request, scheduler, held):
    if scheduler == "client":
        request.getfixturevalue("client")
    table = merged().persist() if held else merged()
    selector = ContinualFeatureSelector().fit(table.drop(columns="y"), table["y"])
    gc.collect()
    assert sorted(selector.labels_.compute()) == sorted(planted()[1])
    sample = selector.knowledge_.sample
    stored = dict(zip(sample.values[:, 0], selector.classes_[sample.labels], strict=True))
    assert stored == dict(zip(planted()[0]["a"], planted()[1], strict=True))


def test_labels_from_another_run_of_a_shuffle_are_not_trusted():
    table = merged()
    with pytest.raises(InputError, match="Persist the whole frame"):
        ContinualFeatureSelector().fit(table.drop(columns="y").persist(), table["y"])
    with pytest.raises(InputError, match="may not line up"):
        ContinualFeatureSelector().fit(table.drop(columns="y"), table["y"].compute())


def test_labels_follow_a_split_as_they_do_in_memory():
    X, y = planted({"idle": 400, "busy": 400, "leak": 400})
    y = np.where(y == "leak", "idle", y)
    lazy = dd.from_pandas(X.assign(y=y), npartitions=3)
    here = ContinualFeatureSelector(sample_size=200).fit(X, y).split("idle")
    there = ContinualFeatureSelector(sample_size=200).fit(lazy.drop(columns="y"), lazy["y"]).split("idle")
    assert there.labels_.compute().tolist() == here.labels_.tolist()
    assert np.sum(here.labels_ == "new-1") == 400
