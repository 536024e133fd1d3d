"""The paper's framework on granular-ball neighbourhood rough sets (CFS-GBNRS)."""

from __future__ import annotations

from typing import Any

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.geometry.balls import Balls
from everselect.geometry.granulation import Granulator, place
from everselect.geometry.reduction import RegionBuilder
from everselect.methods.paper import PaperMethod
from everselect.methods.protocol import Context, Cover, Members, Verdict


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
        """Build balls on all members, or add balls for the fresh ones, Eq. (13).

        Parameters
        ----------
        members : Members
        previous : Cover or None
        context : Context
        """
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
        """Place each row in the ball with the least distance over radius, Eq. (10) and (11).

        Parameters
        ----------
        points : ndarray of shape (n_rows, n_axes)
        cover : Cover
        """
        return Verdict(*place(points, cover.balls))

    def _granulator(self, context: Context) -> Granulator:
        return Granulator(self.purity, self.threshold, self.min_ball_size, int(context.rng.integers(2**31)))

    def _builder(self, context: Context) -> RegionBuilder:
        return self._granulator(context).build
