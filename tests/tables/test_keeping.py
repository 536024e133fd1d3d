import shutil
from types import SimpleNamespace

import polars as pl
import pytest

from everselect.io.tables.keeping import parsed_once


@pytest.mark.parametrize(("free", "n_parses"), [(10**9, 2), (20_000, 4)])
def test_a_whole_pass_is_kept_if_there_is_room(monkeypatch, free, n_parses):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    table, parses = pl.DataFrame({"n": range(3000)}), []
    chunks = parsed_once(lambda: parses.append(1) or table.iter_slices(500))
    assert next(chunks()).equals(table[:500])
    assert all(pl.concat(chunks()).equals(table) for _ in range(3))
    assert len(parses) == n_parses
