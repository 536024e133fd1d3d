"""The guard against chance: could rows that are drawn as the known ones were have formed this group?"""

from __future__ import annotations

import numpy as np
from scipy.special import gammainc, rel_entr

from everselect.geometry.arrays import Floats, Integers, Mask, totals
from everselect.methods.adaptive.discovery.neighborhood import Neighborhood

FALSE_GROUP_RATE = 0.05  # The most that a batch of independent, known rows may pass the guard.
_MOST_MINGLING = 0.75  # In enough rows the slightest change is beyond chance, so the lack must be this marked too.
_STRAYS = 0.5  # Rows that any place may get, however small the batch.
_WIDEST_CLASS = 3  # Times the radius of the known ones.
_MANY_ALARMS = 50
_OUTLIER_SHARE = 0.05  # So many rows may be outliers or a long tail, if they are strewn wider than a class.


def surprises(hood: Neighborhood, groups: Integers) -> Floats:
    """Return, per group, -log of the chance of so few known neighbours or, if that is less, of so many unusual rows."""
    found = _surprise_at_neighbors(hood, groups)
    alarms = hood.weights * (hood.novelty > 1) * (found <= least_surprise(hood))[groups]
    has_grown = totals(groups, alarms * (hood.ages == 0)) > 0  # The other groups have been tested before.
    for group in np.flatnonzero(has_grown & (np.bincount(groups, alarms > 0) > np.maximum(np.bincount(groups) / 4, 1))):
        found[group] = max(found[group], -np.log(_chance_of_so_many_alarms(hood, groups == group, alarms) + 1e-300))
    return found


def least_surprise(hood: Neighborhood) -> float:
    """Return the surprise above which a group is beyond chance, with Bonferroni's correction for groups and tests."""
    return float(np.log(2 * max(len(hood.sizes), 5) / FALSE_GROUP_RATE))


def suggestive(hood: Neighborhood, groups: Integers) -> Mask:
    """Find the groups that may pass the guard once more rows have come. Few known rows are in such a group."""
    is_unusual = np.bincount(groups, hood.novelty > 1) >= np.bincount(groups) / 4
    return np.asarray(is_unusual | (_surprise_at_neighbors(hood, groups) > -np.log(2 * FALSE_GROUP_RATE)))


def _surprise_at_neighbors(hood: Neighborhood, groups: Integers) -> Floats:
    """Return -log of Chernoff's bound, per group, on the share of known rows among its rows' neighbours."""
    draws = hood.sampling_weight
    total = totals(groups, draws * hood.neighbor_weight) + 1e-12
    seen = np.minimum(totals(groups, draws * hood.known_share) / total, 0.999)
    expected = np.clip(totals(groups, draws * hood.neighbor_weight * hood.expected_share) / total, 1e-6, 0.999)
    divergence = rel_entr(seen, expected) + rel_entr(1 - seen, 1 - expected)
    return np.asarray(total / (1 - seen) * divergence * (seen < _MOST_MINGLING * expected))


def _chance_of_so_many_alarms(hood: Neighborhood, rows: Mask, alarms: Floats) -> float:
    """Return Poisson's tail for the group's unusual rows, of this period or of the last few, among its host's."""
    known, points = hood.known, hood.points[rows][:: 1 + rows.sum() // 100]
    width = np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))
    width /= known.radius * (1 + 10 / len(known.points))  # Few rows understate a radius.
    if width > _WIDEST_CLASS:
        return 1.0  # Outliers that are strewn so widely are no clump, however many have waited.
    # Only alarms that lie even a third as far out as the group's usual one count, for it and against it.
    as_far = 3 * hood.novelty > np.exp(np.average(np.log(hood.novelty[rows] + 1e-9), weights=alarms[rows]))
    own, others = totals(hood.ages[rows], (alarms * as_far)[rows]), alarms * ~rows
    votes, (arrived, within_reach) = hood.votes[rows].mean(axis=0), hood.class_sizes
    host_share = max(votes @ arrived / max(arrived.sum(), 1), votes @ known.sizes / len(known.points))
    hosts = host_share * hood.batch_sizes[: len(own)]
    # Only known rows raise false alarms, and in this batch the rows within reach show how many of those there are.
    hosts[0] = (3 + votes @ within_reach) / max(1 - hood.unusual_rate, 0.5)
    rate = hood.unusual_rate * (others @ as_far + 5) / (others.sum() + 5)
    if width >= _WIDEST_CLASS / 2:  # If outliers were that common, a large batch would have many elsewhere too.
        rate = max(
            rate, min(max(hood.unusual_rate, _OUTLIER_SHARE), 10 * (others @ as_far + 1) / max(arrived.sum(), 1))
        )
    # A short history may miss a long tail. Many alarms elsewhere, or here in an earlier period, show its rate.
    seen = np.append(others @ (as_far & (hood.ages == 0)), own[1:])
    rate = np.max(seen / np.append(arrived.sum(), hosts[1:]).clip(1), where=seen >= _MANY_ALARMS, initial=rate)
    weight = alarms[rows & as_far & (alarms > 0)].mean()  # A sampled row is one event, however many it stands for.
    chances = gammainc(np.cumsum(own) / weight + 1e-9, (_STRAYS + rate * np.cumsum(hosts)) / weight)
    return float(chances.min() * len(own))
