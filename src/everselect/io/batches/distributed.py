"""The passes over a batch as Dask tasks. Workers read, place and sample their parts; only summaries travel."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, compress, pairwise, repeat
from operator import call
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import pandas as pd
from dask.base import compute, persist
from dask.delayed import Delayed, delayed

from everselect.errors import InputError
from everselect.geometry.arrays import Array
from everselect.geometry.compute import threads
from everselect.io.batches.frames import Frame, as_frame
from everselect.io.batches.labelling import Labeller
from everselect.io.batches.reading import Chunk, check_count
from everselect.io.batches.sources import CHANGED, NO_ROWS, Batch, Labelled, chunk_rows, cut, is_lazy
from everselect.io.batches.summary import Summariser, Summary

_FAN_IN = 8
_UNORDERED = re.compile("(?:diskshuffle|p2pshuffle|hashjoinp2p)-")


class DaskBatch(Batch):
    """A Dask frame or array, with its labels and weights. If all three have the same known `lengths`, give those."""

    def __init__(self, X: Any, y: Any, weights: Any, lengths: Sequence[int] = (), name: str | None = None) -> None:
        self._outline, self.name, shuffles = outline(X), name, _shuffles(X)
        _check_order(y, "y", shuffles)
        _check_order(weights, "sample_weight", shuffles)
        rows, y, weights = (_Partitions(a, bool(shuffles), lengths) if is_lazy(a) else a for a in (X, y, weights))
        if shuffles:  # Each run of a shuffle has an order of its own, so both passes and all three must share one run.
            lazy = [own for own in (rows, y, weights) if isinstance(own, _Partitions)]
            held = iter(persist(*(part for own in lazy for part in own.parts), optimize_graph=False))
            for own in lazy:
                own.parts = [next(held) for _ in own.parts]
        self._rows = rows
        self._parts = list(zip(rows.parts, _dealt(y, "labels", rows), _dealt(weights, "weights", rows), strict=True))

    def head(self) -> Frame:
        """Text and objects show their kind only in their cells: fetch those that a local run looks at."""
        top = self._rows.between(0, chunk_rows(self._outline.n_columns)) if self._outline.needs_cells else None
        return self._outline if top is None else as_frame(top.compute())

    def _summarise(self, summariser: Summariser) -> Summary:
        self._summariser, self.n_rows = summariser, self._rows.starts[-1]
        if not self.n_rows:
            raise InputError(NO_ROWS)
        summaries = self._tasks(lambda chunk: summariser(chunk)[0], summariser.fold)
        summary: Summary = _reduced(summariser.merge, list(compress(summaries, self._rows.lengths)))
        return summary

    def label(self, labeller: Labeller) -> Labelled:
        """Count the classes now. The rows' own results are worked out again, from this period's state, when asked."""
        tally = _reduced(sum, self._tasks(lambda chunk: labeller.tally(labeller(chunk)[chunk.counted]), sum))
        novelty = self._per_row(partial(_novelty, self._summariser), np.float64)
        return Labelled(self._per_row(labeller, np.int32), novelty, tally)

    def map_rows(self, answer: Callable[[Frame], Array]) -> Array:
        # An answer for no rows refuses a table that lacks a column now, not when the result is computed.
        return self._per_row(lambda chunk: answer(chunk.frame), answer(self._outline.rows(0, 0)).dtype)

    def count(self, tally: Callable[[Chunk], Counter[Any]]) -> Counter[Any]:
        add_up = partial(sum, start=Counter[Any]())
        return Counter(_reduced(add_up, self._tasks(tally, add_up)))

    def _tasks(self, work: Callable[[Chunk], Any], combine: Callable[[Any], Any]) -> list[Delayed]:
        """Return a task for each partition, which combines the work of its chunks.

        Only a period has counted the rows, and only its work depends on their positions.
        """
        shared = share(partial(_work_through, work, combine))
        places = zip(self._rows.starts, self._rows.lengths, strict=False) if self.n_rows else repeat((0, None))
        return [delayed(call)(shared, *place, *part) for part, place in zip(self._parts, places, strict=False)]

    def _per_row(self, work: Callable[[Chunk], Array], dtype: Any) -> Array:
        tasks, sizes = self._tasks(work, partial(_concatenate, dtype)), self._rows.sizes
        arrays = [da.from_delayed(task, (size,), dtype) for task, size in zip(tasks, sizes, strict=True)]
        joined: Array = da.concatenate(arrays, allow_unknown_chunksizes=True)
        return joined


def share(value: object) -> Delayed:
    """Put a value into the graph once and whole, so that a worker gets one copy for all its tasks."""
    shared: Delayed = delayed(value, name=f"{type(value).__name__}-{uuid4().hex}", traverse=False)
    return shared


def _reduced(combine: Callable[[Any], Any], tasks: list[Delayed]) -> Any:
    """Combine the tasks' results in a tree, and fetch the last."""
    shared = share(combine)
    while len(tasks) > 1:
        tasks = [delayed(call)(shared, tasks[first : first + _FAN_IN]) for first in range(0, len(tasks), _FAN_IN)]
    return tasks[0].compute()


def _work_through(
    work: Callable[[Chunk], Any], combine: Callable[[Any], Any], start: int, length: int | None, *part: Any
) -> Any:
    if length not in (None, len(part[0])):
        raise InputError(CHANGED)
    with threads(1):  # The worker's other threads have parts of their own.
        return combine(map(work, cut([part], start)))


def _novelty(summariser: Summariser, chunk: Chunk) -> Array:
    return summariser(chunk)[1].novelty


def _concatenate(dtype: Any, arrays: Iterable[Array]) -> Array:
    return np.concatenate([np.empty(0, dtype), *arrays])


class _Partitions:
    """A Dask collection, cut along its rows only. The `sizes` of its parts are NaN until they are counted."""

    def __init__(self, collection: Any, shuffled: bool, lengths: Sequence[int]) -> None:
        if isinstance(collection, da.Array):
            blocks = collection.to_delayed(optimize_graph=not shuffled).reshape(collection.numblocks[0], -1)
            self.parts = [row[0] if len(row) == 1 else delayed(np.hstack)(list(row)) for row in blocks]
            self.sizes: Sequence[float] = collection.chunks[0]
        else:
            # The full optimiser would fuse small partitions, and results would no longer line up with the user's.
            # Even `simplify` would give X and y a shuffle each, with only the columns that each one needs.
            self.parts = (collection if shuffled else collection.simplify()).to_delayed(optimize_graph=False)
            self.sizes = lengths or [np.nan] * len(self.parts)

    @cached_property
    def lengths(self) -> list[int]:
        if np.isnan(self.sizes).any():
            self.sizes = compute(*map(delayed(len), self.parts))
        return list(map(int, self.sizes))

    @cached_property
    def starts(self) -> list[int]:
        return list(accumulate(self.lengths, initial=0))

    def between(self, start: int, stop: int) -> Delayed | None:
        """Return these rows as one table, if there are any."""
        holding = range(bisect_right(self.starts, start) - 1, min(bisect_left(self.starts, stop), len(self.parts)))
        pieces = [
            delayed(_slice)(self.parts[i], max(start - self.starts[i], 0), stop - self.starts[i])
            for i in holding
            if self.lengths[i]
        ]
        return delayed(_join)(*pieces) if pieces else None  # Not as a list, in which Dask lets go of persisted parts.


def _slice(table: Any, start: int, stop: int) -> Any:
    return getattr(table, "iloc", table)[start:stop]


def _join(*pieces: Any) -> Any:
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else pd.concat(pieces)


def _dealt(given: Any, what: str, rows: _Partitions) -> Iterator[Delayed | None]:
    """Deal labels or weights to the parts of the table, by position."""
    if given is None:
        return repeat(None, len(rows.parts))
    if isinstance(given, _Partitions):
        check_count(given.starts[-1], rows.starts[-1], what)
        return (given.between(*bounds) for bounds in pairwise(rows.starts))
    given = given if getattr(given, "ndim", 0) else np.array(given, object, ndmin=1)
    check_count(len(given), rows.starts[-1], what)
    return (share(_slice(given, *bounds)) for bounds in pairwise(rows.starts))


def _check_order(given: Any, name: str, shuffles: set[str]) -> None:
    """Refuse labels or weights that may not line up with the rows, which come out of these shuffles."""
    if is_lazy(given) and (isinstance(given, Delayed) or getattr(given, "ndim", 0) not in (1, 2)):
        raise InputError(f"{name} should be a Dask series, a Dask array or a vector, with one value per row.")
    if given is not None and shuffles != (_shuffles(given) if is_lazy(given) else set()):
        raise InputError(
            f"X and {name} do not come out of the same shuffle, so their rows may not line up. "
            "Persist the whole frame after a merge or a shuffle, and then take both from that frame."
        )


def _shuffles(collection: Any) -> set[str]:
    """Name the steps behind a collection that emit rows in the order in which they happened to arrive."""
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    return {name for name in names if _UNORDERED.match(str(name))}


def outline(X: Any) -> Frame:
    """Return the table without rows, refusing what is no table."""
    if isinstance(X, da.Array):
        if np.isnan(X.shape[1:]).any():
            raise InputError("The Dask array's number of columns is unknown. Call `.compute_chunk_sizes()` on it.")
        return as_frame(np.empty((0, *X.shape[1:]), X.dtype))
    if getattr(type(X), "columns", None) is None or X.ndim != 2:
        raise InputError(f"Expected a Dask frame or a Dask array of rows and columns, but got a {type(X).__name__}.")
    return as_frame(X._meta)
