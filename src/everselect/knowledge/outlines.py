"""What is left of a rejected class: a few balls, by which its rows are known when they come back."""

from dataclasses import dataclass

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.classes import Name
from everselect.knowledge.rows import Rows
from everselect.knowledge.scales import LARGEST
from everselect.knowledge.schema import Schema

MISSING, _PRESENT = -1.0, 0.0
_LEAST_SPREAD = 1e-4  # Of a column's range.
_PRIOR_ROWS = 5
_MOST_OVERLAP = 0.1
FRINGE = 1.5  # The distance from a ball up to which a row may be in its tail.


@dataclass(frozen=True)
class Ball:
    """A centre and a spread in each number column, in its own unit, and the codes that each other column may hold."""

    columns: tuple[int, ...]
    center: tuple[float, ...]
    spread: tuple[float, ...]
    allowed: tuple[tuple[int, tuple[float, ...]], ...]

    @property
    def limits(self) -> tuple[np.float64, np.float64]:
        """The longest offset, and the length of all offsets, at a distance of 1."""
        n = max(1, len(self.columns))
        return np.sqrt(2 * np.log(n)) + 2.8, np.sqrt(n) + 2.6

    def offsets(self, schema: Schema, values: Floats) -> Floats:
        """Return how many spreads each value is from the centre; 0 where it is missing or no longer read."""
        with np.errstate(over="ignore"):
            offsets = (values[:, self.columns] - self.center) / self.spread
        return np.asarray(np.clip(np.nan_to_num(offsets), -1e9, 1e9) * ~schema.unread[list(self.columns)])

    def distances(self, schema: Schema, values: Floats) -> Floats:
        """Return at most 1 for all but about one in a thousand of a normal class's rows."""
        offsets = self.offsets(schema, values)
        longest, length = np.abs(offsets).max(axis=1, initial=0), np.linalg.norm(offsets, axis=1)
        distances: Floats = np.maximum(longest / self.limits[0], length / self.limits[1])
        for j, codes in self.allowed:
            if schema.columns[j].is_read:
                distances[~np.isin(_as_codes(schema, j, values), codes)] = np.inf
        return distances


@dataclass(frozen=True)
class Outline:
    """A rejected class's last name and its balls, with the period and the next class id at its rejection."""

    name: Name
    balls: tuple[Ball, ...]
    period: int
    next_id: int

    def holds(self, schema: Schema, values: Floats) -> Mask:
        return np.asarray(np.min([ball.distances(schema, values) for ball in self.balls], axis=0) <= 1)


class Border:
    """The planes halfway between a ball of a rejected class and each known class."""

    def __init__(self, schema: Schema, sample: Rows, ball: Ball) -> None:
        self._schema, self.ball = schema, ball
        offsets, distances = ball.offsets(schema, sample.values), ball.distances(schema, sample.values)
        self.centers = np.zeros((sample.labels.max() + 1, offsets.shape[1]))
        self.foreign = np.zeros(len(self.centers), bool)  # A category that the class does not have decides alone.
        for id in np.unique(sample.labels):
            own = sample.labels == id
            self.centers[id], self.foreign[id] = np.median(offsets[own], axis=0), np.isinf(distances[own]).all()
        beyond = (distances <= FRINGE) & self.is_nearer(sample.values, sample.labels)
        self.apart = np.bincount(sample.labels, beyond) <= _MOST_OVERLAP * np.bincount(sample.labels)

    def is_nearer(self, values: Floats, ids: Integers) -> Mask:
        """Tell which rows are nearer to the ball's centre than to that of their class. Rows without a class are."""
        known = np.maximum(ids, 0)
        centers = self.centers[known]
        lead = np.einsum("ij,ij->i", centers / 2 - self.ball.offsets(self._schema, values), centers)
        return np.asarray((ids < 0) | (lead > 0) | self.foreign[known])

    def is_crossed(self, values: Floats, ids: Integers) -> Mask:
        """Tell which rows are of the rejected class rather than of theirs. A class that overlaps it keeps its rows."""
        inside = self.ball.distances(self._schema, values) <= FRINGE
        return np.asarray(inside & self.is_nearer(values, ids) & (self.apart[np.maximum(ids, 0)] | (ids < 0)))


def outline_balls(schema: Schema, sample: Rows, parts: list[Integers]) -> tuple[Ball, ...]:
    """Return a ball for each part of a class.

    No row can be read from them: a centre is rounded to a tenth of its spread, which is never 0.
    """
    numbers, points = schema.source[schema.numeric], schema.encode(sample.values, keep_missing=True)[:, schema.numeric]
    lows, spans = (np.array([getattr(schema.columns[j], name) for j in numbers]) for name in ("low", "span"))
    spans = np.where(spans > 0, spans, np.maximum(np.abs(lows), 1))
    usual = np.median([_moments(points[sample.labels == other])[2] for other in np.unique(sample.labels)], axis=0)
    usual += _LEAST_SPREAD**2

    balls = []
    for part in parts:
        sizes, means, variances = _moments(points[part])
        spread = np.sqrt((sizes * variances + _PRIOR_ROWS * usual) / (sizes + _PRIOR_ROWS)) * spans
        spread = np.array([float(f"{value:.2g}") for value in spread.clip(1 / LARGEST, LARGEST)])
        center = (np.round((lows + means * spans) / spread, 1) * spread).clip(-LARGEST, LARGEST)
        measured = [j for j in schema.read if not sample.unmeasured[part, j].any()]
        seen = {j: np.unique(_as_codes(schema, j, sample.values[part])).tolist() for j in measured}
        allowed = tuple((j, tuple(codes)) for j, codes in seen.items() if _PRESENT not in codes)
        columns, centers, spreads = (tuple(items[sizes > 0].tolist()) for items in (numbers, center, spread))
        balls.append(Ball(columns, centers, spreads, allowed))
    return tuple(balls)


def _moments(points: Floats) -> tuple[Integers, Floats, Floats]:
    """Return per axis the number of values, their mean and their variance."""
    sizes = np.count_nonzero(~np.isnan(points), axis=0)
    means = np.nansum(points, axis=0) / np.maximum(sizes, 1)
    return sizes, means, np.nansum((points - means) ** 2, axis=0) / np.maximum(sizes, 1)


def _as_codes(schema: Schema, j: int, values: Floats) -> Floats:
    return np.where(np.isnan(values[:, j]), MISSING, values[:, j] if schema.columns[j].kind == "category" else _PRESENT)
