"""Initial learning: the first table's columns and rows, and the first subset."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats.contingency import crosstab, expected_freq

from everselect.arguments import NAMING_COLUMNS, Arguments, as_list
from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.io.batches.frames import Frame
from everselect.io.batches.sources import Batch
from everselect.io.batches.summary import Summariser, Summary
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.knowledge.findings import Advice
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.records import Digest, Feature
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import COMPACT_AXES, Column, ColumnKey, Kind, Schema, check_category_count
from everselect.learning.checks.left_out import find_ids, find_label_copies
from everselect.learning.checks.made_up_rows import find_footers
from everselect.learning.checks.values import with_first_codes, without_strays
from everselect.learning.classes import lookalike_findings
from everselect.learning.columns.choosing import check_kept, reselect
from everselect.learning.context import Period
from everselect.learning.waking import first_awake
from everselect.methods.adaptive.selection.pricing import TOO_FEW_TO_TEST
from everselect.methods.protocol import Members
from everselect.wording import listing

_FREE_AXES = 300
_TELLING = 4
_LEAST_PER_CLASS = 10
_HIGHEST_ALARM_RATE = 0.25


def draft_schema(head: Frame, settings: Arguments) -> Schema:
    """Say how to read each column, from its type. Scales and categories come later, from the rows."""
    names = [head.name(j) for j in range(head.n_columns)]
    names += [
        str(key) for key in (settings.group, settings.row_id) if head.positions.get(str(key), 0) >= head.n_columns
    ]
    schema = Schema(tuple(Column(name, "blank") for name in dict.fromkeys(names)), head.names is not None)
    given = {name: set(schema.positions(as_list(getattr(settings, name)))) for name in NAMING_COLUMNS}
    for first, second in (("keep", "ignore"), ("keep", "group"), ("keep", "row_id"), ("group", "row_id")):
        if both := [schema.names[j] for j in sorted(given[first] & given[second])]:
            raise InputError(f"{listing(both)} is given for both `{first}` and `{second}`. It can be only one of them.")
    schema = schema.put({j: replace(schema.columns[j], verbatim=True) for j in given["verbatim"]})
    kinds: dict[str, Kind] = {"ignore": "ignored", "group": "group", "row_id": "row_id"}
    changed = {j: replace(schema.columns[j], kind=kind) for name, kind in kinds.items() for j in given[name]}
    rest = [j for j in schema.read if j not in changed]
    for j, kind in zip(rest, head.kinds(rest), strict=True):
        if kind == "nested":
            raise InputError(
                f"Column {schema.names[j]!r} holds records, and neither numbers, text nor times. "
                "Give each field a column, or leave it out with `ignore`."
            )
        if j in given["categorical"] or kind == "category":
            changed[j] = replace(schema.columns[j], kind="category")
        elif kind == "time":
            changed[j] = replace(schema.columns[j], kind="time")
    return schema.put(changed)


def settle_schema(draft: Schema, summary: Summary, settings: Arguments) -> Schema:
    """Leave out ids, fix the scales and list the categories."""
    values = summary.rows.values
    keep, categorical = (draft.positions(as_list(keys)) for keys in (settings.keep, settings.categorical))
    # Text that never repeats tells no classes apart, so even when kept it is only passed through, as a time is.
    ids = [j for j in find_ids(draft, summary) if j not in categorical and (j not in keep or j in summary.texts)]
    unread = {j: Column(draft.names[j], "id") for j in ids}
    if len(unread) == len(draft.read):
        unread = {}  # They are all there is, so they must be what the user means.
    schema = draft.put(unread)
    for j in summary.overflowing.difference(unread):
        check_category_count(schema.names[j], MAX_CATEGORIES + 1)
    # A text column without any value has told us no more than any other empty column.
    empty = np.flatnonzero(np.isnan(values).all(axis=0) & ~schema.unread).tolist()
    schema = schema.without(empty, "blank").extended(values, summary.texts)
    schema = with_ranges(schema, settings)
    if not schema.read:
        raise InputError("No column is left to select from: all are ignored, or are dates and times.")
    return compacted(schema, values, summary.label_codes)


def compacted(schema: Schema, values: Floats, labels: Integers) -> Schema:
    """In a table of many categories, leave an axis for each only to the columns that say most about the labels."""
    if len(schema.source) <= max(_FREE_AXES, COMPACT_AXES * len(schema.read)):
        return schema
    widths = np.bincount(schema.source)
    wide = np.flatnonzero(widths > COMPACT_AXES)
    evidence = np.array([_association(values[:, j], labels) for j in wide])
    order = np.argsort(-evidence, kind="stable")
    spared = (evidence[order] > _TELLING) & (np.cumsum(widths[wide[order]]) <= _FREE_AXES)
    return schema.put({j: replace(schema.columns[j], compact=True) for j in wide[order][~spared].tolist()})


def _association(cells: Floats, labels: Integers) -> float:
    """Return by how many standard deviations Pearson's chi-squared exceeds what chance gives."""
    counts = crosstab(np.nan_to_num(cells), labels).count
    expected, freedom = expected_freq(counts), np.prod(np.subtract(counts.shape, 1))
    return float((((counts - expected) ** 2 / expected).sum() - freedom) / np.sqrt(2 * max(1, freedom)))


def with_ranges(schema: Schema, settings: Arguments) -> Schema:
    return schema.put({schema.position(key): _with_range(schema, key, r) for key, r in (settings.ranges or {}).items()})


def _with_range(schema: Schema, key: ColumnKey, limits: tuple[float, float]) -> Column:
    column = schema.columns[schema.position(key)]
    if not column.is_read:
        return column
    try:
        low, high = map(float, limits)
    except (TypeError, ValueError):
        low = high = np.nan
    if column.kind == "category" or not (np.isfinite(high - low) and low <= high):
        raise InputError(f"`ranges` gives {limits!r} for {column.name!r}, but needs a number column and (low, high).")
    fill = column.fill if column.kind == "number" else (low + high) / 2
    return replace(column, kind="number", low=low, span=high - low, fill=fill) if high > low else column


class FirstTable(NamedTuple):
    """A knowledge base without rows or balls, the sampled rows, how many each stands for, and each label code's id."""

    kb: KnowledgeBase
    rows: Rows
    weights: Floats
    by_code: dict[int, int]
    digest: Digest


def read_first_table(period: Period, batch: Batch) -> FirstTable:
    settings, keep = period.settings, as_list(period.settings.keep)
    draft = first_awake(period, draft_schema(batch.head(), settings), batch, [*keep, *(settings.ranges or ())])
    summary = batch.summarise(Summariser(draft, None, period.seed, 0, settings.sample_size))
    digest = summary.hashes.digest(summary.n_rows, draft)
    draft, summary = _screened(period, draft, summary)
    if not summary.names:
        raise InputError("The first fit requires y to be passed, but the target y is None or has only gaps.")
    schema, classes = settle_schema(draft, summary, settings), Classes.first(list(summary.names.values()))
    kept = schema.positions(keep)

    by_code = {code: classes.require(name).id for code, name in summary.names.items()}
    ids = np.array([by_code.get(code, UNKNOWN) for code in summary.label_codes.tolist()], np.int64)
    rows = summary.as_rows(schema, 0)._replace(labels=ids, sources=np.full(len(ids), Source.GIVEN, np.int8))
    schema = _without_label_copies(period, schema, rows, classes, kept)
    rows = rows.without(np.flatnonzero(schema.unread).tolist())
    if left_out := [c.name for j, c in enumerate(schema.columns) if c.kind in ("id", "time") and j not in kept]:
        period.tell("clocks", [], left_out)
    _report_labels(period, classes, summary.n_rows, round(summary.weights[ids == UNKNOWN].sum()))

    kb = KnowledgeBase.empty(schema, classes, tuple(Feature(j, 0, kept=True) for j in kept), period.seed)
    warn_of_crippling(period, replace(kb, sample=rows), ["sample_size", "alarm_rate"])
    return FirstTable(kb, rows, summary.weights, by_code, digest)


def _screened(period: Period, draft: Schema, summary: Summary) -> tuple[Schema, Summary]:
    """Return the schema with its codes, and the summary without those, footers, or strays in empty columns."""
    rows = summary.as_rows(draft, 0)
    summary = summary.without(find_footers(period, rows, summary.weights, summary.label_codes, summary.texts))
    draft = with_first_codes(period, draft, summary.rows.values, summary.label_codes, summary.texts)
    values = without_strays(draft.without_codes(summary.rows.values), summary.label_codes, draft.read)
    return draft, replace(summary, rows=summary.rows._replace(values=values))


def _without_label_copies(
    period: Period, schema: Schema, rows: Rows, classes: Classes, kept: Collection[int]
) -> Schema:
    copies, doubtful = ([j for j in found if j not in kept] for found in find_label_copies(schema, rows, classes))
    for topic, columns in (("label_copies", copies), ("near_copies", doubtful)):
        if columns:
            period.tell(topic, [], [schema.names[j] for j in columns])
    return schema.without(copies, "copy")


def warn_of_crippling(period: Period, kb: KnowledgeBase, names: Collection[str]) -> None:
    """Warn of those of the named settings that leave too little to classify with."""
    size, rate, n_classes = period.settings.sample_size, period.settings.alarm_rate, len(kb.classes.items)
    least, advice = _LEAST_PER_CLASS * n_classes, [Advice("To get the rows back", "undo")] * bool(kb.records)
    if "sample_size" in names and size is not None and size < min(least, kb.sample.n_rows):
        period.tell("small_sample", advice=advice, size=size, n=max(1, size // n_classes), least=least)
    if "alarm_rate" in names and period.is_adaptive and rate > _HIGHEST_ALARM_RATE:
        period.tell("many_alarms", rate=rate)


def _report_labels(period: Period, classes: Classes, n_rows: int, n_unlabelled: int) -> None:
    period.report(*lookalike_findings(classes, [item.id for item in classes.items]))
    if n_unlabelled:
        period.tell("unlabelled", n=n_unlabelled)
    if len(classes.items) == 1:
        period.tell("one_class", [classes.items[0].name])
    elif len(classes.items) > max(20, (n_rows - n_unlabelled) / 2):
        period.tell("many_classes", n=len(classes.items))


def first_subset(period: Period, kb: KnowledgeBase, members: Members) -> KnowledgeBase:
    check_kept(period, kb)
    kb = reselect(period, kb, members, kb.schema.read)
    is_guess = kb.ranking and kb.sample.n_rows >= TOO_FEW_TO_TEST and all(rank.worth <= 0 for rank in kb.ranking.ranks)
    if not kb.features and not any(period.budget(kb).allows([j]) for j in kb.schema.read):
        raise InputError(f"{period.budget(kb)} is below the price of every column.")
    if len(kb.classes.items) > 1 and (is_guess or not kb.features):
        period.tell("guess", outcome="The selected columns are a guess" if kb.features else "No column was selected")
    return kb
