"""The rows whose labels would teach the most."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.spatial.distance import cdist

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.nearest import nearest, neighbors
from everselect.knowledge.addresses import addresses
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Name
from everselect.knowledge.reasons import Cell
from everselect.knowledge.rows import Source
from everselect.teaching.space import Space

_MOST_CANDIDATES = 300  # Of a class.
# Doubts, where 1 is that of a row with no labelled one near it, and the factors that lessen them.
_ANY_ROW, _MIXED, _PENDING, _UNNAMED = 0.02, 0.3, 0.5, 1.5
_TOLD = 0.2  # An answer has spread to the row.
_FADING = 0.3  # Per period, for three.
_RUN_SHARE = 0.2  # Of a batch.


@dataclass(frozen=True)
class Query:
    """A row that is worth a label.

    Attributes
    ----------
    row : str
        Its name for `label`, such as "p3r127-kx".
    period, position : int
        The batch that it came in, and its place there from 0. The place is -1 in a file of format 1.
    id : str or None
        Its `row_id`, as text.
    guess : str or number
        Its class now, or for a pending row the nearest one.
    reason : str
    values : dict
        By column; None where the value is missing or was not measured.
    runner_up : str, number or None
        The likeliest class after the guess. None if there is no other.
    """

    row: str
    period: int
    position: int
    id: str | None
    guess: Name
    reason: str
    values: dict[str, Cell]
    runner_up: Name | None = None


def suggest(kb: KnowledgeBase, n: int) -> list[Query]:
    """Choose in turn the row that stands best for the doubtful rows that no chosen one stands for yet."""
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 0:
        raise InputError(f"The number of rows to suggest must be a whole number from 0 up, but is {n!r}.")
    space = Space(kb)
    names, disputed = addresses(kb, space.rows), {answer.row for answer in kb.disputed}
    unasked = np.flatnonzero(~space.given & [name not in disputed for name in names])
    if not len(unasked):
        return []
    doubts = _Doubts(kb, space, unasked)
    offers = [offer for id in np.unique(space.labels[unasked]) for offer in doubts.offers(int(id), n)]
    chosen = [place for _, place in sorted(offers, key=lambda offer: -offer[0])[:n]]
    rows, schema = space.rows, kb.schema
    return [
        Query(
            names[place],
            int(rows.periods[place]),
            int(rows.positions[place]),
            rows.ids[place],
            kb.classes[doubts.guess(place)].name,
            doubts.reason(place),
            {schema.names[j]: schema.columns[j].shown(rows.values[place, j]) for j in schema.read},
            doubts.runner_up(place),
        )
        for place in chosen
    ]


class _Doubts:
    """How likely each row's class is to be wrong, judged by the rows that a person has labelled."""

    def __init__(self, kb: KnowledgeBase, space: Space, unasked: Integers) -> None:
        self._kb, self._space, self._unasked = kb, space, unasked
        self._points = points = space.weighted(space.weights)
        self._batch_sizes = np.array([record.n_rows for record in kb.records])
        labels, n = space.labels, len(points)
        self._remote, self._contested, self._rivals = np.ones(n), np.zeros(n), np.full(n, UNKNOWN)
        given = np.flatnonzero(space.given & (labels != UNKNOWN))
        for id in np.unique(labels[given]):
            own, vouching = unasked[labels[unasked] == id], given[labels[given] == id]
            if len(own):
                # The distance to the class's labelled rows, against that to its other rows.
                to_given = nearest(points[own], points[vouching])[1]
                to_peers = neighbors(points[own], points[labels == id], 6)[1][:, -1]
                self._remote[own] = 1 - np.minimum(1, (to_peers + 1e-9) / (to_given + 1e-9))
        if len(given):
            around = labels[given][neighbors(points[unasked], points[given], 5)[0]]
            foreign = around != labels[unasked, None]
            self._contested[unasked] = foreign.mean(axis=1)
            self._rivals[unasked] = around[np.arange(len(around)), foreign.argmax(axis=1)]

    def offers(self, id: int, n: int) -> Iterator[tuple[float, int]]:
        """Yield a class's best rows with their worth, which falls from each to the next: greedy k-medoids."""
        space, rows = self._space, self._space.rows
        own = self._unasked[space.labels[self._unasked] == id]
        unnamed = id == UNKNOWN or not self._kb.classes[id].named
        doubt = _ANY_ROW + np.maximum(self._remote[own], self._contested[own] / 2)
        doubt = np.full(len(own), _PENDING if id == UNKNOWN else _UNNAMED) if unnamed else doubt
        doubt = (doubt + _MIXED * (id in space.valleys)) * np.where(rows.sources[own] == Source.PROPAGATED, _TOLD, 1)
        doubt *= _FADING ** np.minimum(len(self._kb.records) - 1 - rows.periods[own], 3)
        # A small class matters as much as a large one, but is less likely to hide another.
        total = doubt.sum() / np.sqrt(len(own))
        kept = np.argsort(rows.priorities[own] / doubt, kind="stable")[: max(n, _MOST_CANDIDATES)]
        own, doubt = own[kept], doubt[kept] * total / doubt[kept].sum()
        distances = cdist(self._points[own], self._points[own])
        if len(space.sequence):  # Rows that are far apart in time are of different runs, however alike they look.
            times = rows.periods[own] + rows.positions[own] / self._batch_sizes[rows.periods[own]]
            distances += distances.mean() / 2 * np.minimum(np.abs(times - times[:, None]) / _RUN_SHARE, 1)
        apart = np.minimum(distances / max(1.5 * distances.mean(), 1e-9), 1)
        # Each further question on a class is worth less, and the more so the fewer rows could hide another.
        repetition = 1 - 2 / np.sqrt(max(np.sum(space.labels[self._unasked] == id), 16))
        left: Floats = np.ones(len(own))
        for rank in range(min(n, len(own))):
            worth = np.maximum(left - apart, 0) @ doubt
            if worth.max() <= 0:  # Only copies of chosen rows remain.
                return
            left = np.minimum(left, apart[worth.argmax()])
            yield float(worth.max()) * repetition**rank, int(own[worth.argmax()])

    def guess(self, place: int) -> int:
        labels, n_sample = self._space.labels, self._kb.sample.n_rows
        if labels[place] == UNKNOWN:
            place = nearest(self._points[[place]], self._points[:n_sample])[0][0]
        return int(labels[place])

    def runner_up(self, place: int) -> Name | None:
        """Name the class that contests the row, or else that of the nearest row of another class."""
        labels, guess = self._kb.sample.labels, self.guess(place)
        if not len(others := np.flatnonzero(labels != guess)):
            return None
        closest = labels[others[nearest(self._points[[place]], self._points[others])[0][0]]]
        contested = self._contested[place] > self._remote[place] and self._rivals[place] != guess
        return self._kb.classes[int(self._rivals[place] if contested else closest)].name

    def reason(self, place: int) -> str:
        kb, id = self._kb, int(self._space.labels[place])
        item = kb.classes[self.guess(place)]
        if id == UNKNOWN:
            return f"It waits in no class, nearest to {item.name!r}."
        if (cut := self._space.valleys.get(id)) is not None:
            axis = np.argmax(cut.gaps * cut.real)
            side = "high" if self._space.points[place, axis] > cut.thresholds[axis] else "low"
            column = kb.schema.names[self._space.source[axis]]
            where = f", and this one is {side}" if kb.schema.numeric[axis] else ""
            return f"{item.name!r} may be mixed: its rows fall in two by {column!r}{where}."
        if not item.named:
            return f"{item.name!r} has no name yet, and this row is typical of a part of it."
        if not self._space.given[self._space.members[id]].any():
            return f"Nobody has labelled a row of {item.name!r} yet, and this one is typical of a part of it."
        if self._contested[place] > self._remote[place] and self._rivals[place] != id:
            return f"It lies on the border of {item.name!r} and {kb.classes[self._rivals[place]].name!r}."
        if self._remote[place] > 0.3:
            return f"{item.name!r} may have drifted: this row and those like it are far from its labelled rows."
        return f"A spot check of {item.name!r}: this row is typical of those that nobody has labelled."
