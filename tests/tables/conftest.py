import polars as pl
import pytest

from everselect.io.tables import open_table, source


@pytest.fixture
def save(tmp_path):
    """Store text, bytes or a frame under a name, whose extension gives a frame's format."""

    def save(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, pl.DataFrame):
            {".csv": content.write_csv, ".parquet": content.write_parquet, ".xlsx": content.write_excel}[path.suffix](
                path
            )
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    """Read a path, or the content of a CSV file, as one frame. Warnings are left in `read.warnings`."""

    def read(content, *, kinds=None, label=None, text=(), only=None, **options):
        path = save(content) if isinstance(content, str | bytes) else content
        with open_table(path, **options, kinds=kinds, label=label, text=text, only=only) as table:
            frame = pl.concat(table.chunks())
            frame = frame.with_columns(table.whole_column(c.name) for c in frame if c.dtype == pl.Datetime)
            assert frame.columns == table.columns
            assert frame.height == table.estimated_rows
            read.warnings = "\n".join(table.warnings)
        return frame

    return read


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 8)
