"""The classes of the last batch's rows, after the edits since."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Integers
from everselect.io.batches.frames import Frame
from everselect.io.batches.reading import read_values
from everselect.io.batches.sources import Batch, Labelled, is_lazy
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Source
from everselect.knowledge.schema import Schema
from everselect.learning.reading import absent_columns
from everselect.model.classifier import Classifier

_LEAST_RECALL = 0.6  # Of the stored rows, by a classifier that knows them. Below it, the batch holds other rows now.
_STALE = (
    "labels_ is out of date: rows have changed class since the period, and the batch is no longer at hand as it was. "
    "Call predict on it instead."
)


class RowResults(NamedTuple):
    """Per row of a batch: its class id, whether it was of no class known before, and its novelty then."""

    ids: Array
    unknown: Array
    novelty: Array
    is_skipped: bool = False  # Then the rows need not be those of the last period.

    @classmethod
    def of(cls, labelled: Labelled, first_new_id: int, is_skipped: bool = False) -> RowResults:
        unknown = (labelled.ids == UNKNOWN) | (labelled.ids >= first_new_id)
        return cls(labelled.ids, unknown, labelled.novelty, is_skipped)


class HeldBatch:
    """The last batch, and the step that it was read at. A pickle or a copy leaves it out."""

    def __init__(self, batch: Batch | None = None, step: int = 0) -> None:
        self.batch, self.step = batch, step

    def __reduce__(self) -> tuple[type[HeldBatch], tuple[None, int]]:
        return HeldBatch, (None, self.step)


def ids_after_edits(kb: KnowledgeBase, rows: RowResults, held: HeldBatch) -> Array:
    """Return each row's class id now, lazily if the ids that the period gave are."""
    if kb.log[-1].kind != "edit" or (rows.is_skipped and kb.step == held.step):
        return rows.ids
    ids = kb.classes.successors[np.asarray(rows.ids)]
    if rows.is_skipped:  # Its rows are at no known place among the stored ones.
        ids = np.where(ids == UNKNOWN, UNKNOWN, _predicted(kb, held.batch, len(ids)))
    else:
        ids = _after_stored_rows(kb, ids, held.batch)
    in_same_chunks: Array = rows.ids * 0 + ids if is_lazy(rows.ids) else ids
    return in_same_chunks


def _after_stored_rows(kb: KnowledgeBase, ids: Integers, batch: Batch | None) -> Integers:
    """A stored row has its own class. Another changes if stored rows went the same way, and the classifier agrees."""
    stored = kb.stored_keys
    own = (stored.periods == len(kb.records) - 1) & (stored.positions >= 0)
    places, classes = stored.positions[own], kb.stored_classes[own]
    moved = (ids[places] != classes) & (ids[places] != UNKNOWN) & (stored.sources[own] != Source.GIVEN)
    if moved.any() and len(places) < len(ids):
        guesses = _predicted(kb, batch, len(ids))
        recalls = [np.mean(guesses[places[classes == id]] == id) for id in np.unique(classes[classes != UNKNOWN])]
        if np.mean(recalls) < _LEAST_RECALL:
            raise InputError(_STALE)
        ways = np.zeros((kb.classes.next_id + 1,) * 2, bool)
        ways[ids[places][moved], classes[moved]] = True
        ids = np.where(ways[ids, guesses], guesses, ids)
    ids[places] = classes
    return ids


def _predicted(kb: KnowledgeBase, batch: Batch | None, n_rows: int) -> Integers:
    if batch is not None:
        with suppress(InputError, OSError):  # Its file may be gone, or its columns renamed.
            absent = absent_columns(kb, batch.head())
            classify = partial(_classify, kb.schema.without(absent, "retired"), Classifier.of(kb, absent))
            if len(guesses := np.asarray(batch.map_rows(classify))) == n_rows:
                return guesses
    raise InputError(_STALE)


def _classify(schema: Schema, classifier: Classifier, frame: Frame) -> Integers:
    return classifier.classes(read_values(schema, frame)[0])
