"""Parting a class without labels."""

from dataclasses import replace

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.reasons import Contrasts
from everselect.knowledge.rows import Source
from everselect.learning.context import Period
from everselect.learning.edits.relabel import relabel
from everselect.learning.teaching.space import Space
from everselect.learning.teaching.valleys import cuts

_DIRECTIONS = 3
_MOST_FILLED = 0.1  # Of a direction's weight, for a row's place along it to count as measured.


def split(period: Period, kb: KnowledgeBase, name: Name, n_parts: int | None) -> tuple[KnowledgeBase, str]:
    """The part with the most given labels, or else the largest, stays the class. The others are discovered ones."""
    item = kb.classes.require(name)
    space = Space(kb)
    own = space.members[item.id]
    parts = _parts(space.points[own], np.isnan(space.measured(own)), space.spread_without(item.id), n_parts)
    if n_parts is None and len(parts) == 1:
        raise InputError(f"The rows of {item.name!r} show no parts. To split it all the same, give their number.")
    if len(parts) < (n_parts or 0):
        raise InputError(f"{item.name!r} has too few different stored rows for {n_parts} parts.")
    parts.sort(key=lambda part: (-space.given[own[part]].sum(), -len(part)))

    counts, classes, labels, sources = kb.row_counts(), kb.classes, space.labels.copy(), space.rows.sources.copy()
    n_given = [int(np.sum(sources[own[part]] == Source.GIVEN)) for part in parts[1:]]
    for part in parts[1:]:
        labels[own[part]], sources[own[part]], classes = classes.next_id, Source.INFERRED, classes.mint(period.number)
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


def _parts(points: Floats, filled: Mask, spreads: Floats, n_parts: int | None) -> list[Integers]:
    """Halve the part with the best cut, until there are enough or, without a number, no valley is left."""
    parts: list[Integers] = [np.arange(len(points))]
    halvings = [_halving(points, filled, spreads)]
    while len(parts) < (n_parts or len(points)):
        best = max(range(len(parts)), key=lambda i: halvings[i][:2])
        real, _, upper = halvings[best]
        if not (real or n_parts) or upper.all() or not upper.any():
            break
        halves = [parts[best][upper], parts[best][~upper]]
        parts[best : best + 1] = halves
        halvings[best : best + 1] = [_halving(points[half], filled[half], spreads) for half in halves]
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
