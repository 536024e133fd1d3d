"""Small files that would take gigabytes, each read by a process that is ended if it holds more than one."""

import gzip
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

psutil = pytest.importorskip("psutil")

READ = """
import sys
from everselect.errors import InputError
from everselect.io.tables import open_table

for path in sys.argv[1:]:
    try:
        with open_table(path, label="y", only=["x", "note"]) as table:
            print(sum(map(len, table.chunks())))
    except InputError as error:
        print(error)
"""


def read_capped(*paths):
    """The cap is on resident memory, since threads reserve address space by the core."""
    with psutil.Popen([sys.executable, "-c", READ, *map(str, paths)], stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            if process.memory_info().rss > 1e9:
                process.kill()
            time.sleep(0.01)
        assert process.returncode == 0
        return process.stdout.read().splitlines()


def test_small_files_take_little_memory(tmp_path):
    for cell in ("XFD1048576", "ALM100001"):
        with xlsxwriter.Workbook(tmp_path / f"{cell}.xlsx") as book:
            sheet = book.add_worksheet()
            for line, row in enumerate([["x", "y"], *[[1.5, "a"]] * 300]):
                sheet.write_row(line, 0, row)
            sheet.write(cell, 1)
    (tmp_path / "cell.csv.gz").write_bytes(gzip.compress(b"x,y\n1,") + gzip.compress(b"a" * 10**6) * 400)
    notes = pa.DictionaryArray.from_arrays([0, 1] * 2_500, ["a" * 100_000, "b" * 100_000])
    rows = pa.table({"x": range(5_000), "note": notes, "y": ["a", "b"] * 2_500})
    pq.write_table(rows, tmp_path / "notes.parquet", store_schema=False)

    far, nearer, cell, repeated = read_capped(
        *(tmp_path / name for name in ("XFD1048576.xlsx", "ALM100001.xlsx", "cell.csv.gz", "notes.parquet"))
    )
    assert "cell XFD1048576 of the sheet 'Sheet1' has a value, but lies far outside" in far
    assert "cell ALM100001" in nearer
    assert "line 2: the line is too long" in cell
    assert repeated == "5000"
