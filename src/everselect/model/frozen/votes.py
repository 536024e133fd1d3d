"""The classifier as ONNX operators, with thresholds in the user's units."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto, numpy_helper

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.scores import FARTHEST
from everselect.model.classifier import Classifier
from everselect.model.frozen.graph import Graph, slot_values
from everselect.model.training import LEAST_LOG_FACTOR, VOTE_FLOOR, Model

_BLUR = 0.002  # Of the way from a threshold to the nearest stored value.


def add_classifier(graph: Graph, classifier: Classifier, order: Integers, stored: Floats, limits: Floats) -> str:
    """Add the probabilities, and return the odds. No threshold lies beyond the `limits` of its number column."""
    schema, model, trees = classifier.schema, classifier.model, classifier.model.trees
    axes, children = trees.axes, trees.children
    nodes, is_leaf = np.arange(len(axes)), axes < 0
    tree = np.searchsorted(trees.roots, nodes, side="right") - 1
    root = trees.roots[tree]

    borders, empty = np.where(is_leaf, 0, trees.thresholds), np.full((1, len(schema.columns)), np.nan)
    gaps = schema.encode(empty)[0]
    gap_goes_left = gaps[np.maximum(axes, 0)] <= borders
    lows, spans = np.zeros(len(gaps)), np.ones(len(gaps))  # A cell is low + span * its point.
    parts, features, n = [], np.zeros(len(schema.source), np.int64), len(graph.number_ids)
    if n:
        parts += [graph.numbers, graph.Cast(graph.gaps, to=TensorProto.DOUBLE)]
    for place, j in enumerate(graph.number_ids):
        value, *flag = np.flatnonzero(schema.source == j)
        column, own = schema.columns[j], axes == value
        features[value], features[flag] = place, n + place
        lows[value], spans[value] = column.low, column.span or 1
        borders[own] = np.clip(_blurred(column.low + column.span * borders[own], stored[:, j]), *limits[:, place])
    width = 2 * n
    for j, texts in graph.categories.items():
        values, own = np.repeat(empty, len(texts) + 2, axis=0), np.flatnonzero(schema.source == j)
        values[:, j] = slot_values(texts)
        parts.append(graph.Gather(schema.encode(values)[:, own], graph.slots[j]))
        features[own], width = width + np.arange(len(own)), width + len(own)

    classes, cells = -1 - axes[is_leaf], graph.Concat(*parts, axis=1)
    votes = graph.TreeEnsembleRegressor(
        cells,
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
    used = model.linear_axes
    factors = _linear_factors(graph, graph.Gather(cells, features[used], axis=1), model, order, lows, spans, gaps)
    odds = graph.Mul(graph.Add(votes, np.float32(VOTE_FLOOR)), factors)
    calibrated = graph.Pow(odds, np.float32(model.power))
    chances = graph.Div(calibrated, graph.ReduceSum(calibrated, np.array([1])))
    spread = graph.MatMul(chances, np.broadcast_to(model.distrust, len(order))[order, None].astype(np.float32))
    evener = graph.Mul(spread, graph.Sub(np.float32(1 / len(order)), chances))
    graph.Add(chances, evener, output="probabilities")
    return odds


def _blurred(thresholds: Floats, stored: Floats) -> Floats:
    """Thresholds are drawn on a grid between two stored values, which would give those away. No row changes sides."""
    rng, stored = (
        np.random.default_rng(thresholds.view(np.uint32)),
        np.sort(stored),
    )  # The file does not hold this seed.
    above = np.searchsorted(stored, thresholds)
    room = np.fmin(*np.abs(stored.take([above - 1, above], mode="clip") - thresholds))
    return np.asarray(thresholds + _BLUR * np.nan_to_num(room) * rng.uniform(-1, 1, len(thresholds)))


def _linear_factors(
    graph: Graph, cells: str, model: Model, order: Integers, lows: Floats, spans: Floats, gaps: Floats
) -> str:
    """An exact mean and spread could give a column's one large value away, so the weights make up for rounded ones."""
    lows, spans, gaps = (part[model.linear_axes] for part in (lows, spans, gaps))
    mean, slope = lows + spans * model.scale.center, model.scale.slope / spans
    round_slope = np.array([float(f"{value or 1:.2g}") for value in slope])
    round_mean = np.round(mean * round_slope, 1) / round_slope * (slope > 0)
    weights = model.slopes[order] * slope / round_slope
    offsets = model.offsets[order] + model.slopes[order] @ ((round_mean - mean) * slope)
    scores = graph.Mul(graph.Sub(cells, round_mean), round_slope)
    # A gap stands for the median, which is some row's value unless it is rounded.
    medians = ((lows + spans * gaps - round_mean) * round_slope).round(3) * (slope > 0)
    scores = graph.Clip(graph.Where(graph.IsNaN(scores), medians, scores), np.float64(-FARTHEST), np.float64(FARTHEST))
    logs = graph.Cast(graph.Add(graph.MatMul(scores, weights.T), offsets), to=TensorProto.FLOAT)
    return graph.Exp(graph.Max(graph.Sub(logs, graph.ReduceMax(logs, np.array([1]))), np.float32(LEAST_LOG_FACTOR)))
