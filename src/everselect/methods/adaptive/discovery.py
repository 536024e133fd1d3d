"""Finding new classes: group the batch's rows, and keep the groups that are too remote to be a class that moved."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Integers, Mask
from everselect.methods.adaptive.clustering import LEAST_SEPARATION, separation
from everselect.methods.adaptive.knn_graph import Neighborhood, knn_graph
from everselect.methods.adaptive.rays import has_grown, join_new, moved_together
from everselect.methods.adaptive.remoteness import Remoteness, remoteness
from everselect.methods.adaptive.runs import in_order
from everselect.methods.adaptive.segments import segment
from everselect.methods.adaptive.statistics import group_medians
from everselect.methods.adaptive.suspects import find_suspects
from everselect.methods.adaptive.valleys import is_beyond_chance
from everselect.methods.protocol import UNKNOWN, Context, Cover, Members

# The remoteness above which a segment is new, and a group of suspects.
_BAR_IN_RUNS = 1.3
_BAR, _BAR_IF_APART, _BAR_IF_TRAILED = 0.85, 0.7, 1.0
_NEARLY_ALL = 0.8
_FEWEST_TO_FOLLOW = 150  # Known rows. Fewer do not show a class well enough to recognise it elsewhere.
_FURTHER_LOOKS = 3
_FEWEST_IN_RUNS = 10
_LONGEST_EXCURSION = 25
_SEGMENT_SAY = 0.7  # While classes last, a row's segment says more about its class than the row itself.
_STRAYED = 1.3  # Times the greatest usual distance in the row's group.


def discover(batch: Members, known: Members, cover: Cover, context: Context) -> Integers:
    batch, order = in_order(batch)
    hood = knn_graph(batch, in_order(known)[0], cover, context)
    labels = np.empty(len(order), np.int64)
    clusters, waiting = find_suspects(hood, context)
    if hood.in_runs and np.mean(clusters[hood.ages == 0] != UNKNOWN) >= _NEARLY_ALL:
        labels[order] = _judge_segments(hood, context)[hood.copy_of]
    else:
        labels[order] = _judge_suspects(hood, clusters, waiting)[hood.copy_of]
    return labels


def _judge_segments(hood: Neighborhood, context: Context) -> Integers:
    """Where runs make nearly every row a suspect, that says nothing, and the batch is cut into segments instead."""
    groups, steps = segment(hood)
    remote = remoteness(hood, groups)
    known = np.zeros(len(remote.scores), bool)
    # Each segment that passes shows in which directions runs differ, which may explain the next.
    for _ in range(_FURTHER_LOOKS):
        if (remote.scores <= _BAR_IN_RUNS).sum() <= known.sum():
            break
        known = remote.scores <= _BAR_IN_RUNS
        remote = remoteness(hood, groups, remote, known)
    distances, say = remote.log_distances, _SEGMENT_SAY if steps.nnz else 0.01
    labels = ((1 - say) * distances + say * group_medians(distances, groups)[groups]).argmin(axis=1)
    labels[_strayed(hood, groups, remote)] = UNKNOWN
    middles = group_medians(remote.batch, groups)
    new = (remote.scores > _BAR_IN_RUNS) & ~has_grown(hood, middles, remote)
    classes = join_new(hood, groups, middles, remote, new, steps)[groups]
    for id in np.unique(classes[new[groups]]):
        rows = np.flatnonzero(classes == id)
        enough = hood.weights[rows] @ hood.copies[rows] >= min(context.min_class_size or np.inf, _FEWEST_IN_RUNS)
        labels[rows] = UNKNOWN - 1 - id if enough and is_beyond_chance(hood, rows, context.alarm_rate) else UNKNOWN
    return np.asarray(labels)


def _judge_suspects(hood: Neighborhood, clusters: Integers, waiting: Mask) -> Integers:
    labels, suspect = np.where(waiting, UNKNOWN, hood.hosts), clusters != UNKNOWN
    if not suspect.any():
        return labels
    # The other rows of each class are a group too, with a claim to be that class.
    groups = np.unique(np.where(suspect, clusters, len(suspect) + hood.hosts), return_inverse=True)[1]
    remote = remoteness(hood, groups)
    new = np.bincount(groups, suspect) > 0
    for group in np.flatnonzero(new & (remote.scores <= _BAR_IF_TRAILED) & (len(hood.known) >= _FEWEST_TO_FOLLOW)):
        rest = ~suspect & (hood.hosts == remote.hosts[group])
        new[group] = remote.scores[group] > _bar(hood, groups == group, rest)
    if hood.in_runs:  # Any class wanders off for a few rows.
        new &= (np.bincount(groups) >= _LONGEST_EXCURSION) | (remote.scores > _BAR_IN_RUNS)
    middles = group_medians(remote.batch, groups)
    new &= ~has_grown(hood, middles, remote) & ~moved_together(middles, remote)
    labels[suspect] = np.where(_strayed(hood, groups, remote), UNKNOWN, hood.hosts)[suspect]
    return np.where(new[groups], UNKNOWN - 1 - join_new(hood, groups, middles, remote, new)[groups], labels)


def _bar(hood: Neighborhood, group: Mask, rest: Mask) -> float:
    """The `rest` of the group's class may have stayed apart from it, or be a mere tail that it drags along."""
    if rest.sum() <= max(2, group.sum() / 20):
        return _BAR
    if separation(hood.batch, np.flatnonzero(group), np.flatnonzero(rest)) > LEAST_SEPARATION:
        return _BAR_IF_APART
    return _BAR_IF_TRAILED if 4 * rest.sum() < group.sum() else _BAR


def _strayed(hood: Neighborhood, groups: Integers, remote: Remoteness) -> Mask:
    """Return the rows that are unknown even beside the others of their group, which may have moved."""
    distances = remote.log_distances.min(axis=1, keepdims=True)
    excess = (distances - group_medians(distances, groups)[groups])[:, 0]
    scatter = group_medians(np.abs(excess), groups)[groups]
    return np.asarray((hood.novelty > 1) & (excess > np.log(_STRAYED) + 2 * scatter))
