"""Edits to the columns and the subset."""

from __future__ import annotations

from dataclasses import replace

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.schema import Column
from everselect.period.columns import ColumnKey
from everselect.period.context import Period
from everselect.period.enhance_subset import add_columns


def retire(period: Period, kb: KnowledgeBase, column: ColumnKey) -> tuple[KnowledgeBase, str]:
    j = kb.schema.position(column)
    name, was_selected = kb.schema.names[j], j in kb.selected
    if kb.schema.columns[j].kind == "retired":
        raise InputError(f"Column {name!r} is retired already.")
    if kb.schema.read == [j]:
        raise InputError(f"{name!r} is the last column, so it cannot be retired.")
    features = tuple(feature for feature in kb.features if feature.column != j)
    kb = replace(kb, schema=kb.schema.put({j: Column(name, "retired")}), features=features)
    kb = kb.with_stored(kb.stored.without([j]))
    members = period.members(kb)
    kb = period.cover(kb, members)
    return add_columns(period, kb, members, kb.schema.read) if was_selected else kb, f"retiring {name!r}"


def prune(period: Period, kb: KnowledgeBase) -> tuple[KnowledgeBase, str]:
    """Select again among the selected columns. Those that stay keep their reasons."""
    kept = replace(kb, features=tuple(feature for feature in kb.features if feature.kept))
    needed = add_columns(period, kept, period.members(kb), kb.selected).selected
    return replace(kb, features=tuple(f for f in kb.features if f.column in needed)), "pruning"
