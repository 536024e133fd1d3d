"""Edits to how a column's values are read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.period.columns import ColumnKey
from everselect.period.context import Period
from everselect.wording import listing


def take_verbatim(period: Period, kb: KnowledgeBase, columns: Sequence[ColumnKey]) -> tuple[KnowledgeBase, str]:
    """Stored rows whose code was read as missing stay so."""
    old = {j: kb.schema.columns[j] for j in map(kb.schema.position, columns)}
    if not old:
        raise InputError("Name at least one column to take verbatim.")
    if unread := [column.name for column in old.values() if not column.is_read]:
        raise InputError(f"Column {listing(unread)} is not read, so its values make no difference.")
    plain = {j: replace(column, verbatim=True, missing_codes=(), levels=(), harmless=()) for j, column in old.items()}
    names = listing(column.name for column in old.values())
    return period.cover(replace(kb, schema=kb.schema.put(plain))), f"taking {names} verbatim"
