"""The stored rows as points among which near means alike, whichever method made the classes."""

from functools import cached_property

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.doubts import open_doubts
from everselect.knowledge.rows import Rows, Source
from everselect.learning.teaching.valleys import Cuts, cuts
from everselect.model.impute import completed
from everselect.model.reference import Reference

_ENOUGH_ROWS, _MOST_AXES = 400, 128
_STRAY_GAPS = 0.1
_FIRST_DOUBT = 1 << 30  # Above the id of any class.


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
