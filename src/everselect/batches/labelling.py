"""The second pass: every row of the batch gets its class, once the period has decided from the summary."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from everselect.batches.placing import Placer
from everselect.batches.reading import Chunk, read_values
from everselect.geometry.arrays import Floats, Integers
from everselect.methods.protocol import UNKNOWN, Verdict

_TALLY_ROWS = 1 << 16


@dataclass(frozen=True)
class Labeller:
    """Labels chunks with class ids.

    `before` and `after` place rows in the old and the new knowledge base, and `successors` maps old ids to new ones,
    which differ after a merge. The rows at `positions` were in the summary and keep the `decided` ids. `given` holds
    the id for each label's code. `mend`, if set, stands in for a broken sensor. Unless `verdicts_hold`,
    the first pass's verdicts are not those of `before`.
    """

    before: Placer | None
    after: Placer
    successors: Integers
    positions: Integers
    decided: Integers
    given: dict[int, int]
    n_ids: int
    mend: Callable[[Floats], Floats] | None = None
    verdicts_hold: bool = True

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
        if self.before and undecided.any():
            ids[undecided] = self._place(self.before, chunk, verdict)[undecided]
        ids[sampled] = self.decided[first:last]
        return ids

    def _place(self, before: Placer, chunk: Chunk, verdict: Verdict | None) -> Integers:
        values, _ = read_values(self.after.schema, chunk.frame)
        if self.mend:
            values = self.mend(values)
        if getattr(before.method, "revises_verdicts", False):
            return self.after.classes(self.after.identify(values))
        if verdict is None or not self.verdicts_hold:
            verdict = before.identify(values)
        ids = np.append(self.successors, UNKNOWN)[before.classes(verdict)]
        unknown = ids == UNKNOWN
        placed = self.after.classes(self.after.identify(values[unknown]))
        ids[unknown] = np.where(placed >= len(self.successors), placed, UNKNOWN)
        return ids

    def tally(self, ids: Integers) -> Integers:
        """Count the rows per id, with the unknown ones last. Tallies of chunks add up."""
        counts = np.zeros(self.n_ids + 1, np.int64)
        for first in range(0, len(ids), _TALLY_ROWS):  # `bincount` makes a wider copy of its input.
            counts += np.bincount(ids[first : first + _TALLY_ROWS] + 1, minlength=len(counts))
        return np.roll(counts, -1)
