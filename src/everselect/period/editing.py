"""The user's edits, with the covering and the selecting that they call for. Each returns a new knowledge base."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everselect.errors import InputError
from everselect.knowledge import edits
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Column
from everselect.period.columns import ColumnKey
from everselect.period.naming import warn_of_lookalikes
from everselect.period.steps import Steps
from everselect.wording import listing


def rename(steps: Steps, kb: KnowledgeBase, old: Name, new: Name) -> KnowledgeBase:
    item = kb.classes.require(old)
    renamed = edits.rename(kb, item.id, new)
    steps.warnings += [w for w in warn_of_lookalikes(renamed.classes, item.id) if repr(new) in w]
    return renamed.following(kb, f"renaming {item.name!r} to {new!r}")


def merge(steps: Steps, kb: KnowledgeBase, names: Sequence[Name]) -> KnowledgeBase:
    """Merge into the first class that a person has named, or else into the first."""
    items = list(dict.fromkeys(map(kb.classes.require, names)))
    if len(items) < 2:
        raise InputError("Name at least two different classes to merge.")
    target = next((item for item in items if item.named), items[0])
    merged = kb
    for item in items:
        if item is not target:
            merged = edits.merge(merged, item.id, target.id)
    others = listing(item.name for item in items if item is not target)
    return steps.cover(merged).following(kb, f"merging {others} into {target.name!r}")


def reject(steps: Steps, kb: KnowledgeBase, name: Name) -> KnowledgeBase:
    item = kb.classes.require(name)
    return steps.cover(edits.reject(kb, item.id)).following(kb, f"rejecting {item.name!r}")


def retire(steps: Steps, kb: KnowledgeBase, column: ColumnKey) -> KnowledgeBase:
    j = kb.schema.position(column)
    name = kb.schema.names[j]
    if kb.schema.columns[j].kind == "retired":
        raise InputError(f"Column {name!r} is retired already.")
    if kb.schema.read == [j]:
        raise InputError(f"{name!r} is the last column, so it cannot be retired.")

    def without(rows: Rows) -> Rows:
        return rows._replace(values=np.where(np.arange(rows.values.shape[1]) == j, np.nan, rows.values))

    retired = steps.cover(
        replace(
            kb,
            schema=kb.schema.put({j: Column(name, "retired")}),
            features=tuple(feature for feature in kb.features if feature.column != j),
            sample=without(kb.sample),
            pool=without(kb.pool),
        )
    )
    if j in kb.selected:
        retired = steps.enhance(retired, retired.schema.read)
    return retired.following(kb, f"retiring {name!r}")


def prune(steps: Steps, kb: KnowledgeBase) -> KnowledgeBase:
    """Select again among the selected columns. Those that stay keep their reasons."""
    kept = replace(kb, features=tuple(feature for feature in kb.features if feature.kept))
    needed = steps.enhance(kept, kb.selected).selected
    return replace(kb, features=tuple(f for f in kb.features if f.column in needed)).following(kb, "pruning")


def undo(kb: KnowledgeBase) -> KnowledgeBase:
    if kb.previous is None:
        raise InputError("There is nothing to undo: only the last update or edit is kept, and none is left.")
    return kb.previous
