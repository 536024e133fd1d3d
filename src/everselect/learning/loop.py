"""Algorithm 1: initial learning, then open learning, one period at a time."""

from __future__ import annotations

from functools import partial

from everselect.io.batches.sources import Batch
from everselect.knowledge.base import KnowledgeBase
from everselect.learning.classes import assign_classes, discover, identify
from everselect.learning.closing import Outcome, commit, label_first_rows, label_rows
from everselect.learning.context import Period
from everselect.learning.drift import measure_drift
from everselect.learning.first_fit import ColumnChoices, first_subset, read_history, real_rows
from everselect.learning.reading import (
    Request,
    check_quality,
    extend_schema,
    open_columns,
    recognise,
    screen_values,
    summarise,
    watch,
)
from everselect.learning.updating import admit, drop_replaced, enhance_subset, update_balls


def initial_learning(period: Period, batch: Batch, choices: ColumnChoices) -> Outcome:
    """Lines 2-8: select the first subset, and cover the labelled rows with balls."""
    kb, rows, weights, by_code, digest = read_history(period, batch, choices)
    kb, members, _ = admit(period, kb, real_rows(period, kb, rows), weights)
    kb = first_subset(period, kb, members)  # Eq. (7) and (8)
    kb = period.cover(kb, members)  # Eq. (9)
    labelled = label_first_rows(kb, batch, rows, by_code)
    return commit(period, kb, batch, labelled, digest)


def open_learning(period: Period, kb: KnowledgeBase, batch: Batch, request: Request) -> Outcome:
    """Lines 10-26: identify the batch's rows, learn classes from the unknown ones, and enhance the subset."""
    # The first pass, and the checks that real tables need. The paper has no counterpart.
    head = batch.head()
    kb, absent = open_columns(period, kb, head, request)
    sample = summarise(period, kb, batch, head, absent)
    kb, sample = screen_values(period, kb, sample, batch)
    kb, sample, replaced = recognise(period, kb, sample)
    kb, sample, quality = check_quality(period, kb, sample, request.accept)
    kb = extend_schema(period, kb, sample, quality)
    watched = watch(period, kb, sample, quality)  # Judges the batch, whereas `kb` is what is kept.

    # Class identification
    identified = identify(period, watched, sample, quality)  # Eq. (10) and (11)
    kb, identified, groups = discover(period, kb, watched, identified, quality)  # Line 14
    kb, assigned = assign_classes(period, kb, identified, *groups)
    drift = period.meanwhile(partial(measure_drift, kb=kb, identified=identified, ids=assigned.ids))  # On a thread.

    # Granular-ball updating, and feature subset enhancement
    kb, assigned = drop_replaced(period, kb, identified, assigned, replaced, quality)
    kb, update = update_balls(period, kb, identified, assigned, sample.texts, quality)  # Eq. (12) and (13)
    kb = enhance_subset(period, kb, update, quality)  # Eq. (14)

    # The second pass
    labelled = label_rows(period, kb, batch, identified, update.ids, assigned.by_code, quality)
    return commit(period, kb, batch, labelled, sample.digest, update.left_pool, drift())
