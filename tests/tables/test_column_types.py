"""A file, and the frame that is read from it, give the same schema."""

import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from everselect import ContinualFeatureSelector, InputError, load
from everselect.cli import main

COLUMNS = {
    "point": ("number", ["1.5", "2.25", "NA"]),
    "comma": ("number", ["1,5", "1 234,5", "?"]),
    "whole": ("number", ["3", "-1", "0"]),
    "code": ("category", ["007", "7", "12"]),
    "word": ("category", ["a", " a ", "1"]),
    "short date": ("time", ["13/01/24", "14/01/24", "soon"]),
    "named month": ("time", ["31 Jan 2024", "1 Feb 2024", "2 Feb 2024"]),
    "clock": ("time", ["08:05", "8:06 pm", "23:00"]),
}


@pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")
@pytest.mark.parametrize("without", ["comma", "point"])
def test_files_and_frames_agree(tmp_path, without):
    columns = {name: column for name, column in COLUMNS.items() if name != without}
    y = ["a", "b", "c"] * 20
    pl.DataFrame({name: cells * 20 for name, (_, cells) in columns.items()} | {"y": y}).write_csv(
        path := tmp_path / "t.csv"
    )
    assert CliRunner().invoke(main, ["init", str(tmp_path / "kb"), str(path), "--label", "y"]).exit_code == 0
    schema = load(tmp_path / "kb").knowledge_.schema
    assert [column.kind for column in schema.columns] == [kind for kind, _ in columns.values()]
    text = pl.read_csv(path, infer_schema=False).drop("y")
    for frame in (
        text,
        text.to_arrow(),
        text.to_pandas().astype(object),
        pd.read_csv(path, dtype={"code": str}).drop(columns="y"),
    ):
        assert ContinualFeatureSelector().fit(frame, y).knowledge_.schema == schema


def test_a_files_categories_are_not_typed_again_by_their_first_chunk(tmp_path, small_chunks):
    (tmp_path / "t.csv").write_text("a,y\n" + "1,x\n2,z\n" * 20 + "007,x\n")
    assert (
        CliRunner().invoke(main, ["init", str(tmp_path / "kb"), str(tmp_path / "t.csv"), "--label", "y"]).exit_code == 0
    )
    assert set(load(tmp_path / "kb").knowledge_.schema.columns[0].categories) == {"1", "2", "007"}


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["2", "3", "5more"], "'5more' is not a number"),
        ([2, 3.5, "err"], "'err' is not a number"),
        (["12%", "15%", "NA"], "'12%' is not a number"),
        (["1,234", "2,500", "3"], "'1,234' is ambiguous"),
    ],
)
def test_what_a_file_is_refused_for_a_frame_is_too(read, cells, fault):
    X, y = pd.DataFrame({"a": cells * 10}), [0, 1, 2] * 10
    with pytest.raises(InputError, match=f"{fault}.*--categorical"):
        read(X.assign(y=y).to_csv(index=False))
    with pytest.raises(InputError, match=f"'a' holds numbers, but {fault}.*`categorical`"):
        ContinualFeatureSelector().fit(X, y)
    for selector in (
        ContinualFeatureSelector(categorical="a").fit(X, y),
        ContinualFeatureSelector().fit(X.astype("category"), y),
    ):
        assert sorted(selector.knowledge_.schema.columns[0].categories) == sorted(map(str, cells))
