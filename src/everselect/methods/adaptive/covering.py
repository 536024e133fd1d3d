"""Small balls, and how far each reaches.

The radius of Eq. (3) says where a ball's few members lie, not where the next row of its class will. So Eq. (10) and
(11) are applied to a *reach*: the local spacing of the balls, times a factor that nearly all sampled rows stay within
when they are left out of their own ball.
"""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, Integers, totals
from everselect.geometry.balls import Balls
from everselect.geometry.compute import vector_kernel
from everselect.geometry.nearest import nearest, neighbors, other_neighbors
from everselect.geometry.splitting import small_balls
from everselect.methods.adaptive.metric import Metric, fit_metric
from everselect.methods.adaptive.statistics import distinct, fill_gaps
from everselect.methods.protocol import Context, Cover, Members, Verdict

_ENOUGH_BALLS = 700
_LEAST_REACH = 0.25
_COVERED = 0.99  # The share of left-out rows that the reach holds, before the margin.
_MARGIN = 1.09
_WIDEST = 20  # Times the usual spacing, so that a stray ball does not claim the space around it.


def cover(members: Members, context: Context) -> Cover:
    rows = distinct(members.points, members.labels)
    labels = members.labels[rows.firsts]
    points = fill_gaps(members.points[rows.firsts], labels)
    metric = fit_metric(points, labels, context)
    points = metric(points)
    most_rows = int(np.clip(np.ceil(len(points) / _ENOUGH_BALLS), 2, 6))
    balls, homes = small_balls(points, labels, totals(rows.copy_of, members.weights), most_rows)
    reach, unusual = _reach(points, rows.counts, balls, homes)
    return Cover(balls, metric._asdict() | {"reach": reach, "unusual": np.array(unusual)})


def identify(points: Floats, cover: Cover) -> Verdict:
    points = Metric(*(cover.state[name] for name in Metric._fields))(points)
    incomplete = np.flatnonzero(np.isnan(points.sum(axis=1)))
    if len(incomplete):
        points[incomplete] = complete(points[incomplete], cover.balls.centers)
    balls, distances = nearest(points, cover.balls.centers)
    return Verdict(balls, distances / cover.state["reach"][balls])


def _reach(points: Floats, copies: Integers, balls: Balls, homes: Integers) -> tuple[Floats, float]:
    """Return each ball's reach, and the novelty that a tenth of the known rows exceed."""
    if len(balls.radii) == 1:
        return np.maximum(3 * balls.radii, _LEAST_REACH), 1.0
    probes = np.arange(0, len(points), 1 + len(points) // 2000)
    found, distances = neighbors(points[probes], balls.centers, 2)
    home = homes[probes]
    sizes = np.bincount(homes)[home]
    to_home = np.linalg.norm(points[probes] - balls.centers[home], axis=1) * sizes / np.maximum(sizes - 1, 1)
    to_other = np.where(found[:, 0] == home, distances[:, 1], distances[:, 0])
    left_out = np.where(sizes > 1, np.minimum(to_home * 1.15, to_other), to_other)

    # A class in which every row comes again and again has shown all that it has.
    n_ids = int(balls.labels.max()) + 1
    exhausted = (np.bincount(balls.labels[homes], copies == 1, n_ids) == 0)[balls.labels]
    spacing = np.log(np.maximum(other_neighbors(balls.centers, 3)[1].mean(axis=1), 1e-6))
    usual = np.median(spacing)
    spacing = np.minimum(spacing, usual + np.log(_WIDEST))
    of_class = (np.bincount(balls.labels, spacing) + 2 * usual) / (np.bincount(balls.labels) + 2)
    spacing = np.exp((spacing + of_class[balls.labels]) / 2)
    ratios = (left_out / spacing[home])[~exhausted[home]]
    factor = high = 0.0
    if len(ratios):
        typical, high, highest = np.quantile(ratios, [0.5, 0.9, _COVERED])
        # A few stray rows in a small sample would otherwise set the reach of all.
        factor = min(highest, typical + 6 * (high - typical)) * _MARGIN
    reach = np.maximum(np.where(exhausted, 0, factor * spacing), np.maximum(1.01 * balls.radii, _LEAST_REACH))
    return reach, high / factor if factor else 1.0


@vector_kernel
def complete(points: Floats, donors: Floats) -> Floats:
    """Fill each row's gaps, in place, from the donor that is nearest in its other axes. Both are float32."""
    present, values = np.empty(points.shape[1], np.float32), np.empty(points.shape[1], np.float32)
    for row in points:
        for axis in range(len(row)):
            present[axis], values[axis] = (0, 0) if np.isnan(row[axis]) else (1, row[axis])
        best, least = 0, np.inf
        for donor in range(len(donors)):
            square = np.float32(0)
            for axis in range(len(row)):
                square += present[axis] * (values[axis] - donors[donor, axis]) ** 2
            if square < least:
                best, least = donor, float(square)
        for axis in range(len(row)):
            if not present[axis]:
                row[axis] = donors[best, axis]
    return points
