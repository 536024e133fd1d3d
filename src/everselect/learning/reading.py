"""The first pass over a later batch: which columns it has, and a sample of its rows, placed among the known balls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from everselect.arguments import as_list
from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Mask
from everselect.io.batches.digest import Hashes
from everselect.io.batches.frames import Frame
from everselect.io.batches.identify import Identifier
from everselect.io.batches.reading import NO_LABEL, Labels, extra_columns, key_place, unpadded
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summariser
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Advice, lack_of
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.records import Digest, PeriodRecord
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Column, ColumnKey, Schema, check_category_count
from everselect.learning.context import Period
from everselect.learning.waking import woken, woken_by_batch
from everselect.methods.protocol import Verdict
from everselect.model.predictor import Predictor

_MOST_ADVISED = 10


class Request(NamedTuple):
    """What the user says about a batch, as in `partial_fit`.

    If the batch was applied before, that period was either `undone` to make way, or is to be `replaced` in place.
    """

    accept: Sequence[ColumnKey] = ()
    add: Sequence[ColumnKey] = ()
    partial: bool = False
    force: bool = False
    undone: PeriodRecord | None = None
    replaced: PeriodRecord | None = None


class Quality(NamedTuple):
    """What the checks found. The period is judged without the columns that are `absent` from the batch or `broken`.

    The `accepted` columns have changed or filled for good, and the `lost` among them mean something else now.
    The `undecided` classes, by id, cannot be told from others without the broken columns.
    """

    absent: list[int]
    broken: list[int]
    accepted: list[int]
    lost: list[int]
    undecided: list[int]

    @property
    def unwatched(self) -> list[int]:
        return [*self.absent, *self.broken]

    @property
    def spoils_first_pass(self) -> bool:
        """The batch's values or the stored ones were changed, so the rows must be placed among the balls again."""
        return bool(self.broken or self.accepted)


class BatchSample(NamedTuple):
    """The rows that a period decides on, with all that its steps have found out about them so far."""

    rows: Rows  # Sampled from the batch. `identify` adds the pending pool, and `assign_classes` sets their labels.
    weights: Floats  # How many rows of the batch each stands for.
    given: Labels  # The user's.
    verdict: Verdict  # Where the `identifier` puts each row among the balls.
    identifier: Identifier
    known: KnowledgeBase  # What the first pass began with.
    watched: KnowledgeBase  # What the rows are judged by: the knowledge base without the unwatched columns.
    quality: Quality
    digest: Digest
    hashes: Hashes  # This and the next two are as in `Summary`.
    texts: dict[int, dict[float, str]]
    resent: dict[str, Floats]
    label_ids: dict[int, int]  # The class id for each code in `given`, from `assign_classes`.
    left_out: tuple[int, ...] = ()  # The positions of the batch's rows that get no class, and teach nothing.
    balls_stale: bool = False  # Stored rows have changed class or were replaced, so the old balls cannot be built on.

    @property
    def in_batch(self) -> Mask:
        """Which rows are from the batch, and not from the pool."""
        return np.asarray(self.rows.periods == len(self.known.records))

    def with_rows(self, **fields: Array) -> BatchSample:
        return self._replace(rows=self.rows._replace(**fields))

    def without(self, which: Mask) -> BatchSample:
        """Leave out these rows. Pending ones thereby leave the pool."""
        if not which.any():
            return self
        return self._replace(
            rows=self.rows.take(~which),
            weights=self.weights[~which],
            given=self.given.take(~which),
            verdict=Verdict._make(part[~which] for part in self.verdict),
            left_out=(*self.left_out, *self.rows.positions[which & self.in_batch].tolist()),
        )


def first_pass(period: Period, kb: KnowledgeBase, batch: Batch, request: Request) -> BatchSample:
    """Read the whole batch once, or twice if it wakes resting columns."""
    head = batch.head()
    kb, absent = _open_columns(period, kb, head, request)
    if (row_id := kb.schema.key("row_id")) and key_place(kb.schema.without(absent, "retired"), head, "row_id") is None:
        period.tell("no_row_ids", [], [row_id.name])
    sample = sample_batch(period, kb, batch, absent)
    awake = woken_by_batch(period, kb, sample.rows.resting, sample.given)
    return sample if awake is kb else sample_batch(period, awake, batch, absent)


def _open_columns(period: Period, kb: KnowledgeBase, head: Frame, request: Request) -> tuple[KnowledgeBase, list[int]]:
    """Return the knowledge base with the added columns, still without values, and the columns that the batch lacks."""
    kb = woken(period, kb, [*request.accept, *request.add])
    for key in request.add:
        kb = _with_column(period, kb, head, key)
    absent, extra = absent_columns(kb, head, request.partial), extra_columns(kb.schema, head)
    period.is_partial = bool(absent)
    if unwatched := [kb.schema.names[j] for j in absent if kb.schema.columns[j].is_read]:
        period.tell("not_watched", [], unwatched, n=len(unwatched))
    if extra:
        advice = [Advice("To read it from now on", "partial_fit", options={"add": extra[:_MOST_ADVISED]})]
        if len(unwatched) == len(extra) == 1:
            advice.append(Advice("If it is a new name", "rename_column", (unwatched[0], extra[0])))
        period.tell("extra", [], extra, advice)
    return kb, absent


def predictor_for(period: Period, kb: KnowledgeBase, batch: Batch) -> Predictor:
    """Return what answers for a table that teaches nothing, and so may lack the columns that are not selected."""
    return period.answering(kb, absent_columns(kb, batch.head()))


def answer_rows(period: Period, kb: KnowledgeBase, batch: Batch, answer: Callable[[Predictor, Frame], Array]) -> Array:
    return batch.map_rows(partial(answer, predictor_for(period, kb, batch)))


def absent_columns(kb: KnowledgeBase, head: Frame, is_partial: bool = True) -> list[int]:
    """Return what a partial table leaves out. Without names, it holds just what `transform` gives."""
    schema = kb.schema
    if not (schema.named and head.names):
        is_subset = is_partial and head.n_columns == len(kb.selected)
        return sorted(set(range(len(schema.columns))).difference(kb.selected)) if is_subset else []
    present = set(head.names)
    absent = [j for j in schema.read if schema.names[j] not in present]
    needed = sorted(set(absent).intersection(kb.selected))
    if missing := needed if is_partial else absent:
        names = [schema.names[j] for j in missing]
        raise InputError(f"The table {lack_of(names, extra_columns(schema, head), bool(needed))}")
    return absent


def _with_column(period: Period, kb: KnowledgeBase, head: Frame, key: ColumnKey) -> KnowledgeBase:
    schema = kb.schema
    if key in schema.names and not schema.unread[schema.position(key)]:
        return kb
    place = Schema(tuple(Column(head.name(j), "blank") for j in range(head.n_columns)), True).position(key)
    if schema.named and head.names:
        name = head.name(place)
    elif place <= schema.n_inputs <= head.n_columns:
        name = schema.inputs[place].name if place < schema.n_inputs else f"x{place}"
    else:
        raise InputError("Without names, a table must hold every earlier column in its place, and then the added ones.")

    j = schema.names.index(name) if name in schema.names else len(schema.columns)
    kind = schema.columns[j].kind if j < len(schema.columns) else None
    if j in schema.read:
        return kb
    if kind in ("group", "row_id"):
        raise InputError(f"{name!r} is the column given for `{kind}`, so it cannot be added as a feature.")
    if head.kinds([place]) == ["time"]:
        raise InputError(f"{name!r} holds dates or times, so every later batch would look new. It cannot be added.")
    period.tell("added", [], [name])
    period.settled.append(name)
    if kind is not None:
        return replace(kb, schema=schema.put({j: schema.columns[j].reset("blank")}))
    schema = replace(schema, columns=(*schema.columns, Column(name, "blank")))
    return replace(kb, schema=schema, sample=kb.sample.with_columns(j + 1), pool=kb.pool.with_columns(j + 1))


def sample_batch(period: Period, kb: KnowledgeBase, batch: Batch, absent: list[int]) -> BatchSample:
    watched = period.narrowed(kb, absent)
    schema, classes = _with_declared_kinds(period, watched.schema), kb.classes
    identifier, size = period.identifier(watched), period.settings.sample_size
    stored_ids = frozenset(map(unpadded, filter(None, kb.stored_keys.ids)))
    summary = batch.summarise(Summariser(schema, identifier, kb.seed, period.number, size, stored_ids))
    for j in summary.overflowing:
        check_category_count(schema.names[j], MAX_CATEGORIES + 1)
    # A generated name that is no longer in use comes from an older `labels_`. Those rows find their class again.
    names = {c: n for c, n in summary.names.items() if not (classes.means_unknown(n) or classes.is_spent(n))}
    given = Labels(np.where(np.isin(summary.label_codes, list(names)), summary.label_codes, NO_LABEL), names)
    verdict = Verdict(summary.rows.balls, summary.rows.novelty)
    rows, digest = summary.as_rows(schema, period.number), summary.hashes.digest(summary.n_rows, watched.schema)
    judged = verdict, identifier, kb, watched, Quality(absent, [], [], [], [])
    return BatchSample(rows, summary.weights, given, *judged, digest, summary.hashes, summary.texts, summary.resent, {})


def _with_declared_kinds(period: Period, schema: Schema) -> Schema:
    """A column that is still to bring its first values is read as `categorical` says."""
    keys = {str(key) for key in as_list(period.settings.categorical)}
    blank = (j for j, c in enumerate(schema.columns) if c.kind == "blank" and {c.name, str(j)} & keys)
    return schema.put({j: schema.columns[j].reset("category") for j in blank})
