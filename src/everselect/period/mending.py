"""Standing in for a broken sensor, so that the rest of a batch can still be read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.period.reference import Reference

_CLEARLY_FAR = 3.5  # In standard deviations of a class.


class Mender:
    """Gives each row, on its own, the broken columns of the known row that is most like it in the others."""

    def __init__(self, kb: KnowledgeBase, broken: Sequence[int]) -> None:
        self._reference = Reference(kb.schema, kb.sample, per_class=1000, most=4000)
        self._broken = list(broken)

    def __call__(self, values: Floats) -> Floats:
        reference = self._reference
        donors = reference.donors(reference.encode(values), self._broken)[0][:, 0]
        mended = values.copy()
        mended[:, self._broken] = reference.values[:, self._broken][donors]
        return mended

    def stands_out(self, values: Floats) -> bool:
        """Tell whether a sound column sets this group of rows clearly apart from the classes most like them."""
        reference = self._reference
        points = reference.encode(values)
        classes = reference.classes[reference.donors(points, self._broken)[0][:, 0]]
        deviations = np.median(np.abs(points - reference.means[classes]) / reference.spreads[classes], axis=0)
        return bool((deviations[reference.other_axes(self._broken)] > _CLEARLY_FAR).any())
