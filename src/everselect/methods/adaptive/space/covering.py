"""Covering the classes with small balls, and placing rows among them."""

from __future__ import annotations

import numpy as np

from everselect.geometry.arrays import Floats, totals
from everselect.geometry.compute import vector_kernel
from everselect.geometry.fences import nearest_in_groups
from everselect.geometry.splitting import small_balls
from everselect.geometry.statistics import distinct, fill_gaps, rows_at, standardized
from everselect.knowledge.rows import rank_in_group
from everselect.methods.adaptive.space.metric import Metric, fit_metric
from everselect.methods.adaptive.space.reach import calibrate_reach
from everselect.methods.adaptive.space.runs import come_in_runs, in_order, later_half
from everselect.methods.adaptive.space.warp import Warp, fit_warp
from everselect.methods.protocol import Context, Cover, Members, Verdict

_ENOUGH_BALLS = 700


def cover(members: Members, context: Context) -> Cover:
    members = in_order(members)[0]
    rows = distinct(members.points, members.labels)
    labels, periods = members.labels[rows.firsts], members.periods[rows.firsts]
    points = fill_gaps(rows_at(members.points, rows.firsts), labels)
    warp = fit_warp(points, labels, context.numeric, come_in_runs(standardized(points.astype("f4")), labels, periods))
    points = warp(points)
    # Rows seem nearer than they are in a metric that was fitted to them, so the other half calibrates the reach.
    held_out = rank_in_group(labels) % 2 == 1
    metric = fit_metric(points[~held_out], labels[~held_out], context)
    points = metric(points)
    in_runs = come_in_runs(points, labels, periods)
    most_rows = int(np.clip(np.ceil(len(points) / _ENOUGH_BALLS), 2, 6))
    blocks = 2 * labels + (later_half(labels, members.groups[rows.firsts]) & in_runs)
    balls, homes = small_balls(points, blocks, totals(rows.copy_of, members.weights), most_rows)
    later, balls = balls.labels % 2 == 1, balls._replace(labels=balls.labels // 2)
    reach, unusual = calibrate_reach(points, rows.counts, held_out, balls, homes, later, context.alarm_rate)
    state = {"reach": reach, "unusual": np.array(unusual), "in_runs": np.array(in_runs)}
    return Cover(balls, warp._asdict() | metric._asdict() | state)


def warp_of(cover: Cover) -> Warp:
    """The covers of older formats lack some of the bends."""
    return Warp(**{name: cover.state[name] for name in Warp._fields if name in cover.state})


def _metric_of(cover: Cover) -> Metric:
    """A cover of format 1 has no idle axes."""
    none = np.zeros(len(cover.state["low"]))
    return Metric(*(cover.state.get(name, none) for name in Metric._fields))


def identify(points: Floats, cover: Cover) -> Verdict:
    points = _metric_of(cover)(warp_of(cover)(points))
    incomplete = np.flatnonzero(np.isnan(points.sum(axis=1)))
    if len(incomplete):
        points[incomplete] = complete(points[incomplete], cover.balls.centers)
    balls, distances = nearest_in_groups(points, cover.balls.centers, cover.balls.labels)
    return Verdict(balls, distances / cover.state["reach"][balls])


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
