import json
import shutil

import polars as pl
import pytest
from click.testing import CliRunner

from everselect.cli.paper import paper
from everselect.errors import InputError
from everselect.experiments import load_dataset

pytestmark = pytest.mark.usefixtures("publisher")

OWN = """
from pathlib import Path
import numpy as np

class Growing:
    def fit(self, X, y):
        with Path("fits").open("a") as log:
            log.write(".")
        if Path("interrupt").exists() and len(Path("fits").read_text()) == 3:
            raise KeyboardInterrupt
        self.support = np.arange(X.shape[1]) < 1
        return self

    def partial_fit(self, X):
        self.support[self.support.sum()] = True
        return self

    def get_support(self):
        return self.support

from sklearn.feature_selection import SelectKBest
grid = [SelectKBest(k=1), SelectKBest(k=2)]
broken = SelectKBest(k=-1)
adaptive = SelectKBest()
"""
SMALL = "--quick --sets iris --methods all --protocol paper --only table3"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)
    return lambda arguments: CliRunner().invoke(paper, ["-o", "out", *arguments.split()], catch_exceptions=False)


def test_every_table_and_figure_is_written_and_a_missing_set_is_skipped(run, tmp_path):
    X, y = load_dataset("iris")
    X.with_columns(pl.Series("class", y))[::2].write_csv(tmp_path / "derm.csv")
    result = run("--quick --data . --sets derm,sensorless --methods hnrs --protocol paper")
    assert "Skipping sensorless" in result.stderr
    scores = [f"table{n}.{kind}" for n in "3456" for kind in ("csv", "md", "tex")] + ["fig5.png", "folds.csv"]
    expected = {f"out/paper/{name}" for name in scores} | {f"out/fig{n}.png" for n in "267"} | {"out/fig7.csv"}
    assert set(result.stdout.split()) == expected

    assert len(run("--quick --data . --sets derm --only table3").stdout.split()) == 2 * 4  # Of both protocols.
    table = pl.read_csv("out/held-out/table3.csv")
    assert table.width == 4 + 2 * 16
    assert set(table["protocol"]) == {"held-out"}
    ours, theirs, features = table.filter(dataset="derm")["All features"]
    assert (ours > 85, theirs, features) == (True, 97.5, 4)
    timings = pl.read_csv("out/fig7.csv")
    assert timings.filter(method="CFS-HNRS", seed=1).select("classes", "rows").rows() == [(2, 50), (3, 75)]


def test_variants_share_a_folder_but_no_results_and_the_count_of_kept_cells_is_the_tables(run, tmp_path):
    X, y = load_dataset("wine")
    X.with_columns(pl.Series("class", y)).write_csv(tmp_path / "zoo.csv")  # A name that has published figures.
    features = {}
    for variant in ("", "released", "text"):
        result = run(f"{SMALL} --data . --sets zoo --methods all,gbnrs --json {variant and '--variant'} {variant}")
        said, table = json.loads(result.stdout), pl.read_csv("out/paper/table3.csv").filter(dataset="zoo")
        ours, theirs = table.select("^CFS.*\\)$").to_numpy()[:2] - table[:2, ["All features"]].to_numpy()
        (claim,) = said["claims"]
        assert [cell["ours"] for cell in claim["cells"]] == pytest.approx(ours)
        assert (claim["kept"], claim["kept_as_published"]) == (sum(ours >= 0), sum(theirs >= 0))
        page = (tmp_path / "out/paper/table3.md").read_text(encoding="utf-8")
        whole = table.select("^CFS.*\\)$").row(2).count(13)
        assert all(f"in {sum(ours >= 0)} of 4 cells, in {whole} of them" in text for text in (page, result.stderr))
        assert f"Variant {variant or 'text'}:" in page
        assert "out/paper/table3.md" in said["files"]
        features[variant] = pl.read_csv("out/paper/folds.csv")["features"].to_list()
    assert features[""] == features["text"] != features["released"]


def test_own_selectors_join_the_tables(run):
    run(f"{SMALL} --selector own.py:Growing --selector own.py:grid")
    folds = pl.read_csv("out/paper/folds.csv")
    assert folds["method"].n_unique() == 1 + 4 + 1
    assert set(folds.filter(method="Growing (30%, 10%)")["size"]) == {2}
    assert "petal width (cm)" in json.loads(folds.filter(method="grid")["features"][0])


def test_an_interrupted_run_resumes_and_an_edited_selector_runs_again(run, tmp_path):
    def fits():
        return len((tmp_path / "fits").read_text())

    command = f"{SMALL} --selector own.py:Growing"
    (tmp_path / "interrupt").touch()
    assert run(command).exit_code == 1
    assert run(command).exit_code == 0
    assert fits() == 4 + 1  # Only the interrupted one of the four schedules ran twice.
    resumed = (tmp_path / "out/paper/table3.csv").read_text()

    (tmp_path / "own.py").write_text(OWN + "# edited\n")
    run(command)
    assert fits() == 5 + 4
    shutil.rmtree("out")
    run(command)
    assert (tmp_path / "out/paper/table3.csv").read_text() == resumed


def test_figures_can_be_svg_and_those_without_a_method_are_skipped(run, tmp_path):
    result = run("--quick --sets iris --methods all --only fig2,fig7 --format svg")
    assert result.stdout.split() == ["out/fig2.svg"]
    assert "<svg" in (tmp_path / "out/fig2.svg").read_text()
    assert "Skipping fig7" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--methods nsi,lasso", "no 'lasso'. Choose from all"),
        ("--only table9", "no 'table9'"),
        ("--sets =1+1", "cannot name a data set"),
        ("--sets zoo", "None of the data sets"),
        ("--sets two --data .", "three classes"),
        ("--selector own.py", "Write FILE.py:NAME"),
        ("--selector own.py:absent", "must define absent"),
        ("--selector two.csv:x", "raised SyntaxError"),
        ("--selector own.py:adaptive", "already named"),
        ("--selector own.py:broken", "broken failed on iris"),
        ("-o own.py/out", "cannot be written"),
    ],
)
def test_mistakes_are_explained(run, arguments, message, tmp_path):
    (tmp_path / "two.csv").write_text("x,class\n" + "1,a\n2,b\n" * 20)
    with pytest.raises(InputError, match=message):
        run(f"{SMALL} {arguments}")
