"""Sorting the new rows into classes: fine communities first, then joined wherever no gap parts them."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import vector_kernel
from everselect.geometry.graph import between, communities
from everselect.geometry.nearest import other_neighbors
from everselect.methods.adaptive.knn_graph import MOST_NEIGHBORS, sparse_rows, weigh_neighbors
from everselect.methods.protocol import UNKNOWN

_STRAY = 4  # Times the radius of a row's neighbourhood.
LEAST_SEPARATION = 3.7  # In standard deviations. The two halves of an evenly filled class are 3.5 apart.


def cluster(points: Floats, copies: Integers, least_rows: int) -> Integers:
    """Return each distinct row's class, counted from 0 by falling size, or `UNKNOWN` if that would be too small."""
    groups: Integers = np.zeros(len(points), np.int64)
    if len(points) > 1:
        k = int(np.clip(np.sqrt(len(points)), 4, MOST_NEIGHBORS))
        found, distances = other_neighbors(points, k)
        # A stray row has nearest neighbours like any other, but is no part of their class.
        belongs = distances <= _STRAY * distances[:, -1][found]
        graph = sparse_rows(weigh_neighbors(distances, k) * belongs, found, len(points))
        graph = graph + graph.T
        groups = communities(graph, 1.0)
        groups = join_indistinct(points, groups, between(graph, groups).toarray())
    sizes = np.bincount(groups, copies)
    return np.where(sizes[groups] >= least_rows, np.argsort(np.argsort(-sizes, kind="stable"))[groups], UNKNOWN)


def join_indistinct(points: Floats, groups: Integers, links: Floats) -> Integers:
    """Join linked groups, the least distinct pair first, until all that remain are distinct."""
    members = {group: np.flatnonzero(groups == group) for group in range(len(links))}
    volumes = links.sum(axis=1)

    def distinctness(a: int, b: int) -> float:
        apart = separation(points, members[a], members[b])
        cut = links[a, b] / min(volumes[a], volumes[b])
        size = min(len(members[a]), len(members[b]), 100)
        # Above 0 the groups stay two classes. Each term is 0 for a pair that could go either way.
        score = 0.39 * (min(apart, 8) - 4.5) - 0.5 * np.log((cut + 0.002) / 0.02) + 0.39 * np.log(size / 30)
        return float(min(score, apart - LEAST_SEPARATION))

    scores = {(int(a), int(b)): distinctness(a, b) for a, b in zip(*np.nonzero(np.triu(links, 1)), strict=True)}
    while scores and min(scores.values()) <= 0:
        a, b = min(scores, key=scores.__getitem__)
        members[a] = np.concatenate([members[a], members.pop(b)])
        links[a] += links[b]
        links[:, a] += links[:, b]
        volumes[a] += volumes[b]
        scores = {pair: score for pair, score in scores.items() if a not in pair and b not in pair}
        scores |= {(a, other): distinctness(a, other) for other in members if other != a and links[a, other] > 0}
    joined = np.empty(len(points), np.int64)
    for group, rows in enumerate(members.values()):
        joined[rows] = group
    return joined


@vector_kernel
def separation(points: Floats, first: Integers, second: Integers) -> float:
    """Return the distance between two groups along the line through their means, in units of their spread on it.

    Each row is left out of that line, since in many dimensions any two small groups would seem apart.
    """
    n_axes = points.shape[1]
    means = np.zeros((2, n_axes))
    for side, rows in enumerate((first, second)):
        for row in rows:
            for axis in range(n_axes):
                means[side, axis] += points[row, axis] / len(rows)
    distance = 0.0
    for axis in range(n_axes):
        distance += (means[1, axis] - means[0, axis]) ** 2
    variance = 0.0
    for side, rows in enumerate((first, second)):
        total, squares = 0.0, 0.0
        for row in rows:
            inward = 0.0
            for axis in range(n_axes):
                offset = points[row, axis] - means[side, axis]
                inward += offset * (means[1 - side, axis] - means[side, axis] + offset / max(len(rows) - 1, 1))
            total, squares = total + inward, squares + inward * inward
        distance -= total / len(rows)
        variance += (squares / len(rows) - (total / len(rows)) ** 2) / 2
    return float(distance / np.sqrt(max(variance, 0) + 1e-12))
