"""The answer for a row on its own: the balls say whether it is known, and the classifier says as what."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers
from everselect.io.batches.frames import Frame
from everselect.io.batches.identify import Identifier
from everselect.io.batches.reading import read_values
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.outlines import Border
from everselect.methods.protocol import Verdict
from everselect.model.classifier import Classifier

_JUST_UNKNOWN = 1.01


@dataclass(frozen=True)
class Predictor:
    """Workers get a copy. Without a `classifier`, a known row has the class of its ball, as in the paper.

    Rows beyond one of the `borders` are of a rejected class, and so unknown.
    """

    identifier: Identifier
    classifier: Classifier | None = None
    borders: Sequence[Border] = ()

    def answer(self, values: Floats, verdict: Verdict | None = None) -> tuple[Integers, Verdict]:
        """Return each row's class id or `UNKNOWN`, and the balls' verdict, which may be given to save its cost."""
        values = self.identifier.as_judged(values)
        verdict = verdict or self.identifier.place(values)
        if self.classifier is None:
            return self.identifier.classes(verdict), verdict
        ids = self.classifier.classes(values)
        for border in self.borders:
            novelty = np.maximum(verdict.novelty, _JUST_UNKNOWN * border.is_crossed(values, ids))
            verdict = verdict._replace(novelty=novelty)
        return np.where(verdict.novelty > 1, UNKNOWN, ids), verdict

    def predict(self, frame: Frame) -> Integers:
        return self.answer(self._read(frame))[0]

    def novelty(self, frame: Frame) -> Floats:
        values = self._read(frame)
        return (self.answer(values)[1] if self.borders else self.identifier.identify(values)).novelty

    def probabilities(self, frame: Frame, order: Integers) -> Array:
        """Return a record per row, whose field `p` has the probabilities, since a batch gives one value per row."""
        assert self.classifier is not None
        chances = self.classifier.probabilities(self.identifier.as_judged(self._read(frame)))
        records = np.empty(len(chances), [("p", np.float64, (len(order),))])
        records["p"] = chances[:, order]
        return records

    def _read(self, frame: Frame) -> Floats:
        return read_values(self.identifier.schema, frame)[0]
