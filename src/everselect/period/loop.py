"""Algorithm 1: initial learning, then open learning, one period at a time. Each step has a module of its name."""

from __future__ import annotations

from functools import partial

from everselect.batches.sources import Batch
from everselect.knowledge.base import KnowledgeBase
from everselect.period.assign_classes import assign_classes
from everselect.period.check_quality import check_quality
from everselect.period.columns import ColumnChoices
from everselect.period.commit import Outcome, commit
from everselect.period.context import Period
from everselect.period.discover import discover
from everselect.period.enhance_subset import enhance_subset
from everselect.period.extend_schema import extend_schema, watch
from everselect.period.first_subset import first_subset
from everselect.period.heed_labels import heed_labels
from everselect.period.identify import identify
from everselect.period.label_rows import label_first_rows, label_rows
from everselect.period.measure_drift import measure_drift
from everselect.period.open_columns import Request, open_columns
from everselect.period.read_history import read_history, report_empty_selection
from everselect.period.recognise import drop_replaced, recognise
from everselect.period.screen_values import screen_values
from everselect.period.set_aside import set_aside
from everselect.period.summarise import summarise
from everselect.period.update_balls import admit, update_balls


def initial_learning(period: Period, batch: Batch, choices: ColumnChoices) -> Outcome:
    """Lines 2-8: select the first subset, and cover the labelled rows with balls."""
    kb, rows, weights, given, digest = read_history(period, batch, choices)
    kb, members, _ = admit(period, kb, rows, weights)
    kb = first_subset(period, kb, members)  # Eq. (7) and (8)
    report_empty_selection(period, kb)
    kb = period.cover(kb, members)  # Eq. (9)
    labelled = label_first_rows(kb, batch, rows, given)
    return commit(period, kb, batch, labelled, digest)


def open_learning(period: Period, before: KnowledgeBase, batch: Batch, request: Request) -> Outcome:
    """Lines 10-26: identify the batch's rows, learn classes from the unknown ones, and enhance the subset."""
    head = batch.head()
    before, absent = open_columns(period, before, head, request)
    first_pass = partial(summarise, period, batch=batch, head=head, absent=absent)
    before, summary = screen_values(period, before, first_pass)
    kb, summary, replaced = recognise(period, before, summary)
    kb, summary, quality = check_quality(period, kb, summary, request.accept)
    kb = extend_schema(period, kb, summary, quality)
    watched = watch(period, before, kb, summary, quality)
    identified = identify(period, watched, summary, quality)  # Eq. (10) and (11)
    groups = discover(period, watched, identified, quality)  # Line 14
    kb, identified, groups = set_aside(period, kb, identified, groups)
    groups = heed_labels(period, watched, identified, groups)
    kb, assigned = assign_classes(period, kb, identified, groups)
    drift = period.meanwhile(partial(measure_drift, kb=kb, identified=identified, ids=assigned.ids))
    kb, assigned = drop_replaced(period, kb, identified, assigned, replaced)
    kb, update = update_balls(period, kb, identified, assigned, summary.texts, quality)  # Eq. (12) and (13)
    kb = enhance_subset(period, before, kb, update, quality)  # Eq. (14)
    labelled = label_rows(period, kb, batch, identified, update.ids, assigned.by_code, quality)  # The second pass
    return commit(period, kb, batch, labelled, summary.digest, update.left_pool, drift())
