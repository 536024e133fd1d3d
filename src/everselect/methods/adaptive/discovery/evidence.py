"""What speaks for a fine group being of a new class, and for two of them being of one class.

Distances are logarithms, so their differences are ratios. No piece depends on a column's unit.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from everselect.geometry.arrays import Floats, Integers, Mask, totals
from everselect.geometry.directions import unit
from everselect.geometry.graph import between
from everselect.geometry.statistics import group_means
from everselect.methods.adaptive.discovery.moves import LEAST_GROUP
from everselect.methods.adaptive.discovery.neighborhood import Neighborhood

Evidence = dict[str, Floats]

_OLD_PLACE = 0.3  # Standard deviations along a move.
_PRIOR_ROWS = 0.3
_SAME_RAY = 0.98  # A cosine


def group_evidence(hood: Neighborhood) -> Evidence:
    """Describe each fine group against its host, the known class that it is nearest to."""
    known, hosts, mingling = hood.known, hood.hosts, _mingling(hood)
    is_independent = hood.usual_mingling == 1
    nearest, second = np.sort(np.pad(hood.group_distances, ((0, 0), (0, 1)), constant_values=np.inf))[:, :2].T
    distance = _tamed(nearest - known.usual_distances[hosts])
    speaks, best_claims, moves = hood.sizes >= LEAST_GROUP, np.zeros(len(known.ids)), unit(hood.moves)
    np.maximum.at(best_claims, hosts[speaks], mingling[speaks])
    return {
        # It is farther from its host than the halves of the host's history are from each other.
        "distance": distance,
        # That says most in runs, where known rows lack known neighbours too.
        "distance_in_runs": distance * (not is_independent),
        # The share of its rows that lie beyond reach.
        "beyond_reach": group_means(1.0 * (hood.novelty > 1), hood.fine),
        # The next class is hardly farther off.
        "ambiguity": np.maximum(nearest - second, -1),
        # The classifier is unsure of it.
        "split_vote": np.log(1.02 - group_means(hood.votes, hood.fine).max(axis=1)),
        # The host is still in its old place, and well apart from it.
        "beside_host": _beside_host(hood),
        # It has fewer known neighbours than is usual, in the history or in the batch's best quarter.
        "isolation": max(hood.usual_mingling, float(np.quantile(mingling[hood.fine], 0.75))) - mingling,
        # That says most where rows are independent.
        "isolation_if_independent": (1 - mingling) * is_independent,
        # Its host is in the batch too, as a group that mingles better with the host's stored rows.
        "outdone": (best_claims[hosts] - mingling).clip(0),
        # A group of another class has moved the same way, as when a sensor drifts.
        "shared_move": np.where((hosts[:, None] != hosts) & speaks, moves @ moves.T, 0).max(axis=1).clip(0) ** 2,
        # A host with few rows says less against it.
        "host_size": np.log(np.clip(known.sizes[hosts], 60, 200)),
        # A class that was discovered has seldom shown all its sides yet.
        "host_discovered": 1.0 * known.discovered[hosts],
    }


def pair_evidence(hood: Neighborhood, among: Integers) -> Evidence:
    """Describe each pair `among` the fine groups, as square matrices."""
    known, rows = hood.known, np.flatnonzero(np.isin(hood.fine, among))
    own, sizes, means = np.searchsorted(among, hood.fine[rows]), hood.sizes[among], hood.means[among]
    offsets, slack = hood.points[rows] - means[own], known.radius / 2
    # In many dimensions, the means of any two small groups lie apart by their own noise.
    noise = totals(own, np.einsum("ij,ij->i", offsets, offsets)) / np.maximum(sizes - 1, 1) / sizes
    squares = np.maximum(cdist(means, means, "sqeuclidean") - np.add.outer(noise, noise), 0)
    # The variance of the two groups' rows on the line between their means.
    along = offsets @ (means - means.mean(axis=0)).T
    along = group_means((along - along[np.arange(len(own)), own, None]) ** 2, own) * sizes[:, None]
    variances = ((along + along.T) / (squares + 1e-9) + slack**2) / (np.add.outer(sizes, sizes) + 1)
    gaps, lengths = np.sqrt(squares), np.linalg.norm(known.rays(means), axis=1)
    deviations = gaps / np.sqrt((known.length**2 + variances) / 2)
    votes, profiles = np.sqrt(group_means(hood.votes[rows], own)), hood.group_distances[among]
    profiles = profiles - profiles.mean(axis=1, keepdims=True)
    return {
        # The gap between them, in their own spread and that of a known class.
        "deviations": deviations,
        "gap": _tamed(np.log(deviations + 1) - 1.3),
        # The same against their distance from the known classes.
        "gap_from_afar": np.log((gaps + slack) / (np.maximum.outer(lengths, lengths) + slack)).clip(-1.5),
        # The share of neighbours that they have in each other.
        "links": np.log(_linked_shares(hood, among) + 0.003),
        # The classifier takes them for the same classes.
        "like_votes": votes @ votes.T,
        # They lie near to different known classes.
        "unlike_profiles": np.log(cdist(profiles, profiles) / np.sqrt(profiles.shape[1]) + 0.03),
        # Their share of the batch. The more finely it was cut, the more pieces a class has.
        "share": np.log(np.add.outer(sizes, sizes) / len(hood.fine)),
    }


def continue_host(hood: Neighborhood) -> Mask:
    """Find the fine groups that lie on the ray from a given class through their host, which was discovered."""
    known = hood.known
    rays = known.rays(known.means)[hood.hosts]  # Of length 0 for a class that was given.
    return np.asarray(np.sum(unit(rays) * unit(rays + hood.moves), axis=1) > _SAME_RAY)


def on_one_trail(hood: Neighborhood, among: Integers) -> Mask:
    """Find the pairs that an unbroken trail along one ray joins. They are a fault that grows, however far apart."""
    rays = unit(hood.known.rays(hood.means[among]))
    trails = connected_components((rays @ rays.T > _SAME_RAY) & (_linked_shares(hood, among) > 0))[1]
    return np.asarray(trails[:, None] == trails)


def _linked_shares(hood: Neighborhood, among: Integers) -> Floats:
    """Return, for each pair, the share of the smaller group's links that lead to the other."""
    links = between(hood.links, hood.fine).toarray()
    links += links.T
    volumes = links.sum(axis=1)[among] + 1e-9
    return np.asarray(links[np.ix_(among, among)] / np.minimum.outer(volumes, volumes))


def _mingling(hood: Neighborhood) -> Floats:
    """Return how many known neighbours each group has, over how many it should have; at most 1."""
    # A few rows say little by their neighbours, so they count as mingling unless they lie far out.
    seen = totals(hood.fine, hood.known_share) + _PRIOR_ROWS / np.maximum(hood.group_novelty, 1) ** 2
    expected = totals(hood.fine, hood.expected_share * hood.neighbor_weight) + _PRIOR_ROWS
    return np.asarray(np.minimum(seen / expected, 1))


def _beside_host(hood: Neighborhood) -> Floats:
    """Return the log of each group's distance in standard deviations of its host, or 0 if no row stayed there."""
    known, hosts = hood.known, hood.hosts
    lines, lengths = unit(hood.moves), np.linalg.norm(hood.moves, axis=1)
    spreads = known.spreads(hosts, lines)
    noise = np.minimum(known.noise(hosts, hood.sizes) / (lengths + 1e-9), lengths)
    along = hood.points @ lines.T - np.einsum("ij,ij->i", known.means[hosts], lines)
    stayed = (hood.distances.argmin(axis=1)[:, None] == hosts) & (along < _OLD_PLACE * spreads + noise / 2)
    n_stayed = stayed[hood.novelty <= 1].sum(axis=0)
    return np.asarray(n_stayed / (n_stayed + 3) * np.log((np.sqrt(lengths * (lengths - noise)) / spreads).clip(1, 12)))


def _tamed(log_ratios: Floats) -> Floats:
    """Keep a huge ratio from outweighing all other evidence."""
    return np.asarray(np.arcsinh(2 * log_ratios) / 2)
