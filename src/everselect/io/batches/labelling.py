"""The second pass: every row of the batch gets its class, once the period has decided from the summary."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from everselect.geometry.arrays import Integers
from everselect.io.batches.frames import Frame
from everselect.io.batches.reading import Chunk
from everselect.methods.protocol import UNKNOWN, Verdict


@dataclass(frozen=True)
class Labeller:
    """Labels chunks with class ids.

    The rows at `positions` were in the summary and keep the `decided` ids. `given` holds the id for each label's code.
    `classify` answers for all other rows, from their frame and the first pass's verdict; without it they are unknown.
    """

    positions: Integers
    decided: Integers
    given: dict[int, int]
    n_ids: int
    classify: Callable[[Frame, Verdict | None], Integers] | None = None

    def leaving_out(self, positions: Sequence[int]) -> Labeller:
        """Give the rows at these positions no class."""
        joined = np.append(self.positions, np.array(positions, np.int64))
        order, decided = np.argsort(joined), np.append(self.decided, np.full(len(positions), UNKNOWN))
        return replace(self, positions=joined[order], decided=decided[order])

    def __call__(self, chunk: Chunk, verdict: Verdict | None = None) -> Integers:
        """Return each row's class id or `UNKNOWN`. Pass the first pass's verdict, if at hand, to save its cost."""
        ids = np.full(chunk.frame.n_rows, UNKNOWN, np.int32)
        if chunk.labels is not None:
            codes, indices = np.unique(chunk.labels.codes, return_inverse=True)
            ids[:] = np.array([self.given.get(int(code), UNKNOWN) for code in codes])[indices]
        first, last = np.searchsorted(self.positions, [chunk.start, chunk.start + len(ids)])
        sampled = self.positions[first:last] - chunk.start
        undecided = ids == UNKNOWN
        undecided[sampled] = False
        if self.classify and undecided.any():
            ids[undecided] = self.classify(chunk.frame, verdict)[undecided]
        ids[sampled] = self.decided[first:last]
        return ids

    def tally(self, ids: Integers) -> Integers:
        """Count the rows per id, with the unknown ones last. Tallies of chunks add up."""
        return np.roll(np.bincount(ids + 1, minlength=self.n_ids + 1), -1)
