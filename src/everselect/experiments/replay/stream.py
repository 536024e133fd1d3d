"""The rows that a replay streams, period by period, with their true classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from everselect.experiments.replay.plan import debuts
from everselect.geometry.arrays import Array, Floats, Integers, Mask
from everselect.io.batches.frames import as_frame, factorize

_MOST_CATEGORIES = 100


@dataclass(frozen=True, eq=False)
class Stream:
    """Row i of the stream is row `positions[i]` of the table, arrives in `periods[i]`, and is of `names[truth[i]]`.

    `features` are the table's columns that a contender may read, of which `categorical` hold categories. Rows
    after period `n_later` are held out, and only the judge sees them. `starts` and `notes` are those of its `Plan`.
    """

    table: Any
    positions: Integers
    periods: Integers
    truth: Integers
    names: Array
    features: Sequence[int]
    categorical: Sequence[int]
    n_later: int
    starts: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def later(self) -> Mask:
        """The rows that come without labels."""
        return (self.periods > 0) & (self.periods <= self.n_later)

    @cached_property
    def debuts(self) -> Integers:
        """Per row, the first period of its class."""
        return debuts(self.truth, self.periods)[self.truth]

    @property
    def earlier(self) -> Mask:
        """Those whose class came in an earlier period."""
        return self.later & (self.periods > self.debuts)

    @property
    def new(self) -> Mask:
        """Those of a hidden class in its first period."""
        return self.later & ~self.earlier

    def rows(self, period: int) -> Integers:
        return np.flatnonzero(self.periods == period)

    def take(self, rows: Integers) -> Any:
        """Return these rows in the user's own kind of table."""
        return _safe_indexing(self.table, self.positions[rows])

    def numbers(self, rows: Integers) -> Floats:
        """Return these rows unscaled, with an axis for each category, and period 0's median for a missing number."""
        cells, places, categories = self._encoded
        values = cells[rows][:, places]
        return np.where(np.isnan(categories), values, values == categories)

    @cached_property
    def source(self) -> Integers:
        """The table's column behind each axis of `numbers`."""
        return np.array(self.features)[self._encoded[1]]

    @cached_property
    def _encoded(self) -> tuple[Floats, Integers, Floats]:
        """Each feature's numbers or codes; and for each axis its feature's place, and its code or else NaN."""
        frame, cells, axes = as_frame(self.table), [], []
        for j in self.features:
            if j in self.categorical:
                codes, categories = factorize(frame.column(j))
                cells.append(codes := codes[self.positions])
                commonest = np.argsort(-np.bincount(codes + 1, minlength=len(categories) + 1)[1:], kind="stable")
                kept = sorted(commonest[:_MOST_CATEGORIES].tolist(), key=lambda code: str(categories[code]))
                axes.append([*kept, -1])
            else:
                values = frame.numbers([j])[self.positions, 0]
                measured = values[(self.periods == 0) & ~np.isnan(values)]
                cells.append(np.where(np.isnan(values), np.median(measured) if measured.size else 0, values))
                axes.append([np.nan])
        places = np.repeat(np.arange(len(axes)), list(map(len, axes)))
        return np.column_stack(cells).astype(float), places, np.concatenate(axes)
