"""How far each ball reaches.

The radius of Eq. (3) says where a ball's few members lie, not where the next row of its class will. So Eq. (10) and
(11) are applied to a *reach*: the local spacing of the balls, times a factor that all but `alarm_rate` of the sampled
rows stay within when they are left out of their ball or, in runs, judged by the other half of their class's history.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.balls import Balls
from everselect.geometry.nearest import nearest, neighbors, other_neighbors
from everselect.geometry.statistics import scattered

_LEAST_REACH = 0.05
_FIXED_REACH = 0.25
_WIDEST = 20  # Times the usual spacing, so that a stray ball does not claim the space around it.
_HOME_BIAS = 1.15  # A row helped to choose the other members of its ball, so they lie nearer than a new row's would.
_TAIL_ROWS = 12


def calibrate_reach(
    points: Floats, copies: Integers, held_out: Mask, balls: Balls, homes: Integers, later: Mask, alarm_rate: float
) -> tuple[Floats, float]:
    """Return each ball's reach, and the novelty that a share of `unusual_rate` of the known rows exceed.

    `held_out` marks the rows that the metric has not seen, and `later` marks balls.
    """
    if len(balls.radii) == 1:
        return np.asarray(np.maximum(3 * balls.radii, _FIXED_REACH)), 1
    fixed = _have_fixed_rows(points, balls.labels[homes], copies)[balls.labels]
    reach: Floats = np.maximum(1.01 * balls.radii, _FIXED_REACH)
    probes = np.flatnonzero(~fixed[homes] & (held_out | (held_out.sum() < 2)))
    if not len(probes):
        return reach, 1
    probes = probes[scattered(len(probes), 2000)]
    spacing = _spacing(balls)
    hosts, distances = _left_out(points[probes], homes[probes], np.bincount(homes), balls, later)
    ratios = distances / spacing[hosts]
    factor = _exceeded_by(ratios, alarm_rate)
    reach = np.where(fixed, reach, np.maximum(factor * spacing, _LEAST_REACH))
    repeated = np.flatnonzero(copies > 1)  # A row that came twice is likely to come again.
    hosts, distances = nearest(points[repeated], balls.centers)
    np.maximum.at(reach, hosts, 1.01 * distances)
    return reach, _exceeded_by(ratios, unusual_rate(alarm_rate, len(points))) / factor


def unusual_rate(alarm_rate: float, n_rows: int) -> float:
    """Few rows can only vouch for a small rate by a wide reach. The search for groups goes by a rate that they show."""
    return min(alarm_rate + 4 / n_rows, 0.5)


def _have_fixed_rows(points: Floats, labels: Integers, copies: Integers) -> Mask:
    """Find the classes that only ever repeat the same rows, and so get a fixed radius.

    A measurement that differs in each of five rows would not repeat, so those were copied to enlarge the class.
    """
    fixed = np.bincount(labels, copies == 1) == 0
    for label in np.flatnonzero(fixed & (np.bincount(labels) >= 5)):
        fixed[label] = not (np.diff(np.sort(points[labels == label], axis=0), axis=0) > 0).all(axis=0).any()
    return np.asarray(fixed)


def _spacing(balls: Balls) -> Floats:
    """Return the geometric mean of the distance to the next balls and of its mean over the ball's class."""
    spacing = np.log(np.maximum(other_neighbors(balls.centers, 3)[1].mean(axis=1), 1e-6))
    usual = np.median(spacing)
    spacing = np.minimum(spacing, usual + np.log(_WIDEST))
    of_class = (np.bincount(balls.labels, spacing) + 2 * usual) / (np.bincount(balls.labels) + 2)
    return np.asarray(np.exp((spacing + of_class[balls.labels]) / 2))


def _left_out(points: Floats, homes: Integers, sizes: Integers, balls: Balls, later: Mask) -> tuple[Integers, Floats]:
    """Return the ball that each row would be nearest to if it were new, and the distance."""
    if later.any() and not later.all():
        hosts, across = np.empty(len(points), np.int64), np.empty(len(points))
        for side in (later, ~later):
            found, across[side[homes]] = nearest(points[side[homes]], balls.centers[~side])
            hosts[side[homes]] = np.flatnonzero(~side)[found]
        return hosts, across
    found, distances = neighbors(points, balls.centers, 2)
    rows, other = np.arange(len(points)), (found[:, 0] == homes).astype(np.int64)
    size = sizes[homes]
    to_home = _HOME_BIAS * np.linalg.norm(points - balls.centers[homes], axis=1) * size / np.maximum(size - 1, 1)
    stays = (size > 1) & (to_home < distances[rows, other])
    return np.where(stays, homes, found[rows, other]), np.where(stays, to_home, distances[rows, other])


def _exceeded_by(ratios: Floats, share: float) -> float:
    """Return the value that this share of further such ratios will exceed.

    Past the few largest, the tail is taken as Pareto's. Its index is only an estimate, which widens the prediction.
    """
    ordered, n = np.sort(ratios) + 1e-9, len(ratios)
    n_tail = min(_TAIL_ROWS, n // 3 + 1, n - 1)
    if share * (n + 1) >= n_tail:
        bound = np.quantile(ordered, 1 - share, method="weibull")
    else:
        start = ordered[-1 - n_tail]
        widening = ((n_tail + 1) / (n + 1) / share) ** (1 / n_tail) - 1
        bound = start * np.exp(min(widening * np.log(ordered[-n_tail:] / start).sum(), 10))
    typical, high = np.quantile(ordered, [0.5, 0.9])
    return float(min(bound, typical + 10 * (high - typical)))  # Strays by the dozen must not set the reach of all.
