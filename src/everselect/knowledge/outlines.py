"""What is left of a rejected class: a few balls, by which its rows are known when they come back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.classes import Name
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import LARGEST, Schema

_MISSING, _PRESENT = -1.0, 0.0
_MOST_SPLITS = 2
_LEAST_PART = 5
_APART = 5  # In standard deviations. The halves of a normal cloud are 2.7 apart, and those of an even one 3.5.
_LEAST_SPREAD = 1e-4  # Of a column's range.
_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Ball:
    """A centre and a spread in each number column, in its own unit, and the codes that each other column may hold."""

    columns: tuple[int, ...]
    center: tuple[float, ...]
    spread: tuple[float, ...]
    allowed: tuple[tuple[int, tuple[float, ...]], ...]

    def offsets(self, schema: Schema, values: Floats) -> Floats:
        """Return how many spreads each value is from the centre; 0 where it is missing or no longer read."""
        with np.errstate(over="ignore"):
            offsets = (values[:, self.columns] - self.center) / self.spread
        return np.asarray(np.clip(np.nan_to_num(offsets), -1e9, 1e9) * ~schema.unread[list(self.columns)])

    def distances(self, schema: Schema, values: Floats) -> Floats:
        """Return at most 1 for all but about one in a thousand of a normal class's rows."""
        offsets, n = self.offsets(schema, values), max(1, len(self.columns))
        longest, length = np.abs(offsets).max(axis=1, initial=0), np.linalg.norm(offsets, axis=1)
        distances: Floats = np.maximum(longest / (np.sqrt(2 * np.log(n)) + 2.8), length / (np.sqrt(n) + 2.6))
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


def outline_balls(schema: Schema, sample: Rows, id: int) -> tuple[Ball, ...]:
    """No row can be read from them: a centre is rounded to a tenth of its spread, which is never 0."""
    numbers = [j for j in schema.read if schema.columns[j].kind == "number"]
    values, own = np.clip(sample.values, -LARGEST, LARGEST), sample.labels == id
    spans = np.array([schema.columns[j].span or abs(schema.columns[j].low) or 1 for j in numbers])
    shares = np.ma.masked_invalid(values[:, numbers] / spans).clip(-1e100, 1e100)
    typical = np.ma.median(np.ma.array([shares[sample.labels == c].var(axis=0) for c in np.unique(sample.labels)]), 0)
    usual = np.ma.filled(typical, 0) + _LEAST_SPREAD**2

    balls, rows = [], np.flatnonzero(own)
    for part in _parts(np.ma.filled(shares[own] - shares[own].mean(axis=0), 0) / np.sqrt(usual), rows):
        sizes = shares[part].count(axis=0)
        variances = (sizes * np.ma.filled(shares[part].var(axis=0), 0) + _PRIOR_ROWS * usual) / (sizes + _PRIOR_ROWS)
        spread = np.array([float(f"{value:.2g}") for value in np.sqrt(variances) * spans])
        center = np.round(np.ma.filled(shares[part].mean(axis=0), 0) * spans / spread, 1) * spread
        measured = [j for j in schema.read if not sample.unmeasured[part, j].any()]
        seen = {j: np.unique(_as_codes(schema, j, values[part])).tolist() for j in measured}
        allowed = tuple((j, tuple(codes)) for j, codes in seen.items() if _PRESENT not in codes)
        columns, center, spread = (tuple(np.array(items)[sizes > 0].tolist()) for items in (numbers, center, spread))
        balls.append(Ball(columns, center, spread, allowed))
    return tuple(balls)


def _as_codes(schema: Schema, j: int, values: Floats) -> Floats:
    return np.where(
        np.isnan(values[:, j]), _MISSING, values[:, j] if schema.columns[j].kind == "category" else _PRESENT
    )


def _parts(points: Floats, rows: Integers, n_splits: int = _MOST_SPLITS) -> Iterator[Integers]:
    """Split rows at a clear gap along their longest direction, so that no ball covers the empty space between."""
    if n_splits and points.shape[1] and len(rows) >= 2 * _LEAST_PART:
        centered = points - points.mean(axis=0)
        along = centered @ np.linalg.svd(centered, full_matrices=False)[2][0]
        side: Mask = along > 0
        if min(side.sum(), (~side).sum()) >= _LEAST_PART:
            gap, spread = along[side].mean() - along[~side].mean(), along[side].std() + along[~side].std()
            if gap > _APART * spread / 2:
                for half in (side, ~side):
                    yield from _parts(points[half], rows[half], n_splits - 1)
                return
    yield rows
