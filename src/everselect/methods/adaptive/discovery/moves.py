"""Moves that are plain to see, and are taken out before anything is weighed: of all classes at once, or of one."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.directions import unit
from everselect.geometry.statistics import group_means, group_medians
from everselect.methods.adaptive.discovery.known import Known

LEAST_GROUP = 5  # Rows that a group needs to speak for a class.
_LEAST_CLASS = 20  # Rows
_FARTHEST_MOVE = 3.7  # Standard deviations
_FAR_OFF = 6  # A novelty. A group beyond it is no part of a class that moved, and must not hide the move.
_NEARLY = 1.3  # Times the distance of the nearest group.
_STRETCH = 0.4  # By so much may the distances between the classes grow or shrink.
_LEFT_BEHIND = 0.2  # The share of rows that a shift may carry away from their class.


def take_out_moves(
    known: Known, points: Floats, novelty: Floats, groups: Integers, votes: Floats, in_runs: bool, alarm_rate: float
) -> Mask:
    """Put a period's rows back, in place, and scale their novelty to match. Return those that showed a common shift."""
    groups = np.unique(groups, return_inverse=True)[1]
    if shift := _common_shift(known, points, groups, votes):
        points -= shift[0]
        novelty /= _widening(novelty[shift[1]], alarm_rate)
    if len(points) and not in_runs:  # Runs move all the time, so there it is left to the weights.
        hosts, near = votes.argmax(axis=1), group_medians(novelty, groups)[groups] < _FAR_OFF
        for host, move in _moved_classes(known, points[near], hosts[near]).items():
            own = near & (hosts == host)
            points[own] -= move
            novelty[own] /= _widening(novelty[own], alarm_rate)
    return shift[1] if shift else np.zeros(len(points), bool)


def _widening(novelty: Floats, alarm_rate: float) -> float:
    """Return how much farther the balls must reach to hold rows that have moved. Strays among them do not count."""
    middle, high, highest = np.quantile(novelty, [0.5, 0.75, 1 - alarm_rate])
    return float(max(1, min(highest, middle + 5 * (high - middle))))


def _common_shift(known: Known, points: Floats, groups: Integers, votes: Floats) -> tuple[Floats, Mask] | None:
    """Find a shift that most classes share, as in a batch from another lab. Return it, and the rows that show it.

    Only the groups that land nearest to their class have a say, since the others may be new.
    """
    sizes, hosts = np.bincount(groups), group_means(votes, groups).argmax(axis=1)
    speaks = np.flatnonzero(sizes >= LEAST_GROUP)
    classes, hosts = np.unique(hosts[speaks], return_inverse=True)
    if len(classes) <= max(1, len(known.ids) / 2):
        return None
    sizes, moves = sizes[speaks], group_means(points, groups)[speaks] - known.means[classes[hosts]]
    halfway = np.sort(cdist(known.means[classes], known.means), axis=1)[hosts, 1] / 2
    shift, was_home = np.zeros_like(moves[0]), np.linalg.norm(moves, axis=1) < halfway
    for _ in range(3):
        misses, least = np.linalg.norm(moves - shift, axis=1), np.full(len(classes), np.inf)
        np.minimum.at(least, hosts, misses)
        landed = misses <= np.maximum(halfway, _NEARLY * least[hosts])
        own = group_means(moves[landed], hosts[landed], weights=sizes[landed])
        shift = own.mean(axis=0)
    layout = known.means[classes] - known.means[classes].mean(axis=0)
    unshared, breadth = own.var(axis=0, ddof=1).sum(), np.square(layout).sum(axis=1).mean()
    # The classes must lie to each other as they did. One new cloud that the votes cut in two would not.
    keeps_layout = unshared < breadth and abs(np.sum((own - shift) * layout)) < _STRETCH * breadth * len(classes)
    # A single class that moves gives half as much as this. The looser the layout, the clearer the shift must be.
    is_shared = shift @ shift > max(2 * unshared * max(1 / len(classes), unshared / breadth), known.length**2)
    if not (keeps_layout and is_shared) or sizes[was_home & ~landed].sum() > _LEFT_BEHIND * sizes[landed].sum():
        return None
    return shift, np.isin(groups, speaks[landed & (misses < 2 * halfway)])


def _moved_classes(known: Known, points: Floats, hosts: Integers) -> dict[int, Floats]:
    """Find the classes that have left their place for one nearby and have kept their shape. Return their moves."""
    sizes = np.bincount(hosts, minlength=len(known.ids))
    moves = group_means(points, hosts, len(sizes)) - known.means
    classes, lines = np.arange(len(sizes)), unit(moves)
    squares, spreads = np.square(moves).sum(axis=1) - known.noise(classes, sizes), known.spreads(classes, lines)
    lengths, moved = np.sqrt(np.maximum(squares, 0)) / spreads, {}
    for k in np.flatnonzero((sizes >= _LEAST_CLASS) & (lengths > 1) & (lengths < _FARTHEST_MOVE)).tolist():
        arrived = points[hosts == k]
        now, before, chance = arrived.std(axis=0), known.clouds[k].std(axis=0), (1 / sizes[k] + 1 / known.sizes[k]) / 2
        # It spreads as it did, axis by axis, but for chance and a tenth, and has left no rows behind.
        keeps_shape = np.square(now - before).sum() <= (3 * chance + 0.1**2) * (now @ before)
        if keeps_shape and np.std(arrived @ lines[k]) < 1.3 * spreads[k]:
            moved[k] = moves[k]
    return moved
