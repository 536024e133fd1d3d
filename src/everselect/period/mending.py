"""Standing in for a broken sensor, so that the rest of a batch can still be read."""

from __future__ import annotations

from collections.abc import Sequence

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.period.reference import Reference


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
