"""What speaks for a group being a new class, for two groups being one class, and against either being chance.

Groups count from 0. Distances are logarithms, so their differences are ratios.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammainc, ndtr, rel_entr

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.statistics import group_means, group_medians
from everselect.methods.adaptive.discovery.neighborhood import Neighborhood

Evidence = dict[str, Floats]

_LEAST_CLAIM = 5  # Rows that a group needs to speak for a class.
_STRAYS = 0.5  # Rows that any place may get, however small the batch.
_OLD_PLACE, _FARTHEST_MOVE = 0.3, 3.7  # Standard deviations along a move.
_WIDEST_CLASS = 3  # Times the radius of the known ones.
_OUTLIER_SHARE = 0.05  # So many rows may be outliers or a long tail, if they are strewn wider than a class.
_SAME_RAY = 0.97  # A cosine


def group_evidence(hood: Neighborhood, groups: Integers) -> Evidence:
    """Describe each group against its host, the known class that it is nearest to."""
    known, sizes, means = hood.known, np.bincount(groups), group_means(hood.points, groups)
    by_class = group_medians(hood.distances, groups)
    hosts, distance, mingling = by_class.argmin(axis=1), by_class.min(axis=1), _mingling(hood, groups)
    claims = sizes >= min(_LEAST_CLAIM, sizes.max())
    host_mingling = np.full(len(known.ids), -np.inf)
    np.maximum.at(host_mingling, hosts[claims], mingling[claims])
    nearest_claim = np.minimum(by_class[claims].min(axis=0)[hosts], distance)
    by_class[np.arange(len(sizes)), hosts] = np.inf
    origins, moves = _origins(hood, known.centers)[hosts], means - known.means[hosts]
    on_ray = np.einsum("ij,ij->i", _unit(known.centers[hosts] - origins), _unit(means - origins)) > _SAME_RAY
    unlike = cdist(moves, moves) / (np.linalg.norm(moves, axis=1, keepdims=True) + 1e-9)
    shift, n_stayed, _ = _along_moves(hood, hosts, moves, sizes)
    return {
        "distance": _tamed(distance - known.usual_distances[hosts]),
        "beyond_reach": np.bincount(groups, hood.novelty > 1) / sizes,
        "novelty": np.log(group_medians(hood.novelty, groups).clip(1, 10)),
        "top_vote": group_means(hood.votes, groups).max(axis=1),
        "ambiguity": np.maximum(distance - by_class.min(axis=1), -1),
        "mingling": mingling,
        "host_mingling": np.maximum(host_mingling[hosts], mingling),
        "beside_host": n_stayed / (n_stayed + 3) * np.log(shift.clip(1, 12)),
        "moved_alone": np.log(np.where((hosts[:, None] != hosts) & claims, unlike, 1).min(axis=1).clip(0.2, 1)),
        "contest": _tamed(distance - nearest_claim),
        "host_size": np.log(np.maximum(known.sizes[hosts], 5)),
        "host_discovered": 1.0 * known.discovered[hosts],
        "on_host_ray": 1.0 * on_ray,
    }


def moved_as_a_whole(hood: Neighborhood, groups: Integers) -> Mask:
    """Find the groups that are part of a class which has left its place for one nearby, and has kept its shape.

    Runs do that all the time, so there it is left to the weights.
    """
    if hood.in_runs:
        return np.zeros(groups.max() + 1, bool)
    centers, (hosts, members) = hood.known.means, np.unique(hood.nearest_class, return_inverse=True)
    sizes = np.bincount(members)
    shift, n_stayed, widening = _along_moves(hood, hosts, group_means(hood.points, members) - centers[hosts], sizes)
    vacated = n_stayed <= 2 + 3 * sizes * ndtr(_OLD_PLACE - np.maximum(shift, 2.5))  # As a normal class would.
    moved = hosts[vacated & (shift < _FARTHEST_MOVE) & (widening < 1.3) & (sizes >= 20)]
    moved = [host for host in moved if _keeps_shape(hood, host)]
    if not len(moved):
        return np.zeros(groups.max() + 1, bool)
    hosts = group_medians(hood.distances, groups).argmin(axis=1)
    shift = _along_moves(hood, hosts, group_means(hood.points, groups) - centers[hosts], np.bincount(groups))[0]
    return np.asarray(np.isin(hosts, moved) & (shift < _FARTHEST_MOVE + 3))


def _keeps_shape(hood: Neighborhood, host: int) -> bool:
    """Whether the batch's rows near this class spread as it does, axis by axis, but for chance and a tenth."""
    arrived, stored = hood.points[hood.nearest_class == host], hood.known.points[hood.known.classes == host]
    now, before = arrived.std(axis=0), stored.std(axis=0)
    chance = (1 / len(arrived) + 1 / len(stored)) / 2
    return bool(((now - before) ** 2).sum() <= (3 * chance + 0.1**2) * (now * before).sum())


def _along_moves(hood: Neighborhood, hosts: Integers, moves: Floats, sizes: Integers) -> tuple[Floats, ...]:
    """Look along the move of each group of these sizes, in standard deviations of its host.

    Return its length, how many of the host's rows in the batch are in the old place, and how widely they all spread.
    """
    known, lines, lengths = hood.known, _unit(moves).astype(np.float32), np.linalg.norm(moves, axis=1)
    squares = group_means((known.residuals @ lines.T) ** 2, known.classes) * known.sizes[:, None]
    usual = squares.sum(axis=0) / len(known.points) + known.radius**2 / (4 + moves.shape[1])  # For a small host.
    spread = np.sqrt((squares[hosts, np.arange(len(hosts))] + 3 * usual) / (known.sizes[hosts] + 3))
    # In many dimensions, the means of few rows lie apart by their own noise.
    noise = np.minimum(known.radius**2 * (1 / sizes + 1 / known.sizes[hosts]) / (lengths + 1e-9), lengths)
    rows, moved = np.nonzero(hood.nearest_class[:, None] == hosts)
    arrived = (hood.points @ lines.T)[rows, moved] - np.einsum("ij,ij->i", known.means[hosts], lines)[moved]
    stayed = (hood.novelty[rows] <= 1) & (arrived < (_OLD_PLACE * spread + noise / 2)[moved])
    n_stayed = np.bincount(moved, stayed, len(hosts)).astype(float)
    width = np.sqrt(group_means((arrived - lengths[moved]) ** 2, moved, len(hosts)))
    return np.sqrt(lengths * (lengths - noise)) / spread, n_stayed, width / spread


def pair_evidence(hood: Neighborhood, groups: Integers, among: Integers) -> Evidence:
    """Describe each pair `among` the groups, as square matrices."""
    rows, slack, pairs = np.flatnonzero(np.isin(groups, among)), hood.known.radius / 2, np.ix_(among, among)
    own = np.searchsorted(among, groups[rows])
    sizes, means = np.bincount(own), group_means(hood.points[rows], own)
    offsets = hood.points[rows] - means[own]
    spreads = np.bincount(own, np.einsum("ij,ij->i", offsets, offsets)) / np.maximum(sizes - 1, 1)
    # In many dimensions, the means of any two small groups lie apart by their own noise.
    squares = np.maximum(cdist(means, means, "sqeuclidean") - np.add.outer(spreads / sizes, spreads / sizes), 0)
    along = offsets @ (means - means.mean(axis=0)).T
    along = group_means((along - along[np.arange(len(own)), own, None]) ** 2, own) * sizes[:, None]
    variances = (along + along.T + slack**2 * squares) / (np.add.outer(sizes, sizes) + 1)  # On the line between them.
    separation = squares / np.sqrt(variances + 1e-18)  # In standard deviations. Two halves of one cloud are 2.7 apart.
    rays = means - _origins(hood, means)
    lengths, mingling = np.linalg.norm(rays, axis=1), _mingling(hood, groups)[among]
    n_groups, edges = groups.max() + 1, hood.links
    cells = np.repeat(groups * n_groups, np.diff(edges.indptr)) + groups[edges.indices]
    links = np.bincount(cells, edges.data, n_groups**2).reshape(n_groups, n_groups)
    links = links + links.T
    volumes = links.sum(axis=1)[among] + 1e-9
    return {
        "separation": np.log(separation.clip(4, 12)),
        "gap": np.log((np.sqrt(squares) + slack) / (np.maximum.outer(lengths, lengths) + slack)).clip(-1.5),
        "distance": _tamed(hood.known.log(np.sqrt(squares)) - np.median(hood.known.usual_distances)),
        "links": np.log(links[pairs] / np.minimum.outer(volumes, volumes) + 0.003),
        "one_ray": -np.log(1.02 - _unit(rays) @ _unit(rays).T),
        "unlike_mingling": np.abs(mingling - mingling[:, None]),
        "smaller_size": np.log(np.minimum.outer(sizes, sizes)),
    }


def surprise(hood: Neighborhood, rows: Mask) -> float:
    """Return -log of a bound on the chance of such a group if its rows are drawn as the known ones were.

    Either too few of its neighbours are known rows, or it has more false alarms than its host could raise.
    """
    draws = hood.sampling_weight * rows
    total = draws @ hood.neighbor_weight + 1e-12
    seen = min(float(draws @ hood.known_share / total), 0.999)
    expected = np.clip((draws * hood.neighbor_weight) @ hood.expected_share / total, 1e-6, 0.999)
    divergence = rel_entr(seen, expected) + rel_entr(1 - seen, 1 - expected)
    too_few = draws.sum() / (1 - seen) * divergence * (seen < expected)  # Chernoff's bound

    points, votes = hood.points[rows], hood.votes[rows].mean(axis=0)
    points = points[:: 1 + len(points) // 100]
    width = np.median(np.linalg.norm(points - np.sort(points, axis=0)[(len(points) - 1) // 2], axis=1))
    width /= hood.known.radius * (1 + 10 / len(hood.known.points))  # Few rows understate a radius.
    if width > _WIDEST_CLASS:
        return float(too_few)  # Outliers that are strewn so widely are no clump, however many have waited.
    flagged = hood.weights * (hood.novelty > 1)
    alarms = np.cumsum(np.bincount(hood.ages[rows], flagged[rows]))
    (arrived, within_reach), known = hood.class_sizes, hood.known
    host_share = max(votes @ arrived / arrived.sum(), votes @ known.sizes / len(known.points))
    hosts = host_share * hood.batch_sizes[: len(alarms)]
    # Only known rows raise false alarms, and in this batch the rows within reach show how many of those there are.
    hosts[0] = (3 + votes @ within_reach) / max(1 - hood.alarm_rate, 0.5)
    # The other false alarms show how many of them lie even a third as far out.
    as_far = 3 * hood.novelty > np.median(hood.novelty[rows])
    rate = hood.alarm_rate * (flagged[~rows & as_far].sum() + 5) / (flagged[~rows].sum() + 5)
    rate = rate if width < _WIDEST_CLASS / 2 else max(hood.alarm_rate, _OUTLIER_SHARE)
    by_chance = _STRAYS + rate * np.cumsum(hosts)
    too_many = -np.log(gammainc(alarms + 1e-9, by_chance).min() * len(alarms) + 1e-300)  # Poisson's tail
    return float(max(too_few, too_many))


def _mingling(hood: Neighborhood, groups: Integers) -> Floats:
    """Return the log of how many known neighbours each group has, over how many it should have; at most about 0."""
    # A few rows say little by their neighbours, so they count as mingling unless they lie far out.
    seen = np.bincount(groups, hood.known_share) + 0.3 / np.maximum(group_medians(hood.novelty, groups), 1) ** 2
    expected = np.bincount(groups, hood.expected_share * hood.neighbor_weight) + 0.3
    return np.asarray(np.log(np.minimum(seen / expected, 1) + 0.02))


def _origins(hood: Neighborhood, points: Floats) -> Floats:
    """Return, per point, the nearest centre of a class that was given. A fault grows along a ray from there."""
    given = hood.known.centers[~hood.known.discovered | hood.known.discovered.all()]
    return np.asarray(given[cdist(points, given).argmin(axis=1)])


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12))


def _tamed(log_ratios: Floats) -> Floats:
    """Keep a huge ratio from outweighing all other evidence."""
    return np.asarray(np.arcsinh(2 * log_ratios) / 2)
