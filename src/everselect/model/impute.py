"""Standing in for values that were not measured. What is imputed is used for a decision, and never stored."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.geometry.nearest import neighbors
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows, rank_in_group
from everselect.knowledge.scales import LARGEST
from everselect.model.reference import Reference

_LEAST_SEEN = 10
_LEAST_COMPARED = 100
_DONORS = 10
_FIRST_SEARCHES = 6


def unseen(kb: KnowledgeBase) -> Mask:
    """Per class id and read column, whether the class has too few measured values there to know what is usual.

    A last line, which `UNKNOWN` indexes, is false.
    """
    labels, lacking = kb.sample.labels, kb.sample.unmeasured & ~kb.schema.unread
    result = np.zeros((kb.classes.next_id + 1, lacking.shape[1]), bool)
    for id in np.unique(labels[lacking.any(axis=1)]):
        own = lacking[labels == id]
        result[id] = (~own).sum(axis=0) < min(_LEAST_SEEN, len(own))
    return result


def never_measured(kb: KnowledgeBase) -> list[int]:
    """Return the read columns in which no class has a value yet: those that were added, restored or forgotten."""
    return np.flatnonzero(kb.sample.unmeasured.all(axis=0) & ~kb.schema.unread).tolist()


def imputed(kb: KnowledgeBase, columns: Sequence[int]) -> Mask:
    """Mark the sample's rows that lack one of these columns, although their class has been seen in it."""
    sample = kb.sample
    if not sample.unmeasured.any():
        return np.zeros(sample.n_rows, bool)
    return np.asarray((sample.unmeasured & ~unseen(kb)[sample.labels])[:, list(columns)].any(axis=1))


def well_measured(kb: KnowledgeBase, columns: Sequence[int]) -> Mask:
    """Mark the sample's rows to compare columns on. Imputed values flatter any column, so few rows may have them."""
    if not (lacking := imputed(kb, columns)).any():
        return ~lacking
    return np.asarray(~lacking | (rank_in_group(kb.sample.labels, lacking, kb.sample.priorities) < _LEAST_COMPARED))


def completed(kb: KnowledgeBase, rows: Rows) -> Rows:
    """Impute the unmeasured cells of stored rows, so that they do not look missing.

    Each cell is drawn from the nearest rows that have one: those of the row's own class, once that has been seen there.
    """
    lacking = rows.unmeasured & ~kb.schema.unread
    if not lacking.any():
        return rows
    lacking[:, never_measured(kb)] = False
    together: dict[bytes, list[int]] = {}
    for j in np.flatnonzero(lacking.any(axis=0)).tolist():
        together.setdefault(lacking[:, j].tobytes() + kb.sample.unmeasured[:, j].tobytes(), []).append(j)

    # Scattered gaps give each column a search of its own, so first most cells are drawn for many columns at once.
    groups = list(together.values())
    if len(groups) > 2 * _FIRST_SEARCHES:
        groups[:0] = [list(chain(*groups[first::_FIRST_SEARCHES])) for first in range(_FIRST_SEARCHES)]

    values, strangers, rng = rows.values.copy(), unseen(kb), np.random.default_rng(kb.seed)
    for columns in (group for group in groups if lacking[:, group].any()):
        donors = kb.sample.take(~np.asarray(kb.sample.unmeasured[:, columns].all(axis=1)))
        reference = Reference(kb.schema, donors, per_class=1000, most=4000)
        weights, needy = reference.weights(columns), np.flatnonzero(lacking[:, columns].any(axis=1))
        points, labels = reference.clipped(reference.encode(values[needy])) * weights, rows.labels[needy]
        kin = np.where(np.isin(labels, reference.ids) & ~strangers[:, columns][labels].all(axis=1), labels, UNKNOWN)
        is_number = np.array([kb.schema.columns[j].kind == "number" for j in columns])
        for id in np.unique(kin):
            offered = np.flatnonzero((reference.ids[reference.classes] == id) | (id == UNKNOWN))
            near = neighbors(points[kin == id], reference.points[offered] * weights, min(_DONORS, len(offered)))[0]
            drawn, cells = (
                _donors(offered[near], reference.unmeasured[:, columns], rng),
                np.ix_(needy[kin == id], columns),
            )
            blur = rng.normal(size=drawn.shape) * _bandwidths(reference.values[offered[:, None], columns]) * is_number
            values[cells] = np.where(lacking[cells], reference.values[drawn, columns] + blur, values[cells])
            lacking[cells] &= reference.unmeasured[drawn, columns]
    return rows._replace(values=values)


def _donors(near: Integers, unmeasured: Mask, rng: np.random.Generator) -> Integers:
    """Draw one of a row's `near` rows for each cell, since whole copies would look like tight groups."""
    slots, columns = rng.integers(near.shape[1], size=(len(near), unmeasured.shape[1])), np.arange(unmeasured.shape[1])
    for _ in range(near.shape[1]):
        drawn = np.take_along_axis(near, slots % near.shape[1], axis=1)
        if not (has_none := unmeasured[drawn, columns]).any():
            break
        slots += has_none
    return drawn


def reference_of(kb: KnowledgeBase) -> Reference:
    return Reference(kb.schema, completed(kb, kb.sample), per_class=1000, most=4000)


def small_reference(kb: KnowledgeBase) -> Reference:
    return Reference(kb.schema, completed(kb, kb.sample))


def with_usual_categories(kb: KnowledgeBase, values: Floats) -> Floats:
    """Put in place of each harmless category that of the most similar known row, for the search for new classes."""
    for j in (j for j in kb.schema.read if kb.schema.columns[j].harmless):
        if (marked := np.isin(values[:, j], kb.schema.columns[j].harmless)).any():
            reference, values = small_reference(kb), values.copy()
            values[marked, j] = reference.values[reference.donors(reference.encode(values[marked]), [j])[0][:, 0], j]
    return values


def _bandwidths(values: Floats) -> Floats:
    """Return per column how far to blur drawn values so that they fill the gaps between these: 0 for a few levels."""
    ordered, step = np.sort(np.clip(values, -LARGEST, LARGEST), axis=0), int(np.ceil(np.sqrt(len(values)) / 2))
    if len(values) <= step:
        return np.zeros(values.shape[1])
    gaps = np.nan_to_num(ordered[step:] - ordered[:-step])
    return np.asarray(np.median(gaps, axis=0))


class StandIn:
    """A class that was never seen in some columns may hold anything there, which must not look like news.

    So a row that is most like such a class in the other columns gets the values imputed for its nearest stored row.
    Each row is answered on its own.
    """

    def __init__(self, kb: KnowledgeBase, strangers: Mask) -> None:
        self._reference = reference_of(kb)
        self._unseen = strangers[self._reference.ids]

    @classmethod
    def of(cls, kb: KnowledgeBase) -> StandIn | None:
        strangers = unseen(kb) & np.isin(np.arange(len(kb.schema.columns)), kb.schema.source)
        return cls(kb, strangers) if strangers.any() else None

    def __call__(self, values: Floats) -> Floats:
        reference, imputed = self._reference, values.copy()
        points = reference.encode(values)
        for pattern in np.unique(self._unseen[self._unseen.any(axis=1)], axis=0):
            columns = np.flatnonzero(pattern)
            donors = reference.donors(points, columns.tolist())[0][:, 0]
            rows = np.flatnonzero((self._unseen == pattern).all(axis=1)[reference.classes[donors]])
            imputed[rows[:, None], columns] = reference.values[donors[rows, None], columns]
        return imputed
