"""The passes over a batch as Dask tasks. Workers read, score and sample their parts; only summaries travel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Integers
from everselect.geometry.compute import threads
from everselect.io.batches.frames import Frame
from everselect.io.batches.labelling import Labeller
from everselect.io.batches.reading import Chunk
from everselect.io.batches.sources import CHANGED, NO_ROWS, Chunks, Labelled, cut
from everselect.io.batches.summary import Summariser, Summary

_FAN_IN = 8


@dataclass
class DaskBatch:
    """A batch in parts, each of which a worker computes into a table, a table with its labels, or `Chunks`.

    `sizes` are the parts' numbers of rows where known and else NaN; `lengths` counts them, which may take a pass.
    `outline` has the columns and perhaps no rows, and `head` has the rows that it takes to tell their kinds.
    """

    parts: Sequence[Delayed]
    sizes: Sequence[float]
    lengths: Callable[[], Sequence[int]]
    outline: Frame
    head: Callable[[], Frame]
    source: tuple[str | None, str | None] = (None, None)

    def summarise(self, summariser: Summariser) -> Summary:
        self._summariser = share(summariser)
        summaries = [delayed(_summarise)(self._summariser, *part) for part in self._placed if part[2]]
        if not summaries:
            raise InputError(NO_ROWS)
        summary: Summary = _reduce(partial(delayed(Summariser.merge), self._summariser), summaries).compute()
        return summary

    def label(self, labeller: Labeller) -> Labelled:
        """Count the classes now. The rows' own results are worked out again, from this period's state, when asked."""
        shared, lengths = share(labeller), [length for _, _, length in self._placed]
        ids = [delayed(_label)(shared, *part) for part in self._placed]
        novelty = [delayed(_novelty)(self._summariser, *part) for part in self._placed]
        tally = _reduce(delayed(sum), [delayed(Labeller.tally)(shared, part) for part in ids]).compute()
        return Labelled(_joined(ids, lengths, np.int32), _joined(novelty, lengths, np.float64), tally)

    def map_rows(self, answer: Callable[[Frame], Array]) -> Array:
        # An answer for no rows refuses a table that lacks a column now, not when the result is computed.
        dtype, shared = answer(self.outline.rows(0, 0)).dtype, share(answer)
        return _joined([delayed(_answer)(shared, part, dtype) for part in self.parts], self.sizes, dtype)

    def count(self, tally: Callable[[Chunk], Counter[Any]]) -> Counter[Any]:
        shared = share(tally)
        return sum(delayed(list)([delayed(_count)(shared, part) for part in self.parts]).compute(), Counter[Any]())

    def origin(self) -> tuple[str | None, str | None]:
        return self.source

    @cached_property
    def _placed(self) -> list[tuple[Delayed, int, int]]:
        """Each part with the position of its first row, on which the sample depends, and its length."""
        lengths = self.lengths()
        return list(zip(self.parts, accumulate(lengths, initial=0), lengths, strict=False))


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
    for chunk in cut(part.read() if isinstance(part, Chunks) else [part], start):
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


def _novelty(summariser: Summariser, part: Any, start: int, length: int) -> Array:
    return np.concatenate([[], *_each_chunk(lambda chunk: summariser(chunk)[1].novelty, part, start, length)])


def _count(tally: Callable[[Chunk], Counter[Any]], part: Any) -> Counter[Any]:
    return sum(_each_chunk(tally, part), Counter())


def _answer(answer: Callable[[Frame], Array], part: Any, dtype: Any) -> Array:
    return np.concatenate([np.empty(0, dtype), *_each_chunk(lambda chunk: answer(chunk.frame), part)])
