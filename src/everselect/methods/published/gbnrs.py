"""CFS-GBNRS: balls from 2-means splitting, and the test of whether they stay pure without a column."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.balls import Balls
from everselect.methods.protocol import Context, Cover, Members, Verdict
from everselect.methods.published.kmeans import k_means, means, split_until_pure
from everselect.methods.published.method import Loss, PaperMethod, RegionBuilder, check_positive
from everselect.methods.published.placing import least_scaled

_SLACK = 1e-9  # The farthest member lies exactly on the radius, and the mean of identical rows is not exact.


class GBNRS(PaperMethod):
    """Continual selection on balls that are split by 2-means until they are pure.

    Parameters
    ----------
    purity : float, default=1.0
        The share of a ball's rows that must be of one class. The paper tries 0.65 to 1.
    threshold : float, optional
        By default a feature is redundant when every ball still reaches `purity` without it, Eq. (8). With a
        number, the mean purity of the balls must reach that number instead; below 1, far more features go.
    min_ball_size : int, default=2
        The rows of smaller balls are noise.
    clusterer : scikit-learn clusterer, optional
        Groups the unknown rows into classes. The default is the paper's ``DBSCAN(0.3, min_samples=10)``.
    """

    def __init__(
        self, purity: float = 1.0, *, threshold: float | None = None, min_ball_size: int = 2, clusterer: Any = None
    ) -> None:
        self.purity = purity
        self.threshold = threshold
        self.min_ball_size = min_ball_size
        self.clusterer = clusterer

    def cover(self, members: Members, previous: Cover | None, context: Context) -> Cover:
        """Build balls on all members, or add balls for the fresh ones, Eq. (13)."""
        build = self._granulator(context).build
        if previous is None:
            self._check_clusterer()  # A wrong one is refused now, not periods later.
            return Cover(build(members.points, members.labels).balls(members.weights))
        fresh = members.fresh
        if not fresh.any():
            return previous
        # Stray rows of a known class lie all around it, so on their own they would make one huge ball.
        strays = np.isin(members.labels[fresh], previous.balls.labels).any()
        rows = np.flatnonzero(fresh | strays)
        added = build(members.points[rows], members.labels[rows]).balls((members.weights * fresh)[rows])
        return Cover(previous.balls.union(Balls._make(part[added.sizes > 0] for part in added)))

    def identify(self, points: Floats, cover: Cover) -> Verdict:
        """Place each row in the ball with the least distance over radius, Eq. (10) and (11)."""
        return Verdict(*place(points, cover.balls))

    def _granulator(self, context: Context) -> Granulator:
        return Granulator(self.purity, self.threshold, self.min_ball_size, int(context.rng.integers(2**31)))

    def _builder(self, context: Context) -> RegionBuilder:
        return self._granulator(context).build


@dataclass(frozen=True)
class Granulator:
    """The settings of GBNRS. With one seed, the same rows in the same columns always give the same balls."""

    purity: float
    threshold: float | None
    min_ball_size: int
    seed: int

    def __post_init__(self) -> None:
        check_positive("purity", self.purity, at_most=1)
        if self.threshold is not None:
            check_positive("threshold", self.threshold, at_most=1)
        size: object = self.min_ball_size
        if not isinstance(size, Integral) or self.min_ball_size < 1:
            raise InputError(f"min_ball_size is {size!r}. Give a whole number of 1 or more.")

    def build(self, points: Floats, labels: Integers) -> Granules:
        """Split until balls are pure, drop the small ones, refine by k-means, and keep the pure ones: Eq. (5)-(7)."""
        points, labels = np.ascontiguousarray(points, np.float64), labels.astype(np.int64)
        draws = np.random.default_rng(self.seed).random((len(points), 2))
        groups = split_until_pure(points.copy(), labels, float(self.purity), draws)
        groups = _keep(groups, labels, np.bincount(groups) >= self.min_ball_size)
        rows = np.flatnonzero(groups >= 0)
        groups = k_means(points[rows], groups[rows])
        pure = majorities(groups, labels[rows])[1] >= self.purity
        groups = _keep(groups, labels[rows], pure)
        rows = rows[groups >= 0]
        return Granules(self, points, labels, rows, groups[groups >= 0], bool(pure.any()))


@dataclass(frozen=True)
class Granules:
    """The balls that survived a build: row `rows[i]` belongs to ball `groups[i]`, and other rows are noise."""

    granulator: Granulator
    points: Floats
    labels: Integers
    rows: Integers
    groups: Integers
    any_pure: bool

    def balls(self, weights: Floats) -> Balls:
        """Describe the balls, where each row stands for `weights` rows."""
        centers = means(self.points[self.rows], self.groups)  # Eq. (2)
        radii = np.zeros(len(centers))
        distances = np.linalg.norm(self.points[self.rows] - centers[self.groups], axis=1)
        np.maximum.at(radii, self.groups, distances)  # Eq. (3)
        labels = majorities(self.groups, self.labels[self.rows])[0]
        return Balls(centers, radii, labels, np.bincount(self.groups, weights[self.rows]).astype(np.float64))

    def regroup(self, axes: Integers) -> tuple[Integers, bool]:
        """Eq. (8): regroup the members around the centres in these axes alone.

        Return the class of each member's group, and whether the groups are still pure.
        """
        groups = k_means(self.points.take(self.rows, axis=0).take(axes, axis=1), self.groups, iterations=1)
        majority, purities = majorities(groups, self.labels[self.rows])
        purities, settings = purities.round(3), self.granulator
        if settings.threshold is None:
            return majority[groups], bool(purities.min() >= np.round(settings.purity, 3))
        return majority[groups], bool(purities.mean() >= settings.threshold)

    def narrow(self, axes: Integers) -> Granules | Loss:
        """Build the balls again in these axes alone, if the groups stay pure there."""
        (after, is_pure), labels = self.regroup(axes), self.labels[self.rows]
        if is_pure and (rebuilt := self.granulator.build(self.points.take(axes, axis=1), self.labels)).any_pure:
            return rebuilt
        n_classes = int(self.labels.max()) + 1
        before = majorities(self.groups, labels)[0][self.groups]
        now, then = (np.bincount(labels * n_classes + held, minlength=n_classes**2) for held in (after, before))
        return Loss.of((now - then).reshape(n_classes, n_classes), len(labels))


def place(points: Floats, balls: Balls) -> tuple[Integers, Floats]:
    """Return, per point, the ball with the least distance over radius, and that ratio: Eq. (10) and (11)."""
    best, squares = least_scaled(points, balls.centers, (balls.radii.astype(np.float64) * (1 + _SLACK) + _SLACK) ** -2)
    return best, np.sqrt(squares)


def majorities(groups: Integers, labels: Integers) -> tuple[Integers, Floats]:
    """Return the most frequent class of each group, the lowest on a tie, and its share of the group."""
    counts = _class_counts(groups, labels)
    return counts.argmax(axis=1), counts.max(axis=1) / counts.sum(axis=1)


def _class_counts(groups: Integers, labels: Integers) -> Integers:
    shape = int(groups.max()) + 1, int(labels.max()) + 1
    return np.bincount(groups * shape[1] + labels, minlength=shape[0] * shape[1]).reshape(shape)


def _keep(groups: Integers, labels: Integers, wanted: Mask) -> Integers:
    """Renumber the wanted groups; other rows get -1. A class left without a ball keeps its largest part of one."""
    counts = _class_counts(groups, labels)
    kept = np.where(wanted, np.cumsum(wanted) - 1, -1)[groups]
    erased = np.asarray(counts.any(axis=0))
    erased[counts.argmax(axis=1)[wanted]] = False
    for number, label in enumerate(np.flatnonzero(erased), int(wanted.sum())):
        kept[(labels == label) & (groups == counts[:, label].argmax())] = number
    return kept
