"""The rows of rejected classes, when they come back. They get no class, and are not kept."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.geometry.arrays import Integers, Mask
from everselect.io.batches.reading import NO_LABEL
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.findings import Finding
from everselect.knowledge.outlines import FRINGE, Ball, Border, Outline
from everselect.knowledge.rows import Source
from everselect.period.context import Period
from everselect.period.identify import Identified
from everselect.wording import counted

_LEAST_ROWS = 3


def set_aside(
    period: Period, kb: KnowledgeBase, identified: Identified, groups: Integers
) -> tuple[KnowledgeBase, Mask]:
    """Return which rows are of no rejected class. `groups` are as the method returned them. Labels overrule."""
    rows, unlabelled, kept = identified.rows, identified.given.codes == NO_LABEL, np.ones(len(groups), bool)
    for outline in kb.rejected:
        if _overruled(kb, outline, identified):
            kb = replace(kb, rejected=tuple(other for other in kb.rejected if other is not outline))
            message = f"Rows like those of the rejected class {outline.name!r} have got labels, so they count again."
            period.report(Finding("labels", message, news=True))
            continue
        back = np.zeros(len(groups), bool)
        for ball in outline.balls:
            back |= _returned(kb, ball, identified, groups) & unlabelled & kept
        if n_rows := round(identified.weights[back & (rows.periods == period.number)].sum()):
            message = (
                f"The rejected class {outline.name!r} is back with {counted(n_rows, 'row')}, left unknown. "
                "To have it as a class after all, label some of them."
            )
            period.report(Finding("labels", message, [outline.name], news=True))
        kept &= ~back
    return kb, kept


def _returned(kb: KnowledgeBase, ball: Ball, identified: Identified, groups: Integers) -> Mask:
    values = identified.rows.values
    distances, nearer = ball.distances(kb.schema, values), Border(kb.schema, kb.sample, ball).is_nearer(values, groups)
    strange = (groups <= UNKNOWN) | (identified.rows.labels == UNKNOWN)
    back: Mask = (distances <= 1) & strange & nearer
    # A class's tails go with it, and so does a run that lies a little to one side.
    for group in np.unique(groups[groups < UNKNOWN]):
        own = groups == group
        if np.median(distances[own]) <= 1:
            back |= own & ((distances <= FRINGE) | (np.sum(own & (distances > FRINGE)) <= 0.1 * own.sum()))
    if back.sum() >= _LEAST_ROWS:  # Its near side would otherwise join a known class, and draw the rest after it.
        back |= (distances <= np.where(strange, FRINGE, 1)) & nearer
    return back


def _overruled(kb: KnowledgeBase, outline: Outline, identified: Identified) -> bool:
    """Tell whether people have since labelled such rows: one as a new class, or several as an old one."""
    stored, (codes, names) = kb.sample, identified.given
    since = (stored.labels >= outline.next_id) | (stored.periods >= max(1, outline.period))
    stored = stored.take(since & (stored.sources == Source.GIVEN))
    known = {code: item.id for code, name in names.items() if (item := kb.classes.find(name))}
    told = codes[codes != NO_LABEL].tolist()
    values = np.concatenate([stored.values, identified.rows.values[codes != NO_LABEL]])
    ids = np.append(stored.labels, np.array([known.get(code, -code) for code in told], np.int64))
    is_old, inside = (ids >= 0) & (ids < outline.next_id), np.zeros(len(ids), bool)
    for ball in outline.balls:
        nearer = Border(kb.schema, kb.sample, ball).is_nearer(values, np.where(is_old, ids, UNKNOWN))
        inside |= (ball.distances(kb.schema, values) <= 1) & nearer
    _, classes, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    counts = np.bincount(classes, inside, len(sizes))
    needed = np.where(is_old, np.maximum(_LEAST_ROWS, sizes[classes] / 10), sizes[classes] / 2)
    return bool((counts[classes] >= needed).any())
