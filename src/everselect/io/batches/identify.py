"""Class identification, Eq. (10) and (11), for rows in any number."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.balls import Cover
from everselect.geometry.compute import map_blocks
from everselect.io.batches.frames import Frame
from everselect.io.batches.reading import read_values
from everselect.knowledge.schema import Schema
from everselect.methods.protocol import UNKNOWN, Method, Verdict

_FAR_OFF = 2
_BLOCK_CELLS = 1 << 19
_MOST_NOVEL = 1e9  # Outside a ball of radius 0, a ratio is infinite, which no JSON or workbook can hold.


def encode_for(method: Method, schema: Schema, values: Floats) -> Floats:
    return schema.encode(values, keep_missing=getattr(method, "accepts_gaps", False))


@dataclass(frozen=True)
class Identifier:
    """The part of a knowledge base that a worker needs for Eq. (10) and (11).

    `stand_in` imputes the columns in which a row's likely class has never been seen.
    """

    method: Method
    schema: Schema
    cover: Cover
    stand_in: Callable[[Floats], Floats] | None = None

    def identify(self, values: Floats) -> Verdict:
        return self.place(self.as_judged(values))

    def as_judged(self, values: Floats) -> Floats:
        """Return the values by which rows are placed. A row that is far off even with stand-ins keeps its own."""
        if self.stand_in is None or not len(values):
            return values
        imputed = self.stand_in(values)
        rows = np.flatnonzero(((imputed != values) & ~(np.isnan(imputed) & np.isnan(values))).any(axis=1))
        far = rows[self.place(imputed[rows]).novelty > _FAR_OFF]
        imputed[far] = values[far]
        return imputed

    def place(self, values: Floats) -> Verdict:
        balls, novelty = np.empty(len(values), np.int32), np.empty(len(values))

        def block(start: int, stop: int) -> None:
            points = encode_for(self.method, self.schema, values[start:stop])
            balls[start:stop], novelty[start:stop] = self.method.identify(points, self.cover)

        map_blocks(block, len(values), min(16_384, max(512, _BLOCK_CELLS // len(self.schema.source))))
        if np.isnan(novelty).any():
            raise InputError(f"{type(self.method).__name__}.identify returned a novelty of NaN.")
        return Verdict(balls, np.minimum(novelty, _MOST_NOVEL, out=novelty))

    def novelty(self, frame: Frame) -> Floats:
        return self.identify(read_values(self.schema, frame)[0]).novelty

    def classes(self, verdict: Verdict) -> Integers:
        """Return the class id of each row's ball, or `UNKNOWN`."""
        return np.where(verdict.novelty > 1, UNKNOWN, self.cover.balls.labels[verdict.balls])
