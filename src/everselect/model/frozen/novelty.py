"""How new a row is, judged by the balls of a summary and the borders to rejected classes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge import outlines
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows
from everselect.knowledge.summaries import Ball
from everselect.model.frozen.graph import Graph, slot_values

_FARTHEST = 1e15
_BLUR = 0.2  # This much of the usual variance within a class is added to each ball's.
_LEAST_SPREAD = 0.1  # Of that between the balls.
_CATEGORY_SPREAD = 0.17
_PROBES = 2000
_ACROSS = np.array([1])  # The axis of the columns.
_MOST_KNOWN = 0.98  # Of the probes, so that no stray one sets the limit.


class Reach:
    """A row's distance to the nearest ball, in that ball's spreads, over the distance at which rows are unknown.

    Balls and rows have only the model's `columns`.
    """

    def __init__(self, balls: list[Ball], columns: list[int], categories: dict[int, list[str]]) -> None:
        self._columns, self._categories, self._limit = columns, categories, 1.0
        self._numbers = places = [i for i, j in enumerate(columns) if j not in categories]
        self._labels, self._widths = np.array([ball.label for ball in balls]), np.ones(len(balls))
        centres, spreads = np.array([[ball.centres[places], ball.spreads[places]] for ball in balls]).swapaxes(0, 1)
        known, centres = np.ma.masked_invalid(centres), np.nan_to_num(centres)
        # Sums of squares are taken about the middle and in units of the whole, so that no offset costs digits.
        self._middle = (known.max(axis=0) / 2 + known.min(axis=0) / 2).filled(0)
        unit = np.fmax.reduce(np.abs(known - self._middle).filled(0) + spreads, initial=0)
        self._unit = np.where(unit > 0, unit, 1e-3 * np.maximum(np.abs(self._middle), 1e-3))
        known, variances = (known - self._middle) / self._unit, np.nan_to_num(spreads / self._unit) ** 2
        classes = self._labels == np.unique(self._labels)[:, None]
        within = [known[own].var(axis=0).filled(0) + variances[own].mean(axis=0) for own in classes]
        floor = _BLUR * np.mean(within, axis=0) + _LEAST_SPREAD**2 * known.var(axis=0).filled(0)
        self._centres, self._weights = known.filled(0), ~known.mask / (variances + np.where(floor > 0, floor, 1))
        self._costs = {}
        for j, texts in categories.items():
            shares = np.array([[b.shares[columns.index(j)].get(text, 0) for text in ["", *texts]] for b in balls])
            impurity = shares.sum(axis=1) - np.square(shares).sum(axis=1)
            costs = np.square(1 - shares.T) * shares.any(axis=1) / (impurity + impurity.mean() + _CATEGORY_SPREAD**2)
            self._costs[j] = np.insert(costs, 1, 0, axis=0)  # As with numbers, a gap is no news.

    def calibrate(self, stored: Rows, answer: Callable[[Floats], Integers], alarm_rate: float, seed: int) -> None:
        """Call as many rows unknown as the selector does, of stored rows that were pushed away by varying amounts."""
        rng, values, numbers = np.random.default_rng(seed), stored.values[:, self._columns], self._numbers
        probes, first, second = values[rng.integers(len(values), size=(3, _PROBES))]
        usual = np.quantile(self._squares(probes).min(axis=1), 1 - alarm_rate)
        probes[:, numbers] += np.nan_to_num(first - second)[:, numbers] * np.exp(rng.uniform(-2, 2.5, (_PROBES, 1)))
        known = min(float(np.mean(answer(probes) != UNKNOWN)), _MOST_KNOWN)
        self._limit = float(f"{max(np.quantile(self._squares(probes).min(axis=1), known), usual, 1):.2g}")
        # A small class hardly counts in that, and the balls leave its stray values out, so they may need widening.
        for id in np.unique(self._labels):
            own = self._labels == id
            squares = self._squares(values[stored.labels == id][:_PROBES], own).min(axis=1)
            self._widths[own] = np.ceil(max(np.quantile(squares, max(0.9 - alarm_rate, 0)) / self._limit, 1))

    def limits(self) -> Floats:
        """Return, for each number column, the values beyond which any row is unknown."""
        with np.errstate(divide="ignore"):
            radii = np.where(self._weights > 0, np.sqrt(self._limit * self._widths[:, None] / self._weights), -np.inf)
        low, high = (self._centres - radii).min(axis=0, initial=0), (self._centres + radii).max(axis=0, initial=0)
        return np.asarray(self._middle + self._unit * [low, high])

    def _terms(self) -> Floats:
        """The factors of a row's squares, values and presences in its squared distance to each ball."""
        return np.hstack([self._weights, -2 * self._weights * self._centres, self._weights * self._centres**2]).T

    def _squares(self, values: Floats, balls: Mask | slice = slice(None)) -> Floats:
        """The squared distances of each row to these balls, as `add_to` computes them before the limit."""
        offsets = np.clip((values[:, self._numbers] - self._middle) / self._unit, -_FARTHEST, _FARTHEST)
        present, offsets = ~np.isnan(offsets), np.nan_to_num(offsets)
        squares = np.hstack([offsets**2, offsets, present]) @ self._terms()[:, balls]
        for j, texts in self._categories.items():
            slots = {value: slot for slot, value in enumerate(slot_values(texts))}
            cells = values[:, self._columns.index(j)]
            squares += self._costs[j][:, balls][np.where(np.isnan(cells), 1, [slots.get(cell, 0) for cell in cells])]
        return np.asarray(squares)

    def add_to(self, graph: Graph) -> str:
        limits = self._limit * self._widths
        parts = [graph.Gather(costs / limits, graph.slots[j]) for j, costs in self._costs.items()]
        if self._numbers:
            offsets = graph.Div(graph.Sub(graph.numbers, self._middle), self._unit)
            offsets = graph.Clip(graph.Where(graph.gaps, np.float64(0), offsets), *np.array([-_FARTHEST, _FARTHEST]))
            present = graph.Cast(graph.Not(graph.gaps), to=TensorProto.DOUBLE)
            terms = graph.Concat(graph.Mul(offsets, offsets), offsets, present, axis=1)
            parts.append(graph.MatMul(terms, self._terms() / limits))
        least = graph.Max(graph.ReduceMin(graph.Sum(*parts), _ACROSS, keepdims=0), np.float64(0))
        return graph.Sqrt(least)


def add_border(graph: Graph, sample: Rows, ball: outlines.Ball, ids: Integers, choice: str) -> str:
    """Add `Border.is_crossed` for a ball of a rejected class. `choice` is each row's place among the class `ids`."""
    # The class may have had a single row, so its centre is given to half a spread only.
    ball = replace(ball, center=tuple(np.round(2 * np.divide(ball.center, ball.spread)) / 2 * ball.spread))
    border = outlines.Border(graph.schema, sample, ball)
    crossed, nearer = graph.Gather(border.apart[ids], choice), graph.Gather(border.foreign[ids], choice)
    if own := [i for i, j in enumerate(ball.columns) if j in graph.number_ids]:
        cells = graph.Gather(graph.numbers, np.array([graph.number_ids.index(ball.columns[i]) for i in own]), axis=1)
        offsets = graph.Div(graph.Sub(cells, np.take(ball.center, own)), np.take(ball.spread, own))
        offsets = graph.Where(graph.IsNaN(offsets), np.float64(0), offsets)
        for measure, limit in zip((graph.ReduceMax, graph.ReduceL2), ball.limits, strict=True):
            size = measure(graph.Abs(offsets), _ACROSS, keepdims=0)
            crossed = graph.And(crossed, graph.LessOrEqual(size, outlines.FRINGE * limit))
        centres = graph.Gather(border.centers[ids][:, own].round(1), choice)  # A median is some row's value.
        leads = graph.Mul(graph.Sub(graph.Div(centres, np.float64(2)), offsets), centres)
        nearer = graph.Or(nearer, graph.Greater(graph.ReduceSum(leads, _ACROSS, keepdims=0), np.float64(0)))
    for j, codes in ball.allowed:
        if j in graph.categories:
            allowed = np.isin(np.nan_to_num(slot_values(graph.categories[j]), nan=outlines.MISSING), codes)
            crossed = graph.And(crossed, graph.Gather(allowed, graph.slots[j]))
        elif j in graph.number_ids:  # The class had no value there.
            crossed = graph.And(crossed, graph.Gather(graph.gaps, np.int64(graph.number_ids.index(j)), axis=1))
    return graph.And(crossed, nearer)
