"""Granular-ball updating: rows join the sample or the pending pool, and the balls follow."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.batches.reading import NO_LABEL
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.rows import Rows, bound_pool, bound_sample, rank_in_group
from everselect.period.arrivals import Arrivals
from everselect.period.steps import Steps

_LEAST_FOR_NEW_CLASS = 100
_LEAST_POOL = 200
LABELLED_PRIORITY = 0.25  # A person's label is worth more than the method's, so such rows stay longer.


def update_balls(
    steps: Steps, kb: KnowledgeBase, arrivals: Arrivals, ids: Integers, successors: Integers
) -> tuple[KnowledgeBase, Integers, list[int]]:
    """Store the arrivals under their ids.

    Return the knowledge base, the ids once pending rows have joined the new balls that hold them, and the classes
    that may need more columns. Class sizes are estimates from the weights until the second pass has counted.
    """
    labelled, is_new = arrivals.codes != NO_LABEL, ids >= len(successors)
    priorities = arrivals.rows.priorities
    rows = arrivals.rows._replace(labels=ids)
    # With a broken sensor, a row of a known class is partly borrowed, and teaches nothing.
    trusted = np.arange(len(ids)) >= (len(arrivals.positions) if arrivals.broken else 0)
    joining = (ids != UNKNOWN) & (trusted | is_new)
    held = joining & (ids == arrivals.rows.labels)

    previous = None
    if kb.cover is arrivals.placer.cover and (successors == np.arange(len(successors))).all():
        previous = replace(kb.cover, balls=kb.cover.balls.absorb(arrivals.verdict.balls[held], arrivals.weights[held]))
    rows = rows._replace(priorities=np.where(labelled, priorities * LABELLED_PRIORITY, priorities))
    kb, fresh = admit(steps, kb, rows.take(joining), arrivals.weights[joining], ~held[joining])
    kb = steps.cover(kb, previous, fresh)

    pending = ids == UNKNOWN
    if is_new.any() and pending.any():
        placer, ids = steps.placer(kb), ids.copy()
        placed = placer.classes(placer.identify(rows.values[pending]))
        ids[pending] = np.where(placed >= len(successors), placed, UNKNOWN)
    size = steps.settings.sample_size
    pool = bound_pool(rows.take((ids == UNKNOWN) & trusted), size and max(size // 4, _LEAST_POOL))
    changed = np.unique(ids[is_new | (labelled & joining & ~held)]).tolist()
    return replace(kb, pool=pool), ids, changed


def admit(
    steps: Steps, kb: KnowledgeBase, rows: Rows, weights: Floats, fresh: Mask | None = None
) -> tuple[KnowledgeBase, Mask]:
    """Add labelled rows to the bounded sample. Return the knowledge base, and which of its sample are `fresh` ones."""
    n_ids = kb.classes.next_id
    totals, squares = (np.bincount(rows.labels, w, n_ids) for w in (weights, weights**2))
    # The summary holds too many of a class's odd rows. Its lowest priorities, up to the effective size, do not.
    usable = np.ceil(totals**2 / np.maximum(squares, 1e-9))
    usable = np.maximum(usable, np.where(kb.classes.sizes() == 0, _LEAST_FOR_NEW_CLASS, 0))
    fair = rank_in_group(rows.labels, rows.priorities) < usable[rows.labels]

    joined = kb.sample.join(rows.take(fair))
    is_fresh = np.concatenate([np.zeros(kb.sample.n_rows, bool), fair[fair] if fresh is None else fresh[fair]])
    kept = bound_sample(joined, steps.settings.sample_size)
    return replace(kb, sample=joined.take(kept), classes=kb.classes.grow(totals)), is_fresh[kept]
