"""Standing in for values that were not measured. What is imputed is used for a decision, and never stored."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema
from everselect.quality.reference import Reference

_CLEARLY_FAR = 3.5  # In standard deviations of a class.


class Imputer:
    """Gives each row, on its own, the `columns` of the donor that is most like it in the others."""

    def __init__(self, schema: Schema, donors: Rows, columns: Sequence[int]) -> None:
        self._reference = Reference(schema, donors, per_class=1000, most=4000)
        self.columns = list(columns)

    def __call__(self, values: Floats) -> Floats:
        reference = self._reference
        donors = reference.donors(reference.encode(values), self.columns)[0][:, 0]
        imputed = values.copy()
        imputed[:, self.columns] = reference.values[:, self.columns][donors]
        return imputed

    def stands_out(self, values: Floats) -> bool:
        """Tell whether a sound column sets this group of rows clearly apart from the classes most like them."""
        reference = self._reference
        points = reference.encode(values)
        classes = reference.classes[reference.donors(points, self.columns)[0][:, 0]]
        deviations = np.median(np.abs(points - reference.means[classes]) / reference.spreads[classes], axis=0)
        return bool((deviations[reference.other_axes(self.columns)] > _CLEARLY_FAR).any())


def completed(kb: KnowledgeBase, rows: Rows) -> Rows:
    """Impute the unmeasured cells of stored rows, where the sample has donors, so that they do not look missing."""
    lacking = rows.unmeasured & ~kb.schema.unread
    if not lacking.any():
        return rows
    values = rows.values.copy()
    for columns in {row.tobytes(): row for row in lacking if row.any()}.values():
        donors, which = ~kb.sample.unmeasured[:, columns].any(axis=1), (lacking == columns).all(axis=1)
        if donors.any():
            values[which] = Imputer(
                kb.schema, kb.sample.take(np.flatnonzero(donors)), np.flatnonzero(columns).tolist()
            )(values[which])
    return rows._replace(values=values)
