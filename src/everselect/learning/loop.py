"""Algorithm 1: initial learning, then open learning, one period at a time."""

from everselect.io.batches.labelling import Labeller
from everselect.io.batches.sources import Batch
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.learning.checks.made_up_rows import real_rows
from everselect.learning.checks.repeats import drop_replaced
from everselect.learning.checks.screening import check_batch, leave_undecided
from everselect.learning.classes import assign_classes, discover, identify
from everselect.learning.closing import commit, label_rows
from everselect.learning.context import Period
from everselect.learning.drift import start_measuring_drift
from everselect.learning.first_fit import first_subset, read_first_table
from everselect.learning.last_batch import RowResults
from everselect.learning.reading import BatchSample, Request
from everselect.learning.updating import admit, enhance_subset, update_balls


def initial_learning(period: Period, batch: Batch) -> tuple[KnowledgeBase, RowResults]:
    """Lines 2-8: select the first subset, and cover the labelled rows with balls."""
    kb, rows, weights, by_code, digest = read_first_table(period, batch)
    kb, members = admit(period, kb, real_rows(period, kb, rows), weights)
    kb = first_subset(period, kb, members)  # Eq. (7) and (8)
    kb = period.cover(kb, members)  # Eq. (9)
    labelled = batch.label(Labeller(rows.positions, rows.labels, by_code, kb.classes.next_id))
    return commit(period, kb, batch, labelled, [digest])


def open_learning(
    period: Period, sample: BatchSample, batch: Batch, request: Request
) -> tuple[KnowledgeBase, RowResults]:
    """Lines 10-26: identify the rows of the first pass's sample, learn new classes, and enhance the subset."""
    kb, sample, replaced_rows = check_batch(period, sample, batch, request)

    # Class identification
    sample = identify(period, sample)  # Eq. (10) and (11)
    kb, sample, groups = discover(period, kb, sample)  # Line 14
    kb, sample = assign_classes(period, kb, sample, groups)
    sample = leave_undecided(period, kb, sample)
    drift = start_measuring_drift(period, kb, sample)

    # Granular-ball updating
    kb, sample = drop_replaced(period, kb, sample, replaced_rows, request.replaced)
    kb, sample, update = update_balls(period, kb, sample)  # Eq. (12) and (13)

    # Feature subset enhancement
    selected_before = kb.selected
    kb = enhance_subset(period, kb, update, sample.quality)  # Eq. (14)

    # The second pass gives every row its class.
    labelled = label_rows(period, kb, batch, sample)
    digests = [*(request.undone.digests if request.undone else []), sample.digest]
    left_pool = sample.rows.labels[~sample.in_batch & (sample.rows.labels != UNKNOWN)]
    return commit(period, kb, batch, labelled, digests, left_pool, drift(), selected_before)
