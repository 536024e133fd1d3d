"""The passes over a batch as Dask tasks. Workers read, score and sample their parts; only summaries travel."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import compute, persist
from dask.delayed import Delayed, delayed

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Integers
from everselect.geometry.compute import threads
from everselect.io.batches.frames import Frame, as_frame
from everselect.io.batches.labelling import Labeller
from everselect.io.batches.reading import Chunk, Labels, check_count, locate, read_labels, read_weights
from everselect.io.batches.sources import CHANGED, NO_ROWS, NO_WEIGHT, Labelled, chunk_rows, cut, is_lazy
from everselect.io.batches.summary import Summariser, Summary
from everselect.knowledge.schema import Schema

_FAN_IN = 8

_UNORDERED = re.compile("(?:diskshuffle|p2pshuffle|hashjoinp2p)-")
_PERSIST = "Persist the whole frame after a merge or a shuffle, and then take both X and y from that frame."


class DaskBatch:
    """A Dask frame or array, with its labels and weights.

    `lengths`, the partitions' numbers of rows, spare a pass. They hold for all three, which then share one source.
    """

    def __init__(self, X: Any, y: Any, weights: Any, lengths: Sequence[int] = (), name: str | None = None) -> None:
        self._outline, self.name, shuffles = _outline(X), name, _shuffles(X)
        _check_order(y, "y", shuffles)
        _check_order(weights, "sample_weight", shuffles)
        rows, y, weights = (_Partitions(a, bool(shuffles), lengths) if is_lazy(a) else a for a in (X, y, weights))
        if shuffles:  # Each run of a shuffle has an order of its own, so both passes and all three must share one run.
            lazy = [own for own in (rows, y, weights) if isinstance(own, _Partitions)]
            held = iter(persist(*(part for own in lazy for part in own.parts), optimize_graph=False))
            for own in lazy:
                own.parts = [next(held) for _ in own.parts]
        dealt = _dealt(y, read_labels, "labels", rows), _dealt(weights, read_weights, "weights", rows)
        self._rows, self._parts = rows, [delayed(_together)(*part) for part in zip(rows.parts, *dealt, strict=True)]

    def head(self) -> Frame:
        """Text and objects show their kind only in their cells: fetch those that a local run looks at."""
        outline = self._outline
        if not outline.needs_cells:
            return outline
        spans = self._rows.spans(0, chunk_rows(outline.n_columns))
        tops = compute(*(delayed(_top)(part, stop) for part, _, stop in spans))
        if isinstance(outline.table, np.ndarray):
            return as_frame(np.concatenate([outline.table, *tops]))
        import pandas as pd

        return as_frame(pd.concat(tops)) if tops else outline

    def summarise(self, summariser: Summariser) -> Summary:
        self._summariser = share(summariser)
        summaries = [delayed(_summarise)(self._summariser, *part) for part in self._placed if part[2]]
        if not summaries:
            raise InputError(NO_ROWS)
        summary: Summary = _reduce(partial(delayed(Summariser.merge), self._summariser), summaries).compute()
        if not summary.n_rows:
            raise InputError(NO_WEIGHT)
        return summary

    @property
    def n_rows(self) -> int:
        return self._rows.starts[-1]

    def label(self, labeller: Labeller) -> Labelled:
        """Count the classes now. The rows' own results are worked out again, from this period's state, when asked."""
        shared, lengths = share(labeller), self._rows.lengths
        ids = [delayed(_label)(shared, *part) for part in self._placed]
        novelty = [delayed(_novelty)(self._summariser, *part) for part in self._placed]
        tally = _reduce(delayed(sum), [delayed(_tally)(shared, *part) for part in self._placed]).compute()
        return Labelled(_joined(ids, lengths, np.int32), _joined(novelty, lengths, np.float64), tally)

    def map_rows(self, answer: Callable[[Frame], Array]) -> Array:
        # An answer for no rows refuses a table that lacks a column now, not when the result is computed.
        dtype, shared = answer(self._outline.rows(0, 0)).dtype, share(answer)
        return _joined([delayed(_answer)(shared, part, dtype) for part in self._parts], self._rows.sizes, dtype)

    def count(self, tally: Callable[[Chunk], Counter[Any]]) -> Counter[Any]:
        shared = share(tally)
        return sum(delayed(list)([delayed(_count)(shared, part) for part in self._parts]).compute(), Counter[Any]())

    @property
    def _placed(self) -> list[tuple[Delayed, int, int]]:
        """Each part with the position of its first row, on which the sample depends, and its length."""
        return list(zip(self._parts, self._rows.starts, self._rows.lengths, strict=False))


def share(value: object) -> Delayed:
    """Put a value into the graph once and whole, so that a worker gets one copy for all its tasks."""
    shared: Delayed = delayed(value, name=f"{type(value).__name__}-{uuid4().hex}", traverse=False)
    return shared


def _reduce(combine: Callable[[list[Delayed]], Delayed], items: list[Delayed]) -> Delayed:
    while len(items) > 1:
        items = [combine(items[first : first + _FAN_IN]) for first in range(0, len(items), _FAN_IN)]
    return items[0]


def _joined(parts: Sequence[Delayed], sizes: Sequence[float], dtype: Any) -> Array:
    arrays = [da.from_delayed(part, (size,), dtype) for part, size in zip(parts, sizes, strict=True)]
    joined: Array = da.concatenate(arrays, allow_unknown_chunksizes=True)
    return joined


def _each_chunk(work: Callable[[Chunk], Any], part: Any, start: int = 0, length: int | None = None) -> Iterator[Any]:
    """Work through a part on one thread, since the worker's other threads have parts of their own."""
    n_rows = 0
    for chunk in cut([part], start):
        n_rows += chunk.frame.n_rows
        with threads(1):
            result = work(chunk)
        yield result
    if length not in (None, n_rows):
        raise InputError(CHANGED)


def _summarise(summariser: Summariser, part: Any, start: int, length: int) -> Summary:
    return summariser.fold(summary for summary, _ in _each_chunk(summariser, part, start, length))


def _label(labeller: Labeller, part: Any, start: int, length: int) -> Integers:
    return np.concatenate([np.empty(0, np.int32), *_each_chunk(labeller, part, start, length)])


def _tally(labeller: Labeller, part: Any, start: int, length: int) -> Any:
    return sum(_each_chunk(lambda chunk: labeller.tally(labeller(chunk)[chunk.counted]), part, start, length))


def _novelty(summariser: Summariser, part: Any, start: int, length: int) -> Array:
    return np.concatenate([[], *_each_chunk(lambda chunk: summariser(chunk)[1].novelty, part, start, length)])


def _count(tally: Callable[[Chunk], Counter[Any]], part: Any) -> Counter[Any]:
    return sum(_each_chunk(tally, part), Counter())


def _answer(answer: Callable[[Frame], Array], part: Any, dtype: Any) -> Array:
    return np.concatenate([np.empty(0, dtype), *_each_chunk(lambda chunk: answer(chunk.frame), part)])


class _Partitions:
    """A Dask collection, cut along its rows only."""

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
        known = not np.isnan(self.sizes).any()
        return list(map(int, self.sizes if known else compute(*map(delayed(len), self.parts))))

    def spans(self, start: int, stop: int) -> Iterator[tuple[Delayed, int, int]]:
        """Yield the parts that hold these rows, each with the range to take from it."""
        for i in range(bisect_right(self.starts, start) - 1, len(self.parts)):
            if self.starts[i] >= stop:
                return
            if self.lengths[i]:
                yield self.parts[i], max(start - self.starts[i], 0), min(stop - self.starts[i], self.lengths[i])

    @cached_property
    def starts(self) -> list[int]:
        return list(accumulate(self.lengths, initial=0))


def _check_order(given: Any, name: str, shuffles: set[str]) -> None:
    """Refuse labels or weights that may not line up with the rows, which come out of these shuffles."""
    if is_lazy(given) and (not hasattr(given, "ndim") or isinstance(given, Delayed) or given.ndim not in (1, 2)):
        raise InputError(f"{name} should be a Dask series, a Dask array or a vector, with one value per row.")
    if given is not None and shuffles != (_shuffles(given) if is_lazy(given) else set()):
        raise InputError(f"X and {name} do not come out of the same shuffle, so their rows may not line up. {_PERSIST}")


def _shuffles(collection: Any) -> set[str]:
    """Name the steps behind a collection that emit rows in the order in which they happened to arrive."""
    names = {key[0] if isinstance(key, tuple) else key for key in collection.__dask_graph__()}
    return {name for name in names if _UNORDERED.match(str(name))}


def select_lazily(X: Any, schema: Schema, columns: Sequence[int]) -> Any:
    outline = _outline(X)
    positions = locate(schema, outline, columns)
    return X[:, positions] if isinstance(X, da.Array) else X[list(outline.select(positions).columns)]


def _outline(X: Any) -> Frame:
    """Return the table without rows, refusing what is no table."""
    if isinstance(X, da.Array):
        if np.isnan(X.shape[1:]).any():
            raise InputError("The Dask array's number of columns is unknown. Call `.compute_chunk_sizes()` on it.")
        return as_frame(np.empty((0, *X.shape[1:]), X.dtype))
    if getattr(type(X), "columns", None) is None or X.ndim != 2:
        raise InputError(f"Expected a Dask frame or a Dask array of rows and columns, but got a {type(X).__name__}.")
    return as_frame(X._meta)


def _dealt(given: Any, read: Callable[[Any, int], Any], what: str, rows: _Partitions) -> Sequence[Delayed | None]:
    """Deal labels or weights to the parts of the table, by position."""
    if given is None:
        return [None] * len(rows.parts)
    ranges = list(pairwise(rows.starts))
    if not isinstance(given, _Partitions):
        whole = read(given, rows.starts[-1])
        return [share(_slice(whole, start, stop)) for start, stop in ranges]
    check_count(given.starts[-1], rows.starts[-1], what)
    given.parts = [delayed(read)(*pair) for pair in zip(given.parts, given.lengths, strict=True)]
    # Not as a list, in which Dask lets go of persisted parts.
    return [delayed(_join)(*(delayed(_slice)(*span) for span in given.spans(*bound))) for bound in ranges]


def _top(table: Any, n_rows: int) -> Any:
    return getattr(table, "iloc", table)[:n_rows]


def _slice(given: Labels | Floats, start: int, stop: int) -> Labels | Floats:
    return given._replace(codes=given.codes[start:stop]) if isinstance(given, Labels) else given[start:stop]


def _join(*pieces: Any) -> Labels | Floats | None:
    if not pieces:
        return None
    if not isinstance(pieces[0], Labels):
        return np.concatenate(pieces)
    names = {code: name for piece in reversed(pieces) for code, name in piece.names.items()}
    return Labels(np.concatenate([piece.codes for piece in pieces]), names)


def _together(table: Any, labels: Labels | None, weights: Floats | None) -> tuple[Any, Labels | None, Floats | None]:
    return table, labels, weights
