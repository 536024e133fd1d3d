import multiprocessing
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from numba.core import caching

from everselect import EverselectWarning, errors
from everselect.geometry import compute
from everselect.geometry.compute import kernel, map_blocks, meanwhile, n_threads, threads


def double(x):
    return 2 * x


@pytest.fixture
def read_only(tmp_path, monkeypatch):
    """Neither the package's folder nor the user's home can be written, and `tmp_path` is the temporary folder."""
    make = caching._CacheLocator.ensure_cache_path

    def only_there(locator):
        if not locator.get_cache_path().startswith(str(tmp_path)):
            raise PermissionError
        make(locator)

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", only_there)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_a_read_only_installation_compiles_once(read_only):
    assert kernel(double)(2) == (again := kernel(double))(2) == 4
    assert again.stats.cache_hits


def test_a_cache_that_others_can_write_is_not_used(read_only, tmp_path):
    kernel(double)(2)
    next(tmp_path.iterdir()).chmod(0o777)
    with pytest.warns(EverselectWarning, match="every run compiles"):
        assert (again := kernel(double))(2) == 4
    assert not again.stats.cache_hits


def test_a_thread_that_outlives_the_main_one_does_the_work_itself(monkeypatch):
    with ThreadPoolExecutor() as closed:
        monkeypatch.setattr(compute, "_pool", lambda *_: closed)
    with threads(2):
        assert map_blocks(lambda start, _: start, 3, 1) == [0, 1, 2]
        assert meanwhile(lambda: 7)() == 7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 1), (3, 3)])
def test_a_worker_of_a_process_pool_keeps_to_one_thread_unless_told(monkeypatch, n_jobs, expected):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with threads(n_jobs):
        assert n_threads() == expected


def test_only_a_first_compilation_is_announced(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    said = []
    for run in ("first", "later"):
        errors.on_compiling.append(lambda run=run: said.append(run))
        assert kernel(double)(2) == kernel(double)(2.0) == 4
        errors.on_compiling.clear()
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
