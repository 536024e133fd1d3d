"""Edits to the classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from everselect.errors import InputError
from everselect.knowledge import edits
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.outlines import Outline, outline_balls
from everselect.learning.classes import lookalike_findings
from everselect.learning.context import Period
from everselect.wording import listing


def rename(period: Period, kb: KnowledgeBase, old: Name, new: Name) -> tuple[KnowledgeBase, str]:
    item = kb.classes.require(old)
    kb = edits.rename(kb, item.id, new)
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
        kb = edits.merge(kb, item.id, target.id)
    return period.cover(kb), f"merging {listing(item.name for item in items)} into {target.name!r}"


def reject(period: Period, kb: KnowledgeBase, name: Name) -> tuple[KnowledgeBase, str]:
    item = kb.classes.require(name)
    outline = Outline(item.name, outline_balls(kb.schema, kb.sample, item.id), period.number, kb.classes.next_id)
    return period.cover(
        replace(edits.reject(kb, item.id), rejected=(*kb.rejected, outline))
    ), f"rejecting {item.name!r}"
