"""How hot loops run: serial compiled kernels that release the GIL, spread over threads from outside."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar, cast

import numba
from joblib import effective_n_jobs
from numba.core.caching import FunctionCache
from threadpoolctl import ThreadpoolController

from everselect import compiling

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_REORDERING = {"reassoc", "contract", "nsz"}

_threads: ContextVar[int] = ContextVar("threads", default=1)


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, in which a damaged or unwritable file costs only a compilation."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            loaded = super().load_overload(*arguments)
        except Exception:  # Bad bytes make pickle raise nearly anything.
            with suppress(OSError):
                self.flush()
            loaded = None
        if loaded is None:
            compiling.announce()
        return loaded

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # Saving reads the index too.
            super().save_overload(*arguments)


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # No folder is writable for the cache.
        compiled._cache = _ForgivingCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, with strict floating-point order. Kernels that call each other share a module."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered into SIMD lanes. The order is still fixed for a given length."""
    return _compile(function, fastmath=_REORDERING)


def lean_kernel(function: Function) -> Function:
    """A `vector_kernel` that makes no array, and so needs no reference counts. It compiles in about half the time."""
    return _compile(function, fastmath=_REORDERING, _nrt=False)


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside, since its own threading changes rounding."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._controller: Any = None
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


_serial_blas = _SerialBlas()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let `map_blocks` use `n_jobs` threads inside the block; None and -1 mean every core."""
    token = _threads.set(effective_n_jobs(-1 if n_jobs is None else n_jobs))
    try:
        with _serial_blas:
            yield
    finally:
        _threads.reset(token)


def n_threads() -> int:
    """Return how many threads `map_blocks` would use here: 1 inside its own work."""
    return _threads.get()


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(size, thread_name_prefix="everselect")


def meanwhile(work: Callable[[], Result]) -> Callable[[], Result]:
    """Start the work on a spare thread, if there is one. Call what is returned, once, for the result."""
    if _threads.get() == 1:
        return work
    future = _pool(_threads.get(), os.getpid()).submit(work)
    return lambda: work() if future.cancel() else future.result()


def map_blocks(work: Callable[[int, int], Result], n_items: int, block: int) -> list[Result]:
    """Return `work(start, stop)` for consecutive blocks, in order. Blocks do not depend on the thread count."""
    starts, size = range(0, n_items, block), _threads.get()
    if size == 1 or len(starts) < 2:
        return [work(start, min(start + block, n_items)) for start in starts]
    waiting, results, errors = deque(starts), dict[int, Result](), dict[int, Exception]()

    def take_blocks() -> None:
        with suppress(IndexError):  # None is left.
            while not errors:
                start = waiting.popleft()
                try:
                    results[start] = work(start, min(start + block, n_items))
                except Exception as error:
                    errors[start] = error

    # The caller works too, since most blocks are done in about the time that it takes to wake a thread.
    helpers = [_pool(size, os.getpid()).submit(take_blocks) for _ in starts[1:size]]
    token = _threads.set(1)
    try:
        take_blocks()
    finally:
        waiting.clear()
        _threads.reset(token)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[start] for start in starts]
