import numpy as np
import pytest

from everselect.experiments import PAPER_DATASETS
from everselect.paper.reproduction.study import Cell, Selection
from everselect.paper.reproduction.tables import published_score, write_table


def cell(scores, sizes, published):
    return Cell([Selection(None, [*range(size)], None) for size in sizes], scores, []), published


@pytest.fixture
def written(tmp_path):
    lines = {
        "my_set": {"All": cell([80, 90], [4, 4], 70), "a_b (30%, 10%)": cell([85, 85], [1, 2], 75)},
        "other": {"All": cell([50, 50], [8, 8], 60), "a_b (30%, 10%)": cell([60, 80], [2, 2], None)},
    }
    paths = write_table(tmp_path / "table", "Title", ["Protocol held-out."], "held-out", "Budget thin.", lines, True)
    return {path.suffix: path.read_text(encoding="utf-8") for path in paths}


def test_csv_has_plain_numbers_averages_and_wins(written):
    lines = [line.removeprefix("held-out,").removesuffix(",Budget thin.") for line in written[".csv"].splitlines()]
    assert lines[1:4] == [
        "my_set,ours,85.00,5.00,85.00,0.00",
        "my_set,paper,70.00,,75.00,",
        "my_set,features,4.0,,1.5,",
    ]
    assert lines[7:] == [
        "Ave.,ours,67.50,2.50,77.50,5.00",
        "Ave.,paper,65.00,,,",
        "Ave.,features,6.0,,1.8,",
        "Opt.,ours,1,,2,",
        "Opt.,paper,1,,1,",
    ]


def test_markdown_and_latex_mark_the_best_and_escape_names(written):
    assert "| other | ours | 50.00 ± 0.00 | **70.00 ± 10.00** |" in written[".md"]
    assert r"my\_set & ours & \textbf{85.00$\pm$5.00}" in written[".tex"]
    assert r"a\_b\\(30\%, 10\%)" in written[".tex"]
    assert all("held-out" in text and "Budget thin." in text for text in written.values())


@pytest.mark.parametrize(
    ("judge", "column", "printed"),
    [("kNN", "All features", 83.72), ("SVM", "CFS-GBNRS (30%, 10%)", 84.25), ("DT", "CFS-HNRS (60%, 10%)", 83.70)],
)
def test_the_papers_cells_give_the_papers_averages(judge, column, printed):
    assert round(np.mean([published_score(judge, name, column) for name in PAPER_DATASETS]), 2) == printed
