"""AnnData in Python, and .h5ad files for the command."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from planted import planted
from scale.comparing import assert_same, assert_same_knowledge
from scipy.sparse import csc_matrix, csr_matrix

from everselect import ContinualFeatureSelector, load
from everselect.cli import main

anndata = pytest.importorskip("anndata")
pytestmark = pytest.mark.filterwarnings("ignore:::anndata")

X, y = planted()
KEYED = X.assign(plate=np.arange(len(y)) % 4, obs_names=[f"cell{i}" for i in range(len(y))])


def annotated(holder=csr_matrix, rows=X):
    obs = pd.DataFrame(
        {"kind": pd.Categorical(y), "plate": KEYED["plate"].to_numpy(), "a": 0}, list(KEYED["obs_names"])
    )
    return anndata.AnnData(holder(rows.to_numpy()), obs, pd.DataFrame(index=X.columns))


def write(cells, name):
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(name)


def run(line):
    return json.loads(CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False).stdout)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("everselect.io.batches.sources._CHUNK_CELLS", 500)


@pytest.mark.parametrize("holder", [np.array, csc_matrix])
def test_it_is_a_table_whose_annotations_give_the_group_and_the_id(holder):
    cells, keys = annotated(holder), {"group": "plate", "row_id": "obs_names"}
    selector = ContinualFeatureSelector(**keys).fit(cells, cells.obs["kind"])
    assert_same(selector, ContinualFeatureSelector(**keys).fit(KEYED, y))
    selected = selector.transform(cells)
    assert (list(selected.var_names), selected.is_view) == (["a", "b"], False)
    assert selected.obs.equals(cells.obs)
    np.testing.assert_array_equal(selector.predict(selected), selector.predict(X[["a", "b"]]))


@pytest.mark.parametrize("holder", [np.array, csr_matrix, csc_matrix])
def test_the_command_reads_and_writes_its_files(holder):
    batch = planted(seed=1)[0]
    write(annotated(holder), "history.h5ad")
    write(annotated(holder, batch), "week.h5ad")
    assert not run("init kb history.h5ad --label kind --group plate")["warnings"]
    assert not run("update kb week.h5ad --id obs_names -o classes.csv")["warnings"]
    expected = ContinualFeatureSelector(group="plate").fit(KEYED.drop(columns="obs_names"), y)
    assert_same_knowledge(load("kb"), expected.partial_fit(batch.assign(plate=KEYED["plate"])))
    run("predict kb history.h5ad --id obs_names --id kind -o classes.csv")
    classes = pd.read_csv("classes.csv")
    assert classes["obs_names"].tolist() == KEYED["obs_names"].tolist()
    assert np.mean(classes["class"] == classes["kind"]) > 0.97
    assert run("transform kb week.h5ad -o panel.h5ad")["n_rows"] == len(y)
    panel = anndata.read_h5ad("panel.h5ad")
    np.testing.assert_array_equal(panel.to_df(), batch[["a", "b"]])
    assert panel.obs["kind"].tolist() == list(y)


def test_what_cannot_be_read_or_written_is_refused_with_its_cause(tmp_path, monkeypatch):
    write(cells := annotated(), "cells.h5ad")
    write(anndata.AnnData(obs=cells.obs, var=cells.var), "bare.h5ad")
    (tmp_path / "cut.h5ad").write_bytes((tmp_path / "cells.h5ad").read_bytes()[:3000])
    assert "no matrix X" in run("init kb bare.h5ad --label kind")["error"]
    assert "is damaged" in run("init kb cut.h5ad --label kind")["error"]
    run("init kb cells.h5ad --label kind")
    assert "Only `transform`" in run("predict kb cells.h5ad -o out.h5ad")["error"]
    monkeypatch.setitem(sys.modules, "anndata", None)
    assert "pip install anndata" in run("update kb cells.h5ad")["error"]


def test_a_first_table_takes_its_weights_from_the_annotations():
    cells = annotated(np.array)
    cells.obs["trust"] = (np.arange(cells.n_obs) >= 10).astype(float)
    write(cells, "history.h5ad")
    made = run("init kb history.h5ad --label kind --weight trust")
    assert made["periods"][0]["n_rows"] == cells.n_obs - 10
    assert "trust" not in load("kb").feature_names_in_
