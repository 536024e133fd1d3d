"""The batch beside the known rows: its fine groups, who is near whom, and how far each row is from each class."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import communities
from everselect.geometry.nearest import nearest, neighbors, other_neighbors, rough_distances
from everselect.geometry.statistics import distinct, group_means, group_medians, hashes, rows_at
from everselect.knowledge.rows import rank_in_group
from everselect.methods.adaptive.discovery.known import Known, in_one_space
from everselect.methods.adaptive.discovery.moves import take_out_moves
from everselect.methods.adaptive.space.covering import identify
from everselect.methods.adaptive.space.reach import unusual_rate
from everselect.methods.adaptive.space.runs import come_in_runs, in_order, persistence, seldom_change
from everselect.methods.protocol import Context, Cover, Members

CLEARLY_UNKNOWN = 1.5  # A novelty
_NEIGHBORS = 15
_RESOLUTION = 1.5  # Above 1, so that a group seldom mixes new rows with known ones.
_TINY = 1e-6


@dataclass(frozen=True)
class Neighborhood:
    """The batch's distinct rows in the order of their recording, the pending ones first.

    `points` and `novelty` are as if no class had made a move that is plain to see.
    """

    known: Known
    points: Floats
    places: Integers  # For each row as it was given, its row here.
    weights: Floats  # How many rows of the stream it stands for, copies aside.
    ages: Integers  # In periods; above 0 for pending rows.
    batch_sizes: Floats  # By age, as far as the rows at hand tell.
    novelty: Floats  # A row is unusual above 1, and beyond the balls' reach above `reach`.
    reach: float
    unusual_rate: float  # The share of known rows that are unusual.
    votes: Floats  # The classifier's probabilities.
    links: csr_array  # The weights of its nearest rows in the batch.
    known_share: Floats  # The weight of its nearest known rows. With `links`, it sums to 1.
    is_stored: Mask
    in_runs: bool
    lasting: bool  # Classes last from row to row.
    usual_mingling: float  # How freely rows of known classes can be expected to mix with the stored ones, up to 1.
    shifted: Mask  # The rows by which a shift of all classes was seen.
    fine: Integers  # Small groups of rows that are near in space and, in runs, in time.

    @cached_property
    def distances(self) -> Floats:
        """The log distance from each row to the nearest row of each class."""
        known = self.known
        return known.log(np.column_stack([rough_distances(self.points, cloud) for cloud in known.clouds]))

    @cached_property
    def group_distances(self) -> Floats:
        return group_medians(self.distances, self.fine)

    @cached_property
    def hosts(self) -> Integers:
        """The class that each fine group is nearest to."""
        return np.asarray(self.group_distances.argmin(axis=1))

    @cached_property
    def sizes(self) -> Integers:
        return np.bincount(self.fine)

    @cached_property
    def means(self) -> Floats:
        return group_means(self.points, self.fine)

    @cached_property
    def moves(self) -> Floats:
        """The way from the mean of each fine group's host to its own."""
        return np.asarray(self.means - self.known.means[self.hosts])

    @cached_property
    def group_novelty(self) -> Floats:
        return group_medians(self.novelty, self.fine)

    @cached_property
    def class_sizes(self) -> Floats:
        """How many of this period's rows the votes give each class: a line for all, and one for the usual ones."""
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
        per_known_row = np.maximum(self.sampling_weight @ self.votes - 1, 0) / self.known.effective_sizes
        return np.asarray(1 / (1 + self.votes @ per_known_row))


def neighborhood(batch: Members, members: Members, cover: Cover, context: Context) -> Neighborhood:
    (batch, order), members = in_order(batch), in_order(members)[0]
    reach = 1 / float(cover.state.get("unusual", 1))
    novelty = identify(batch.points, cover).novelty * reach
    # Copies of a usual row are one chance event. Those of a clearly unknown one are each other's neighbours.
    copies = rank_in_group(distinct(batch.points, batch.periods).copy_of) % _NEIGHBORS * (novelty > CLEARLY_UNKNOWN)
    firsts, copy_of, counts = distinct(batch.points, batch.periods * _NEIGHBORS + copies)
    novelty, weights = novelty[firsts], np.bincount(copy_of, batch.weights) / counts
    known, points = in_one_space(members, rows_at(batch.points, firsts), weights, cover, context)
    if batch.votes.size:
        votes = batch.votes[firsts][:, known.ids]
    else:
        votes = np.eye(len(known.ids))[known.classes[nearest(points, known.points)[0]]]

    ages, hosts = context.period - batch.periods[firsts], votes.argmax(axis=1)
    batch_sizes = np.full(ages.max() + 1, batch.weights[batch.periods == context.period].sum())
    np.maximum.at(batch_sizes, ages, batch.positions[firsts] + 1)
    usual, now = (ages == 0) & (novelty <= 1), slice(np.count_nonzero(ages), None)
    in_runs = bool(cover.state.get("in_runs", False)) or come_in_runs(points[usual], hosts[usual], ages[usual])
    lasting = in_runs and persistence(known.classes) > 0.5

    k = int(np.clip(1.5 * np.sqrt(len(points)), 6, _NEIGHBORS))
    rows, distances = other_neighbors(points, k)
    graph = _graph(rows, _closeness(distances, k))
    if lasting and seldom_change(hosts[now]):
        graph += _steps(points, (ages[:-1] == 0) & (np.diff(batch.groups[firsts]) == 0), known.radius)
    fine = communities(graph + graph.T, _RESOLUTION)
    shifted = np.zeros(len(points), bool)
    shifted[now] = take_out_moves(known, points[now], novelty[now], fine[now], votes[now], in_runs, context.alarm_rate)

    known_distances = neighbors(points, known.points, k)[1]
    is_stored = np.isin(hashes(batch.points)[firsts], hashes(members.points))
    known_distances[is_stored] = 0  # A row that is stored has no other neighbours.
    distances[is_stored] += 1
    to_known, to_batch = np.hsplit(_closeness(np.hstack([known_distances, distances]), k), [known_distances.shape[1]])
    return Neighborhood(
        known=known,
        points=points,
        places=copy_of[np.argsort(order)],
        weights=weights,
        ages=ages,
        batch_sizes=batch_sizes,
        novelty=novelty,
        reach=reach,
        unusual_rate=unusual_rate(context.alarm_rate, len(members.labels)),
        votes=votes,
        links=_graph(rows, to_batch),
        known_share=to_known.sum(axis=1),
        is_stored=is_stored,
        in_runs=in_runs,
        lasting=lasting,
        usual_mingling=0 if shifted.any() else known.mingling() if in_runs else 1,
        shifted=shifted,
        fine=fine,
    )


def _steps(points: Floats, is_followed: Mask, radius: float) -> csr_array:
    """Link each row to the next in time. A step longer than a class is wide leads to another class."""
    rows = np.flatnonzero(is_followed & (np.linalg.norm(np.diff(points, axis=0), axis=1) <= 3 * radius))
    return csr_array((np.full(len(rows), 0.5), (rows, rows + 1)), (len(points), len(points)))


def _graph(neighbors: Integers, weights: Floats) -> csr_array:
    n_rows, k = neighbors.shape
    graph = csr_array((weights.flatten(), neighbors.flatten(), np.arange(n_rows + 1) * k), (n_rows, n_rows))
    graph.eliminate_zeros()
    return graph


def _closeness(distances: Floats, k: int) -> Floats:
    """Weigh each row's `k` nearest neighbours, to a sum of 1.

    Past the third, weights fall fast, so that a class of a few rows is not tied to whatever comes next.
    """
    ordered = np.sort(distances, axis=1)[:, :k]
    third, last = ordered[:, :3][:, -1:], ordered[:, -1:]
    weights = np.minimum(1, (third + _TINY) / (distances + _TINY)) ** 6 * (distances <= last)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
