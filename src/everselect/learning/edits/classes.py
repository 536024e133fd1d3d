"""Edits to the classes. `split` and `label` both end in `relabel`."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Name
from everselect.knowledge.doubts import settle
from everselect.knowledge.outlines import Outline, outline_balls
from everselect.knowledge.reasons import Contrasts
from everselect.knowledge.rows import Rows, Source, bound_sample
from everselect.learning.classes import lookalike_findings
from everselect.learning.columns.choosing import reselect, respend
from everselect.learning.context import Period
from everselect.learning.teaching.space import Space, cuts
from everselect.wording import listing

_MOST_BALLS = 4

_DIRECTIONS = 3
_MOST_FILLED = 0.1  # Of a direction's weight, for a row's place along it to count as measured.

# The subset never shrinks on its own, so it is not put to the test for a few rows at a border.
_MARKED_GROWTH, _MANY_ROWS = 0.25, 20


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
    parts = _parts(Space(kb), item.id, _MOST_BALLS, at_valleys=True)  # No ball should cover the space between them.
    outline = Outline(item.name, outline_balls(kb.schema, kb.sample, parts), period.number, kb.classes.next_id)
    kb = replace(kb.with_fewer_classes(kb.classes.reject(item.id)), rejected=(*kb.rejected, outline))
    return period.cover(respend(period, kb)), f"rejecting {item.name!r}"


def split(period: Period, kb: KnowledgeBase, name: Name, n_parts: int | None) -> tuple[KnowledgeBase, str]:
    """The part with the most given labels, or else the largest, stays the class. The others are discovered ones."""
    item = kb.classes.require(name)
    space = Space(kb)
    parts = _parts(space, item.id, n_parts or space.rows.n_rows, at_valleys=n_parts is None)
    if n_parts is None and len(parts) == 1:
        raise InputError(f"The rows of {item.name!r} show no parts. To split it all the same, give their number.")
    if len(parts) < (n_parts or 0):
        raise InputError(f"{item.name!r} has too few different stored rows for {n_parts} parts.")
    parts.sort(key=lambda part: (-space.given[part].sum(), -len(part)))

    counts, classes, labels, sources = kb.row_counts(), kb.classes, space.labels.copy(), space.rows.sources.copy()
    n_given = [int(np.sum(sources[part] == Source.GIVEN)) for part in parts[1:]]
    for part in parts[1:]:
        labels[part], sources[part], classes = classes.next_id, Source.INFERRED, classes.mint(period.number)
    kb = relabel(period, replace(kb, classes=classes), space.rows._replace(labels=labels, sources=sources), counts)

    contrasts = Contrasts(kb.schema, kb.sample)
    for new in kb.classes.items[1 - len(parts) :]:
        differences = contrasts.differences(new.id, item.id)[:3]
        names = [difference.column for difference in differences]
        apart = "; ".join(f"{d.column!r} {d.predicate}" for d in differences) or "No column stands out"
        period.tell("split_off", [new.name, item.name], names, n=new.size, apart=apart)
    if sum(n_given):
        heirs = [new.name for new, n in zip(kb.classes.items[1 - len(parts) :], n_given, strict=True) if n]
        period.tell("overrode", [item.name, *heirs], n=sum(n_given))
    return kb, f"splitting {item.name!r} into {len(parts)} parts"


def _parts(space: Space, id: int, most: int, *, at_valleys: bool) -> list[Integers]:
    """Halve the part of a class that has the best cut, until there are enough or no such cut is left."""

    def halving(part: Integers) -> tuple[bool, float, Mask]:
        return _halving(space.points[part], np.isnan(space.measured(part)), space.spread_without(id))

    parts: list[Integers] = [space.members[id]]
    halvings = [halving(parts[0])]
    while len(parts) < most:
        best = max(range(len(parts)), key=lambda i: halvings[i][:2])
        is_valley, _, upper = halvings[best]
        if (at_valleys and not is_valley) or upper.all() or not upper.any():
            break
        halves = [parts[best][upper], parts[best][~upper]]
        parts[best : best + 1], halvings[best : best + 1] = halves, map(halving, halves)
    return parts


def _halving(points: Floats, filled: Mask, spreads: Floats) -> tuple[bool, float, Mask]:
    """Return whether the best cut, along an axis or a main direction, is a valley; what it explains; and one side.

    Values that were `filled` in are no evidence of a cut. They only place their rows on a side of it.
    """
    centered = points - np.sum(points * ~filled, axis=0) / np.maximum(np.sum(~filled, axis=0), 1)
    directions = np.linalg.svd(centered * ~filled, full_matrices=False)[2][:_DIRECTIONS].T
    along = np.hstack([centered, centered @ directions])
    evidence = np.where(np.hstack([filled, filled @ directions**2 > _MOST_FILLED]), np.nan, along)
    cut = cuts(evidence, np.append(spreads, np.sqrt(spreads**2 @ directions**2)))
    explained = cut.shares * np.nansum(evidence**2, axis=0)
    best = np.lexsort((np.where(cut.real, cut.shares, explained), cut.real))[-1]
    return bool(cut.real[best]), float(explained[best]), along[:, best] > cut.thresholds[best]


def relabel(period: Period, kb: KnowledgeBase, rows: Rows, counts: Floats) -> KnowledgeBase:
    """Take `rows` for `kb.stored`. Each stands for `counts` rows of the stream, which change class with it.

    The sizes, the balls and the subset follow.
    """
    rows = rows._replace(sources=np.where(rows.drawn, Source.SUMMARY, rows.sources).astype(np.int8))
    before = kb.stored_classes
    moved, n_ids = rows.labels != before, kb.classes.next_id
    kb, rows = settle(kb, rows)
    placed = np.flatnonzero(rows.labels != UNKNOWN)
    sample = rows.take(placed[bound_sample(rows.with_columns(0).take(placed), period.settings.sample_size)])
    classes = kb.classes.transfer(before, rows.labels, counts)
    kb = replace(kb, classes=classes, sample=sample, pool=rows.take(rows.labels == UNKNOWN))
    if not moved.any() and np.isin(kb.cover.balls.labels, sample.labels).all():  # Nor have classes merged.
        return kb
    members = period.members(kb)
    n_now, n_new = (np.bincount(ids + 1, minlength=n_ids + 1)[1:] for ids in (rows.labels, rows.labels[moved]))
    if grown := np.flatnonzero(n_new > np.minimum(_MARKED_GROWTH * n_now, _MANY_ROWS)).tolist():
        kb = reselect(period, kb, members, kb.schema.read, grown)
    return period.cover(kb, members)
