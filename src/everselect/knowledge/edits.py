"""Edits to the classes of a knowledge base. After a merge or a rejection, the caller must cover the sample again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes, Name


def rename(kb: KnowledgeBase, id: int, name: Name) -> KnowledgeBase:
    holder = kb.classes.find(name)
    if holder is not None and holder.id != id:
        raise InputError(f"There is a class {name!r} already. If the two are one class, merge them.")
    if kb.classes.means_unknown(name) or name != name or name in (np.inf, -np.inf) or not str(name).strip():
        raise InputError(f"{name!r} stands for rows without a class, so no class can have that name.")
    return replace(kb, classes=kb.classes.rename(id, name))


def merge(kb: KnowledgeBase, id: int, into: int) -> KnowledgeBase:
    """Move all rows of one class into another, which keeps its id and its name."""
    return _follow(kb, kb.classes.merge(id, into))


def reject(kb: KnowledgeBase, id: int) -> KnowledgeBase:
    """Forget a class and its rows."""
    if len(kb.classes.items) == 1:
        raise InputError(f"{kb.classes[id].name!r} is the only class, so it cannot be rejected.")
    return _follow(kb, kb.classes.reject(id))


def _follow(kb: KnowledgeBase, classes: Classes) -> KnowledgeBase:
    """Point the sample and the reasons at the classes that are left."""
    features = []
    for feature in kb.features:
        pairs = (sorted(classes.successors[list(pair)].tolist()) for pair in feature.pairs)
        features.append(replace(feature, pairs=tuple(dict.fromkeys((a, b) for a, b in pairs if UNKNOWN != a != b))))
    sample = kb.sample._replace(labels=classes.successors[kb.sample.labels])
    return replace(kb, classes=classes, sample=sample.take(sample.labels != UNKNOWN), features=tuple(features))
