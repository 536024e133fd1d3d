"""Summarising what a site knows, and trying the summary as a partner would use it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Finding
from everselect.knowledge.rows import FIRST_SUMMARY, Rows, rank_in_group
from everselect.knowledge.summaries import Summary, history_of, site_of, state_at
from everselect.learning.context import Period
from everselect.learning.edits.absorb import drawn_rows, with_summary
from everselect.model.impute import completed
from everselect.model.safe_balls import different_rows, safe_balls
from everselect.model.trial import cause_and_remedy, shortfall
from everselect.wording import listing

_TOLERANCE = 0.1  # Of mean recall.
_TRIED_ROWS = 500


def summarise(period: Period, kb: KnowledgeBase, min_rows: int, site: str | None) -> Summary:
    """Summarise the site's own rows, and so nothing that it has absorbed."""
    schema, rows = kb.schema, different_rows(kb.schema, kb.sample.take(~kb.sample.drawn))
    balls = safe_balls(kb, rows, schema.read, min_rows)
    shared = {ball.label for ball in balls}
    if left_out := [item.name for item in kb.classes.items if item.id not in shared]:
        message = f"Left out of the summary, for lack of {min_rows} clearly different rows of this site's own"
        period.report(Finding("labels", f"{message}: {listing(left_out, 50)}.", left_out))
    summary = Summary(
        site or site_of(kb),
        kb.step,
        state_at(kb, kb.step),
        history_of(kb),
        [schema.names[j] for j in schema.read],
        {i: codes for i, j in enumerate(schema.read) if (codes := schema.columns[j].missing_codes)},
        {item.id: (item.name, item.named) for item in kb.classes.items if item.id in shared},
        balls,
        0 if schema.named else len(schema.columns),
    )
    _try(period, kb, summary, rows.take(np.isin(rows.labels, list(shared))), min_rows)
    return summary


def _try(period: Period, kb: KnowledgeBase, summary: Summary, rows: Rows, min_rows: int) -> None:
    """Refuse a summary whose drawn rows teach much less than as many real ones. Both are judged on other real rows."""
    ranks, n_each = rank_in_group(rows.labels, rows.priorities), max(_TRIED_ROWS // len(summary.classes), 20)
    is_tried = (ranks % 3 == 0) & (ranks < 3 * n_each)
    tried = completed(kb, rows.take(is_tried))

    def answers_rightly(taught: KnowledgeBase) -> Mask:
        predictor = period.answering(period.cover(replace(taught, rejected=())))
        right: Mask = predictor.answer(tried.values)[0] == tried.labels
        return right

    columns = dict(enumerate(kb.schema.read))
    drawn = drawn_rows(period, kb, summary.balls, columns, FIRST_SUMMARY, 2 * n_each)
    partner = KnowledgeBase.empty(kb.schema.without(kb.schema.read, "blank"), kb.classes, kb.features, kb.seed)
    theirs = answers_rightly(replace(partner, schema=with_summary(partner, summary, columns, drawn), sample=drawn))
    tolerance = _TOLERANCE + period.settings.alarm_rate
    if not shortfall(kb, tried, theirs | True, theirs, tolerance):  # Not even against a source that never errs.
        return
    ours = answers_rightly(replace(kb, sample=rows.take(~is_tried & (ranks < 3 * n_each))))
    if loss := shortfall(kb, tried, ours, theirs, tolerance):
        named = {
            j: [text for ball in summary.balls for text in ball.shares[i]]
            for i, j in columns.items()
            if i in summary.balls[0].shares
        }
        cause = cause_and_remedy(kb, tried.take(ours & ~theirs), named, min_rows)
        raise InputError(f"The summary was not written: against the stored rows themselves, {loss}. {cause}")
