"""The known classes, in the space in which a batch is judged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.directions import principal, whitened
from everselect.geometry.nearest import neighbors, rough_distances
from everselect.geometry.statistics import distinct, fill_gaps, group_means, group_medians, rows_at, scattered
from everselect.knowledge.rows import rank_in_group
from everselect.methods.adaptive.space.covering import complete, warp_of
from everselect.methods.adaptive.space.metric import fit_metric
from everselect.methods.adaptive.space.runs import later_half
from everselect.methods.protocol import Context, Cover, Members

_SPREAD_ROWS = 1000
_PROBES = 40


@dataclass(frozen=True)
class Known:
    """The distinct stored rows, and per class, counted from 0, what the evidence needs."""

    points: Floats
    classes: Integers
    ids: Integers
    sizes: Integers
    discovered: Mask  # No row of the class has a label that a person gave.
    later: Mask  # Per row, whether it is in the later half of its class.
    imputed: Mask  # Per row.

    @cached_property
    def means(self) -> Floats:
        return group_means(self.points, self.classes)

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self.points - self.means[self.classes])

    @cached_property
    def clouds(self) -> list[Floats]:
        return [self.points[self.classes == k] for k in range(len(self.ids))]

    @cached_property
    def radius(self) -> float:
        """The median distance of a row from the centre of its class."""
        some = evenly(self.classes)
        centers = group_medians(self.points[some], self.classes[some])
        return max(float(np.median(np.linalg.norm(self.points[some] - centers[self.classes[some]], axis=1))), 0.1)

    @cached_property
    def length(self) -> float:
        """The median class's standard deviation in its longest direction. Half its rows find that, half measure it."""
        lengths = []
        for cloud, mean in zip(self.clouds, self.means, strict=True):
            if len(rows := cloud[:: 1 + len(cloud) // 200] - mean) >= 6:
                direction = rows[0]
                for _ in range(4):
                    direction = rows[::2].T @ (rows[::2] @ direction)
                    direction /= np.linalg.norm(direction) + 1e-20
                lengths.append(np.std(rows[1::2] @ direction))
        return max(float(np.median(lengths or [3])), 0.3)  # A handful of rows understate their own spread.

    @cached_property
    def usual_distances(self) -> Floats:
        """Per class, the log distance between the halves of its history, drawn halfway to that of the median class."""
        own = np.full(len(self.ids), np.nan)
        for k, cloud in enumerate(self.clouds):
            later = self.later[self.classes == k]
            if 0 < later.sum() < len(later):
                halves = cloud[later], cloud[~later]
                found = [rough_distances(a[:: 1 + len(a) // _PROBES], b) for a, b in (halves, halves[::-1])]
                own[k] = np.median(self.log(np.concatenate(found)))
        given = own[~self.discovered & ~np.isnan(own)]
        usual = np.median(given) if len(given) else np.log(self.radius / 2)
        # A discovered class may be a single run, whose halves are all too alike.
        return np.asarray((np.where(self.discovered | np.isnan(own), np.fmax(own, usual), own) + usual) / 2)

    @cached_property
    def effective_sizes(self) -> Floats:
        """The sizes, with an imputed row counted only as often as it is the neighbour of a whole one.

        Drawn values fit a row less well than its own, so rows that have all columns seek each other.
        """
        n_imputed, whole = np.bincount(self.classes, self.imputed), np.flatnonzero(~self.imputed)
        if not n_imputed.any() or not len(whole):
            return 1.0 * self.sizes
        probes = whole[scattered(len(whole), 8 * _PROBES)]
        seen = self.imputed[neighbors(self.points[probes], self.points, 4)[0][:, 1:]].mean()
        expected = np.mean((n_imputed / np.maximum(self.sizes - 1, 1))[self.classes[probes]])
        worth = min(1, seen * (1 - expected) / max((1 - seen) * expected, 1e-9))
        return np.asarray(np.maximum(self.sizes - (1 - worth) * n_imputed, 1))

    def mingling(self) -> float:
        """Return how freely the halves of a class's history mix: 1 if a row's neighbours are of both alike."""
        probes = scattered(len(self.points), 4 * _PROBES)
        found = neighbors(self.points[probes], self.points, 6)[0][:, 1:]
        return min(1.0, 2 * float(np.mean(self.later[found] != self.later[probes, None])))

    def log(self, distances: Floats) -> Floats:
        """Distances are compared as ratios. One below half the radius is as good as none."""
        return np.asarray(np.log(np.hypot(distances, self.radius / 2)))

    def rays(self, points: Floats) -> Floats:
        """Return each point's offset from the nearest class that was given. A fault grows along such a ray."""
        given = self.means[~self.discovered | self.discovered.all()]
        return np.asarray(points - given[cdist(points, given).argmin(axis=1)])

    def noise(self, hosts: Integers, sizes: Integers) -> Floats:
        """Return the squared distance by which the mean of so many rows misses that of their class, by chance alone."""
        return np.asarray(self.radius**2 * (1 / np.maximum(sizes, 1) + 1 / self.sizes[hosts]))

    def spreads(self, hosts: Integers, lines: Floats) -> Floats:
        """Return each host's standard deviation along its line. A small class borrows from the others."""
        squares = group_means((self.residuals @ lines.T) ** 2, self.classes) * self.sizes[:, None]
        usual = squares.sum(axis=0) / len(self.points) + self.radius**2 / (4 + lines.shape[1])
        return np.asarray(np.sqrt((squares[hosts, np.arange(len(hosts))] + 3 * usual) / (self.sizes[hosts] + 3)))


def evenly(classes: Integers) -> Integers:
    """Pick about as many rows of each class, and a thousand in all."""
    sizes = np.bincount(classes)
    return np.flatnonzero(rank_in_group(classes) % (1 + sizes // max(_SPREAD_ROWS // len(sizes), 20))[classes] == 0)


def in_one_space(
    members: Members, batch: Floats, weights: Floats, cover: Cover, context: Context
) -> tuple[Known, Floats]:
    """Fit the balls' metric again with the batch in view, and play down the directions in which classes vary anyway."""
    firsts, warp = distinct(members.points).firsts, warp_of(cover)
    ids, classes, sizes = np.unique(members.labels[firsts], return_inverse=True, return_counts=True)
    known, batch, some = warp(fill_gaps(rows_at(members.points, firsts), classes)), warp(batch), evenly(classes)
    incomplete = np.flatnonzero(np.isnan(batch.sum(axis=1)))
    filled = fill_gaps(np.concatenate([known[some], batch]))[len(some) :] if len(incomplete) else batch
    metric = fit_metric(rows_at(known, some), classes[some], context, filled, weights)
    rows, n_known = np.concatenate([metric(known), metric(batch)]), len(known)
    if len(incomplete):  # A new class's donors are in the batch.
        rows[n_known + incomplete] = complete(rows[n_known + incomplete], np.delete(rows, n_known + incomplete, axis=0))
    rows = principal(rows)  # First, or a direction that is played down would be lost in a wide table's noise.
    rows = whitened(rows, rows[some] - group_medians(rows[some], classes[some])[classes[some]])
    discovered, later = np.bincount(classes, members.given[firsts]) == 0, later_half(classes, members.groups[firsts])
    return Known(rows[:n_known], classes, ids, sizes, discovered, later, members.imputed[firsts]), rows[n_known:]
