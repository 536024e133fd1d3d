"""Values that are not what they seem: codes for missing values, footers, and new categories that mean nothing."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np

from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summary
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.schema import Column, Schema
from everselect.period.context import Period
from everselect.period.summarise import BatchSample, summarise
from everselect.quality.changes import NEARLY_ALL
from everselect.quality.impute import completed
from everselect.quality.reference import Reference
from everselect.quality.values import (
    Scatter,
    find_footers,
    has_own_class,
    is_code_in_batch,
    is_code_in_history,
    remote_values,
)
from everselect.wording import counted, named

_LEAST_USUAL = 0.5
_MOST_KNOWN_CELLS = 50_000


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
