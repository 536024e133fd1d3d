"""Why a column is selected and what sets a class apart, in the user's names and units."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema

Cell = float | str | None

MOST_PAIRS = 10
_MOST_DIFFERENCES = 5
_LEAST_SPREAD = 0.02  # Of a column's range; keeps the effect finite where two classes are both constant.


@dataclass(frozen=True)
class FeatureReason:
    """Why a column is selected.

    Attributes
    ----------
    name : str
    period : int
        When it was selected.
    separates : list of pairs of class names
        The pairs that it helped most, best first, and ten at most.
    gain : float or None
        How much it raised the positive region, as a share of the rows. None if the method does not measure that.
    kept : bool
        It is selected because the user asked for it with `keep`.
    """

    name: str
    period: int
    separates: list[tuple[Name, Name]]
    gain: float | None
    kept: bool


@dataclass(frozen=True)
class Difference:
    """A column in which two classes differ.

    Attributes
    ----------
    column : str
    value, nearest_value : float, str or None
        The median or the commonest category of the class and of its nearest class; None if that is missing.
    effect : float
        The distance between the two classes in this column, in units of their spread.
    """

    column: str
    value: Cell
    nearest_value: Cell
    effect: float


@dataclass(frozen=True)
class ClassReason:
    """What a discovered class is.

    Attributes
    ----------
    id : int
        Unlike the name, it never changes.
    name : str or number
    period : int
        When it was discovered.
    size : int
        The number of rows that it has received.
    nearest : str, number or None
        The most similar of the classes that were known before it, or of all others if none of those is left.
    differences : list of Difference
        The columns in which it differs most from that class, largest first.
    """

    id: int
    name: Name
    period: int
    size: int
    nearest: Name | None
    differences: list[Difference]


class Contrasts:
    """Compares the classes of a sample, column by column."""

    def __init__(self, schema: Schema, sample: Rows) -> None:
        self._schema, self._sample = schema, sample
        self.ids = [int(id) for id in np.unique(sample.labels)]

    @cached_property
    def _moments(self) -> dict[int, tuple[Floats, Floats]]:
        moments = {}
        for id in self.ids:
            own = self._sample.labels == id
            points, unmeasured = self._schema.encode(self._sample.values[own]), self._sample.unmeasured[own]
            means, variances = _trimmed_moments(points)
            for axis in np.flatnonzero(unmeasured.any(axis=0)[self._schema.source]):
                measured = points[~unmeasured[:, self._schema.source[axis]], axis]
                means[axis], variances[axis] = _trimmed_moments(measured) if len(measured) else (np.nan, np.nan)
            moments[id] = means, variances
        return moments

    def effects(self, first: int, second: int) -> Floats:
        """Return, per column, the distance between the two classes' means over their pooled spread; 0 if unmeasured."""
        (mean_a, variance_a), (mean_b, variance_b) = self._moments[first], self._moments[second]
        squares, spread = (
            np.bincount(self._schema.source, per_axis, len(self._schema.columns))
            for per_axis in ((mean_a - mean_b) ** 2, (variance_a + variance_b) / 2)
        )
        return np.asarray(np.sqrt(np.nan_to_num(squares / (spread + _LEAST_SPREAD**2))))

    def separated_pairs(self, column: int, involving: list[int]) -> tuple[tuple[int, int], ...]:
        """Return the pairs of classes, one of them among `involving`, that the column alone sets furthest apart."""
        axes = self._schema.source == column
        means, variances = (np.array([self._moments[id][part][axes] for id in self.ids]) for part in (0, 1))
        norms, spread = (means**2).sum(axis=1), variances.sum(axis=1)
        squares = (norms[:, None] + norms - 2 * means @ means.T) / ((spread[:, None] + spread) / 2 + _LEAST_SPREAD**2)
        involved = np.isin(self.ids, involving)
        squares = np.triu(squares * (involved[:, None] | involved), 1)
        best = (divmod(int(flat), len(self.ids)) for flat in np.argsort(-squares, None, "stable")[:MOST_PAIRS])
        return tuple((self.ids[a], self.ids[b]) for a, b in best if squares[a, b] >= 1)

    def typical(self, id: int, column: int) -> Cell:
        values = self._sample.values[(self._sample.labels == id) & ~self._sample.unmeasured[:, column], column]
        present = values[~np.isnan(values)]
        if 2 * len(present) < max(1, len(values)):
            return None
        if self._schema.columns[column].kind == "number":
            return float(np.median(present))
        codes, counts = np.unique(present, return_counts=True)
        return self._schema.columns[column].shown(codes[np.argmax(counts)])


def _trimmed_moments(points: Floats) -> tuple[Floats, Floats]:
    """Return means and variances without the extremes, since a stray value should not describe its class."""
    trim = len(points) // 20
    points = np.sort(points, axis=0)[trim : len(points) - trim]
    return points.mean(axis=0), points.var(axis=0)


def feature_reasons(kb: KnowledgeBase) -> list[FeatureReason]:
    """Return the reason for each selected column, in order of selection."""
    return [
        FeatureReason(
            kb.schema.names[feature.column],
            feature.period,
            [(kb.classes[a].name, kb.classes[b].name) for a, b in feature.pairs],
            feature.gain,
            feature.kept,
        )
        for feature in kb.features
    ]


def class_reasons(kb: KnowledgeBase, ids: Collection[int] | None = None) -> list[ClassReason]:
    """Describe these classes from the sample; by default, the discovered ones."""
    contrasts = Contrasts(kb.schema, kb.sample)
    reasons = []
    for item in (item for item in kb.classes.items if (item.discovered if ids is None else item.id in ids)):
        others = [other for other in kb.classes.items if other.id != item.id]
        others = [other for other in others if other.period < item.period] or others
        if not others:
            reasons.append(ClassReason(item.id, item.name, item.period, item.size, None, []))
            continue
        nearest = min(others, key=lambda other: float(np.linalg.norm(contrasts.effects(item.id, other.id))))
        effects = contrasts.effects(item.id, nearest.id)
        differences = [
            Difference(kb.schema.names[j], contrasts.typical(item.id, j), contrasts.typical(nearest.id, j), effect)
            for j in map(int, np.argsort(-effects, kind="stable")[:_MOST_DIFFERENCES])
            if (effect := float(effects[j])) >= min(1.0, effects.max()) and effect > 0
        ]
        reasons.append(ClassReason(item.id, item.name, item.period, item.size, nearest.name, differences))
    return reasons
