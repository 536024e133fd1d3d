"""Batches as sources of chunks that can be read more than once."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Integers
from everselect.geometry.compute import map_blocks, n_threads
from everselect.io.batches.frames import Frame, as_frame
from everselect.io.batches.labelling import Labeller
from everselect.io.batches.reading import Chunk, read_labels, read_weights
from everselect.io.batches.summary import Summariser, Summary
from everselect.methods.protocol import Verdict

Result = TypeVar("Result")

_CHUNK_CELLS = 1 << 21
_RUNS_PER_THREAD = 6
NO_ROWS = "The table has no rows (0 samples), while a minimum of 1 is required."
CHANGED = "The table changed between two passes over it. Try again when it is complete."
_NOT_AFRESH = (
    "The function of `Chunks` gave other rows, or none, when it was called again. It is called once per pass, and "
    "must start afresh in the same order: make the generator or open the reader inside it."
)


@dataclass(frozen=True)
class Chunks:
    """A table too large for memory, to pass as X to `fit`, `partial_fit`, `predict` or `novelty_score`.

    Parameters
    ----------
    read : callable
        Returns an iterable over the table's parts, each a table, `(table, labels)` or `(table, labels, weights)`,
        where the labels may be None. It is called once per pass, and must give the same rows in the same order every
        time. An iterator with a `close` method is closed after its pass.
    name : str, optional
        Goes into the period's record as its source.
    """

    read: Callable[[], Iterable[Any]]
    name: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.read):
            raise InputError(
                f"`Chunks` takes a function that returns the parts, but got a {type(self.read).__name__}. "
                "Write Chunks(lambda: parts) for a list, or pass a generator function without calling it."
            )


class Labelled(NamedTuple):
    """The outcome of the second pass. On Dask, the two per-row arrays are lazy."""

    ids: Array
    novelty: Array
    tally: Integers


class Batch(ABC):
    """The passes that the selector makes over rows, wherever those are.

    `name` is that of the file behind them, if any. `summarise` sets `n_rows`, in which rows of weight zero count too.
    """

    name: str | None
    n_rows = 0

    def summarise(self, summariser: Summariser) -> Summary:
        if not (summary := self._summarise(summariser)).n_rows:
            raise InputError("Every row has a weight of zero, so there is nothing to learn from.")
        return summary

    @abstractmethod
    def _summarise(self, summariser: Summariser) -> Summary: ...

    @abstractmethod
    def head(self) -> Frame:
        """Return some first rows, for the names and the kinds of the columns."""

    @abstractmethod
    def label(self, labeller: Labeller) -> Labelled: ...

    @abstractmethod
    def map_rows(self, answer: Callable[[Frame], Array]) -> Array:
        """Return one value per row."""

    @abstractmethod
    def count(self, tally: Callable[[Chunk], Counter[Any]]) -> Counter[Any]:
        """Add up the counts of all chunks."""


def chunk_rows(n_columns: int) -> int:
    return max(1, _CHUNK_CELLS // n_columns)


def cut(parts: Iterable[Any], start: int = 0) -> Iterator[Chunk]:
    """Cut parts, as `Chunks` has them, into chunks of bounded size from position `start` on."""
    for part in parts:
        if isinstance(part, tuple) and len(part) not in (2, 3):
            raise InputError("A part must be a table, (table, labels) or (table, labels, weights).")
        table, y, weights = (*part, None)[:3] if isinstance(part, tuple) else (part, None, None)
        frame = as_frame(table)
        labels = None if y is None else read_labels(y, frame.n_rows)
        weights = None if weights is None else read_weights(weights, frame.n_rows)
        step = chunk_rows(frame.n_columns)
        for first in range(0, frame.n_rows, step):
            last = min(first + step, frame.n_rows)
            own = labels._replace(codes=labels.codes[first:last]) if labels else None
            yield Chunk(frame.rows(first, last), own, start + first, None if weights is None else weights[first:last])
        start += frame.n_rows


def _opening(frame: Frame) -> list[tuple[str, ...]]:
    """Spell a few cells of the first rows: enough to recognise a part, whatever its size."""
    top = frame.rows(0, min(frame.n_rows, 32))
    columns = (map(str, top.column(j)) for j in range(0, top.n_columns, 1 + top.n_columns // 64))
    return list(zip(*columns, strict=True))


class LocalBatch(Batch):
    """A table in memory, or `Chunks`, read in this process."""

    def __init__(self, X: Any, y: Any = None, weights: Any = None) -> None:
        if isinstance(X, Chunks) and not (y is None and weights is None):
            raise InputError("With `Chunks`, give each part's labels and weights along with it.")
        frame = cache(lambda: as_frame(X))  # Reading the types of a wide table takes a while.
        self._source = X if isinstance(X, Chunks) else Chunks(lambda: [(frame(), y, weights)])
        self._in_memory, self.name = not isinstance(X, Chunks), self._source.name
        self._verdicts: dict[int, Verdict] = {}
        self._labels: dict[int, Chunk] = {}
        self._reader: Iterator[Any] | None = None
        self._opening: list[tuple[str, ...]] = []

    def _open(self) -> Iterator[Any]:
        parts = self._source.read()
        if hasattr(parts, "shape") or isinstance(parts, str) or not isinstance(parts, Iterable):
            raise InputError(
                f"The function of `Chunks` must return or yield the table's parts, but gave a {type(parts).__name__}. "
                "Put a single table in a list."
            )
        if (reader := iter(parts)) is self._reader:
            raise InputError(_NOT_AFRESH)
        self._reader = reader
        return reader

    def _chunks(self) -> Generator[Chunk]:
        """Make one pass. After `head`, check that it starts where that did, or the first part would be lost unseen."""
        reader, expected, self._opening = self._open(), self._opening, []
        try:
            chunks = cut(reader)
            if (first := next(chunks, None)) is None:
                raise InputError(_NOT_AFRESH if expected else NO_ROWS)
            if expected and any(a != b for a, b in zip(expected, _opening(first.frame), strict=False)):
                raise InputError(_NOT_AFRESH)
            yield first
            del first  # A pass holds one part at a time.
            yield from chunks
        finally:
            if hasattr(reader, "close"):
                reader.close()

    def head(self) -> Frame:
        with closing(self._chunks()) as chunks:
            frame = next(chunks).frame
        self._opening = [] if self._in_memory else _opening(frame)
        return frame

    def _in_runs(self, work: Callable[[Iterable[Chunk]], Result]) -> list[Result]:
        """Return `work` of consecutive runs of chunks.

        Threads share the runs of a large table in memory. Otherwise there is one run, and they share each chunk's rows.
        """
        if not self._in_memory:
            with closing(self._chunks()) as run:
                return [work(run)]
        chunks, n_runs = list(self._chunks()), _RUNS_PER_THREAD * n_threads()
        size = len(chunks) // n_runs if len(chunks) >= n_runs > _RUNS_PER_THREAD else len(chunks)
        return map_blocks(lambda first, last: work(chunks[first:last]), len(chunks), size)

    def _summarise(self, summariser: Summariser) -> Summary:
        def summarise_chunk(chunk: Chunk) -> Summary:
            summary, self._verdicts[chunk.start] = summariser(chunk)
            if summariser.identifier is None:  # The first fit classifies no row, so it need not read the table again.
                self._labels[chunk.start] = chunk._replace(frame=as_frame(np.broadcast_to(0, (chunk.frame.n_rows, 1))))
            return summary

        self._verdicts, self._labels = {}, {}
        summary = summariser.fold(self._in_runs(lambda run: summariser.fold(map(summarise_chunk, run))))
        self.n_rows = sum(len(verdict.balls) for verdict in self._verdicts.values())
        return summary

    def label(self, labeller: Labeller) -> Labelled:
        def label_chunk(chunk: Chunk) -> Integers:
            verdict = self._verdicts.pop(chunk.start, None)
            if verdict is None or len(verdict.balls) != chunk.frame.n_rows:
                raise InputError(CHANGED)
            own = ids[chunk.start : chunk.start + chunk.frame.n_rows] = labeller(chunk, verdict)
            return labeller.tally(own[chunk.counted])

        novelty = np.concatenate([self._verdicts[start].novelty for start in sorted(self._verdicts)])
        if len(labeller.positions) == self.n_rows:
            return Labelled(labeller.decided, novelty, labeller.tally(labeller.decided))
        ids = np.empty(self.n_rows, np.int32)
        if self._labels:
            tallies = list(map(label_chunk, self._labels.values()))
        else:
            tallies = [tally for run in self._in_runs(lambda run: list(map(label_chunk, run))) for tally in run]
        if self._verdicts:  # Some chunks did not come again.
            raise InputError(CHANGED)
        return Labelled(ids, novelty, np.sum(tallies, axis=0))

    def map_rows(self, answer: Callable[[Frame], Array]) -> Array:
        runs = self._in_runs(lambda run: [answer(chunk.frame) for chunk in run])
        return np.concatenate([answers for run in runs for answers in run])

    def count(self, tally: Callable[[Chunk], Counter[Any]]) -> Counter[Any]:
        return sum(self._in_runs(lambda run: sum(map(tally, run), Counter[Any]())), Counter())


def is_lazy(thing: object) -> bool:
    """Tell a Dask collection without importing Dask."""
    return hasattr(type(thing), "__dask_graph__")
