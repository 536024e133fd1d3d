"""Edits to the classes."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.outlines import Outline, outline_balls
from everselect.learning.classes import lookalike_findings
from everselect.learning.columns.choosing import respend
from everselect.learning.context import Period
from everselect.wording import listing


def rename(period: Period, kb: KnowledgeBase, old: Name, new: Name) -> tuple[KnowledgeBase, str]:
    item, holder = kb.classes.require(old), kb.classes.find(new)
    if holder not in (None, item):
        raise InputError(f"There is a class {new!r} already. If the two are one class, merge them.")
    if kb.classes.means_unknown(new) or (isinstance(new, float) and not isfinite(new)) or not str(new).strip():
        raise InputError(f"{new!r} stands for rows without a class, so no class can have that name.")
    kb = replace(kb, classes=kb.classes.rename(item.id, new))
    period.report(*lookalike_findings(kb.classes, [item.id]))
    return kb, f"renaming {item.name!r} to {new!r}"


def merge(period: Period, kb: KnowledgeBase, names: Sequence[Name]) -> tuple[KnowledgeBase, str]:
    """Merge into the first class that a person has named, or else into the first."""
    items = list(dict.fromkeys(map(kb.classes.require, names)))
    if len(items) < 2:
        raise InputError("Name at least two different classes to merge.")
    target = next((item for item in items if item.named), items[0])
    items.remove(target)
    for item in items:
        kb = kb.with_fewer_classes(kb.classes.merge(item.id, target.id))
    return period.cover(respend(period, kb)), f"merging {listing(item.name for item in items)} into {target.name!r}"


def reject(period: Period, kb: KnowledgeBase, name: Name) -> tuple[KnowledgeBase, str]:
    item = kb.classes.require(name)
    outline = Outline(item.name, outline_balls(kb.schema, kb.sample, item.id), period.number, kb.classes.next_id)
    kb = replace(kb.with_fewer_classes(kb.classes.reject(item.id)), rejected=(*kb.rejected, outline))
    return period.cover(respend(period, kb)), f"rejecting {item.name!r}"
