"""Tables so wide that most of their columns rest. The limits are lowered, so that 400 columns are very many."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scale.comparing import assert_same
from scipy.sparse import csr_array

from everselect import Chunks, ContinualFeatureSelector, InputError, load
from everselect.cli import main
from everselect.io.batches.frames import as_frame
from everselect.knowledge.resting import cells_at
from everselect.learning import waking

WIDTH = 400
NAMES = [f"g{j}" for j in range(WIDTH)]
MARKERS = {"a": range(300, 308), "b": range(200, 208), "c": range(100, 108), "new": range(10, 18)}


@pytest.fixture(autouse=True)
def _narrow_limits(monkeypatch):
    for name, value in {"MOST_WITHOUT_REST": 100, "_FIRST_AWAKE": 50, "_FIRST_MARKERS": 30}.items():
        monkeypatch.setattr(waking, name, value)


def counts(kinds="abc", seed=0):
    """Sparse counts, in which the last forty columns vary most and say nothing."""
    y = np.repeat(list(kinds), 70)
    rates = np.tile(np.r_[np.full(WIDTH - 40, 0.03), np.full(40, 30)], (len(y), 1))
    for kind in kinds:
        rates[np.ix_(y == kind, MARKERS[kind])] = 9
    return pd.DataFrame(np.random.default_rng(seed).poisson(rates).astype(float), columns=NAMES), y


HISTORY, BATCH = counts(), counts(["a", "b", "c", "new"], seed=1)[0]


@pytest.mark.parametrize("holder", [pd.DataFrame, csr_array])
def test_a_class_that_shows_only_in_resting_columns_is_found_and_gets_one(holder):
    selector = ContinualFeatureSelector().fit(holder(HISTORY[0]), HISTORY[1])
    assert len(selector.knowledge_.schema.columns) == 50
    assert set(MARKERS["new"]) <= set(selector.knowledge_.schema.resting.values())
    selector.partial_fit(holder(BATCH))
    assert np.mean(selector.labels_[-70:] == "new-1") > 0.9
    chosen = selector.get_support(indices=True)
    assert sorted(selector.ranking_) == list(range(1, WIDTH + 1))
    assert set(np.argsort(selector.ranking_)[: len(chosen)]) == set(chosen)
    assert set(chosen) & set(MARKERS["new"])
    selected = selector.transform(holder(BATCH))
    np.testing.assert_array_equal(csr_array(selected).toarray(), BATCH.to_numpy()[:, chosen])
    assert np.mean(selector.predict(selected)[-70:] == "new-1") > 0.9


def test_a_column_wakes_with_its_history_also_after_saving_and_undoing(tmp_path):
    first = ContinualFeatureSelector().fit(*HISTORY)
    first.save(tmp_path / "kb")
    load(tmp_path / "kb").partial_fit(BATCH).save(tmp_path / "kb")
    selector = load(tmp_path / "kb")
    schema, sample = selector.knowledge_.schema, selector.knowledge_.sample
    old = sample.take(sample.periods == 0)
    np.testing.assert_array_equal(old.values, HISTORY[0][schema.names].to_numpy()[old.positions])
    assert selector.undo().knowledge_.schema == first.knowledge_.schema
    assert selector.knowledge_.sample.resting.tolist() == first.knowledge_.sample.resting.tolist()


def test_chance_wakes_next_to_nothing_and_a_repeat_is_known():
    selector = ContinualFeatureSelector().fit(*HISTORY).partial_fit(quiet := counts(seed=2)[0])
    assert len(selector.knowledge_.schema.columns) <= 52
    with pytest.warns(match="period 1"):
        assert len(selector.partial_fit(BATCH).partial_fit(quiet).history_) == 3


def test_random_labels_do_not_choose_the_columns():
    X, y = HISTORY
    shuffled = np.random.default_rng(5).permutation(y)
    awake = ContinualFeatureSelector().fit(X, shuffled).knowledge_.schema.names
    assert len(set(awake) - set(X.var().nlargest(50).index)) <= 1


def test_chunks_and_dask_give_the_same_result():
    dd = pytest.importorskip("dask.dataframe")
    whole = ContinualFeatureSelector().fit(*HISTORY).partial_fit(BATCH)
    parted = ContinualFeatureSelector().fit(dd.from_pandas(HISTORY[0], npartitions=3), HISTORY[1])
    assert_same(parted.partial_fit(Chunks(lambda: [BATCH[:9], BATCH[9:]])), whole)


def test_a_resting_column_can_be_named():
    selector = ContinualFeatureSelector(keep=["g1"], costs={"g2": 5}).fit(*HISTORY)
    selector.set(keep=["g1", 3]).rename_column("g4", "four").take_verbatim("g5").retire("g6")
    assert {1, 3} <= set(selector.get_support(indices=True))
    assert selector.feature_names_in_[3:6].tolist() == ["g3", "four", "g5"]
    assert HISTORY[0]["g6"].any()
    assert not cells_at(selector.knowledge_.sample.resting, WIDTH, [6]).any()
    with pytest.raises(InputError, match="'g8' already"):
        selector.rename_column("g7", "g8")


def test_the_limit_is_70000_columns():
    assert as_frame(csr_array((2, 70_000))).n_columns == 70_000
    with pytest.raises(InputError, match="the limit is 70,000"):
        ContinualFeatureSelector().fit(csr_array((2, 70_001)), [0, 1])


def test_two_sites_have_other_columns_awake(tmp_path):
    ContinualFeatureSelector().fit(*counts(["a", "new"], seed=3)).share(tmp_path / "site.parquet")
    selector = ContinualFeatureSelector().fit(*HISTORY).absorb(tmp_path / "site.parquet")
    assert np.mean(selector.predict(BATCH)[-70:] == "new") > 0.9


def test_the_command_gives_the_same_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    HISTORY[0].assign(kind=HISTORY[1]).to_csv("history.csv", index=False)
    BATCH.to_csv("batch.csv", index=False)
    for line in ("init kb history.csv --label kind", "update kb batch.csv", "transform kb batch.csv -o out.csv"):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert (result.exit_code, "Ignored" in result.output) == (0, False)
    expected = ContinualFeatureSelector().fit(*HISTORY).partial_fit(BATCH).transform(BATCH)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected)
