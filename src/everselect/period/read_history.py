"""The first pass over the labelled history, which settles the columns and the first classes."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summariser
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.records import Feature
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Schema
from everselect.period.assign_classes import lookalike_findings
from everselect.period.columns import ColumnChoices, draft_schema, settle_schema
from everselect.period.context import Period
from everselect.period.screen_values import screen_history
from everselect.wording import counted, listing

_LEAST_PER_CLASS = 10
_HIGHEST_ALARM_RATE = 0.25


def read_history(
    period: Period, batch: Batch, choices: ColumnChoices
) -> tuple[KnowledgeBase, Rows, Floats, dict[int, int], str]:
    """Return a knowledge base without rows or balls, the sampled rows, their weights, each label code's id, and
    the table's digest.
    """
    settings = period.settings
    draft = draft_schema(batch.head(), choices)
    summary = batch.summarise(Summariser(draft, None, period.seed, 0, settings.sample_size))
    draft, summary = screen_history(period, draft, summary)
    if not summary.names:
        raise InputError("The first fit requires y to be passed, but the target y is None or has only gaps.")
    schema, classes = settle_schema(draft, summary, choices), Classes.first(list(summary.names.values()))
    kept = dict.fromkeys(map(schema.position, choices.keep))
    if settings.max_features is not None and len(kept) > settings.max_features:
        raise InputError(f"`keep` names {len(kept)} columns, more than max_features={settings.max_features}.")

    by_code = {code: classes.require(name).id for code, name in summary.names.items()}
    ids = np.array([by_code.get(code, UNKNOWN) for code in summary.label_codes.tolist()], np.int64)
    rows = summary.as_rows(schema, 0)._replace(labels=ids, sources=np.full(len(ids), Source.GIVEN, np.int8))
    _report_columns(period, schema, list(kept))
    _report_labels(period, classes, summary.n_rows, round(summary.weights[ids == UNKNOWN].sum()))

    kb = KnowledgeBase.empty(schema, classes, tuple(Feature(j, 0, kept=True) for j in kept), period.seed)
    period.report(*crippling_settings(period, replace(kb, sample=rows), ["sample_size", "alarm_rate"]))
    return kb, rows, summary.weights, by_code, summary.digest


def crippling_settings(period: Period, kb: KnowledgeBase, names: Collection[str]) -> Iterator[Finding]:
    """Warn of those of the named settings that leave too little to classify with."""
    size, rate, n_classes = period.settings.sample_size, period.settings.alarm_rate, len(kb.classes.items)
    if "sample_size" in names and size is not None and size < min(_LEAST_PER_CLASS * n_classes, kb.sample.n_rows):
        message = (
            f"A `sample_size` of {size:,} keeps about {counted(max(1, size // n_classes), 'row')} of each class, "
            f"too few to learn it from, so accuracy will fall. Give {_LEAST_PER_CLASS * n_classes:,} or more."
        )
        advice = [Advice("To get the rows back", "undo")] * bool(kb.records)
        yield Finding("selection", message, advice=advice)
    if "alarm_rate" in names and period.is_adaptive and rate > _HIGHEST_ALARM_RATE:
        yield Finding("selection", f"An `alarm_rate` of {rate:g} has that share of the known rows called unknown.")


def _report_columns(period: Period, schema: Schema, kept: list[int]) -> None:
    if left_out := [c.name for j, c in enumerate(schema.columns) if c.kind in ("id", "time") and j not in kept]:
        message = (
            f"Left out of the selection as row numbers, ids or timestamps: {listing(left_out, 50)}. "
            "Name a column in `keep` to select it all the same, or in `ignore` to silence this."
        )
        period.report(Finding("schema", message, columns=left_out))


def _report_labels(period: Period, classes: Classes, n_rows: int, n_unlabelled: int) -> None:
    period.report(*lookalike_findings(classes, [item.id for item in classes.items]))
    if n_unlabelled:
        message = f"Left out for lack of a label: {counted(n_unlabelled, 'row')}."
        period.report(Finding("labels", f"{message} Such rows can be sent as a later batch."))
    if len(classes.items) == 1:
        message = "There is only 1 class, so there is nothing to tell apart until another appears."
        period.report(Finding("labels", message, [classes.items[0].name]))
    elif len(classes.items) > max(20, (n_rows - n_unlabelled) / 2):
        message = f"There are {len(classes.items):,} classes with under two rows each on average."
        period.report(Finding("labels", f"{message} Check that the labels are classes, and not ids or measurements."))
