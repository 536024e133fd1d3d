"""CFS-HNRS: one kernel sphere per class, and the count of rows that intrude into other classes' spheres."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.balls import Balls
from everselect.geometry.compute import kernel, map_blocks
from everselect.methods.protocol import Context, Cover, Members, Verdict
from everselect.methods.published.method import Loss, PaperMethod, RegionBuilder, check_positive
from everselect.methods.published.svdd import SLACK, Sphere, decay, fit_sphere, kernel_sums

_ROUNDING = 2.0**-22  # Four times that of one operation in float32.
_BLOCK_CELLS = 1 << 18


class HNRS(PaperMethod):
    """Continual selection on one smallest sphere per class, in the space of a Gaussian kernel.

    A feature is redundant if, without it, no more rows lie in the spheres of other classes.

    Parameters
    ----------
    sigma : float, default=2.0
        The width of the kernel, for columns scaled to [0, 1]. A smaller one follows a class more closely.
    clusterer : scikit-learn clusterer, optional
        Groups the unknown rows into classes. The default is the paper's ``DBSCAN(0.3, min_samples=10)``.
    """

    def __init__(self, sigma: float = 2.0, *, clusterer: Any = None) -> None:
        self.sigma = sigma
        self.clusterer = clusterer

    def cover(self, members: Members, previous: Cover | None, context: Context) -> Cover:
        """Fit a sphere for each new class, Eq. (13), and widen that of a known class with fresh rows."""
        self._check_clusterer()  # A wrong one is refused now, not periods later.
        sigma = check_positive("sigma", self.sigma) if previous is None else float(previous.state["sigma"][0])
        fresh = members.fresh | (previous is None)
        # By class id: the support vectors, their weights, the centre's squared norm, and the number of rows.
        classes: dict[int, tuple[Floats, Floats, float, float]] = {}
        if previous is not None:
            old, balls = _surfaces(previous), previous.balls
            for ball, label in enumerate(balls.labels.tolist()):
                own = old.owners == ball
                classes[label] = old.vectors[own], old.weights[own], old.norms[ball], balls.sizes[ball]
        for label in np.unique(members.labels[fresh]).tolist():
            rows = fresh & (members.labels == label)
            points, size = members.points[rows], float(members.weights[rows].sum())
            if label in classes:  # The old support vectors stand in for rows that have left the sample.
                points = np.vstack([classes[label][0], members.points[members.labels == label]])
                size += classes[label][3]
            sphere = fit_sphere(points, sigma)
            classes[label] = points[sphere.support], sphere.weights, sphere.norm, size
        vectors, weights, norms, sizes = zip(*classes.values(), strict=True)
        owners = np.repeat(np.arange(len(classes)), list(map(len, vectors)))
        surfaces = Surfaces(np.vstack(vectors), np.concatenate(weights), owners, np.array(norms))
        # The centres of Eq. (2) are for display: distances and radii are those of the kernel's space.
        centers, radii = np.array(list(map(np.matmul, weights, vectors))), np.sqrt(np.maximum(1 - surfaces.norms, 0))
        balls = Balls(centers, radii, np.array(list(classes)), np.array(sizes))
        return Cover(balls, surfaces._asdict() | {"sigma": np.array([sigma])})

    def identify(self, points: Floats, cover: Cover) -> Verdict:
        """Place each row in the sphere with the least kernel distance over radius, Eq. (10) and (11)."""
        return Verdict(*_surfaces(cover).place(points, float(cover.state["sigma"][0])))

    def _builder(self, context: Context) -> RegionBuilder:
        return partial(Intrusions, sigma=self.sigma)


def _surfaces(cover: Cover) -> Surfaces:
    return Surfaces._make(cover.state[name] for name in Surfaces._fields)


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

        def enclose(label: int, _: int) -> Sphere:
            own = self._points[bounds[label] : bounds[label + 1]]
            return fit_sphere(own, self._sigma, starts[label] if starts else None)

        self.spheres = map_blocks(enclose, n_classes, 1)
        vectors = [self._points[first + sphere.support] for first, sphere in zip(bounds, self.spheres, strict=False)]
        self.counts = _count_intruders(self._points, labels, vectors, self.spheres, self._sigma)

    def narrow(self, axes: Integers) -> Intrusions | Loss:
        """Fit the spheres again in these axes alone, and keep them unless more rows intrude."""
        narrower = Intrusions(self._points.take(axes, axis=1), self._labels, self._sigma, self.spheres)
        if narrower.counts.sum() <= self.counts.sum():
            return narrower
        return Loss.of(narrower.counts - self.counts, len(self._labels))


def _count_intruders(
    points: Floats, labels: Integers, vectors: list[Floats], spheres: list[Sphere], sigma: float
) -> Integers:
    """Count, by class and foreign sphere, the rows with 1 - 2 similarity + norm <= 1 - norm: Eq. (4).

    All spheres are measured together in float32. Rows so near a surface that rounding could decide are measured again.
    """
    least, gamma = np.array([sphere.norm for sphere in spheres]) - SLACK / 2, decay(sigma)
    stacked, sizes = np.vstack(vectors), [len(part) for part in vectors]
    flat = np.concatenate([sphere.weights for sphere in spheres]).astype(np.float32)
    weights = csr_array((flat, np.arange(len(flat)), np.cumsum([0, *sizes])))
    origin = stacked.mean(axis=0)
    centered = stacked - origin
    squares = np.einsum("ij,ij->i", centered, centered)
    with np.errstate(all="ignore"):  # What overflows ends up in doubt.
        left = (gamma * np.column_stack([2 * centered, -squares, -np.ones(len(flat))])).astype(np.float32)

    def intruders(start: int, stop: int) -> Integers:
        own, right = labels[start:stop], np.ones((stop - start, left.shape[1]), np.float32)
        with np.errstate(all="ignore"):
            rows = np.subtract(points[start:stop], origin, out=right[:, :-2])
            right[:, -1] = np.einsum("ij,ij->i", rows, rows)
            exponent = left @ right.T
            margin = weights @ np.exp(exponent, out=exponent) - least[:, None]
            error = np.expm1(_ROUNDING * (2 * left.shape[1] * gamma * (right[:, -1] + squares.max()) + max(sizes) + 8))
        doubtful = ~(np.abs(margin) > error)
        margin[own, np.arange(len(own))], doubtful[own, np.arange(len(own))] = -1, False
        for k in np.flatnonzero(doubtful.any(axis=1)):
            near = points[start:stop][doubtful[k]]
            margin[k, doubtful[k]] = kernel_sums(near, vectors[k], spheres[k].weights, sigma) - least[k]
        sphere, row = np.nonzero(margin >= 0)
        return own[row] * len(spheres) + sphere

    pairs = np.concatenate(map_blocks(intruders, len(points), max(64, _BLOCK_CELLS // len(flat))))
    return np.bincount(pairs, minlength=len(spheres) ** 2).reshape(len(spheres), -1)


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
