"""Algorithm 1: initial learning, then open learning, one period at a time."""

from __future__ import annotations

from functools import partial

from everselect.io.batches.sources import Batch
from everselect.knowledge.records import PeriodRecord
from everselect.learning.checks.interpolation import real_rows
from everselect.learning.checks.replacing import drop_replaced
from everselect.learning.checks.screening import check_batch
from everselect.learning.checks.waiting import leave_undecided
from everselect.learning.classes import assign_classes, discover, identify
from everselect.learning.closing import Outcome, commit, label_first_rows, label_rows
from everselect.learning.context import Period
from everselect.learning.drift import measure_drift
from everselect.learning.first_fit import ColumnChoices, first_subset, read_history
from everselect.learning.reading import BatchSample, Request
from everselect.learning.updating import admit, enhance_subset, update_balls


def initial_learning(period: Period, batch: Batch, choices: ColumnChoices) -> Outcome:
    """Lines 2-8: select the first subset, and cover the labelled rows with balls."""
    kb, rows, weights, by_code, digest = read_history(period, batch, choices)
    kb, members, _ = admit(period, kb, real_rows(period, kb, rows), weights)
    kb = first_subset(period, kb, members)  # Eq. (7) and (8)
    kb = period.cover(kb, members)  # Eq. (9)
    labelled = label_first_rows(kb, batch, rows, by_code)
    return commit(period, kb, batch, labelled, [digest])


def open_learning(
    period: Period, sample: BatchSample, batch: Batch, request: Request, repeated: PeriodRecord | None
) -> Outcome:
    """Lines 10-26: identify the batch's rows, learn classes from the unknown ones, and enhance the subset.

    `sample` comes from the first pass over the batch. `repeated` is the period whose rows it brings anew, if any.
    """
    kb, watched, sample, quality, replaced = check_batch(period, sample, batch, request, repeated)

    # Class identification
    identified = identify(period, watched, sample, quality)  # Eq. (10) and (11)
    kb, identified, groups = discover(period, kb, watched, identified, quality)  # Line 14
    kb, assigned = assign_classes(period, kb, identified, *groups)
    identified, assigned = leave_undecided(period, kb, identified, assigned, quality)
    drift = period.meanwhile(partial(measure_drift, kb=kb, identified=identified, ids=assigned.ids))  # On a thread.

    # Granular-ball updating
    kb, assigned = drop_replaced(period, kb, identified, assigned, replaced, quality.unwatched)
    kb, update = update_balls(period, kb, identified, assigned, sample.texts, quality)  # Eq. (12) and (13)

    # Feature subset enhancement
    selected_before = kb.selected
    kb = enhance_subset(period, kb, update, quality)  # Eq. (14)

    # The second pass gives every row its class.
    labelled = label_rows(period, kb, batch, identified, update.ids, assigned.by_code, quality)
    digests = [*(request.redone.digests if request.redone else []), sample.digest(quality.broken)]
    return commit(period, kb, batch, labelled, digests, update.left_pool, drift(), selected_before)
