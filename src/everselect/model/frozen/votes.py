"""The classifier as ONNX operators, with thresholds in the user's units."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto, numpy_helper

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.scores import FARTHEST
from everselect.model.classifier import Classifier
from everselect.model.frozen.graph import Graph, slot_values
from everselect.model.training import LEAST_LOG_FACTOR, VOTE_FLOOR, Model


def add_classifier(graph: Graph, classifier: Classifier, order: Integers, lowest: Floats, highest: Floats) -> str:
    """Add the probabilities, and return the odds. No threshold lies beyond the known rows' limits."""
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
        borders[own] = np.clip(column.low + column.span * borders[own], lowest[place], highest[place])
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
    scores = graph.Sub(graph.Gather(cells, features[used], axis=1), lows[used] + spans[used] * model.scale.center)
    scores = graph.Mul(scores, model.scale.slope / spans[used])
    # A gap stands for the median, which is some row's value unless it is rounded.
    scores = graph.Where(graph.IsNaN(scores), model.scale(gaps[used]).astype(float).round(3), scores)
    odds = graph.Mul(graph.Add(votes, np.float32(VOTE_FLOOR)), _linear_factors(graph, scores, model, order))
    calibrated = graph.Pow(odds, np.float32(model.power))
    graph.Div(calibrated, graph.ReduceSum(calibrated, np.array([1])), output="probabilities")
    return odds


def _linear_factors(graph: Graph, scores: str, model: Model, order: Integers) -> str:
    scores = graph.Cast(graph.Clip(scores, np.float64(-FARTHEST), np.float64(FARTHEST)), to=TensorProto.FLOAT)
    logs = graph.Add(graph.MatMul(scores, model.slopes[order].T), model.offsets[order].astype(np.float32))
    return graph.Exp(graph.Max(graph.Sub(logs, graph.ReduceMax(logs, axes=[1])), np.float32(LEAST_LOG_FACTOR)))
