"""The one order of the columns, which the selection, the curve, `ranking_`, `prune` and `set` all read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.stats import kruskal

from everselect.geometry.arrays import Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.records import Rank, Ranking
from everselect.learning.context import Period
from everselect.methods.adaptive.selection.sample import Sample, Unit
from everselect.methods.adaptive.selection.search import Search
from everselect.methods.protocol import Members
from everselect.model.impute import unseen, well_measured

_CHANCE = 0.001


class Order:
    """Ranks the selected columns, and after them the `candidates`: those `among` the others that can be judged.

    `members` are the stored rows on which columns can be compared, which `compared` marks in the sample. A bundle is
    `kept` whole if any of its columns is.
    """

    def __init__(
        self, period: Period, kb: KnowledgeBase, members: Members | None = None, among: Sequence[int] | None = None
    ) -> None:
        self.kb, self.budget, self._tolerance = kb, period.budget(kb), period.settings.tolerance
        members = members or period.members(kb)
        varies = np.fmax.reduce(members.points) > np.fmin.reduce(members.points)
        offered = set(kb.schema.source[varies].tolist()).difference(kb.selected)
        offered = offered if among is None else offered.intersection(among)
        self.compared = well_measured(kb, [*kb.selected, *offered])
        self.members, self.candidates = among_rows(members, self.compared), _proven(kb, sorted(offered), self.compared)
        kept = {feature.column: None for feature in kb.features if feature.kept}
        rest = (j for j in [*kb.selected, *self.candidates] if j not in kept and period.uses_search)
        self.kept = [unit for unit in self.budget.units([*kept, *rest]) if not kept.keys().isdisjoint(unit)]
        self.offered = self._loose(self.candidates)

    def _loose(self, columns: Iterable[int]) -> list[Unit]:
        kept = set(chain(*self.kept))
        return self.budget.units(j for j in columns if j not in kept)

    @property
    def selected(self) -> list[Unit]:
        """The selected units: in the order of their worth if that is stored, and else in that of their selection."""
        if stored := self._stored:
            return [rank.columns for rank in stored]
        return self.kept + self._loose(feature.column for feature in self.kb.features)

    @cached_property
    def search(self) -> Search:
        return self.search_on(self.members, self.selected, self.offered)

    def search_on(self, members: Members, held: Sequence[Unit], offered: Sequence[Unit]) -> Search:
        return Search(Sample(members, self.kb.schema.source, held, offered), self.budget, self._tolerance)

    @cached_property
    def of_selected(self) -> list[Rank]:
        """The stored ranks. If the classes or the selection have changed since, the selected are ranked again."""
        if self._stored or not self.selected:
            return self._stored
        search, free = self.search_on(self.members, self.selected, []), self.selected[len(self.kept) :]
        return [*search.ranks([], self.kept), *search.ranks(self.kept, free)]

    def __iter__(self) -> Iterator[Rank]:
        yield from self.of_selected
        yield from self.search.ranks([rank.columns for rank in self.of_selected], self.offered)

    def ranking(self, ranks: Sequence[Rank]) -> Ranking:
        """Return these ranks as they are stored."""
        return Ranking(tuple(ranks), tuple(item.id for item in self.kb.classes.items), tuple(chain(*self.kept)))

    @cached_property
    def _stored(self) -> list[Rank]:
        stored = self.kb.ranking
        if stored is None or stored != self.ranking(stored.ranks):
            return []
        return list(stored.ranks) if sorted(j for r in stored.ranks for j in r.columns) == self.kb.selected else []


def column_ranks(period: Period, kb: KnowledgeBase) -> Integers:
    """Return each column's place in the order, from 1. Columns that cannot be selected come last."""
    if ("ranks",) not in kb.views:
        ranked = (j for rank in Order(period, kb) for j in rank.columns)
        places = chain(kb.schema.places[[*ranked, *range(len(kb.schema.columns))]].tolist(), kb.schema.resting.values())
        kb.views["ranks",] = np.argsort(list(dict.fromkeys(places))) + 1
    return np.array(kb.views["ranks",])


def among_rows(members: Members, kept: Mask) -> Members:
    """Leave out rows, and give their weight to the others of their class."""
    if kept.all():
        return members
    own = Members(**{field.name: getattr(members, field.name)[kept] for field in fields(members)})
    before, now = (np.bincount(part.labels, part.weights)[own.labels] for part in (members, own))
    return replace(own, weights=own.weights * before / now)


def _proven(kb: KnowledgeBase, candidates: list[int], compared: Mask) -> list[int]:
    """Where some compared rows have imputed values, the measured ones must show that two classes differ."""
    sample, strangers = kb.sample, unseen(kb)

    def differs(j: int) -> bool:
        measured = ~sample.unmeasured[:, j] & ~strangers[sample.labels, j]
        values, labels = np.nan_to_num(sample.values[measured, j], nan=np.inf), sample.labels[measured]
        classes = [values[labels == id] for id in np.unique(labels)]
        return len(classes) > 1 and len(np.unique(values)) > 1 and kruskal(*classes).pvalue < _CHANCE

    imputed = np.asarray((sample.unmeasured & ~strangers[sample.labels])[compared].any(axis=0))
    is_known = ((~strangers[np.unique(sample.labels)]).sum(axis=0) > 1) | ~strangers.any(axis=0)
    return [j for j in candidates if is_known[j] and (not imputed[j] or differs(j))]
