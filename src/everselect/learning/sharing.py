"""Summarising what a site knows, and trying the summary as a partner would use it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.findings import Finding
from everselect.knowledge.rows import FIRST_SUMMARY, Rows, rank_in_group
from everselect.knowledge.summaries import TAILS, Summary, history_of, site_of, state_at
from everselect.learning.context import Period
from everselect.learning.edits.absorb import drawn_rows, with_summary
from everselect.model.impute import completed
from everselect.model.safe_balls import different_rows, safe_balls
from everselect.model.trial import cause_and_remedy, shortfall, unnamed_share
from everselect.wording import listing

_TOLERANCE = 0.12  # Of mean recall.
_TRIED_ROWS = 500
_SPARE_ALARMS = 0.02


def summarise(period: Period, kb: KnowledgeBase, min_rows: int, site: str | None) -> Summary:
    """Summarise the site's own rows, and so nothing that it has absorbed."""
    schema, rows = kb.schema, different_rows(kb.schema, kb.sample.take(~kb.sample.drawn) if kb.absorbed else kb.sample)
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
    return _tried(period, kb, summary, rows, min_rows)


def _tried(period: Period, kb: KnowledgeBase, summary: Summary, rows: Rows, min_rows: int) -> Summary:
    """Loosen the summary until a partner knows the real rows. Refuse it if it still teaches much less."""
    ranks, n_each = rank_in_group(rows.labels, rows.priorities), max(_TRIED_ROWS // len(summary.classes), 20)
    is_used = (ranks < 3 * n_each) & np.isin(rows.labels, list(summary.classes))
    is_tried = is_used & (ranks % 3 == 0)
    tried, columns = completed(kb, rows.take(is_tried)), dict(enumerate(kb.schema.read))
    partner = KnowledgeBase.empty(kb.schema.without(kb.schema.read, "blank"), kb.classes, kb.features, kb.seed)

    def answers(taught: KnowledgeBase) -> Integers:
        return period.answering(period.cover(replace(taught, rejected=()))).answer(tried.values)[0]

    theirs, alarm_rate = None, period.settings.alarm_rate
    for looser in _ever_looser(kb, summary, rows, min_rows):
        drawn = drawn_rows(period, kb, looser, columns, FIRST_SUMMARY, 2 * n_each)
        ids = answers(replace(partner, schema=with_summary(partner, looser, columns, drawn), sample=drawn))
        if theirs is None or np.sum(ids == tried.labels) > theirs.sum():
            summary, theirs = looser, ids == tried.labels
        if np.mean(ids == UNKNOWN) <= alarm_rate + _SPARE_ALARMS:
            break
    assert theirs is not None
    if not shortfall(kb, tried, np.ones_like(theirs), theirs, _TOLERANCE + alarm_rate):  # It could not lose much.
        return summary
    ours = answers(replace(kb, sample=rows.take(is_used & ~is_tried))) == tried.labels
    if loss := shortfall(kb, tried, ours, theirs, _TOLERANCE + alarm_rate):
        cause = cause_and_remedy(kb, tried.take(ours & ~theirs), _named_categories(kb, summary), min_rows)
        raise InputError(f"The summary was not written: against the stored rows themselves, {loss}. {cause}")
    return summary


def _ever_looser(kb: KnowledgeBase, summary: Summary, rows: Rows, min_rows: int) -> Iterator[Summary]:
    """Balls hide rare values, which a partner then takes for news. So blank the columns that mislead, then widen."""
    yield summary
    values, balls = rows.values[:, kb.schema.read], summary.balls
    centres, spreads = np.array([[ball.centres, ball.spreads] for ball in balls]).swapaxes(0, 1)
    seems_constant = (np.fmax.reduce(spreads) == 0) & (np.fmax.reduce(centres) == np.fmin.reduce(centres))
    is_odd = seems_constant & (np.abs(values - np.fmax.reduce(centres)) > 0)
    blank = is_odd.any(axis=0) & (np.sum(is_odd.any(axis=1)) >= min_rows)  # Fewer rows must leave no trace.
    for j, texts in _named_categories(kb, summary).items():
        blank[kb.schema.read.index(j)] = (
            j not in kb.selected and unnamed_share(rows.values[:, j], texts) > _SPARE_ALARMS
        )
    if blank.any():
        centres[:, blank] = spreads[:, blank] = np.nan
        shares = [{i: {} if blank[i] else own for i, own in ball.shares.items()} for ball in balls]
        figures = zip(balls, centres, spreads, shares, strict=True)
        summary = replace(summary, balls=[b._replace(centres=c, spreads=s, shares=t) for b, c, s, t in figures])
        yield summary
    yield from (replace(summary, tails=tails) for tails in TAILS[1:])


def _named_categories(kb: KnowledgeBase, summary: Summary) -> dict[int, list[str]]:
    return {kb.schema.read[i]: [text for b in summary.balls for text in b.shares[i]] for i in summary.balls[0].shares}
