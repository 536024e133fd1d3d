"""The classifier as one ONNX file that holds no row: the trees say which class, and a summary's balls how new.

The schema's scales are the extremes of real rows, and its fills their medians. So the file has neither: its thresholds
are in the user's units, and each node knows which way a gap goes.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.knowledge.findings import Finding
from everselect.knowledge.model import Trees
from everselect.knowledge.schema import Schema, code
from everselect.knowledge.summaries import Ball
from everselect.model.classifier import Classifier
from everselect.model.predictor import Predictor
from everselect.model.safe_balls import common_categories, safe_balls
from everselect.period.context import Period
from everselect.quality.impute import completed
from everselect.wording import listing

_OUTPUTS = ("label", "probabilities", "novelty")
_GAPS = ("", "nan", "None", "<NA>")  # onnxruntime passes each cell of an array of objects through `str`.
_TRUTH = {"true": ("True", "TRUE", "1", "1.0"), "false": ("False", "FALSE", "0", "0.0")}
_FARTHEST = 1e15
_BLUR = 0.2  # This much of the usual variance within a class is added to each ball's.
_LEAST_SPREAD = 0.1  # Of that between the balls.
_CATEGORY_SPREAD = 0.17
_PROBES = 2000


def freeze(period: Period, kb: KnowledgeBase, order: Sequence[int], min_rows: int) -> bytes:
    """Return the file. `order` is that of the classes."""
    schema = kb.schema
    selected = [j for j in kb.selected if schema.columns[j].kind in ("number", "category")]
    if not selected:
        raise InputError("No column is selected that the classifier reads, so there is no model to freeze.")
    absent, balls = [j for j in schema.read if j not in kb.selected], safe_balls(schema, kb.sample, min_rows)
    if small := [item.name for item in kb.classes.items if item.id not in {ball.label for ball in balls}]:
        message = f"For lack of {min_rows} clearly different rows, the frozen model may call these classes unknown"
        period.report(Finding("labels", f"{message}: {listing(small, 50)}.", small))
    if not period.uses_classifier:
        message = "This method classifies by balls of real rows, so the frozen model has the trees of predict_proba"
        period.report(Finding("labels", f"{message} instead. Its labels may differ from those of predict."))

    common = common_categories(schema, kb.sample, min_rows)
    categories = {j: common[j] for j in selected if j in common}
    numbers = [j for j in selected if j not in common]
    reach = _Reach(schema, balls, numbers, categories)
    covered = kb.sample.take(np.isin(kb.sample.labels, [ball.label for ball in balls]))
    reach.calibrate(completed(kb, covered).values, period.predictor(kb, absent), period)

    inputs: dict[str, int] = {}
    for j in selected:
        name = schema.names[j]
        while name in (*_OUTPUTS, "", *inputs) or (name != schema.names[j] and name in kb.selected_names):
            name += "_input"
        inputs[name] = j
        if name != schema.names[j]:
            message = f"An output has the name of the column {schema.names[j]!r}, so the model takes that as {name!r}."
            period.report(Finding("schema", message, columns=[schema.names[j]]))
    graph, names = _Graph(schema, inputs, numbers, categories), kb.classes.names(np.unique(kb.sample.labels))
    novelty = reach.add_to(graph)
    shares = _add_trees(graph, Classifier.of(kb, absent).trees, np.asarray(order), *reach.limits())
    labels = np.append(names[list(order)], np.array([kb.classes.unknown_name], names.dtype))
    labels = np.array([*map(as_text, labels)], object) if labels.dtype == object else labels
    is_new = graph.Greater(novelty, np.float32(1))
    choice = graph.Where(is_new, np.int64(len(order)), graph.ArgMax(shares, axis=1, keepdims=0))
    graph.Gather(labels, choice, output="label")

    types = {name: TensorProto.STRING if j in categories else TensorProto.DOUBLE for name, j in inputs.items()}
    results = [
        helper.make_tensor_value_info("label", helper.np_dtype_to_tensor_dtype(labels.dtype), ["n"]),
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["n", len(order)]),
        helper.make_tensor_value_info("novelty", TensorProto.FLOAT, ["n"]),
    ]
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "everselect",
            [helper.make_tensor_value_info(name, kind, ["n", 1]) for name, kind in types.items()],
            results,
            graph.constants,
        ),
        producer_name="everselect",
        ir_version=8,
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)],
    )
    *classes, unknown = labels.tolist()
    facts = {"classes": classes, "unknown_label": unknown, "step": kb.step, "min_rows": int(min_rows)}
    facts["inputs"] = {name: schema.names[j] for name, j in inputs.items()}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    return bytes(model.SerializeToString())


class _Graph:
    """`graph.Add(a, b)` adds a node and returns the name of its result. An array becomes a constant.

    `numbers` has the number columns side by side, and `slots` each text's place among `_slot_values`.
    """

    def __init__(
        self, schema: Schema, inputs: dict[str, int], numbers: list[int], categories: dict[int, list[str]]
    ) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (name for n in count() if (name := f"everselect/{n}") not in inputs)
        self.schema, self.number_ids, self.categories = schema, numbers, categories
        cells = {j: name for name, j in inputs.items()}
        for j in numbers:
            codes = np.array(schema.columns[j].missing_codes)
            with np.errstate(over="ignore"):
                spellings = np.unique(np.append(codes, codes.astype(np.float32)))
            for value in spellings:
                cells[j] = self.Where(self.Equal(cells[j], value), np.float64(np.nan), cells[j])
        self.numbers = self.Concat(*(cells[j] for j in numbers), axis=1) if numbers else ""
        self.gaps = self.IsNaN(self.numbers) if numbers else ""
        self.slots = {j: self._slots(cells[j], texts, schema.columns[j].categories) for j, texts in categories.items()}

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*given: str | Array | np.generic, output: str = "", **attributes: Any) -> str:
            names = [item if isinstance(item, str) else self._constant(np.asarray(item)) for item in given]
            self.nodes.append(helper.make_node(operator, names, [output or next(self._names)], **attributes))
            return str(self.nodes[-1].output[0])

        return add

    def _constant(self, array: Array) -> str:
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return str(self.constants[-1].name)

    def _slots(self, cells: str, texts: list[str], known: Sequence[str]) -> str:
        """A rare category is not named, so it takes the slot of an unseen one."""
        slots = {text: len(texts) for text in _GAPS if text not in known}
        for slot, text in enumerate(texts):
            others = list(_TRUTH[text]) if _TRUTH.keys() >= set(known) else []
            with suppress(ValueError):
                others.append(str(float(text)))
            slots |= {other: slot for other in others if other not in known} | {text: slot}
        keys = {"keys_strings": list(slots), "values_int64s": list(slots.values()), "default_int64": len(texts) + 1}
        return self.LabelEncoder(self.Reshape(cells, np.array([-1])), domain="ai.onnx.ml", **keys)


def _slot_values(texts: list[str]) -> Floats:
    """The values of the named categories, of a gap, and of a category that was never seen."""
    return np.array([*map(code, texts), np.nan, code("")])


def _add_trees(graph: _Graph, trees: Trees, order: Integers, lowest: Floats, highest: Floats) -> str:
    """Add the probabilities, and return the shares of the votes. No threshold lies beyond the known rows' limits."""
    schema, first = graph.schema, trees.roots[0]
    axes, children = trees.axes[first:], trees.children[first:] - first
    nodes, is_leaf = np.arange(len(axes)), axes < 0
    tree = np.searchsorted(trees.roots - first, nodes, side="right") - 1
    root = (trees.roots - first)[tree]

    # A point is rounded to float32 before it is compared, so the true border lies half a step above the threshold.
    thresholds = np.where(is_leaf, 0, trees.thresholds[first:]).astype(np.float32)
    borders = (thresholds.astype(float) + np.nextafter(thresholds, np.float32(np.inf))) / 2
    empty = np.full((1, len(schema.columns)), np.nan)
    gap_goes_left = schema.encode(empty)[0, np.maximum(axes, 0)].astype(np.float32) <= thresholds
    parts, features, n = [], np.zeros(len(schema.source), np.int64), len(graph.number_ids)
    if n:
        parts += [graph.numbers, graph.Cast(graph.gaps, to=TensorProto.DOUBLE)]
    for place, j in enumerate(graph.number_ids):
        value, *flag = np.flatnonzero(schema.source == j)
        column, own = schema.columns[j], axes == value
        features[value], features[flag] = place, n + place
        borders[own] = np.clip(column.low + column.span * borders[own], lowest[place], highest[place])
    width = 2 * n
    for j, texts in graph.categories.items():
        values, own = np.repeat(empty, len(texts) + 2, axis=0), np.flatnonzero(schema.source == j)
        values[:, j] = _slot_values(texts)
        parts.append(graph.Gather(schema.encode(values)[:, own], graph.slots[j]))
        features[own], width = width + np.arange(len(own)), width + len(own)

    classes = -1 - axes[is_leaf]
    votes = graph.TreeEnsembleRegressor(
        graph.Concat(*parts, axis=1),
        domain="ai.onnx.ml",
        n_targets=len(order),
        nodes_treeids=tree.tolist(),
        nodes_nodeids=(nodes - root).tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(is_leaf, 0, features[np.maximum(axes, 0)]).tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(np.where(is_leaf, 0, borders)),
        nodes_truenodeids=np.where(is_leaf, 0, children - root).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, children + 1 - root).tolist(),
        nodes_missing_value_tracks_true=(gap_goes_left & ~is_leaf).astype(int).tolist(),
        target_treeids=tree[is_leaf].tolist(),
        target_nodeids=(nodes - root)[is_leaf].tolist(),
        target_ids=np.argsort(order)[classes].tolist(),
        target_weights=(trees.weights[tree[is_leaf]] * trees.class_weights[classes]).tolist(),
    )
    floor, power = trees.calibration.astype(np.float32)
    shares = graph.Div(votes, graph.ReduceSum(votes, np.array([1])))
    odds = graph.Pow(graph.Add(shares, floor), power)
    graph.Div(odds, graph.ReduceSum(odds, np.array([1])), output="probabilities")
    return shares


class _Reach:
    """A row's distance to the nearest ball, in that ball's spreads, over the distance at which rows are unknown."""

    def __init__(self, schema: Schema, balls: list[Ball], numbers: list[int], categories: dict[int, list[str]]) -> None:
        self._numbers, self._categories, self._limit = numbers, categories, 1.0
        places, labels = [schema.read.index(j) for j in numbers], np.array([ball.label for ball in balls])
        centres, spreads = np.array([[ball.centres[places], ball.spreads[places]] for ball in balls]).swapaxes(0, 1)
        known, centres = np.ma.masked_invalid(centres), np.nan_to_num(centres)
        # Sums of squares are taken about the middle and in units of the whole, so that no offset costs digits.
        self._middle = (known.max(axis=0) / 2 + known.min(axis=0) / 2).filled(0)
        unit = np.fmax.reduce(np.abs(known - self._middle).filled(0) + spreads, initial=0)
        self._unit = np.where(unit > 0, unit, 1e-3 * np.maximum(np.abs(self._middle), 1e-3))
        known, variances = (known - self._middle) / self._unit, np.nan_to_num(spreads / self._unit) ** 2
        classes = labels == np.unique(labels)[:, None]
        within = [known[own].var(axis=0).filled(0) + variances[own].mean(axis=0) for own in classes]
        floor = _BLUR * np.mean(within, axis=0) + _LEAST_SPREAD**2 * known.var(axis=0).filled(0)
        self._centres, self._weights = known.filled(0), ~known.mask / (variances + np.where(floor > 0, floor, 1))
        self._costs = {}
        for j, texts in categories.items():
            shares = np.array([[b.shares[schema.read.index(j)].get(text, 0) for text in [*texts, ""]] for b in balls])
            impurity = shares.sum(axis=1) - np.square(shares).sum(axis=1)
            costs = np.square(1 - shares.T) * shares.any(axis=1) / (impurity + impurity.mean() + _CATEGORY_SPREAD**2)
            self._costs[j] = np.insert(costs, len(texts), 0, axis=0)  # As with numbers, a gap is no news.

    def calibrate(self, stored: Floats, predictor: Predictor, period: Period) -> None:
        """Call as many rows unknown as the selector does, of stored rows that were pushed away by varying amounts."""
        rng = np.random.default_rng(period.seed)
        probes, first, second = stored[rng.integers(len(stored), size=(3, _PROBES))]
        usual, numbers = self._squares(probes), self._numbers
        steps = np.nan_to_num(first - second)[:, numbers] * np.exp(rng.uniform(-2, 2.5, (_PROBES, 1)))
        probes[:, numbers] += steps
        known = min(np.mean(predictor.answer(probes)[1].novelty <= 1), 0.98)  # No stray row may set the limit.
        limits = np.quantile(self._squares(probes), known), np.quantile(usual, 1 - period.settings.alarm_rate)
        self._limit = float(f"{max(*limits, 1):.2g}")

    def limits(self) -> tuple[Floats, Floats]:
        """Return, for each number column, the values beyond which any row is unknown."""
        with np.errstate(divide="ignore"):
            radii = np.where(self._weights > 0, np.sqrt(self._limit / self._weights), -np.inf)
        low, high = (self._centres - radii).min(axis=0, initial=0), (self._centres + radii).max(axis=0, initial=0)
        return self._middle + self._unit * low, self._middle + self._unit * high

    def _terms(self) -> Floats:
        """The factors of a row's squares, values and presences in its squared distance to each ball."""
        return np.hstack([self._weights, -2 * self._weights * self._centres, self._weights * self._centres**2]).T

    def _squares(self, values: Floats) -> Floats:
        """What `add_to` computes, before the limit."""
        offsets = np.clip((values[:, self._numbers] - self._middle) / self._unit, -_FARTHEST, _FARTHEST)
        present, offsets = ~np.isnan(offsets), np.nan_to_num(offsets)
        squares = np.hstack([offsets**2, offsets, present]) @ self._terms()
        for j, texts in self._categories.items():
            slots = {value: slot for slot, value in enumerate(map(code, texts))}
            squares += self._costs[j][[slots.get(cell, len(texts) + (cell == cell)) for cell in values[:, j]]]
        return np.asarray(squares.min(axis=1))

    def add_to(self, graph: _Graph) -> str:
        parts = [graph.Gather(costs / self._limit, graph.slots[j]) for j, costs in self._costs.items()]
        if self._numbers:
            offsets = graph.Div(graph.Sub(graph.numbers, self._middle), self._unit)
            offsets = graph.Clip(graph.Where(graph.gaps, np.float64(0), offsets), *np.array([-_FARTHEST, _FARTHEST]))
            present = graph.Cast(graph.Not(graph.gaps), to=TensorProto.DOUBLE)
            terms = graph.Concat(graph.Mul(offsets, offsets), offsets, present, axis=1)
            parts.append(graph.MatMul(terms, self._terms() / self._limit))
        least = graph.Max(graph.ReduceMin(graph.Sum(*parts), axes=[1], keepdims=0), np.float64(0))
        return graph.Cast(graph.Sqrt(least), to=TensorProto.FLOAT, output="novelty")
