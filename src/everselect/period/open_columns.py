"""Which columns a batch brings: those that are read from now on, and those that a partial batch leaves out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from everselect.errors import InputError
from everselect.io.batches.frames import Frame
from everselect.io.batches.reading import extra_columns
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Advice, Finding, lack_of
from everselect.knowledge.schema import Column, Schema
from everselect.period.columns import ColumnKey
from everselect.period.context import Period
from everselect.wording import counted, listing

_MOST_ADVISED = 10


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
