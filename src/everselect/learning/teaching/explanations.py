"""Why a row got its class, in the user's names and units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from everselect.geometry.arrays import Array, Floats
from everselect.io.batches.frames import Frame
from everselect.io.batches.reading import read_values
from everselect.io.batches.sources import Batch
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Name
from everselect.knowledge.reasons import MOST_DIFFERENCES, Cell, Contrasts, Difference
from everselect.learning.context import Period
from everselect.learning.reading import predictor_for
from everselect.model.predictor import Predictor
from everselect.wording import spelled

_BEYOND_NOISE = 3.0  # In standard deviations. Of many columns, a single row is two off in some.


@dataclass(frozen=True)
class RowDifference(Difference):
    """A column in which a row differs from a class.

    Attributes
    ----------
    column : str
    value, nearest_value : float, str or None
        The row's value, and the class's median or commonest category. None is a missing value.
    effect : float
        How far the row is from the class in this column, in units of the class's spread.
    low, high : float or None
        The usual range: nine in ten rows of the class lie within it. None for a category.
    """

    low: float | None
    high: float | None

    @property
    def predicate(self) -> str:
        """The words after the column's name."""
        is_range = self.low != self.high and self.nearest_value is not None
        value, *usual = spelled([self.value, self.low, self.high] if is_range else [self.value, self.nearest_value])
        return f"is {value}, against {' to '.join(usual)}"


@dataclass(frozen=True)
class Explanation:
    """Why a row got its class.

    Attributes
    ----------
    label : str or number
        As `predict` gives it.
    novelty : float
    nearest : str, number or None
        The most similar class besides its own. None if there is no other.
    differences : list of RowDifference
        The columns that set the row apart from that class, largest first.
    """

    label: Name
    novelty: float
    nearest: Name | None
    differences: list[RowDifference]

    @property
    def reason(self) -> str:
        """The main difference, in words."""
        return f"{self.differences[0].text} in {self.nearest}" if self.differences else ""


def explain(period: Period, kb: KnowledgeBase, batch: Batch) -> Any:
    explanations = batch.map_rows(Explainer(kb, predictor_for(period, kb, batch)))
    return list(explanations) if isinstance(explanations, np.ndarray) else explanations


class Explainer:
    """Explains each row of a frame on its own. Workers get a copy."""

    def __init__(self, kb: KnowledgeBase, predictor: Predictor) -> None:
        self._predictor, self._schema, self._classes = predictor, predictor.identifier.schema, kb.classes
        self._contrasts = Contrasts(self._schema, kb.sample)
        self._usual: dict[tuple[int, int], tuple[Cell, tuple[float | None, float | None]]] = {}

    def __call__(self, frame: Frame) -> Array:
        identifier = self._predictor.identifier
        values, texts = read_values(identifier.schema, frame)
        ids, verdict = self._predictor.answer(values)
        points, known = self._schema.encode(values), self._contrasts.ids
        distances = np.array([np.linalg.norm(self._contrasts.row_effects(points, id), axis=1) for id in known])
        distances[np.array(known)[:, None] == ids] = np.inf
        nearest = np.where(
            ids == UNKNOWN, identifier.cover.balls.labels[verdict.balls], np.take(known, distances.argmin(axis=0))
        )

        explanations, labels = np.empty(len(values), object), self._classes.names(ids).tolist()
        for other in np.unique(nearest).tolist():
            rows = np.flatnonzero(nearest == other)
            for row, effects in zip(rows, self._contrasts.row_effects(points[rows], other), strict=True):
                alone = other == ids[row]
                differences = [] if alone else self._differences(values[row], texts, effects, other)
                name = None if alone else self._classes[other].name
                explanations[row] = Explanation(labels[row], float(verdict.novelty[row]), name, differences)
        return explanations

    def _differences(
        self, values: Floats, texts: dict[int, dict[float, str]], effects: Floats, id: int
    ) -> list[RowDifference]:
        """Return the few columns that differ beyond noise, or else the one that differs most."""
        differences, largest = [], np.argsort(-effects, kind="stable")[:MOST_DIFFERENCES].tolist()
        for j in (j for j in largest if 0 < effects[j] >= min(_BEYOND_NOISE, effects.max())):
            if (id, j) not in self._usual:
                self._usual[id, j] = self._contrasts.typical(id, j), self._contrasts.usual_range(id, j)
            typical, (low, high) = self._usual[id, j]
            value = None if np.isnan(values[j]) else texts[j][values[j]] if j in texts else float(values[j])
            differences.append(RowDifference(self._schema.names[j], value, typical, float(effects[j]), low, high))
        return differences
