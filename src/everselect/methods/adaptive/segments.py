"""Cutting a batch that comes in runs into segments, each of one class: rows that are near in space and in time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from everselect.geometry.arrays import Integers
from everselect.geometry.graph import between, communities
from everselect.methods.adaptive.clustering import join_indistinct
from everselect.methods.adaptive.directions import whiten
from everselect.methods.adaptive.knn_graph import Neighborhood

_INTERLEAVED = 0.15  # The share of a group's steps in time that lead into another.


class Segments(NamedTuple):
    """Each row's segment, and the links from a row to the next. There are none if classes alternate from row to row."""

    groups: Integers
    steps: csr_array


def segment(hood: Neighborhood) -> Segments:
    residuals, batch = whiten([hood.spread.residuals], hood.spread.residuals, hood.standardized[1])
    now = np.flatnonzero(hood.ages == 0)
    rows, nexts = now[:-1], now[1:]
    lasting = _classes_last(hood.hosts[now]) and _classes_last(hood.known_labels)
    # A step longer than a class is wide leads to another class.
    width = 3 * np.median(np.linalg.norm(residuals, axis=1))
    linked = lasting & (np.linalg.norm(batch[rows] - batch[nexts], axis=1) <= width)
    linked &= hood.groups[rows] == hood.groups[nexts]
    steps = csr_array((np.ones(linked.sum()), (rows[linked], nexts[linked])), (len(batch), len(batch)))
    steps, graph = steps + steps.T, hood.to_batch + hood.to_batch.T
    groups = _join_interleaved(communities(graph + 0.5 * steps, 1.0), steps)
    return Segments(join_indistinct(batch, groups, between(graph, groups).toarray()), steps)


def _classes_last(labels: Integers) -> bool:
    """Whether the class changes from row to row about half as often as by chance, or less."""
    by_chance = 1 - np.square(np.bincount(labels) / max(len(labels), 1)).sum()
    return bool(np.count_nonzero(np.diff(labels)) <= (0.05 + by_chance / 2) * len(labels))


def _join_interleaved(groups: Integers, steps: csr_array) -> Integers:
    while True:
        links = between(steps, groups).toarray()
        volumes = links.sum(axis=1) + 1e-9
        shares = np.triu(links, 1) / np.minimum.outer(volumes, volumes) * (links > 2)  # A visit takes two steps.
        first, second = np.unravel_index(shares.argmax(), shares.shape)
        if shares[first, second] < _INTERLEAVED:
            return groups
        groups = np.unique(np.where(groups == second, first, groups), return_inverse=True)[1]
