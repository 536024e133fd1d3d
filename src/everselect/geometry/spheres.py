"""The HNRS base model: one kernel sphere per class, and the count of rows that intrude into other classes' spheres."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.compute import kernel, map_blocks
from everselect.geometry.reduction import Loss
from everselect.geometry.settings import check_positive
from everselect.geometry.svdd import SLACK, Sphere, decay, fit_sphere, kernel_sums


class Intrusions:
    """One sphere per class, and in `counts[c, k]` how many rows of class c lie in the sphere of another class k.

    Eq. (5) asks that a ball hold one class only, so the positive region is unchanged, Eq. (8), when the total
    does not rise. `starts`, spheres of the same rows in other axes, only save time.
    """

    def __init__(self, points: Floats, labels: Integers, sigma: float, starts: Sequence[Sphere] = ()) -> None:
        self._sigma = check_positive("sigma", sigma)
        if not starts:
            order = np.argsort(labels, kind="stable")
            points, labels = points[order], labels[order]
        self._points, self._labels = np.asarray(points, np.float64), labels
        n_classes = int(labels[-1]) + 1
        bounds = np.searchsorted(labels, np.arange(n_classes + 1))

        def enclose(label: int, _: int) -> tuple[Sphere, Integers]:
            own = self._points[bounds[label] : bounds[label + 1]]
            sphere = fit_sphere(own, self._sigma, starts[label] if starts else None)
            similarity = kernel_sums(self._points, own[sphere.support], sphere.weights, self._sigma)
            # 1 - 2 similarity + norm <= 1 - norm, Eq. (4).
            inside = np.bincount(labels[similarity >= sphere.norm - SLACK / 2], minlength=n_classes)
            inside[label] = 0
            return sphere, inside

        self.spheres, columns = zip(*map_blocks(enclose, n_classes, 1), strict=True)
        self.counts = np.column_stack(columns)

    def narrow(self, axes: Integers) -> Intrusions | Loss:
        """Fit the spheres again in these axes alone, and keep them unless more rows intrude."""
        narrower = Intrusions(self._points.take(axes, axis=1), self._labels, self._sigma, self.spheres)
        if narrower.counts.sum() <= self.counts.sum():
            return narrower
        return Loss.of(narrower.counts - self.counts, len(self._labels))


class Surfaces(NamedTuple):
    """Spheres as flat arrays: each support vector with its weight and its sphere's index, and each sphere's norm."""

    vectors: Floats
    weights: Floats
    owners: Integers
    norms: Floats

    def place(self, points: Floats, sigma: float) -> tuple[Integers, Floats]:
        """Return, per point, the sphere with the least distance over radius, and that ratio: Eq. (10) and (11)."""
        points, axes = np.require(points, np.float64, ["C", "W"]), np.array(self.vectors.T, np.float64, order="C")
        spheres = np.array(self.weights, np.float64), np.array(self.owners, np.int64), np.array(self.norms, np.float64)
        best, ratios = np.empty(len(points), np.int64), np.empty(len(points))
        map_blocks(
            lambda a, b: _place(points[a:b], axes, *spheres, decay(sigma), best[a:b], ratios[a:b]), len(points), 1024
        )
        return best, ratios


@kernel
def _place(
    points: Floats,
    axes: Floats,
    weights: Floats,
    owners: Integers,
    norms: Floats,
    gamma: float,
    best: Integers,
    ratios: Floats,
) -> None:
    """Sums in a fixed order and not by BLAS, so that a row's answer does not depend on the other rows."""
    exponents, similarity = np.empty(len(weights)), np.empty(len(norms))
    for i in range(len(points)):
        exponents[:], similarity[:] = 0.0, 0.0
        for axis in range(len(axes)):
            for vector in range(len(weights)):
                exponents[vector] -= (axes[axis, vector] - points[i, axis]) ** 2
        for vector in range(len(weights)):
            similarity[owners[vector]] += weights[vector] * np.exp(gamma * exponents[vector])
        best[i], ratios[i] = 0, np.inf
        for sphere, norm in enumerate(norms):
            ratio = np.sqrt(max(1 - 2 * similarity[sphere] + norm, 0.0) / (1 - norm + SLACK))
            if ratio < ratios[i]:
                best[i], ratios[i] = sphere, ratio
