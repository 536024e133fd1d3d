"""Balls from which no single row can be read back, for a summary or a frozen model.

The rules are those of statistical disclosure control: a least count, a dominance rule, and rounding.
"""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral

import numpy as np
from scipy.stats import rankdata

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema
from everselect.knowledge.summaries import Ball, Summary, site_of, state_at
from everselect.methods.adaptive.space.runs import come_in_runs
from everselect.wording import listing

_FEWEST = 3  # Rows behind any figure.
_DOMINANCE = 0.9  # Two values that make more of a variance than this could be worked out from it.
_STRAY = 5  # Median absolute deviations.
_PARTS = 20  # Shares are multiples of one over this.
_MOST_BALLS = 1000


def summarise(kb: KnowledgeBase, min_rows: int, site: str | None = None) -> tuple[Summary, list[Finding]]:
    """Summarise the site's own rows, and so nothing that it has absorbed."""
    balls = safe_balls(kb.schema, kb.sample.take(~kb.sample.drawn), min_rows)
    shared, findings = {ball.label for ball in balls}, []
    if left_out := [item.name for item in kb.classes.items if item.id not in shared]:
        message = f"Left out of the summary, for lack of {min_rows} clearly different rows of this site's own"
        findings.append(Finding("labels", f"{message}: {listing(left_out, 50)}.", left_out))
    classes = {item.id: (item.name, item.named) for item in kb.classes.items if item.id in shared}
    columns, width = [kb.schema.names[j] for j in kb.schema.read], 0 if kb.schema.named else len(kb.schema.columns)
    return Summary(site or site_of(kb), kb.step, state_at(kb, kb.step), columns, classes, balls, width), findings


def safe_balls(schema: Schema, rows: Rows, min_rows: int) -> list[Ball]:
    """Halve each class for as long as both halves may be shown. The balls have the columns of `schema.read`."""
    if isinstance(min_rows, bool) or not isinstance(min_rows, Integral) or min_rows < _FEWEST:
        raise InputError(f"`min_rows` must be a whole number from {_FEWEST} up, but is {min_rows!r}.")
    balls = list(_Halving(schema, rows, min_rows).balls()) if rows.n_rows >= min_rows else []
    if not balls:
        raise InputError(
            f"No class has {min_rows} clearly different rows of this site's own, so a ball would give a row away. "
            "Learn from more rows, or lower `min_rows`."
        )
    return balls


def common_categories(schema: Schema, rows: Rows, min_rows: int) -> dict[int, list[str]]:
    """Return, for each text column, the categories that `min_rows` different rows have."""
    values, common = rows.values[_different(schema, rows.values, 0 * rows.labels)], {}
    for j in (j for j in schema.read if schema.columns[j].kind == "category"):
        codes, counts = np.unique(values[:, j], return_counts=True, equal_nan=False)
        common[j] = sorted(str(schema.columns[j].shown(c)) for c in codes[counts >= min_rows])
    return common


def _different(schema: Schema, values: Floats, labels: Integers) -> Integers:
    """Rows that agree to a millionth of each column's range are copies."""
    keys = np.column_stack([labels, schema.encode(values).round(6) + 0.0])
    return np.sort(np.unique(keys, axis=0, return_index=True)[1])


class _Halving:
    """Copies of a row count once, so they pull no centre onto it."""

    def __init__(self, schema: Schema, rows: Rows, min_rows: int) -> None:
        rows = rows.take(np.lexsort((rows.positions, np.nan_to_num(rows.groups), rows.periods)))
        kept = _different(schema, rows.values, rows.labels)
        self._labels, self._min_rows, self._least = rows.labels[kept], min_rows, max(_FEWEST, min_rows // 2)
        self._smallest = max(min_rows, len(kept) // _MOST_BALLS)
        self._values, self._measured = rows.values[kept][:, schema.read], ~rows.unmeasured[kept][:, schema.read]
        self._texts = {i: schema.columns[j] for i, j in enumerate(schema.read) if schema.columns[j].kind == "category"}
        self._is_number = ~np.isin(np.arange(len(schema.read)), list(self._texts))
        self._stored = {_key(row) for row in rows.values[:, schema.read][:, self._is_number]}
        points = schema.encode(rows.values[kept])
        self._points = np.where(schema.numeric, rankdata(points, axis=0) / len(kept), points)  # No tail squeezes ranks.
        self._in_runs = come_in_runs(self._points, self._labels, rows.periods[kept])

        # Per cell, how many rows have a value at most as large, and how many at least as large.
        below, above = np.zeros((2, *self._values.shape), np.int64)
        for j, cells in enumerate(self._values.T):
            ordered = np.sort(cells[~np.isnan(cells)])
            below[:, j], above[:, j] = ordered.searchsorted(cells, "right"), len(ordered) - ordered.searchsorted(cells)
        self._is_extreme = np.minimum(below, above) < min_rows
        self._is_common = below + above - np.sum(~np.isnan(self._values), axis=0) >= min_rows

    def balls(self) -> Iterator[Ball]:
        nothing = np.full(self._values.shape[1], np.nan)
        for id in np.unique(self._labels).tolist():
            own = np.flatnonzero(self._labels == id)
            blank = Ball(id, 0, nothing, nothing, nothing, {j: {} for j in self._texts})
            if len(own) >= self._min_rows and (whole := self._ball(own, blank)):
                found = sorted(self._smallest_balls(own, whole, self._in_runs), key=lambda pair: pair[0].mean())
                yield from (ball._replace(order=n * self._in_runs) for n, (_, ball) in enumerate(found, 1))

    def _smallest_balls(self, own: Integers, ball: Ball, by_time: bool = False) -> list[tuple[Integers, Ball]]:
        """A class that comes in runs is first cut in time, since its halves show how far its next run may lie."""
        if len(own) < 2 * self._smallest:
            return [(own, ball)]
        parts = np.array_split(own, 2) if by_time else self._halves(own)
        halves = [(half, found) for half in parts if (found := self._ball(half, ball))]
        return [pair for half in halves for pair in self._smallest_balls(*half)] if len(halves) == 2 else [(own, ball)]

    def _halves(self, own: Integers) -> list[Integers]:
        """Cut by 2-means, moving the cut as far as the smaller half needs."""
        points = self._points[own] - self._points[own].mean(axis=0)
        direction = points[np.square(points).sum(axis=1).argmax()]
        for _ in range(3):
            direction = (points @ direction) @ points / len(own)
        sizes = np.arange(self._smallest, len(own) - self._smallest + 1)
        for _ in range(4):
            order = np.argsort(heights := points @ direction, kind="stable")
            cut = sizes[np.argmax(np.cumsum(heights[order])[sizes - 1] ** 2 / sizes / (len(own) - sizes))]
            direction = points[order[cut:]].mean(axis=0)
        return [own[order[:cut]], own[order[cut:]]]

    def _ball(self, own: Integers, parent: Ball) -> Ball | None:
        """Describe these rows, unless that would be one row. Too few values in a column take the parent's figures."""
        values, n_measured = self._values[own], self._measured[own].sum(axis=0)
        centres, spreads = self._moments(own)
        centres, spreads = np.where(np.isnan(centres), [parent.centres, parent.spreads], [centres, spreads])
        shares = {j: self._shares(own, j) or parent.shares[j] for j in self._texts}
        if not ((spreads > 0).any() or any(len(cell) > 1 for cell in shares.values())):
            return None
        if _key(centres[self._is_number]) in self._stored:  # By chance, where there are few columns.
            centres = centres + 0.0137 * spreads
        n_present = np.sum(~np.isnan(values), axis=0)
        gaps = np.round(_PARTS * (1 - n_present / np.maximum(n_measured, 1))) / _PARTS
        gaps = np.select([n_measured - n_present < _FEWEST, n_present < _FEWEST], [0, 1], gaps)
        return Ball(parent.label, len(own), centres, spreads, gaps, shares)

    def _moments(self, own: Integers) -> tuple[Floats, Floats]:
        """Return each column's rounded mean and standard deviation, without the values that these would give away."""
        values = np.where(self._is_number, self._values[own], np.nan)
        middle = _median(values)
        offsets = values - middle
        offsets[self._is_extreme[own] & (np.abs(offsets) > _STRAY * _median(np.abs(offsets)))] = np.nan
        while True:
            unit = np.fmax.reduce(np.abs(offsets), initial=1e-300)  # Or else squares could overflow.
            scaled = np.nan_to_num(offsets / unit)
            squares = scaled**2
            dominated = np.flatnonzero(np.sort(squares, axis=0)[-2:].sum(axis=0) > _DOMINANCE * squares.sum(axis=0))
            if not len(dominated):
                break
            offsets[squares[:, dominated].argmax(axis=0), dominated] = np.nan
        n = np.maximum(np.sum(~np.isnan(offsets), axis=0), 1)
        means = scaled.sum(axis=0) / n
        spreads = unit * np.sqrt(np.maximum(squares.sum(axis=0) / n - means**2, 0))
        # A spread of 0 shows a value as it is, so many rows must have it.
        shown = (n >= self._least) & ((spreads > 0) | (self._is_common[own] & (values == middle)).any(axis=0))
        centres = np.where(shown, middle + unit * means, np.nan)
        return _rounded(centres, spreads), _rounded(np.where(shown, spreads, np.nan), spreads)

    def _shares(self, own: Integers, j: int) -> dict[str, float]:
        """Return the shares among the categories that may be named. They sum to 1, so the rest leaves no trace."""
        codes, counts = np.unique(self._values[own, j][self._is_common[own, j]], return_counts=True)
        named = sorted((str(self._texts[j].shown(c)), n) for c, n in zip(codes, counts, strict=True) if n >= _FEWEST)
        edges = np.cumsum([0, *(n for _, n in named)])
        parts = np.diff(np.round(_PARTS * edges / max(edges[-1], 1)))
        return {text: float(part / _PARTS) for (text, _), part in zip(named, parts, strict=True) if part}


def _key(values: Floats) -> bytes:
    return (np.nan_to_num(values) + 0.0).tobytes()


def _median(values: Floats) -> Floats:
    """The lower one, by column, without NaN."""
    places = np.maximum(np.sum(~np.isnan(values), axis=0) - 1, 0) // 2
    return np.asarray(np.sort(values, axis=0)[places, np.arange(values.shape[1])])


def _rounded(values: Floats, spreads: Floats) -> Floats:
    """Round to between a third and a thirtieth of the spread, which blurs the difference that one more row makes."""
    digits = -np.floor(np.log10(np.where(spreads > 0, spreads, 1) / 3)).astype(int)
    cells = zip(values.tolist(), digits.tolist(), spreads > 0, strict=True)
    return np.array([round(value, n) + 0.0 if varies else value for value, n, varies in cells])
