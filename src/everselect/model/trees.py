"""Extremely randomised trees on plain arrays (Geurts, Ernst and Wehenkel, "Extremely randomized trees").

A threshold is drawn between two rows of different classes, and not from the column's range, so a far-away class or a
long tail squeezes nothing. scikit-learn's trees take about ten times as long, and a period grows them anew.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Arrays, Floats, Integers
from everselect.geometry.compute import lean_kernel

_PROBES = 64  # A node compares its candidate splits on so many rows.
_BLOCK = 64  # Rows that walk a tree together, so that the processor can overlap their steps.


class Trees(NamedTuple):
    """Decision trees. Classes count from 0.

    Attributes
    ----------
    roots, weights : ndarray of shape (n_trees,)
        Each tree's first node, and the weight of its vote. They add up to about 1, and differ a little against ties.
    axes : ndarray of shape (n_nodes,)
        The axis that a node asks for. A leaf has -1 minus its class.
    thresholds, children : ndarray of shape (n_nodes,)
        A row goes on to the node in `children`, or if it is above the threshold to the one after that.
    class_weights : ndarray of shape (n_classes,)
        A class's votes are multiplied by this, so that one with many rows does not own all space between the classes.
    """

    roots: Integers
    weights: Floats
    axes: Integers
    thresholds: Floats
    children: Integers
    class_weights: Floats

    @classmethod
    def of(cls, grown: Iterable[tuple[Integers, Floats, Integers]], weights: Floats, class_weights: Floats) -> Trees:
        """Join what `grow` returned for each tree."""
        axes, thresholds, children = zip(*grown, strict=True)
        sizes = list(map(len, children))
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        children_overall = np.concatenate(children) + np.repeat(roots, sizes)
        return cls(roots, weights, np.concatenate(axes), np.concatenate(thresholds), children_overall, class_weights)


class Nodes(NamedTuple):
    """One tree, as `Trees` holds it."""

    axes: Integers
    thresholds: Floats
    children: Integers


def grow(columns: Floats, labels: Integers, rows: Integers, axes: Integers, seed: int) -> Nodes:
    """Grow one tree on these rows, given in random order, until its leaves are pure. `columns` has a line per axis."""
    rows = rows if len(rows) else np.array([seed % len(labels)])
    most = 2 * len(rows)
    nodes = Nodes(np.empty(most, np.int32), np.empty(most), np.empty(most, np.int32))
    counts = np.zeros((3, max(_PROBES, int(labels.max()) + 1)), np.int32)
    room = np.array([seed], np.uint64), np.empty((most, 2), np.int32), counts
    n = _grow(columns, labels, rows.astype(np.uint32), axes, nodes, room)
    return Nodes._make(part[:n] for part in nodes)


@lean_kernel
def _draw(state: Integers, n: int) -> int:
    """Return a number below n, from a linear congruential generator's high bits."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(((state[0] >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32))  # type: ignore[return-value]


@lean_kernel
def _grow(columns: Floats, labels: Integers, rows: Integers, axes: Integers, nodes: Nodes, room: Arrays) -> int:
    """Fill in the nodes breadth first, and return their number."""
    (split_axes, thresholds, children), (state, bounds, counts) = nodes, room
    n_tries = int(np.ceil(np.sqrt(len(axes))))
    totals, lefts, present = counts[0], counts[1], counts[2]
    bounds[0, 0], bounds[0, 1], n_nodes, node = 0, len(rows), 1, 0
    while node < n_nodes:
        own = rows[bounds[node, 0] : bounds[node, 1]]
        n, other = len(own), 1
        while other < n and labels[own[other]] == labels[own[0]]:
            other += 1
        best_axis, best_threshold, best_score, winner = -1, 0.0, -1.0, labels[own[0]]
        if other < n:
            own[1], own[other] = own[other], own[1]  # The probes now hold two classes.
            probes, n_present = own[:_PROBES], 0
            for row in probes:
                if totals[labels[row]] == 0:
                    present[n_present], n_present = labels[row], n_present + 1
                totals[labels[row]] += 1
                winner = labels[row] if totals[labels[row]] > totals[winner] else winner
            n_tried = 0
            for _ in range(4 * len(axes) + 32 if n_tries else 0):  # In sparse or coded columns, two rows often agree.
                first, second = _draw(state, len(probes)), _draw(state, len(probes))
                while labels[probes[second]] == labels[probes[first]]:
                    second = second + 1 if second + 1 < len(probes) else 0
                axis = axes[_draw(state, len(axes))]
                line = columns[axis]
                ends = line[probes[first]], line[probes[second]]
                low, high = min(ends), max(ends)
                threshold = low + (high - low) * (_draw(state, 1 << 16) + 0.5) / (1 << 16)
                if not threshold < high:
                    continue
                for row in probes:
                    lefts[labels[row]] += line[row] <= threshold
                n_left = left_squares = right_squares = 0
                for label in present[:n_present]:
                    n_left += lefts[label]
                    left_squares += lefts[label] ** 2
                    right_squares += (totals[label] - lefts[label]) ** 2
                    lefts[label] = 0
                score = left_squares / n_left + right_squares / (len(probes) - n_left)  # Gini's
                if score > best_score:
                    best_axis, best_threshold, best_score = axis, threshold, score
                n_tried += 1
                if n_tried == n_tries:
                    break
            for label in present[:n_present]:
                totals[label] = 0
        if best_axis < 0:
            split_axes[node], thresholds[node], children[node] = -1 - winner, np.inf, node
        else:
            line, n_left = columns[best_axis], 0
            for place in range(n):
                row = own[place]
                own[place], own[n_left] = own[n_left], row
                n_left += line[row] <= best_threshold
            split_axes[node], thresholds[node], children[node] = best_axis, best_threshold, n_nodes
            start = bounds[node, 0]
            bounds[n_nodes, 0], bounds[n_nodes, 1] = start, start + n_left
            bounds[n_nodes + 1, 0], bounds[n_nodes + 1, 1] = start + n_left, start + n
            n_nodes += 2
        node += 1
    return n_nodes


def vote(trees: Trees, points: Floats, floor: float, factors: Floats, until_decided: bool = False) -> Floats:
    """Return per row and class the `floor` plus the weighted votes, times the `factors`.

    `until_decided` stops counting for a row once its leader cannot be overtaken. Only the largest is then right.
    """
    votes, room = np.full(factors.shape, floor), np.empty((3, _BLOCK), np.uint32)
    # The weight of the trees that are yet to vote, after each.
    uncounted = trees.weights.sum() - np.cumsum(trees.weights) + (1e-9 if until_decided else np.inf)
    _add_votes(np.require(points, np.float64, ["C", "W"]), trees, uncounted, factors, votes, room)
    return np.asarray(votes * factors)


@lean_kernel
def _add_votes(points: Floats, trees: Trees, uncounted: Floats, factors: Floats, votes: Floats, room: Integers) -> None:
    """Add each tree's vote to the class of the leaf that each row reaches. `room` has three lines of `_BLOCK`."""
    roots, weights, axes, thresholds, children, class_weights = trees
    nodes, walking, open_rows = room[0], room[1], room[2]
    for start in range(0, len(points), _BLOCK):
        block, tally = points[start : start + _BLOCK], votes[start : start + _BLOCK]
        n_open = len(block)
        for i in range(n_open):
            open_rows[i] = i
        for tree in range(len(roots)):
            for place in range(n_open):
                nodes[open_rows[place]], walking[place] = roots[tree], open_rows[place]
            n_walking = n_open if axes[roots[tree]] >= 0 else 0
            while n_walking:
                n_left = np.uint32(0)
                for place in range(n_walking):
                    i = walking[place]
                    node = nodes[i]
                    child = np.uint32(children[node] + (block[i, np.uint32(axes[node])] > thresholds[node]))
                    nodes[i], walking[n_left] = child, i
                    n_left += np.uint32(axes[child] >= 0)
                n_walking = int(n_left)
            for i in open_rows[:n_open]:
                label = np.uint32(-1 - axes[nodes[i]])
                tally[i, label] += weights[tree] * class_weights[label]
            if tree % 4 == 3 and 3 * tree > len(roots) and uncounted[tree] < np.inf:
                n_kept = 0
                for i in open_rows[:n_open]:
                    leader, n_contenders = 0.0, 0
                    for k in range(len(class_weights)):
                        leader = max(leader, tally[i, k] * factors[start + i, k])
                    for k in range(len(class_weights)):
                        utmost = tally[i, k] + uncounted[tree] * class_weights[k]
                        n_contenders += utmost * factors[start + i, k] >= leader
                    open_rows[n_kept] = i
                    n_kept += n_contenders > 1
                n_open = n_kept
