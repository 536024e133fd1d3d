"""The first pass over a batch, and the checks that real tables need before their rows are judged."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.io.batches.frames import Frame
from everselect.io.batches.reading import NO_LABEL, Labels, extra_columns, key_place
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summariser, Summary
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.knowledge.findings import Advice, Finding, lack_of
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Column, ColumnKey, Schema, check_category_count, code
from everselect.learning.checks.changes import NEARLY_ALL
from everselect.learning.checks.faults import find_faults
from everselect.learning.checks.recalibrate import recalibrate
from everselect.learning.checks.values import (
    Scatter,
    find_footers,
    has_own_class,
    is_code_in_batch,
    is_code_in_history,
    remote_values,
)
from everselect.learning.context import Period
from everselect.methods.protocol import Verdict
from everselect.model.impute import StandIn, completed, never_measured
from everselect.model.reference import Reference
from everselect.wording import counted, listing, named

_MOST_ADVISED = 10
_LEAST_USUAL = 0.5
_MOST_KNOWN_CELLS = 50_000
_FEW_ROWS = 10  # Two batches with no more different rows than this may well be equal by chance.


class Request(NamedTuple):
    """What the user says about a batch's columns, as in `partial_fit`."""

    accept: Sequence[ColumnKey] = ()
    add: Sequence[ColumnKey] = ()
    partial: bool = False


def open_columns(period: Period, kb: KnowledgeBase, head: Frame, request: Request) -> tuple[KnowledgeBase, list[int]]:
    """Return the knowledge base with the added columns, still without values, and the columns that the batch lacks."""
    for key in request.add:
        kb = _with_column(period, kb, head, key)
    absent, extra = absent_columns(kb, head, request.partial), extra_columns(kb.schema, head)
    period.is_partial = bool(absent)
    if unwatched := [kb.schema.names[j] for j in absent if kb.schema.columns[j].is_read]:
        message = f"Not watched, as the batch lacks {counted(len(unwatched), 'column')}: {listing(unwatched)}."
        period.report(Finding("schema", message, columns=unwatched, news=True))
    if extra:
        advice = [Advice("To read it from now on", "partial_fit", options={"add": extra[:_MOST_ADVISED]})]
        if len(unwatched) == len(extra) == 1:
            advice.append(Advice("If it is a new name", "rename_column", (unwatched[0], extra[0])))
        message = f"Ignored, as not among the columns of the first fit: {listing(extra)}."
        period.report(Finding("schema", message, columns=extra, advice=advice))
    return kb, absent


def absent_columns(kb: KnowledgeBase, head: Frame, partial: bool) -> list[int]:
    """Return what a partial table leaves out. Without names, it holds just what `transform` gives."""
    schema = kb.schema
    if not (schema.named and head.names):
        is_subset = partial and head.n_columns == len(kb.selected)
        return [j for j in range(len(schema.columns)) if is_subset and j not in kb.selected]
    present = set(head.names)
    absent = [j for j in schema.read if schema.names[j] not in present]
    needed = [j for j in absent if j in kb.selected]
    if missing := needed if partial else absent:
        names = [schema.names[j] for j in missing]
        raise InputError(f"The table {lack_of(names, extra_columns(schema, head), bool(needed))}")
    return absent


def _with_column(period: Period, kb: KnowledgeBase, head: Frame, key: ColumnKey) -> KnowledgeBase:
    schema = kb.schema
    place = Schema(tuple(Column(head.name(j), "blank") for j in range(head.n_columns)), True).position(key)
    by_name = schema.named and head.names is not None
    if by_name:
        name = head.name(place)
        j = schema.names.index(name) if name in schema.names else len(schema.columns)
    elif place <= len(schema.columns) <= head.n_columns:
        j, name = place, schema.names[place] if place < len(schema.columns) else f"x{place}"
    else:
        raise InputError("Without names, a table must hold every earlier column in its place, and then the added ones.")

    kind = schema.columns[j].kind if j < len(schema.columns) else None
    if j in schema.read:
        return kb
    if kind in ("group", "row_id"):
        raise InputError(f"{name!r} is the column given for `{kind}`, so it cannot be added as a feature.")
    if head.kinds([place]) == ["time"]:
        raise InputError(f"{name!r} holds dates or times, so every later batch would look new. It cannot be added.")
    period.report(Finding("schema", f"Column {name!r} is read from now on.", columns=[name], news=True))
    period.settled.append(name)
    if kind is not None:
        return replace(kb, schema=schema.put({j: schema.columns[j].reset("blank")}))
    schema = replace(schema, columns=(*schema.columns, Column(name, "blank")))
    return replace(kb, schema=schema, sample=kb.sample.with_columns(j + 1), pool=kb.pool.with_columns(j + 1))


class BatchSample(NamedTuple):
    """The sampled rows, how many each stands for, the user's labels, and where the known balls put them.

    `texts` spells the codes of categories, by column. `known` is what the pass began with, and `watched` the same
    without the `absent` columns. `digest` and `resent` are as in `Summary`.
    """

    rows: Rows
    weights: Floats
    given: Labels
    verdict: Verdict
    texts: dict[int, dict[float, str]]
    absent: list[int]
    known: KnowledgeBase
    watched: KnowledgeBase
    digest: str
    resent: dict[str, Floats]
    left_out: tuple[int, ...] = ()  # The positions of rows that get no class, and teach nothing.

    def without(self, which: Mask) -> BatchSample:
        if not which.any():
            return self
        return self._replace(
            rows=self.rows.take(~which),
            weights=self.weights[~which],
            given=self.given.take(~which),
            verdict=Verdict._make(part[~which] for part in self.verdict),
            left_out=(*self.left_out, *self.rows.positions[which].tolist()),
        )


def summarise(period: Period, kb: KnowledgeBase, batch: Batch, head: Frame, absent: list[int]) -> BatchSample:
    watched = period.narrowed(kb, absent)
    schema, classes = _with_declared_kinds(period, watched.schema), kb.classes
    if (row_id := schema.key("row_id")) and key_place(schema, head, "row_id") is None:
        message = f"The column of row ids, {row_id.name!r}, is absent, so these rows are known by position alone."
        period.report(Finding("schema", message, columns=[row_id.name]))

    size, stored_ids = period.settings.sample_size, frozenset(filter(None, [*kb.sample.ids, *kb.pool.ids]))
    summary = batch.summarise(Summariser(schema, period.identifier(watched), kb.seed, period.number, size, stored_ids))
    for j in summary.overflowing:
        check_category_count(schema.names[j], MAX_CATEGORIES + 1)
    # A generated name that is no longer in use comes from an older `labels_`. Those rows find their class again.
    names = {c: n for c, n in summary.names.items() if not (classes.means_unknown(n) or classes.is_spent(n))}
    given = Labels(np.where(np.isin(summary.label_codes, list(names)), summary.label_codes, NO_LABEL), names)
    verdict = Verdict(summary.rows.balls, summary.rows.novelty)
    rows = summary.as_rows(schema, period.number)
    return BatchSample(
        rows, summary.weights, given, verdict, summary.texts, absent, kb, watched, summary.digest, summary.resent
    )


def _with_declared_kinds(period: Period, schema: Schema) -> Schema:
    """A column that is still to bring its first values is read as `categorical` says."""
    keys = {str(key) for key in period.settings.categorical}
    blank = (j for j, c in enumerate(schema.columns) if c.kind == "blank" and {c.name, str(j)} & keys)
    return schema.put({j: schema.columns[j].reset("category") for j in blank})


def screen_history(period: Period, draft: Schema, summary: Summary) -> tuple[Schema, Summary]:
    """Return the schema with the codes that it has, and the summary without those and without footers."""
    summary = summary.without(_footers(period, draft, summary.rows.values, summary.rows.positions, summary.texts))
    values, labels = summary.rows.values, summary.label_codes
    found = [
        (j, value)
        for j, value in remote_values(values, _numbers(draft, summary.texts))
        if is_code_in_history(value, values[:, j] == value, labels)
    ]
    remedy = "If that is a real value, name the column in `verbatim`."
    period.report(*(Finding("schema", f"{text} {remedy}", columns=[name]) for name, text in _told(draft, found)))
    draft = _with_codes(draft, found)
    return draft, replace(summary, rows=summary.rows._replace(values=draft.without_codes(values)))


def screen_values(
    period: Period, kb: KnowledgeBase, sample: BatchSample, batch: Batch
) -> tuple[KnowledgeBase, BatchSample]:
    """A code that was not known has spoilt the first pass's verdicts, so that pass is then made again."""
    if found := _new_codes(sample.watched, sample):
        kb = _learn_codes(period, kb, found)
        sample = summarise(period, kb, batch, batch.head(), sample.absent)
    rows, watched = sample.rows, sample.watched
    sample = sample.without(_footers(period, watched.schema, rows.values, rows.positions, sample.texts))
    if period.is_adaptive and (changed := _harmless(period, watched, sample)):
        kb, watched = (replace(own, schema=own.schema.put(changed)) for own in (kb, watched))
        sample = sample._replace(known=kb, watched=watched)
    return kb, sample


def with_usual_categories(kb: KnowledgeBase, values: Floats) -> Floats:
    """Put in place of each harmless category that of the most similar known row, for the search for new classes."""
    for j in (j for j in kb.schema.read if kb.schema.columns[j].harmless):
        if (marked := np.isin(values[:, j], kb.schema.columns[j].harmless)).any():
            reference, values = _reference(kb), values.copy()
            values[marked, j] = reference.values[reference.donors(reference.encode(values[marked]), [j])[0][:, 0], j]
    return values


def _reference(kb: KnowledgeBase) -> Reference:
    return Reference(kb.schema, completed(kb, kb.sample), per_class=100, most=900)


def _numbers(schema: Schema, texts: Collection[int]) -> list[int]:
    columns = ((j, schema.columns[j]) for j in schema.read)
    return [j for j, column in columns if not (column.kind == "category" or j in texts or column.verbatim)]


def _footers(period: Period, schema: Schema, values: Floats, positions: Integers, texts: Collection[int]) -> Mask:
    is_number = np.array([j not in texts for j in schema.read], bool)
    footers = find_footers(values[:, schema.read], is_number)
    if footers.any():
        places = named(f"{position + 1:,}" for position in positions[footers])
        message = f"Left out as a footer, with totals or next to no values: row{'s' * int(footers.sum() > 1)} {places}."
        period.report(Finding("schema", message))
    return footers


def _new_codes(kb: KnowledgeBase, sample: BatchSample) -> list[tuple[int, float]]:
    values, known, found = sample.rows.values, kb.sample, []
    some_known = known.values[:: 1 + known.values.size // _MOST_KNOWN_CELLS]
    named_anew = sample.given.new_to(kb.classes)
    for j, value in remote_values(np.concatenate([some_known, values]), _numbers(kb.schema, sample.texts)):
        marked, stored = values[:, j] == value, known.values[:, j] == value
        # A value in nearly all rows is a stuck sensor, which is the sensor check's to report.
        if not marked.any() or np.average(marked, weights=sample.weights) >= NEARLY_ALL:
            continue
        if (stored.any() and has_own_class(value, stored, known.labels)) or named_anew[marked].mean() > NEARLY_ALL:
            continue
        if is_code_in_batch(value, marked, Scatter(_reference(kb), values, j)(marked)):
            found.append((j, value))
    return found


def _learn_codes(period: Period, kb: KnowledgeBase, found: list[tuple[int, float]]) -> KnowledgeBase:
    for name, text in _told(kb.schema, found):
        purpose = "If that is a real value, undo this period, and before sending the batch again"
        period.report(Finding("schema", text, columns=[name], advice=[Advice(purpose, "take_verbatim", (name,))]))
    schema, stored = _with_codes(kb.schema, found), kb.stored
    values = schema.without_codes(stored.values)
    # A code that was too rare to be noticed before may have set the scale.
    spoilt = {j: schema.columns[j] for j, value in found if (kb.sample.values[:, j] == value).any()}
    schema = schema.put({j: replace(old, kind="blank").extended(values[:, j], {}) for j, old in spoilt.items()})
    return period.cover(replace(kb, schema=schema).with_stored(stored._replace(values=values)))


def _with_codes(schema: Schema, found: list[tuple[int, float]]) -> Schema:
    for j, value in found:
        schema = schema.put({j: replace(schema.columns[j], missing_codes=(*schema.columns[j].missing_codes, value))})
    return schema


def _told(schema: Schema, found: list[tuple[int, float]]) -> list[tuple[str, str]]:
    spelled = {schema.names[j]: " and ".join(f"{v:.10g}" for i, v in found if i == j) for j, _ in found}
    reason = "far from its other values and in no class of its own. That is read as a missing value from now on."
    return [(name, f"Column {name!r} holds {codes}, {reason}") for name, codes in spelled.items()]


def _harmless(period: Period, kb: KnowledgeBase, sample: BatchSample) -> dict[int, Column]:
    """Mark the new categories whose rows look like several known classes in all else."""
    values, changed, reference = sample.rows.values, {}, cache(lambda: _reference(kb))
    for j, texts in sample.texts.items():
        column = kb.schema.columns[j]
        if column.kind != "category" or column.verbatim:
            continue
        distinct, counts = np.unique(values[:, j], return_counts=True)
        is_new = np.isin(distinct, list(texts)) & ~np.isin(distinct, np.append(kb.sample.values[:, j], column.harmless))
        # If nearly all rows have a new one, the categories were renamed, which is the sensor check's to report.
        if not (is_new & (counts > 1)).any() or counts[is_new].sum() >= NEARLY_ALL * len(values):
            continue
        scatter = Scatter(reference(), values, j)
        marks = {category: values[:, j] == category for category in distinct[is_new & (counts > 1)].tolist()}
        found = [c for c, rows in marks.items() if scatter.usual[rows].mean() >= _LEAST_USUAL and scatter(rows)]
        if found:
            changed[j] = replace(column, harmless=(*column.harmless, *found))
            n_rows = counted(round(sample.weights[np.isin(values[:, j], found)].sum()), "row")
            message = (
                f"Column {column.name!r} has {'a new category' if len(found) == 1 else 'new categories'} in {n_rows} "
                "of several known classes, which is not taken for a sign of a new class."
            )
            period.report(Finding("schema", message, columns=[column.name]))
    return changed


def recognise(period: Period, kb: KnowledgeBase, sample: BatchSample) -> tuple[KnowledgeBase, BatchSample, set[str]]:
    """Return the ids of the stored rows that the batch replaces. Their given labels pass to it; pending ones go."""
    same = next((record for record in kb.records if record.digest == sample.digest), None)
    if same and len({row.tobytes() for row in sample.rows.values}) > _FEW_ROWS:
        message = f"These rows were applied before, in period {same.period}."
        period.report(Finding("schema", message, advice=[Advice("If they should not count twice", "undo")]))
    stored, resent = kb.stored, sample.resent
    places = np.flatnonzero([id in resent for id in stored.ids])
    if not len(places):
        return kb, sample, set()
    if not _are_the_same(stored, places, np.array([resent[id] for id in stored.ids[places]])):
        message = (
            f"Ids such as {listing(stored.ids[places], 3)} were used before for quite other rows. Both are kept, "
            "and in labels an id means the latest. `row_id` should be a column whose values never repeat."
        )
        period.report(Finding("schema", message, columns=[c.name for c in kb.schema.columns if c.kind == "row_id"]))
        return kb, sample, set()

    message = f"Recognised by their ids, and replaced by this batch's: {counted(len(places), 'stored row')}."
    period.report(Finding("schema", message, news=True))
    answered = {stored.ids[place]: place for place in places if stored.sources[place] == Source.GIVEN}
    codes, names, priorities = sample.given.codes.copy(), dict(sample.given.names), sample.rows.priorities.copy()
    for row, id in enumerate(sample.rows.ids):
        if (place := answered.pop(id, None)) is not None:
            name, priorities[row] = kb.classes[stored.labels[place]].name, stored.priorities[place]
            if codes[row] == NO_LABEL:
                codes[row] = code(as_text(name))
                names.setdefault(int(codes[row]), name)
    # A labelled row that the batch's sample lacks stays, with its new values.
    values, numbers = kb.sample.values.copy(), [column.kind == "number" for column in sample.watched.schema.columns]
    for id, place in answered.items():
        values[place] = np.where(numbers, resent[id], values[place])
    pool = kb.pool.take(np.array([id not in resent for id in kb.pool.ids], bool))
    sample = sample._replace(rows=sample.rows._replace(priorities=priorities), given=Labels(codes, names))
    kb = replace(kb, sample=kb.sample._replace(values=values).measured(), pool=pool)
    return kb, sample, resent.keys() - answered


def _are_the_same(stored: Rows, places: Integers, values: Floats) -> bool:
    """Whether, in half the columns, the new values are much nearer to their namesakes than to their classmates."""
    order = np.lexsort((stored.priorities, stored.labels))
    classmates = np.empty(stored.n_rows, np.int64)
    classmates[order] = np.roll(order, 1)
    own, other = (np.nansum(np.abs(values - stored.values[rows]), axis=0) for rows in (places, classmates[places]))
    varying = (own > 0) | (other > 0)
    return bool(2 * np.sum(varying & (own <= other / 2)) >= varying.sum())


class Quality(NamedTuple):
    """The period is judged without the columns that are `absent` from the batch or `broken` in it.

    Of the `accepted` ones, the `lost` changed their meaning.
    """

    absent: list[int]
    broken: list[int]
    accepted: list[int]
    lost: list[int]

    @property
    def unwatched(self) -> list[int]:
        return [*self.absent, *self.broken]

    @property
    def intervened(self) -> bool:
        """The batch's values or the stored ones were changed, so the first pass's verdicts do not hold."""
        return bool(self.broken or self.accepted)


def check_quality(
    period: Period, kb: KnowledgeBase, sample: BatchSample, accept: Sequence[ColumnKey]
) -> tuple[KnowledgeBase, BatchSample, Quality]:
    """Return the knowledge base recalibrated, and the sample with its broken columns marked unmeasured."""
    accepted, absent = sorted({kb.schema.position(key) for key in accept}), sample.absent
    if unread := [kb.schema.names[j] for j in accepted if j not in kb.schema.read or j in absent]:
        raise InputError(f"{listing(unread)} is not read, so there is no change to accept.")
    period.settled += [kb.schema.names[j] for j in accepted]
    rows, witnesses, new = sample.rows, _witnesses(kb, sample), never_measured(kb)
    lost: list[int] = []
    if changed := [j for j in accepted if j not in new]:
        kb = replace(kb, schema=kb.schema.extended(rows.values, sample.texts, changed))
        kb, lost = recalibrate(kb, changed, witnesses if len(witnesses) else rows.values, absent)
        new = never_measured(kb)

    watched = replace(kb, schema=kb.schema.without([*absent, *new]))
    if len(witnesses) and (stand_in := StandIn.of(watched)):
        witnesses = stand_in(witnesses)
    broken, findings = find_faults(
        watched.schema, completed(watched, kb.sample), kb.classes.sizes(), witnesses, accepted
    )
    period.report(*findings)
    # A new column that comes empty has not been measured yet. Its first values will be no change.
    waiting = [j for j in new if np.isnan(rows.values[:, j]).all()]
    return kb, sample._replace(rows=rows.without([*broken, *waiting])), Quality(absent, broken, accepted, lost)


def _witnesses(kb: KnowledgeBase, sample: BatchSample) -> Floats:
    """Return an even sample of the batch in random order. Rows that the user calls a new class are no evidence."""
    rows = sample.rows
    evidence = ~sample.given.new_to(kb.classes) & (rows.priorities * sample.weights.max() <= 1)
    for outline in kb.rejected:  # A batch that is all of a rejected class has been looked into before.
        evidence &= np.mean(outline.holds(sample.watched.schema, rows.values)) < NEARLY_ALL
    return rows.values[np.flatnonzero(evidence)[np.argsort(rows.priorities[evidence])]]


def extend_schema(period: Period, kb: KnowledgeBase, sample: BatchSample, quality: Quality) -> KnowledgeBase:
    """Balls belong to their space. If that changes, here or by a recalibration, the old ones are made again in it."""
    watched = sorted(set(kb.schema.read).difference(quality.unwatched, never_measured(kb)))
    schema = kb.schema.extended(sample.rows.values, sample.texts, watched)
    return kb if schema is kb.schema and not quality.accepted else period.cover(replace(kb, schema=schema))


def watch(period: Period, kb: KnowledgeBase, sample: BatchSample, quality: Quality) -> KnowledgeBase:
    """The first pass's balls still serve, unless a step since has changed what is known or found a broken column."""
    if kb is sample.known and not quality.broken:
        return sample.watched
    return period.narrowed(kb, quality.absent, quality.broken)
