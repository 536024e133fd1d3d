import shutil
from threading import Event
from types import SimpleNamespace

import polars as pl
import pytest

from everselect.geometry.compute import threads
from everselect.io.tables.passes import parsed_once, read_ahead


@pytest.mark.parametrize(("free", "n_parses"), [(10**9, 2), (20_000, 4)])
def test_a_whole_pass_is_kept_if_there_is_room(monkeypatch, free, n_parses):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    table, parses = pl.DataFrame({"n": range(3000)}), []
    chunks = parsed_once(lambda: parses.append(1) or table.iter_slices(500))
    assert next(chunks()).equals(table[:500])
    assert all(pl.concat(chunks()).equals(table) for _ in range(3))
    assert len(parses) == n_parses


def test_the_next_chunk_is_read_meanwhile_and_its_fault_comes_in_its_turn():
    third_is_read = Event()

    def chunks():
        yield from "ab"
        third_is_read.set()
        raise ValueError("line 3")

    with threads(2):
        ahead = read_ahead(chunks())
        assert [next(ahead), next(ahead)] == ["a", "b"] and third_is_read.wait(60)
        with pytest.raises(ValueError, match="line 3"):
            next(ahead)
