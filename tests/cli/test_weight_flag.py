"""`--weight`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from planted import planted

from everselect import load
from everselect.cli import main


def run(line):
    return json.loads(CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False).stdout)


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["history", "week"]):
        X, y = planted(seed=seed)
        X.assign(state=y, Share=np.arange(len(y)) % 3 / 2).to_csv(f"{name}.csv", index=False, sep=";", decimal=",")


def test_the_column_weighs_rows_and_is_no_feature():
    run("init a.kb history.csv --label state --weight share")
    run("update a.kb week.csv --label state --weight share")
    selector = load("a.kb")
    sample = selector.knowledge_.sample
    assert not selector.standing_findings_
    assert "Share" not in selector.feature_names_in_
    assert set(sample.periods) == {0, 1}
    np.testing.assert_array_equal(sample.weights, sample.positions % 3 / 2)
    assert run("score a.kb week.csv --label state --weight share")["n_rows"] == 200


@pytest.mark.parametrize(
    ("column", "cause"), [("state", "is the label column"), ("n1", "A weight is -"), ("mass", "no column 'mass'")]
)
def test_a_column_that_holds_no_weights_is_refused(column, cause):
    assert cause in run(f"init a.kb history.csv --label state --weight {column}")["error"]
