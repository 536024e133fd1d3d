"""The batch beside the known rows, in one space: who is near whom, and how far each row is from each class."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import neighbors, other_neighbors, rough_distances
from everselect.geometry.statistics import distinct, extent, fill_gaps, group_means, group_medians
from everselect.knowledge.rows import rank_in_group
from everselect.methods.adaptive.space.covering import complete, identify, warp_of
from everselect.methods.adaptive.space.metric import fit_metric, whitened
from everselect.methods.adaptive.space.runs import come_in_runs, in_order, later_half, persistence
from everselect.methods.protocol import Context, Cover, Members

CLEARLY_UNKNOWN = 1.5  # A novelty
_NEIGHBORS = 15
_SPREAD_ROWS = 1000
_PROBES = 40
_TINY = 1e-6


@dataclass(frozen=True)
class Known:
    """The distinct stored rows, and per class, counted from 0, what the evidence needs."""

    points: Floats
    classes: Integers
    ids: Integers
    sizes: Integers
    centers: Floats
    discovered: Mask  # No row of the class has a label that a person gave.
    later: Mask  # Per row, whether it is in the later half of its class.
    radius: float  # The median distance of a row from the centre of its class.

    def log(self, distances: Floats) -> Floats:
        """Distances are compared as ratios. One below half the radius is as good as none."""
        return np.asarray(np.log(np.hypot(distances, self.radius / 2)))

    @cached_property
    def means(self) -> Floats:
        return group_means(self.points, self.classes)

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self.points - self.means[self.classes])

    @cached_property
    def usual_distances(self) -> Floats:
        """Per class, the log distance between the halves of its history, drawn halfway to that of the median class."""
        own = np.full(len(self.ids), np.nan)
        for k in range(len(self.ids)):
            halves = [self.points[(self.classes == k) & side] for side in (self.later, ~self.later)]
            if min(map(len, halves)):
                found = [rough_distances(a[:: 1 + len(a) // _PROBES], b) for a, b in (halves, halves[::-1])]
                own[k] = np.median(self.log(np.concatenate(found)))
        given = own[~self.discovered & ~np.isnan(own)]
        usual = np.median(given) if len(given) else np.log(self.radius / 2)
        # A discovered class may be a single run, whose halves are all too alike.
        return np.asarray((np.where(self.discovered | np.isnan(own), np.fmax(own, usual), own) + usual) / 2)


@dataclass(frozen=True)
class Neighborhood:
    """The batch's distinct rows in the order of their recording, the pending ones first."""

    known: Known
    points: Floats
    places: Integers  # For each row as it was given, its row here.
    weights: Floats  # How many rows of the stream it stands for, copies aside.
    ages: Integers  # In periods; above 0 for pending rows.
    batch_sizes: Floats  # By age, as far as the rows at hand tell.
    novelty: Floats
    alarm_rate: float  # The share of known rows with a novelty above 1.
    votes: Floats  # The classifier's probabilities.
    links: csr_array  # The weights of its nearest rows in the batch.
    known_share: Floats  # The weight of its nearest known rows. With `links`, it sums to 1.
    is_stored: Mask
    in_runs: bool
    lasting: bool
    steps: csr_array  # Links to the next row in time, where classes last from row to row.

    @cached_property
    def distances(self) -> Floats:
        """The log distance from each row to the nearest row of each class."""
        known = self.known
        clouds = (known.points[known.classes == k] for k in range(len(known.ids)))
        return known.log(np.column_stack([rough_distances(self.points, cloud) for cloud in clouds]))

    @cached_property
    def nearest_class(self) -> Integers:
        return np.asarray(self.distances.argmin(axis=1))

    @cached_property
    def class_sizes(self) -> Floats:
        """How many of this period's rows the votes give each class: a line for all, and one for those in reach."""
        now = self.weights * (self.ages == 0)
        return np.asarray([now, now * (self.novelty <= 1)] @ self.votes)

    @cached_property
    def sampling_weight(self) -> Floats:
        """How much each row counts as a fair draw. A pending row is none, and odd rows were sampled more often."""
        return np.asarray((self.ages == 0) * self.weights / self.weights.max())

    @cached_property
    def neighbor_weight(self) -> Floats:
        return np.asarray(self.known_share + self.links @ self.sampling_weight)

    @cached_property
    def expected_share(self) -> Floats:
        """The share of known rows among a row's neighbours if nothing is new, whatever the mix of classes."""
        per_known_row = np.maximum(self.sampling_weight @ self.votes - 1, 0) / self.known.sizes
        return np.asarray(1 / (1 + self.votes @ per_known_row))


def neighborhood(batch: Members, members: Members, cover: Cover, context: Context) -> Neighborhood:
    (batch, order), members = in_order(batch), in_order(members)[0]
    novelty = identify(batch.points, cover).novelty
    # Copies of a usual row are one chance event. Those of a clearly unknown one are each other's neighbours.
    copies = rank_in_group(distinct(batch.points, batch.periods).copy_of) % _NEIGHBORS * (novelty > CLEARLY_UNKNOWN)
    firsts, copy_of, counts = distinct(batch.points, batch.periods * _NEIGHBORS + copies)
    novelty, weights = novelty[firsts], np.bincount(copy_of, batch.weights) / counts
    known, points = _in_one_space(members, batch.points[firsts], weights, cover, context)

    k = int(np.clip(1.5 * np.sqrt(len(points)), 6, _NEIGHBORS))
    (known_rows, known_distances), (rows, distances) = neighbors(points, known.points, k), other_neighbors(points, k)
    is_stored = known_distances[:, 0] < 1e-4
    known_distances[is_stored] = 0  # A row that is stored has no other neighbours.
    distances[is_stored] += 1
    to_known, to_batch = np.hsplit(_closeness(np.hstack([known_distances, distances]), k), [known_rows.shape[1]])
    links = csr_array((to_batch.ravel(), rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]), (len(rows),) * 2)
    links.eliminate_zeros()

    votes = (
        batch.votes[firsts][:, known.ids]
        if batch.votes.size
        else np.eye(len(known.ids))[known.classes[known_rows[:, 0]]]
    )
    ages, hosts = context.period - batch.periods[firsts], votes.argmax(axis=1)
    sizes = np.full(ages.max() + 1, batch.weights[batch.periods == context.period].sum())
    np.maximum.at(sizes, ages, batch.positions[firsts] + 1)
    usual, now = (ages == 0) & (novelty <= 1), np.flatnonzero(ages == 0)
    in_runs = bool(cover.state.get("in_runs", False)) or come_in_runs(points[usual], hosts[usual], ages[usual])
    # A step longer than a class is wide leads to another class.
    linked = np.linalg.norm(np.diff(points[now], axis=0), axis=1) <= 3 * known.radius
    linked &= (np.diff(batch.groups[firsts][now]) == 0) & in_runs
    linked &= persistence(known.classes) > 0.5 and (
        persistence(hosts[now]) > 0.5 or np.count_nonzero(np.diff(hosts[now])) < len(now) / 10
    )
    steps = csr_array((np.ones(linked.sum()), (now[:-1][linked], now[1:][linked])), links.shape)
    places = copy_of[np.argsort(order)]
    return Neighborhood(
        known,
        points,
        places,
        weights,
        ages,
        sizes,
        novelty,
        context.alarm_rate + 2 / len(members.labels),  # Few rows calibrate a reach only roughly.
        votes,
        links,
        to_known.sum(axis=1),
        is_stored,
        in_runs,
        in_runs and persistence(known.classes) > 0.5,
        steps,
    )


def _in_one_space(
    members: Members, batch: Floats, weights: Floats, cover: Cover, context: Context
) -> tuple[Known, Floats]:
    """Fit the balls' metric again with the batch in view, and shorten the directions in which classes vary anyway."""
    firsts, warp = distinct(members.points).firsts, warp_of(cover)
    ids, classes, sizes = np.unique(members.labels[firsts], return_inverse=True, return_counts=True)
    known, batch = warp(fill_gaps(members.points[firsts], classes)), warp(batch)
    incomplete = np.flatnonzero(np.isnan(batch.sum(axis=1)))
    filled = fill_gaps(np.concatenate([known, batch]))[len(known) :] if len(incomplete) else batch
    metric = fit_metric(known, classes, context, filled, weights)
    known, batch = metric(known), metric(batch)
    if len(incomplete):  # A new class's donors are in the batch.
        batch[incomplete] = complete(batch[incomplete], np.concatenate([known, np.delete(batch, incomplete, axis=0)]))

    some = np.flatnonzero(rank_in_group(classes) % (1 + sizes // max(_SPREAD_ROWS // len(ids), 20))[classes] == 0)
    centers = group_medians(known[some], classes[some])
    known, batch, centers = whitened(known[some] - centers[classes[some]], known, batch, centers)
    radius = max(float(np.median(np.linalg.norm(known[some] - centers[classes[some]], axis=1))), 0.1)
    discovered, later = np.bincount(classes, members.given[firsts]) == 0, later_half(classes, members.groups[firsts])
    return Known(known, classes, ids, sizes, centers, discovered, later, radius), batch


def _closeness(distances: Floats, k: int) -> Floats:
    """Weigh each row's `k` nearest neighbours, to a sum of 1.

    Past the third, weights fall fast, so that a class of a few rows is not tied to whatever comes next.
    """
    ordered = np.sort(distances, axis=1)[:, :k]
    third, last = ordered[:, :3][:, -1:], ordered[:, -1:]
    weights = np.minimum(1, (third + _TINY) / (distances + _TINY)) ** 6 * (distances <= last)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
