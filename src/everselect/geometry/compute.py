"""How hot loops run: serial compiled kernels that release the GIL, spread over threads from outside."""

from __future__ import annotations

import multiprocessing
import os
import stat
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from joblib import cpu_count
from numba.core import event
from threadpoolctl import ThreadpoolController

from everselect.errors import EverselectWarning, on_compiling

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_REORDERING = {"reassoc", "contract", "nsz"}

_threads: ContextVar[int] = ContextVar("threads", default=1)


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        while on_compiling and started.data["dispatcher"].stats.cache_path:  # The notice says later runs are spared.
            on_compiling.pop()()

    def on_end(self, _: Any) -> None:
        """Nothing is left to say."""


event.register("numba:compile", _Announcer())


def _compile(function: Function, **options: Any) -> Function:
    """Keep the compiled code where numba does, or else, as in a read-only container, among the temporary files."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    usual = numba.config.CACHE_DIR
    try:
        compiled.enable_caching()
    except RuntimeError:
        try:
            numba.config.CACHE_DIR = _private_folder()
            compiled.enable_caching()
        except (OSError, RuntimeError):
            message = "No folder can keep compiled code, so every run compiles it again. Name one in NUMBA_CACHE_DIR."
            warnings.warn(message, EverselectWarning, stacklevel=1)
        finally:
            numba.config.CACHE_DIR = usual
    return cast(Function, compiled)


def _private_folder() -> str:
    """numba runs what it finds in its cache, so no other user may be able to write there."""
    user = os.getuid() if os.name == "posix" else 0  # On Windows, the temporary folder is the user's own.
    folder = Path(tempfile.gettempdir(), f"everselect-compiled-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if os.name == "posix" and (found.st_uid != user or found.st_mode != stat.S_IFDIR | 0o700):
        raise PermissionError(folder)
    return str(folder)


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
    """Let `map_blocks` use `n_jobs` threads inside the block; -1 means every core, and -2 all but one.

    None means every core too, except in a worker of a process pool, whose siblings have the other cores.
    """
    if n_jobs is None:
        n_jobs = 1 if multiprocessing.current_process().daemon else -1
    token = _threads.set(n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs))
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


def _offer(work: Callable[[], Result]) -> Future[Result]:
    """Offer work to a spare thread. If the future can still be cancelled, none has taken it."""
    try:
        return _pool(_threads.get(), os.getpid()).submit(work)
    except RuntimeError:  # Python closes all pools when the main thread ends, although other threads may go on.
        return Future()


def meanwhile(work: Callable[[], Result]) -> Callable[[], Result]:
    """Start the work on a spare thread, if there is one. Call what is returned, once, for the result."""
    if _threads.get() == 1:
        return work
    future = _offer(work)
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
    helpers = [_offer(take_blocks) for _ in starts[1:size]]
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
