"""The paper's framework on hypersphere neighbourhood rough sets (CFS-HNRS)."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.geometry.balls import Balls
from everselect.geometry.reduction import RegionBuilder
from everselect.geometry.settings import check_positive
from everselect.geometry.spheres import Intrusions, Surfaces
from everselect.geometry.svdd import Sphere, fit_sphere
from everselect.methods.paper import PaperMethod
from everselect.methods.protocol import Context, Cover, Members, Verdict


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
        """Fit a sphere for each new class, Eq. (13), and widen that of a known class with fresh rows.

        Parameters
        ----------
        members : Members
        previous : Cover or None
        context : Context
        """
        self._check_clusterer()  # A wrong one is refused now, not periods later.
        sigma = check_positive("sigma", self.sigma) if previous is None else float(previous.state["sigma"][0])
        fresh = members.fresh | (previous is None)
        classes = {} if previous is None else _unpack(previous)
        for label in np.unique(members.labels[fresh]).tolist():
            rows = fresh & (members.labels == label)
            points, size = members.points[rows], float(members.weights[rows].sum())
            if label in classes:
                # The old support vectors stand in for rows that have left the sample.
                vectors, _, old_size = classes[label]
                points, size = np.vstack([vectors, members.points[members.labels == label]]), size + old_size
            sphere = fit_sphere(points, sigma)
            classes[label] = points[sphere.support], sphere, size
        return _pack(classes, sigma)

    def identify(self, points: Floats, cover: Cover) -> Verdict:
        """Place each row in the sphere with the least kernel distance over radius, Eq. (10) and (11).

        Parameters
        ----------
        points : ndarray of shape (n_rows, n_axes)
        cover : Cover
        """
        return Verdict(*_surfaces(cover).place(points, float(cover.state["sigma"][0])))

    def _builder(self, context: Context) -> RegionBuilder:
        return partial(Intrusions, sigma=self.sigma)


_Classes = dict[int, tuple[Floats, Sphere, float]]
"""By class id: the support vectors, the sphere, and how many rows it stands for."""


def _surfaces(cover: Cover) -> Surfaces:
    return Surfaces._make(cover.state[name] for name in Surfaces._fields)


def _unpack(cover: Cover) -> _Classes:
    surfaces, classes = _surfaces(cover), {}
    for ball, label in enumerate(cover.balls.labels.tolist()):
        own = np.flatnonzero(surfaces.owners == ball)
        sphere = Sphere(own, surfaces.weights[own], float(surfaces.norms[ball]))
        classes[label] = surfaces.vectors[own], sphere, float(cover.balls.sizes[ball])
    return classes


def _pack(classes: _Classes, sigma: float) -> Cover:
    vectors, spheres, sizes = zip(*classes.values(), strict=True)
    surfaces = Surfaces(
        np.vstack(vectors),
        np.concatenate([sphere.weights for sphere in spheres]),
        np.repeat(np.arange(len(spheres)), [len(part) for part in vectors]),
        np.array([sphere.norm for sphere in spheres]),
    )
    # The centres of Eq. (2) are for display: distances and radii are those of the kernel's space.
    centers = np.array([sphere.weights @ part for sphere, part in zip(spheres, vectors, strict=True)])
    balls = Balls(centers, np.array([sphere.radius for sphere in spheres]), np.array(list(classes)), np.array(sizes))
    return Cover(balls, surfaces._asdict() | {"sigma": np.array([sigma])})
