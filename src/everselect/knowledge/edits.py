"""Edits to the classes of a knowledge base. After a merge or a rejection, the caller must cover the sample again."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Name


def rename(kb: KnowledgeBase, id: int, name: Name) -> KnowledgeBase:
    """Give a class another name, in the period records too."""
    old, holder = kb.classes[id], kb.classes.find(name)
    if holder is not None and holder.id != id:
        raise InputError(f"There is a class {name!r} already. If the two are one class, merge them.")
    if kb.classes.is_gap(name) or name != name or name in (np.inf, -np.inf) or not str(name).strip():
        raise InputError(f"{name!r} stands for rows without a class, so no class can have that name.")
    history = tuple(
        replace(record, new_classes=[name if other == old.name else other for other in record.new_classes])
        for record in kb.history
    )
    return replace(kb, classes=kb.classes.put(replace(old, name=name, named=True)), history=history)


def merge(kb: KnowledgeBase, id: int, into: int) -> KnowledgeBase:
    """Move all rows of one class into another, which keeps its id and its name."""
    target = kb.classes[into]
    kb = replace(kb, classes=kb.classes.put(replace(target, size=target.size + kb.classes[id].size)))
    return _redirect(kb, id, into)


def reject(kb: KnowledgeBase, id: int) -> KnowledgeBase:
    """Forget a class and its rows."""
    if len(kb.classes.items) == 1:
        raise InputError(f"{kb.classes[id].name!r} is the only class, so it cannot be rejected.")
    return _redirect(replace(kb, sample=kb.sample.take(kb.sample.labels != id)), id, UNKNOWN)


def _redirect(kb: KnowledgeBase, id: int, into: int) -> KnowledgeBase:
    """Drop a class, and point whatever referred to it at another class or at none."""

    def moved(other: int) -> int:
        return into if other == id else other

    features = []
    for feature in kb.features:
        pairs = ((min(moved(a), moved(b)), max(moved(a), moved(b))) for a, b in feature.pairs)
        features.append(replace(feature, pairs=tuple(dict.fromkeys((a, b) for a, b in pairs if UNKNOWN != a != b))))
    history = []
    for record in kb.history:
        rows: Counter[int] = Counter()
        for other, n in record.class_rows:
            rows[moved(other)] += n
        del rows[UNKNOWN]
        new_classes = [name for name in record.new_classes if name != kb.classes[id].name]
        history.append(replace(record, class_rows=sorted(rows.items()), new_classes=new_classes))
    return replace(
        kb,
        classes=kb.classes.drop(id),
        sample=kb.sample._replace(labels=np.where(kb.sample.labels == id, into, kb.sample.labels)),
        features=tuple(features),
        history=tuple(history),
    )
