"""The trees as one ONNX operator, with thresholds in the user's units."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto, numpy_helper

from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.model import Trees
from everselect.model.frozen.graph import Graph, slot_values


def add_trees(graph: Graph, trees: Trees, order: Integers, lowest: Floats, highest: Floats) -> str:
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
        values[:, j] = slot_values(texts)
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
