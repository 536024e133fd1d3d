import numba
import pytest

from everselect import compiling
from everselect.geometry.compute import kernel, map_blocks, meanwhile, n_threads, threads


def double(x):
    return 2 * x


@pytest.mark.parametrize("damage", ["cut", "garbled", "unwritable"])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_bad_cache_costs_only_a_compilation(tmp_path, monkeypatch, damage, suffix):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert kernel(double)(2) == 4
    (path,) = tmp_path.rglob(f"*.{suffix}")
    if damage == "unwritable":  # Even root cannot write over a folder.
        path.unlink()
        path.mkdir()
    else:
        path.write_bytes(b"" if damage == "cut" else b"\x80\x04garbled")
    assert kernel(double)(3) == 6
    assert (again := kernel(double))(4) == 8
    assert bool(again.stats.cache_hits) == (damage != "unwritable")


def test_only_a_first_compilation_is_announced(tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    said = []
    for run in ("first", "later"):
        with compiling.watched(lambda run=run: said.append(run)):
            assert kernel(double)(2) == kernel(double)(2.0) == 4
    assert said == ["first"]


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_blocks_come_back_in_order_and_the_first_error_is_raised(n_jobs):
    with threads(n_jobs):
        assert map_blocks(lambda *ends: (*ends, n_threads()), 7, 3) == [(0, 3, 1), (3, 6, 1), (6, 7, 1)]
        with pytest.raises(KeyError, match=r"^2$"):
            map_blocks(lambda start, _: {0: 0, 1: 1}[start], 50, 1)
        with pytest.raises(IndexError):
            map_blocks(lambda start, _: [0, 1][start], 50, 1)
        assert n_threads() == n_jobs


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_work_done_meanwhile_is_done_once(n_jobs):
    done = []
    with threads(n_jobs):
        waits = [meanwhile(lambda i=i: done.append(i) or i) for i in range(20)]
        assert [wait() for wait in reversed(waits)] == list(reversed(range(20)))
        with pytest.raises(ZeroDivisionError):
            meanwhile(lambda: 1 / 0)()
    assert sorted(done) == list(range(20))
