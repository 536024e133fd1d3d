"""Why a column is selected and what sets a class apart, in the user's names and units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np

from everselect.geometry.arrays import Floats, sorted_axes
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema
from everselect.wording import reading, spelled

Cell = float | str | None

MOST_PAIRS = 10
MOST_DIFFERENCES = 5
_LEAST_SPREAD = 0.02  # Of a column's range; keeps the effect finite where two classes are both constant.
_LARGEST_EFFECT = 100
_TRIMMED_VARIANCE = 0.623  # What is left of a normal variance without the outer 5% at either end.
_WIDER = 2.5  # A ratio of standard deviations that counts as much as means that are one apart.
_LEAST_ROWS = 10  # To compare spreads.


@dataclass(frozen=True)
class FeatureReason:
    """Why a column is selected.

    Attributes
    ----------
    name : str
    period : int
        When it was selected.
    separates : list of pairs of class names
        The pairs that it helped most, best first, and ten at most. Their stored rows differ in it.
    gain : float or None
        How much it raised the mean recall when it was selected, where 0.01 is a point. The paper's methods give the
        share of the rows that it added to the positive region, and a method of your own may give None.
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
        The distance between the two classes in this column, in units of their spread, and 100 at most. If it is the
        spreads that differ, 1 stands for a ratio of 2.5, and 2 for 2.5 times that.
    sd, nearest_sd : float or None
        The two standard deviations, if it is they that differ, and not the typical values.
    """

    column: str
    value: Cell
    nearest_value: Cell
    effect: float
    sd: float | None = field(default=None, kw_only=True)
    nearest_sd: float | None = field(default=None, kw_only=True)

    @property
    def text(self) -> str:
        """The difference in words."""
        return f"{self.column} {self.predicate}"

    @property
    def predicate(self) -> str:
        """The words after the column's name."""
        if self.sd is not None and self.nearest_sd is not None:
            way = "more" if self.sd > self.nearest_sd else "less"
            return f"varies {way}: its sd is {reading(self.sd, 2)}, against {reading(self.nearest_sd, 2)}"
        value, other = spelled([self.value, self.nearest_value])
        if value == other:
            return f"is spread differently, though typically {value} in both"
        return f"is {value}, against {other}"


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
        The columns in which it differs most from that class, largest first. Empty if no column stands out.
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
        self.schema, self.sample = schema, sample
        self.ids = [int(id) for id in np.unique(sample.labels)]
        self._pairs: dict[tuple[int, int], tuple[Floats, Floats]] = {}

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The means and the variances, by class in the order of `ids` and by axis; NaN where nothing was measured."""
        sample, source = self.sample, self.schema.source
        points, lacking = self.schema.encode(sample.values), np.asarray(sample.unmeasured.any(axis=0))[source]
        means, variances = np.empty((2, len(self.ids), len(source)))
        for i, id in enumerate(self.ids):
            own = sample.labels == id
            means[i], variances[i] = _trimmed_moments(points[own])
            for axis in np.flatnonzero(lacking):
                measured = points[own & ~sample.unmeasured[:, source[axis]], axis]
                means[i, axis], variances[i, axis] = _trimmed_moments(measured) if len(measured) else (np.nan, np.nan)
            variances[i, self.schema.numeric] /= _TRIMMED_VARIANCE if own.sum() >= 20 else 1
        return means, variances

    def effects(self, id: int, others: list[int]) -> Floats:
        """Return, per other class and column, the distance of the means over the pooled spread; 0 if unmeasured."""
        (means, variances), own, rows = self._moments, self.ids.index(id), np.searchsorted(self.ids, others)
        return self._by_column((means[own] - means[rows]) ** 2, (variances[own] + variances[rows]) / 2)

    def row_effects(self, points: Floats, id: int) -> Floats:
        """Return, per point and column, the distance from the class's mean over its spread; 0 if unmeasured."""
        means, variances = (part[self.ids.index(id)] for part in self._moments)
        return self._by_column((points - means) ** 2, variances[None])

    def _by_column(self, *by_axis: Floats, exact: bool = False) -> Floats:
        n_columns, totals = len(self.schema.columns), []
        for part in by_axis:
            cells = (np.arange(len(part))[:, None] * n_columns + self.schema.source).ravel()
            totals.append(np.bincount(cells, part.ravel(), len(part) * n_columns).reshape(len(part), n_columns))
        squares, spread = totals
        unit = np.maximum(spread, squares / _LARGEST_EFFECT**2) + 1e-24 if exact else spread + _LEAST_SPREAD**2
        return np.asarray(np.sqrt(np.fmax(squares / unit, 0)))

    def _apart(self, id: int, other: int) -> tuple[Floats, Floats]:
        """Return per column how far apart the means of two classes are, and how far their spreads."""
        if (id, other) not in self._pairs:
            means, variances = (part[np.searchsorted(self.ids, [id, other])] for part in self._moments)
            levels = self._by_column(np.diff(means, axis=0) ** 2, variances.mean(axis=0, keepdims=True), exact=True)[0]
            numeric, spreads = self.schema.numeric, np.zeros(len(levels))
            if np.bincount(self.sample.labels)[[id, other]].min() >= _LEAST_ROWS:
                own, theirs = np.log(variances[:, numeric] + (_LEAST_SPREAD / 10) ** 2) / (2 * np.log(_WIDER))
                spreads[self.schema.source[numeric]] = np.minimum(np.nan_to_num(np.abs(own - theirs)), 3)
            self._pairs[id, other] = levels, spreads
        return self._pairs[id, other]

    def differences(self, id: int, other: int) -> list[Difference]:
        """Return the few columns that stand out between two classes, by their typical values or by their spread."""
        levels, spreads = self._apart(id, other)
        sizes = np.maximum(levels, spreads)
        order = np.lexsort((-self.effects(id, [other])[0], -sizes.round(6)))
        found = (self._difference(id, other, j, levels[j], spreads[j]) for j in order[sizes[order] >= 1].tolist())
        return sorted(islice(filter(None, found), MOST_DIFFERENCES), key=lambda item: -round(item.effect, 6))

    def _difference(self, id: int, other: int, j: int, level: float, spread: float) -> Difference | None:
        name, value, nearest = self.schema.names[j], self.typical(id, j), self.typical(other, j)
        if not (isinstance(value, float) and isinstance(nearest, float)):
            return Difference(name, value, nearest, float(level)) if level >= 1 else None
        cells = np.clip(self.sample.values[:, j], -1e150, 1e150)
        own, theirs = (cells[(self.sample.labels == which) & ~np.isnan(cells)] for which in (id, other))
        # The medians are what is shown, so they must bear the distance out.
        gap = abs(_trimmed_moments(own)[0] - _trimmed_moments(theirs)[0])
        if level >= 1 and abs(value - nearest) >= gap / 2:
            return Difference(name, value, nearest, float(level))
        sd, nearest_sd = float(own.std()), float(theirs.std())
        if spread >= 1 and max(sd, nearest_sd) >= 2 * min(sd, nearest_sd):
            return Difference(name, value, nearest, float(spread), sd=sd, nearest_sd=nearest_sd)
        return Difference(name, value, nearest, float(level)) if level >= 1 and value == nearest else None

    def borne_out(self, column: int, pairs: Sequence[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
        """Keep the pairs of classes whose rows differ in the column, or if none do, return those that do."""
        shown = tuple(pair for pair in pairs if max(part[column] for part in self._apart(*pair)) >= 1)
        return shown or (self.separated_pairs(column, self.ids) if pairs else ())

    def separated_pairs(self, column: int, involving: list[int]) -> tuple[tuple[int, int], ...]:
        """Return the pairs of classes, one of them among `involving`, that the column alone sets furthest apart."""
        axes = self.schema.source == column
        means, variances = (part[:, axes] for part in self._moments)
        norms, spread = (means**2).sum(axis=1), variances.sum(axis=1)
        squares = (norms[:, None] + norms - 2 * means @ means.T) / ((spread[:, None] + spread) / 2 + _LEAST_SPREAD**2)
        involved = np.isin(self.ids, involving)
        squares = np.triu(squares * (involved[:, None] | involved), 1)
        best = (divmod(int(flat), len(self.ids)) for flat in np.argsort(-squares, None, "stable")[:MOST_PAIRS])
        return tuple((self.ids[a], self.ids[b]) for a, b in best if squares[a, b] >= 1)

    def typical(self, id: int, column: int) -> Cell:
        values = self.sample.values[(self.sample.labels == id) & ~self.sample.unmeasured[:, column], column]
        present = values[~np.isnan(values)]
        if 2 * len(present) < max(1, len(values)):
            return None
        if self.schema.columns[column].kind == "number":
            return float(np.median(present))
        codes, counts = np.unique(present, return_counts=True)
        return self.schema.columns[column].shown(codes[np.argmax(counts)])

    def usual_range(self, id: int, column: int) -> tuple[float, float] | tuple[None, None]:
        """Return the range of the middle nine tenths of a class's numbers."""
        values = self.sample.values[self.sample.labels == id, column]
        if self.schema.columns[column].kind != "number" or np.isnan(values).all():
            return None, None
        low, high = np.nanquantile(values, [0.05, 0.95], method="nearest").tolist()
        return low, high


def _trimmed_moments(points: Floats) -> tuple[Floats, Floats]:
    """Return means and variances without the extremes, since a stray value should not describe its class."""
    trim = len(points) // 20
    points = sorted_axes(points)[trim : len(points) - trim]
    return points.mean(axis=0), points.var(axis=0)


def feature_reasons(kb: KnowledgeBase) -> list[FeatureReason]:
    """Return the reason for each selected column, in order of selection."""
    contrasts = Contrasts(kb.schema, kb.sample)
    return [
        FeatureReason(
            kb.schema.names[feature.column],
            feature.period,
            [(kb.classes[a].name, kb.classes[b].name) for a, b in contrasts.borne_out(feature.column, feature.pairs)],
            feature.gain,
            feature.kept,
        )
        for feature in kb.features
    ]


def class_reasons(kb: KnowledgeBase, ids: Sequence[int] | None = None) -> list[ClassReason]:
    """Describe these classes from the sample, or else the discovered ones."""
    contrasts, reasons = Contrasts(kb.schema, kb.sample), []
    for item in (item for item in kb.classes.items if (item.discovered if ids is None else item.id in ids)):
        # The most similar of the older classes, or else of all.
        others = [other.id for other in kb.classes.items if other.period < item.period]
        name, differences = None, []
        if others := others or [other.id for other in kb.classes.items if other.id != item.id]:
            nearest = others[np.linalg.norm(contrasts.effects(item.id, others), axis=1).argmin()]
            name, differences = kb.classes[nearest].name, contrasts.differences(item.id, nearest)
        reasons.append(ClassReason(item.id, item.name, item.period, item.size, name, differences, item.confidence))
    return reasons
