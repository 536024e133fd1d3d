"""Extra trees on the stored rows: a second judge of the known classes, which learns from few labels at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.quality.impute import completed

_TREES = 40


class Forest:
    """Gives each row a share of the votes for each of the class `ids`, judging by some of the columns."""

    def __init__(self, kb: KnowledgeBase, columns: Sequence[int]) -> None:
        self._schema, self._axes = kb.schema, np.isin(kb.schema.source, columns)
        trees = ExtraTreesClassifier(_TREES, class_weight="balanced", random_state=kb.seed % 2**32)
        self._trees = trees.fit(self._points(completed(kb, kb.sample).values), kb.sample.labels)
        self.ids = self._trees.classes_

    def _points(self, values: Floats) -> Floats:
        return self._schema.encode(values)[:, self._axes] if self._axes.any() else np.zeros((len(values), 1))

    def __call__(self, values: Floats) -> Floats:
        return self._trees.predict_proba(self._points(values)) if len(values) else np.empty((0, len(self.ids)))
