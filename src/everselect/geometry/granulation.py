"""The GBNRS base model: balls from 2-means splitting, and the test of whether they stay pure without a column."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.balls import Balls
from everselect.geometry.kmeans import k_means, means, split_until_pure
from everselect.geometry.reduction import Loss
from everselect.geometry.screening import least_scaled
from everselect.geometry.settings import check_positive

_SLACK = 1e-9  # The farthest member lies exactly on the radius, and the mean of identical rows is not exact.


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

    def narrow(self, axes: Integers) -> Granules | Loss:
        """Eq. (8): regroup the members around the centres in these axes alone, and see whether the groups are pure."""
        points, labels = self.points.take(axes, axis=1), self.labels[self.rows]
        groups = k_means(points.take(self.rows, axis=0), self.groups, iterations=1)
        majority, purities = majorities(groups, labels)
        purities, settings = purities.round(3), self.granulator
        if settings.threshold is None:
            redundant = purities.min() >= np.round(settings.purity, 3)
        else:
            redundant = purities.mean() >= settings.threshold
        if redundant and (rebuilt := settings.build(points, self.labels)).any_pure:
            return rebuilt
        n_classes = int(self.labels.max()) + 1
        before = majorities(self.groups, labels)[0][self.groups]
        now, then = (
            np.bincount(labels * n_classes + held, minlength=n_classes**2) for held in (majority[groups], before)
        )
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
