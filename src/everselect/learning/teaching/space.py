"""The stored rows as points among which near means alike, whichever method made the classes.

A class may hold two if its rows form two heaps on some axis, with a valley between them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.doubts import open_doubts
from everselect.knowledge.rows import Rows, Source
from everselect.model.impute import completed
from everselect.model.reference import Reference

_FALSE_VALLEYS = 0.01  # How often a class of one heap may show a valley, in all its wide axes together.
_LEAST_HEAP = 5
_LEAST_GAP = 3  # In the spreads of the other classes. A yes-or-no column that varies in all of them gives 2.

_ENOUGH_ROWS, _MOST_AXES = 400, 128
_STRAY_GAPS = 0.1
_FIRST_DOUBT = 1 << 30  # Above the id of any class.


class Cuts(NamedTuple):
    """Per axis, the best cut into two heaps, and the gap between their means.

    `shares` is how much of the variance the cut explains, and `real` says that the valley is beyond chance.
    """

    thresholds: Floats
    gaps: Floats
    shares: Floats
    real: Mask


def cuts(points: Floats, spreads: Floats) -> Cuts:
    """Cut each axis by 2-means. With one heap, the middle third between the means is no emptier than their own.

    A NaN is a value that was not measured, and counts for nothing.
    """
    n, axes = np.sum(~np.isnan(points), axis=0), np.arange(points.shape[1])
    means, least = np.nansum(points, axis=0) / np.maximum(n, 1), np.clip(n // 4, 1, _LEAST_HEAP)
    centered = np.nan_to_num(np.sort(points, axis=0) - means)
    sums, below = np.cumsum(centered, axis=0), np.arange(1, len(points) + 1)[:, None]
    explained = sums**2 * n / np.maximum(below * (n - below), 1) * ((below >= least) & (below <= n - least))
    n_below = explained.argmax(axis=0) + 1
    low, high = (means + sums[n_below - 1, axes] / size for size in (n_below, np.minimum(n_below - n, -1)))
    middle, gaps = (low + high) / 2, high - low
    lower, valley, upper = ((np.abs(points - place) <= gaps / 6).sum(axis=0) for place in (low, middle, high))
    heap = np.minimum(lower, upper)
    wide = gaps >= _LEAST_GAP * spreads
    real = wide & (bdtr(valley, valley + heap, 0.5) < _FALSE_VALLEYS / max(1, wide.sum()))
    return Cuts(middle, gaps, explained.max(axis=0) / (np.square(centered).sum(axis=0) + 1e-12), real)


class Space:
    """`points` are the rows of `kb.stored` on all axes, in the units of the `Reference`: the spread within a class.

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
        self._reference = reference = Reference(kb.schema, filled.take(slice(kb.sample.n_rows)))
        self.points = reference.encode(filled.values) / reference.unit
        self._is_filled = filled.unmeasured

    def measured(self, places: Integers) -> Floats:
        """Return these points, with NaN for what was filled in."""
        return np.where(self._is_filled[places][:, self.source], np.nan, self.points[places])

    def spread_without(self, id: int) -> Floats:
        """Return the spread that the other classes have on each axis; 0 if there are none."""
        others = self._reference.spreads[self._reference.ids != id] / self._reference.unit
        return np.quantile(others, 0.5, axis=0, method="lower") if len(others) else np.zeros(len(self.source))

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
        weights = np.minimum(self._reference.relevance, 1)
        for cut in self.valleys.values():
            weights[cut.real] = 1
        return np.asarray(weights)

    def weighted(self, weights: Floats) -> Floats:
        """Return the points with these weights, on the heaviest axes."""
        axes = np.sort(np.argsort(-weights, kind="stable")[:_MOST_AXES])
        return np.asarray(self.points[:, axes] * weights[axes])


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
