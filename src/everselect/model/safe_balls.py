"""Balls from which no single row can be read back, for a summary or a frozen model.

The rules are those of statistical disclosure control: a least count, a dominance rule, and rounding.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from numbers import Integral

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, as_lines, sorted_axes
from everselect.geometry.statistics import hashes
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema, code
from everselect.knowledge.summaries import Ball
from everselect.methods.adaptive.space.runs import come_in_runs

_FEWEST = 3  # Rows behind any figure.
_DOMINANCE = 0.9  # Two values that make more of a variance than this could be worked out from it.
_STRAY = 5  # Median absolute deviations.
_PARTS = 20  # Shares are multiples of one over this.
_MOST_BALLS = 1000
_MOST_WIDE_BALLS = 100  # From 2,000 columns on. Further cuts would follow noise there.
_CUT_COLUMNS = 200  # A class is cut by the selected columns, and up to so many others.


def different_rows(schema: Schema, rows: Rows) -> Rows:
    """Return the rows in the order of their recording, with one of any copies, so that none pulls a centre onto it.

    Rows that agree to a millionth of each column's range are copies. One is kept for each class that has them.
    """
    order, points = np.lexsort((rows.positions, np.nan_to_num(rows.groups), rows.periods)), schema.encode(rows.values)
    points.round(6, out=points)
    points += 0.0  # Makes one of -0 and 0.
    kept = order[np.sort(np.unique((hashes(points) + rows.labels.astype(np.uint64))[order], return_index=True)[1])]
    return rows if np.array_equal(kept, np.arange(rows.n_rows)) else rows.take(kept)


def safe_balls(kb: KnowledgeBase, rows: Rows, columns: list[int], min_rows: int) -> list[Ball]:
    """Halve each class of these `different_rows` for as long as both halves may be shown in these columns."""
    if isinstance(min_rows, bool) or not isinstance(min_rows, Integral) or min_rows < _FEWEST:
        raise InputError(f"`min_rows` must be a whole number from {_FEWEST} up, but is {min_rows!r}.")
    balls = list(_Halving(kb, rows, columns, min_rows).balls()) if rows.n_rows >= min_rows else []
    if not balls:
        raise InputError(
            f"No class has {min_rows} clearly different rows of this site's own, so a ball would give a row away. "
            "Learn from more rows, or lower `min_rows`."
        )
    return balls


def common_categories(schema: Schema, rows: Rows, columns: list[int], min_rows: int) -> dict[int, list[str]]:
    """Return, for each text column among these, the categories that `min_rows` of the `different_rows` have."""
    common = {}
    for j in (j for j in columns if schema.columns[j].kind == "category"):
        codes, counts = np.unique(rows.values[:, j], return_counts=True, equal_nan=False)
        common[j] = sorted(str(schema.columns[j].shown(c)) for c in codes[counts >= min_rows])
    return common


_Parts = list[tuple[Integers, Ball]]  # Each ball with its rows.


class _Halving:
    def __init__(self, kb: KnowledgeBase, rows: Rows, columns: list[int], min_rows: int) -> None:
        schema, self._labels, self._min_rows = kb.schema, rows.labels, min_rows
        most_balls = np.clip(_MOST_WIDE_BALLS * 2000 // len(columns), _MOST_WIDE_BALLS, _MOST_BALLS)
        self._smallest = max(min_rows, rows.n_rows // most_balls)
        self._values, self._measured = rows.values.take(columns, axis=1), ~rows.unmeasured.take(columns, axis=1)
        common = common_categories(schema, rows, columns, min_rows)
        self._texts = {i: {code(text): text for text in common[j]} for i, j in enumerate(columns) if j in common}
        self._numbers = np.setdiff1d(np.arange(len(columns)), list(self._texts))
        self._shows_whole_rows = columns == schema.read

        self._few = self._numbers[:_CUT_COLUMNS]  # They are enough to tell a centre from a row.
        self._stored = _keys(self._values.take(self._few, axis=1))
        cut_by = {*kb.selected, *columns[:: 1 + len(columns) // (_CUT_COLUMNS + 1)]}
        narrow = schema.without([j for j in schema.read if j not in cut_by])
        self._points = narrow.encode(rows.values)
        for line in self._points.T[: narrow.numeric.sum()]:  # Ranks have no tails.
            _, places, counts = np.unique(line, return_inverse=True, return_counts=True)
            line[:] = ((np.cumsum(counts) - (counts - 1) / 2) / rows.n_rows)[places]
        self._in_runs = come_in_runs(self._points, rows.labels, rows.periods)

        # A value is extreme if fewer than `min_rows` rows have one as small, or as large.
        ordered = self._ordered = sorted_axes(self._values).T
        n_present = np.sum(~np.isnan(self._values), axis=0)
        self._low = np.where(n_present < min_rows, np.inf, ordered[:, min_rows - 1])
        self._high = ordered[np.arange(len(columns)), np.maximum(n_present - min_rows, 0)]

    def balls(self) -> Iterator[Ball]:
        for id in np.flatnonzero(np.bincount(self._labels) >= self._min_rows):
            parts = self._parts(np.flatnonzero(self._labels == id), by_time=self._in_runs)
            for n, (_, ball) in enumerate(sorted(parts, key=lambda part: part[0].mean()), 1):
                if _keys(ball.centres[None, self._few]) <= self._stored:  # By chance, where there are few columns.
                    ball.centres[:] += 0.0137 * ball.spreads
                yield ball._replace(order=n * self._in_runs)

    def _parts(self, own: Integers, by_time: bool = False) -> _Parts:
        """Return the smallest balls of these rows that may all be shown, or none.

        A class that comes in runs is first cut in time, since its halves show how far its next run may lie.
        """
        if len(own) >= 2 * self._smallest:
            first, second = map(self._parts, np.array_split(own, 2) if by_time else self._halves(own))
            if first and second:
                self._fill_blanks([ball for _, ball in first + second], own)
                return first + second
        ball = self._ball(own)
        if (ball.spreads > 0).any() or any(len(shares) > 1 for shares in ball.shares.values()):
            return [(own, ball)]
        # Without any spread, a ball of all columns would be a row. One of a few shows only values that many rows have.
        return [] if self._shows_whole_rows else [(own, ball)]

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

    def _ball(self, own: Integers) -> Ball:
        centres, spreads = np.full((2, self._values.shape[1]), np.nan)
        centres[self._numbers], spreads[self._numbers] = self._moments(own, self._numbers)
        n_present, n_measured = np.sum(~np.isnan(self._values[own]), axis=0), self._measured[own].sum(axis=0)
        gaps = np.round(_PARTS * (1 - n_present / np.maximum(n_measured, 1))) / _PARTS
        gaps[n_present < _FEWEST], gaps[n_measured - n_present < _FEWEST] = 1, 0
        shares = {i: self._shares(own, i) for i in self._texts}
        return Ball(int(self._labels[own[0]]), len(own), centres, spreads, gaps, shares)

    def _fill_blanks(self, balls: list[Ball], own: Integers) -> None:
        """Where a ball has too few values to show a figure, give it that of these rows, of which it is a part."""
        blank = np.isnan([ball.centres[self._numbers] for ball in balls])
        if len(columns := self._numbers[blank.any(axis=0)]):
            centres, spreads = self._moments(own, columns)
            for ball, lacks in zip(balls, blank[:, blank.any(axis=0)], strict=True):
                ball.centres[columns[lacks]], ball.spreads[columns[lacks]] = centres[lacks], spreads[lacks]
        for i in self._texts:
            if lacking := [ball for ball in balls if not ball.shares[i]]:
                shares = self._shares(own, i)
                for ball in lacking:
                    ball.shares[i] = shares

    def _moments(self, own: Integers, columns: Integers) -> tuple[Floats, Floats]:
        """Return each column's rounded mean and standard deviation, without the values that these would give away."""
        values = as_lines(self._values[own])[columns]  # A line for each column, which sorts fastest.
        middle = _median(values)
        offsets = values - middle
        is_extreme = (values < self._low[columns, None]) | (values > self._high[columns, None])
        far = np.abs(offsets[lines := is_extreme.any(axis=1)])
        offsets[lines] = np.where(is_extreme[lines] & (far > _STRAY * _median(far)), np.nan, offsets[lines])
        n, means, spreads = _undominated_moments(offsets)
        shown = n >= max(_FEWEST, self._min_rows // 2)
        # A spread of 0 shows a value as it is, so many rows must have it.
        unsure = np.flatnonzero(shown & (spreads == 0) & (n < self._min_rows))
        shown[unsure] = np.sum(self._ordered[columns[unsure]] == middle[unsure], axis=1) >= self._min_rows
        centres, spreads = np.where(shown, [middle[:, 0] + means, spreads], np.nan)
        return _rounded(centres, spreads), _rounded(spreads, spreads)

    def _shares(self, own: Integers, i: int) -> dict[str, float]:
        """Return the shares among the categories that may be named. They sum to 1, so the rest leaves no trace."""
        texts, counts = self._texts[i], Counter(self._values[own, i].tolist())
        named = sorted((texts[c], n) for c, n in counts.items() if n >= _FEWEST and c in texts)
        edges = [0, *accumulate(n for _, n in named)]
        parts = pairwise(round(_PARTS * edge / max(edges[-1], 1)) for edge in edges)
        return {
            text: (end - start) / _PARTS for (text, _), (start, end) in zip(named, parts, strict=True) if end > start
        }


def _undominated_moments(offsets: Floats) -> tuple[Integers, Floats, Floats]:
    """Return each line's count, mean and standard deviation, once the values that dominate it are left out."""
    unit = np.fmax.reduce(np.abs(offsets), axis=1, initial=1e-300)  # Or else squares could overflow.
    missing = np.isnan(offsets)
    scaled = np.where(missing, 0, offsets / unit[:, None])
    squares, n = scaled**2, np.maximum(np.sum(~missing, axis=1), 1)
    means, totals = scaled.sum(axis=1) / n, squares.sum(axis=1)
    means, spreads = unit * means, unit * np.sqrt(np.maximum(totals / n - means**2, 0))
    if len(lines := np.flatnonzero(np.partition(squares, -2)[:, -2:].sum(axis=1) > _DOMINANCE * totals)):
        offsets[lines, squares[lines].argmax(axis=1)] = np.nan
        n[lines], means[lines], spreads[lines] = _undominated_moments(offsets[lines])
    return n, means, spreads


def _keys(values: Floats) -> set[int]:
    return set(hashes(np.where(np.isnan(values), 0, values) + 0.0).tolist())


def _median(values: Floats) -> Floats:
    """The lower one of each line, without NaN, as a column."""
    places = np.maximum(np.sum(~np.isnan(values), axis=1, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(values), places, axis=1)


def _rounded(values: Floats, spreads: Floats) -> Floats:
    """Round to between a third and a thirtieth of the spread, which blurs the difference that one more row makes."""
    digits = np.maximum(np.floor(np.log10(np.where(spreads > 0, spreads, 1) / 3)), -308)
    up, down = 10.0 ** np.maximum(-digits, 0), 10.0 ** np.maximum(digits, 0)  # Only whole powers of ten are exact.
    return np.where(spreads > 0, np.round(values * up / down) * down / up + 0.0, values)
