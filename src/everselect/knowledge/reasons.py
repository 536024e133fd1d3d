"""Why a column is selected and what sets a class apart, in the user's names and units."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Class, Classes, Name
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
    confidence : float or None
        The chance, when it was discovered, that it was truly new. None if the method gives none.
    """

    id: int
    name: Name
    period: int
    size: int
    nearest: Name | None
    differences: list[Difference]
    confidence: float | None = None


class Contrasts:
    """Compares the classes of a sample, column by column."""

    def __init__(self, schema: Schema, sample: Rows) -> None:
        self._schema, self._sample = schema, sample
        self.ids = [int(id) for id in np.unique(sample.labels)]

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The means and the variances, by class in the order of `ids` and by axis; NaN where nothing was measured."""
        sample, source = self._sample, self._schema.source
        points, lacking = self._schema.encode(sample.values), np.asarray(sample.unmeasured.any(axis=0))[source]
        means, variances = np.empty((2, len(self.ids), len(source)))
        for i, id in enumerate(self.ids):
            own = sample.labels == id
            means[i], variances[i] = _trimmed_moments(points[own])
            for axis in np.flatnonzero(lacking):
                measured = points[own & ~sample.unmeasured[:, source[axis]], axis]
                means[i, axis], variances[i, axis] = _trimmed_moments(measured) if len(measured) else (np.nan, np.nan)
        return means, variances

    def effects(self, id: int, others: list[int]) -> Floats:
        """Return, per other class and column, the distance of the means over the pooled spread; 0 if unmeasured."""
        (means, variances), own, rows = self._moments, self.ids.index(id), np.searchsorted(self.ids, others)
        return self._by_column((means[own] - means[rows]) ** 2, (variances[own] + variances[rows]) / 2)

    def row_effects(self, points: Floats, id: int) -> Floats:
        """Return, per point and column, the distance from the class's mean over its spread; 0 if unmeasured."""
        means, variances = (part[self.ids.index(id)] for part in self._moments)
        return self._by_column((points - means) ** 2, variances[None])

    def _by_column(self, *by_axis: Floats) -> Floats:
        n_columns, totals = len(self._schema.columns), []
        for part in by_axis:
            cells = (np.arange(len(part))[:, None] * n_columns + self._schema.source).ravel()
            totals.append(np.bincount(cells, part.ravel(), len(part) * n_columns).reshape(len(part), n_columns))
        squares, spread = totals
        return np.asarray(np.sqrt(np.fmax(squares / (spread + _LEAST_SPREAD**2), 0)))

    def against_nearest(self, item: Class, classes: Classes) -> tuple[Class | None, dict[int, float]]:
        """Return the most similar of the older classes, or else of all, and the largest effects by column."""
        others = [other.id for other in classes.items if other.period < item.period]
        if not (others := others or [other.id for other in classes.items if other.id != item.id]):
            return None, {}
        table = self.effects(item.id, others)
        nearest = int(np.argmin(np.linalg.norm(table, axis=1)))
        return classes[others[nearest]], largest_effects(table[nearest])

    def separated_pairs(self, column: int, involving: list[int]) -> tuple[tuple[int, int], ...]:
        """Return the pairs of classes, one of them among `involving`, that the column alone sets furthest apart."""
        axes = self._schema.source == column
        means, variances = (part[:, axes] for part in self._moments)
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

    def usual_range(self, id: int, column: int) -> tuple[float, float] | tuple[None, None]:
        """Return the range of the middle nine tenths of a class's numbers."""
        values = self._sample.values[self._sample.labels == id, column]
        if self._schema.columns[column].kind != "number" or np.isnan(values).all():
            return None, None
        low, high = np.nanquantile(values, [0.05, 0.95], method="nearest").tolist()
        return low, high


def largest_effects(effects: Floats, least: float = 1.0) -> dict[int, float]:
    """Return the few columns that differ by `least` spreads or more, or else the one that differs most."""
    largest, least = np.argsort(-effects, kind="stable")[:_MOST_DIFFERENCES].tolist(), min(least, effects.max())
    return {j: float(effects[j]) for j in largest if 0 < effects[j] >= least}


def contrasted(first: Cell, second: Cell) -> tuple[str, str]:
    """Spell two values with as few digits as show how far apart they are."""
    if isinstance(first, float) and isinstance(second, float):
        for digits in range(4, 18):
            a, b = (float(f"{value:.{digits}g}") for value in (first, second))
            if abs((a - b) - (first - second)) <= 0.05 * abs(first - second):
                break
        first, second = a, b
    one, other = (
        "empty" if v is None else repr(v).removesuffix(".0") if isinstance(v, float) else v for v in (first, second)
    )
    return one, other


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


def class_reasons(kb: KnowledgeBase) -> list[ClassReason]:
    """Describe each discovered class from the sample."""
    contrasts = Contrasts(kb.schema, kb.sample)
    reasons = []
    for item in (item for item in kb.classes.items if item.discovered):
        nearest, effects = contrasts.against_nearest(item, kb.classes)
        differences = [
            Difference(kb.schema.names[j], contrasts.typical(item.id, j), contrasts.typical(nearest.id, j), effect)
            for j, effect in effects.items()
            if nearest
        ]
        reasons.append(
            ClassReason(
                item.id,
                item.name,
                item.period,
                item.size,
                nearest.name if nearest else None,
                differences,
                item.confidence,
            )
        )
    return reasons
