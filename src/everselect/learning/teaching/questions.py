"""The rows whose labels would teach the most."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from everselect.arguments import whole_number
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.nearest import nearest
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Name
from everselect.knowledge.folds import N_FOLDS
from everselect.knowledge.reasons import Cell
from everselect.knowledge.row_names import addresses, has_address
from everselect.knowledge.rows import Source
from everselect.learning.teaching.naming import first_rows
from everselect.learning.teaching.space import Space
from everselect.model.classifier import examples
from everselect.model.impute import completed
from everselect.model.training import Training
from everselect.wording import sureness

_MOST_CANDIDATES = 300  # Of a class.
_TREES_PER_FOLD = 8
# How much a row needs a label, where 1 is the need in a class with no labelled row, and factors that lessen it.
_ANY_ROW, _MIXED, _PENDING, _UNNAMED = 0.02, 0.3, 0.5, 1.5
_MOST_NOVEL = 4  # Times the usual distance of a pending row from the classes.
_CONTESTED = 0.3  # The share of the other classes from which the reason names one.
_TOLD = 0.2  # An answer has spread to the row.
_FADING = 0.3  # Per period, for three.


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
    """Ask about each group in doubt, and then about the rows that best stand for those in need of a label."""
    n = whole_number(n, "The number of rows to suggest", least=0)
    space, schema = Space(kb), kb.schema
    rows = space.rows
    unasked = ~space.given & ~rows.drawn & ~has_address(kb, rows, {answer.row for answer in kb.disputed})
    if not unasked.any():
        return []
    needs, skipped = _Needs(kb, space), unasked & has_address(kb, rows, set(kb.skipped))
    chosen = needs.best(np.flatnonzero(unasked & ~skipped), n)
    chosen += needs.best(np.flatnonzero(skipped), n - len(chosen))
    return [
        Query(
            name,
            int(rows.periods[place]),
            int(rows.positions[place]),
            rows.ids[place],
            needs.guess(place),
            needs.reason(place),
            {schema.names[j]: schema.columns[j].shown(rows.values[place, j]) for j in schema.read},
            needs.runner_up(place),
        )
        for place, name in zip(chosen, addresses(kb, rows.take(np.array(chosen, np.int64))), strict=True)
    ]


class _Needs:
    """How likely each row's class is to be wrong: nobody has labelled that class, or the classifier contests it."""

    def __init__(self, kb: KnowledgeBase, space: Space) -> None:
        self._kb, self._space = kb, space
        self._points = space.weighted(space.weights)
        labels, rows = space.labels, space.rows
        self._is_first = np.zeros(len(labels), bool)
        for item in (item for item in kb.classes.items if not item.named):
            own = space.members[item.id]
            self._is_first[own] = first_rows(rows.periods[own], item.period)
        shares, ids = _held_out_shares(kb), np.unique(kb.sample.labels)
        own_cells = np.arange(len(labels)), np.where(labels < 0, shares.argmax(axis=1), np.searchsorted(ids, labels))
        self._guesses, self._contested = ids[own_cells[1]], 1 - shares[own_cells]
        shares[own_cells] = 0
        self._rivals = np.where(shares.any(axis=1), ids[shares.argmax(axis=1)], UNKNOWN)

    def best(self, places: Integers, n: int) -> list[int]:
        """Choose among these rows. Doubts lead, but an older one follows the first question on each unnamed class."""
        space, last = self._space, len(self._kb.records) - 1
        groups = [(doubt.period, own) for doubt in space.doubts if len(own := np.intersect1d(doubt.places, places))]
        offers = []
        for period, own in groups[:n]:
            middle = self._points[own].mean(axis=0, keepdims=True)
            offers.append((3 if period == last else 1, 0.0, int(own[nearest(middle, self._points[own])[0][0]])))
        places = places[space.homes[places] == space.labels[places]]
        for id in np.unique(space.labels[places]).tolist():
            for rank, (worth, place) in enumerate(self._offers(id, places[space.labels[places] == id], n)):
                offers.append((2 * (rank == 0 and self._is_first[place]), worth, place))
        return [place for *_, place in sorted(offers, key=lambda offer: (-offer[0], -offer[1]))[:n]]

    def _offers(self, id: int, own: Integers, n: int) -> Iterator[tuple[float, int]]:
        """Yield a class's best rows with their worth, which falls from each to the next: greedy k-medoids.

        A class without a name is first asked about by one of its first rows.
        """
        space, rows, last = self._space, self._space.rows, len(self._kb.records) - 1
        need = _ANY_ROW + (self._contested[own] / 2 if space.given[space.labels == id].any() else np.ones(len(own)))
        if id == UNKNOWN:  # Most are the tails of classes. All columns count, since one may part no classes yet.
            gaps = nearest(space.points[own], space.points[space.labels != UNKNOWN])[1] + 1e-9
            need = _PENDING * np.minimum(gaps / np.median(gaps), _MOST_NOVEL) ** 2
        elif not self._kb.classes[id].named:
            need = np.full(len(own), _UNNAMED)
        need = (need + _MIXED * (id in space.valleys)) * np.where(rows.sources[own] == Source.PROPAGATED, _TOLD, 1)
        need *= _FADING ** np.minimum(last - rows.periods[own], 3)
        # A small class matters as much as a large one, but is less likely to hide another.
        total = need.sum() / np.sqrt(len(own))
        # Each further question on a class is worth less, and the more so the fewer rows could hide another.
        repetition = 1 - 2 / np.sqrt(max(len(own), 16))
        kept = np.argsort(rows.priorities[own] / need, kind="stable")[: max(n, _MOST_CANDIDATES)]
        own, need = own[kept], need[kept] * total / need[kept].sum()
        # From 0 to 1: how little each row says about each other, and how little the chosen ones say about it.
        points = (space.points if id == UNKNOWN else self._points)[own]
        distances = cdist(points, points)
        apart, left = np.minimum(distances / max(1.5 * distances.mean(), 1e-9), 1), np.ones(len(own))
        for rank in range(min(n, len(own))):
            worth = np.maximum(left - apart, 0) @ need
            if worth.max() <= 0:  # Only copies of chosen rows remain.
                return
            is_allowed = self._is_first[own] if rank == 0 and self._is_first[own].any() else True
            best = np.argmax(worth * is_allowed)
            left = np.minimum(left, apart[best])
            yield float(worth.max()) * repetition**rank, int(own[best])

    def guess(self, place: int) -> Name:
        return self._kb.classes[int(self._guesses[place])].name

    def runner_up(self, place: int) -> Name | None:
        """Name the class that contests the row, or else that of the nearest row of another class."""
        labels, rival = self._kb.sample.labels, self._rivals[place]
        if not len(others := np.flatnonzero(labels != self._guesses[place])):
            return None
        if rival == UNKNOWN:
            rival = labels[others[nearest(self._points[[place]], self._points[others])[0][0]]]
        return self._kb.classes[int(rival)].name

    def reason(self, place: int) -> str:
        kb, space, name = self._kb, self._space, self.guess(place)
        id = int(space.labels[place])
        for doubt in space.doubts:
            if place in doubt.places:
                chance = doubt.finding.confidence
                odds = "" if chance is None else f" ({sureness(chance)})"
                return f"It is of a group that may be a new class{odds}. Its label settles the whole group."
        if id == UNKNOWN:
            return f"It waits in no class, and is most like {name!r}."
        if (cut := space.valleys.get(id)) is not None:
            column = kb.schema.names[space.source[np.argmax(cut.gaps * cut.real)]]
            return f"{name!r} may be mixed: its rows fall in two by {column!r}."
        if not kb.classes[id].named:
            return f"{name!r} has no name yet, and this row is typical of a part of it."
        if not space.given[space.members[id]].any():
            return f"Nobody has labelled a row of {name!r} yet, and this one is typical of a part of it."
        if self._contested[place] > _CONTESTED:
            return f"It is taken for {name!r}, but the classifier finds it like {self.runner_up(place)!r} too."
        return f"A spot check of {name!r}: this row is typical of those that nobody has labelled."


def _held_out_shares(kb: KnowledgeBase) -> Floats:
    """Return the shares of the classes in each stored row, by a classifier that has not seen its run."""
    points, known = kb.schema.encode(completed(kb, kb.stored).values), examples(kb.sample)
    training = Training(points[: kb.sample.n_rows], known, kb.seed, _TREES_PER_FOLD)
    is_held_out = np.append(known.folds < N_FOLDS, np.zeros(kb.pool.n_rows, bool))
    odds = np.empty((len(points), len(kb.classes.items)))
    odds[is_held_out] = training.held_out_odds(np.flatnonzero(is_held_out))
    odds[~is_held_out] = training.model().odds(points[~is_held_out])
    odds -= odds.min(axis=1, keepdims=True) * (odds.shape[1] > 2)
    return np.asarray(odds / np.maximum(odds.sum(axis=1, keepdims=True), 1e-9))
