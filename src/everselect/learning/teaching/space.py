"""The stored rows as points among which near means alike, whichever method made the classes."""

from functools import cached_property

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.statistics import asinh
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.doubts import open_doubts
from everselect.knowledge.rows import Rows, Source
from everselect.learning.teaching.valleys import Cuts, cuts
from everselect.model.impute import completed

_LEAST_WEIGHT = 0.2  # An axis that parts no classes yet may part the next ones.
_LEAST_SPREAD = 0.1  # Of an axis's spread over all classes.
_ENOUGH_ROWS, _MOST_AXES = 400, 128
_STRAY_GAPS = 0.1
_FIRST_DOUBT = 1 << 30  # Above the id of any class.


class Space:
    """`points` are the rows of `kb.stored` on all axes, in units of the usual spread within a class.

    `homes` are the classes, but a group in doubt has an id of its own, as if it had made a class without a name.
    """

    def __init__(self, kb: KnowledgeBase) -> None:
        self.rows = rows = kb.stored
        self.source = kb.schema.source
        self.labels = kb.stored_classes
        # A class that another site named holds its ground as a labelled one does.
        named = np.isin(self.labels, [item.id for item in kb.classes.items if item.named])
        self.given: Mask = (rows.sources == Source.GIVEN) | (rows.drawn & named)
        self.members = {int(id): np.flatnonzero(self.labels == id) for id in np.unique(kb.sample.labels)}
        self.doubts, self.homes = open_doubts(kb), self.labels.copy()
        for id, doubt in enumerate(self.doubts, _FIRST_DOUBT):
            self.homes[doubt.places] = id
        filled = _without_usual_gaps(kb, rows, self.labels)
        points = _without_long_tails(kb.schema.encode(filled.values), int(kb.schema.numeric.sum()))
        variances = np.array([points[own].var(axis=0) for own in self.members.values()])
        self._sizes = np.array([len(own) for own in self.members.values()])
        self._floor = _LEAST_SPREAD**2 * points.var(axis=0) + 1e-12
        self._unit = self._usual_spread(variances, self._sizes)
        self.points, self._variances = np.divide(points, self._unit, out=points), variances
        self._is_filled = filled.unmeasured

    def measured(self, places: Integers) -> Floats:
        """Return these points, with NaN for what was filled in."""
        return np.where(self._is_filled[places][:, self.source], np.nan, self.points[places])

    def _usual_spread(self, variances: Floats, sizes: Integers) -> Floats:
        """The lower median, so that of two classes a mixed one does not set the unit."""
        telling = variances[sizes >= min(10, sizes.max())]
        return np.asarray(np.sqrt(np.quantile(telling, 0.5, axis=0, method="lower") + self._floor))

    def spread_without(self, id: int) -> Floats:
        """Return the spread that the other classes have on each axis; 0 if there are none."""
        others = np.array(list(self.members)) != id
        if not others.any():
            return np.zeros(len(self.source))
        return self._usual_spread(self._variances[others], self._sizes[others]) / self._unit

    def _open_cuts(self, id: int) -> Cuts:
        """A valley is settled once a person has given this class to rows on both sides of it."""
        own = self.members[id]
        cut = cuts(self.measured(own[:: 1 + len(own) // _ENOUGH_ROWS]), self.spread_without(id))
        offsets = self.measured(own[self.given[own]]) - cut.thresholds
        return cut._replace(real=cut.real & ~((offsets > 0).any(axis=0) & (offsets < 0).any(axis=0)))

    @cached_property
    def valleys(self) -> dict[int, Cuts]:
        """The classes that look mixed. One whose rows a person labelled is as they meant it."""
        found = {id: self._open_cuts(id) for id, own in self.members.items() if self.given[own].mean() < 0.5}
        return {id: cut for id, cut in found.items() if cut.real.any()}

    @cached_property
    def weights(self) -> Floats:
        """Per axis, up to 1: how well it parts the classes, or the heaps of a mixed one."""
        centers = np.array([self.points[own].mean(axis=0) for own in self.members.values()])
        telling = centers[self._sizes >= min(10, self._sizes.max())]
        between = np.ptp(telling, axis=0) ** 2 / 4
        weights = np.sqrt(between / (between + 1))
        for cut in self.valleys.values():
            weights[cut.real] = 1
        return np.asarray(weights)

    def weighted(self, weights: Floats) -> Floats:
        """Return the points with these weights, on the heaviest axes."""
        axes = np.sort(np.argsort(-weights, kind="stable")[:_MOST_AXES])
        return np.asarray(self.points[:, axes] * np.maximum(weights[axes], _LEAST_WEIGHT))


def _without_usual_gaps(kb: KnowledgeBase, rows: Rows, labels: Integers) -> Rows:
    """Return the stored rows, completed. A gap that is about as common in most classes says nothing, and is filled."""
    missing = np.isnan(rows.values) & ~rows.unmeasured & ~kb.schema.unread
    if not missing.any():
        return completed(kb, rows)
    ids, classes = np.unique(labels, return_inverse=True)
    shares = np.array([missing[labels == id].mean(axis=0) for id in ids])
    usual = np.quantile(shares[ids != UNKNOWN], 0.5, axis=0, method="lower")
    idle = (usual > 0) & (usual < 0.5) & (shares <= 2 * usual + _STRAY_GAPS)
    rows = rows._replace(unmeasured=rows.unmeasured | (missing & idle[classes]))
    return completed(kb.with_stored(rows), rows)


def _without_long_tails(points: Floats, n_numbers: int) -> Floats:
    """Keep the middle of each number axis as it is, and make it logarithmic far outside. Those axes come first."""
    low, middle, high = np.quantile(points[:: 1 + len(points) // _ENOUGH_ROWS, :n_numbers], [0.1, 0.5, 0.9], axis=0)
    points[:, :n_numbers] -= middle
    points = points.astype(np.float32)
    numbers = points[:, :n_numbers]
    numbers /= 2 * np.where(high - low > 1e-20, high - low, 0.01).astype(np.float32)
    numbers[:] = asinh(numbers)
    return points
