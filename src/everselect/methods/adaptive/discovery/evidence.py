"""What speaks for a group being a new class, for two groups being one class, and against either being chance.

Groups count from 0. Distances are logarithms, so their differences are ratios.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import kl_div, rel_entr

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.graph import between
from everselect.methods.adaptive.discovery.neighborhood import CLEARLY_UNKNOWN, Neighborhood
from everselect.methods.adaptive.statistics import group_means, group_medians

Evidence = dict[str, Floats]

_LEAST_CLAIM = 5  # Rows that a group needs to speak for a class.
_SAME_RAY = 0.97  # A cosine


def group_evidence(hood: Neighborhood, groups: Integers) -> Evidence:
    """Describe each group against its host, the known class that it is nearest to."""
    known, sizes, each = hood.known, np.bincount(groups), np.arange(groups.max() + 1)
    by_class = group_medians(hood.distances, groups)
    hosts, distance, mingling = by_class.argmin(axis=1), by_class.min(axis=1), _mingling(hood, groups)
    claims = sizes >= min(_LEAST_CLAIM, sizes.max())
    host_mingling = np.full(len(known.ids), -np.inf)
    np.maximum.at(host_mingling, hosts[claims], mingling[claims])
    nearest_claim = np.minimum(by_class[claims].min(axis=0)[hosts], distance)
    by_class[each, hosts] = np.inf
    origins = _origins(hood, known.centers)[hosts]
    rays = _unit(known.centers[hosts] - origins), _unit(group_means(hood.points, groups) - origins)
    return {
        "distance": _tamed(distance - known.usual_distances[hosts]),
        "beyond_reach": np.bincount(groups, hood.novelty > 1) / sizes,
        "top_vote": group_means(hood.votes, groups).max(axis=1),
        "mingling": mingling,
        "host_mingling": np.maximum(host_mingling[hosts], mingling),
        "contest": _tamed(distance - nearest_claim),
        "ambiguity": np.maximum(distance - by_class.min(axis=1), -1),
        "host_size": np.log(np.maximum(known.sizes[hosts], 5)),
        "host_discovered": 1.0 * known.discovered[hosts],
        "on_host_ray": 1.0 * (np.einsum("ij,ij->i", *rays) > _SAME_RAY),
    }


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
    rays = means - _origins(hood, means)
    lengths, mingling = np.linalg.norm(rays, axis=1), _mingling(hood, groups)[among]
    links = between(hood.links + hood.links.T, groups).toarray()
    volumes = links.sum(axis=1)[among] + 1e-9
    return {
        "separation": np.log(np.minimum(squares / np.sqrt(variances + 1e-18), 30) + 1),
        "gap": np.log((np.sqrt(squares) + slack) / (np.maximum.outer(lengths, lengths) + slack)).clip(-1.5),
        "links": np.log(links[pairs] / np.minimum.outer(volumes, volumes) + 0.003),
        "one_ray": -np.log(1.02 - _unit(rays) @ _unit(rays).T),
        "unlike_mingling": np.abs(mingling - mingling[:, None]),
        "smaller_size": np.log(np.minimum.outer(sizes, sizes)),
    }


def surprise(hood: Neighborhood, rows: Mask, alarm_rate: float) -> float:
    """Return -log of a bound (Chernoff's) on the chance of such a group if its rows are drawn as the known ones were.

    Either too few of its neighbours are known rows, or it has more false alarms than its host could raise.
    """
    draws = hood.sampling_weight * rows
    total = draws @ hood.neighbor_weight + 1e-12
    seen = min(draws @ hood.known_share / total, 0.999)
    expected = np.clip((draws * hood.neighbor_weight) @ hood.expected_share / total, 1e-6, 0.999)
    too_few = (
        draws.sum() / (1 - seen) * (rel_entr(seen, expected) + rel_entr(1 - seen, 1 - expected)) * (seen < expected)
    )

    points, votes = hood.points[rows], hood.votes[rows].mean(axis=0)
    if np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1)) > CLEARLY_UNKNOWN * hood.known.radius:
        return float(too_few)  # Outliers that are strewn wider than a class are no clump, however many have waited.
    alarms = np.cumsum(np.bincount(hood.ages[rows], (hood.weights * (hood.novelty > 1))[rows]))
    host_share = votes @ np.average(hood.votes, axis=0, weights=hood.weights * (hood.ages == 0))
    rate = alarm_rate + 2 / len(hood.known.points)  # Few rows calibrate a reach only roughly.
    by_chance = rate * host_share * np.cumsum(hood.batch_sizes[: len(alarms)])
    return float(max(too_few, (kl_div(alarms, by_chance) * (alarms > by_chance)).max() - np.log(len(alarms))))


def _mingling(hood: Neighborhood, groups: Integers) -> Floats:
    """Return the log of how many known neighbours each group has, over how many it should have; at most about 0."""
    seen, expected = (
        np.bincount(groups, w) + 0.3 for w in (hood.known_share, hood.expected_share * hood.neighbor_weight)
    )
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
