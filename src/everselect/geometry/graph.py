"""Communities in a graph of nearest neighbours, by the Louvain method."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel


def communities(graph: csr_array, resolution: float) -> Integers:
    """Group the nodes of a symmetric weighted graph so as to raise its modularity. There is no randomness."""
    groups = np.arange(graph.shape[0])
    while graph.nnz:
        moved, edges = np.arange(graph.shape[0]), (graph.indptr.astype(np.int64), graph.indices.astype(np.int64))
        _move_nodes(*edges, graph.data, resolution, moved, np.zeros((3, len(moved))))
        distinct, moved = np.unique(moved, return_inverse=True)
        if len(distinct) == graph.shape[0]:
            break
        groups, graph = moved[groups], between(graph, moved)
    return groups


def between(graph: csr_array, groups: Integers) -> csr_array:
    """Return the graph whose nodes are the groups, with the weights of their edges summed."""
    n_groups = int(groups.max()) + 1
    members = np.argsort(groups, kind="stable"), np.append(0, np.cumsum(np.bincount(groups)))
    ends = csr_array((graph.data, groups[graph.indices], graph.indptr), (len(groups), n_groups))
    return csr_array((np.ones(len(groups)), *members), (n_groups, len(groups))) @ ends


@kernel
def _move_nodes(
    starts: Integers, ends: Integers, weights: Floats, resolution: float, groups: Integers, room: Floats
) -> None:
    """Move each node in turn to the neighbouring group that gains most modularity, until hardly any moves."""
    n_nodes, total, degrees, volumes, pull = len(starts) - 1, 0.0, room[0], room[1], room[2]
    for node in range(n_nodes):
        for edge in range(starts[node], starts[node + 1]):
            degrees[node] += weights[edge]
        volumes[node] = degrees[node]
        total += degrees[node]
    price = resolution / total
    for _ in range(20):
        n_moved = 0
        for node in range(n_nodes):
            for edge in range(starts[node], starts[node + 1]):
                if ends[edge] != node:
                    pull[groups[ends[edge]]] += weights[edge]
            best = groups[node]
            volumes[best] -= degrees[node]
            best_gain = pull[best] - price * degrees[node] * volumes[best] + 1e-9
            for edge in range(starts[node], starts[node + 1]):
                group = groups[ends[edge]]
                gain = pull[group] - price * degrees[node] * volumes[group]
                if gain > best_gain:
                    best, best_gain = group, gain
            for edge in range(starts[node], starts[node + 1]):
                pull[groups[ends[edge]]] = 0
            n_moved += best != groups[node]
            groups[node] = best
            volumes[best] += degrees[node]
        if n_moved <= n_nodes // 100:
            break
