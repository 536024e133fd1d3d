"""Feature subset enhancement, Eq. (14): the subset grows by the columns that the classes now need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

import numpy as np
from scipy.stats import kruskal

from everselect.errors import InputError
from everselect.geometry.arrays import Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.reasons import Contrasts
from everselect.knowledge.records import Feature
from everselect.knowledge.rows import Rows
from everselect.methods.protocol import Members
from everselect.period.check_quality import Quality
from everselect.period.context import Period
from everselect.period.update_balls import Update
from everselect.quality.impute import unseen, well_measured
from everselect.wording import listing

_CHANCE = 0.001


def enhance_subset(period: Period, kb: KnowledgeBase, update: Update, quality: Quality) -> KnowledgeBase:
    """Select again only if the period gave a reason to."""
    sound = [j for j in kb.schema.read if j not in quality.unwatched]
    if update.changed or set(quality.lost) & set(kb.selected) or _outgrew_first_guess(update.earlier, kb.sample):
        kb = add_columns(period, kb, update.members, sound, update.changed)
    elif update.sighted:
        kb = add_columns(period, kb, update.members, update.sighted)
    period.report(*over_the_cap(kb, period.settings.max_features))
    return kb


def over_the_cap(kb: KnowledgeBase, limit: int | None) -> Iterator[Finding]:
    """A period never drops a column, since a model may be reading it."""
    if limit is not None and len(kb.features) > limit:
        message = f"{len(kb.features):,} columns are selected, more than max_features={limit} allows."
        yield Finding("selection", message, columns=kb.selected_names, advice=[Advice("To cut them down", "prune")])


def _outgrew_first_guess(before: Rows, after: Rows) -> bool:
    """Whether the subset rested on a handful of rows, and there are now markedly more to check it against."""
    return before.n_rows < 100 and after.n_rows >= 1.5 * before.n_rows


def _proven(kb: KnowledgeBase, candidates: list[int], compared: Mask) -> list[int]:
    """Where some compared rows have imputed values, the measured ones must show that two classes differ."""
    sample, strangers = kb.sample, unseen(kb)

    def differs(j: int) -> bool:
        measured = ~sample.unmeasured[:, j] & ~strangers[sample.labels, j]
        values, labels = np.nan_to_num(sample.values[measured, j], nan=np.inf), sample.labels[measured]
        classes = [values[labels == id] for id in np.unique(labels)]
        return len(classes) > 1 and len(np.unique(values)) > 1 and kruskal(*classes).pvalue < _CHANCE

    imputed = np.asarray((sample.unmeasured & ~strangers[sample.labels])[compared].any(axis=0))
    n_seen = (~strangers[np.unique(sample.labels)]).sum(axis=0)
    return [j for j in candidates if (n_seen[j] > 1 or not strangers[:, j].any()) and (not imputed[j] or differs(j))]


def _among(members: Members, kept: Mask) -> Members:
    """Leave out rows, and give their weight to the others of their class."""
    if kept.all():
        return members
    own = Members(**{field.name: getattr(members, field.name)[kept] for field in fields(members)})
    before, now = (np.bincount(part.labels, part.weights)[own.labels] for part in (members, own))
    return replace(own, weights=own.weights * before / now)


def add_columns(
    period: Period,
    kb: KnowledgeBase,
    members: Members,
    among: Sequence[int],
    involving: Sequence[int] = (),
    capped: bool = True,
) -> KnowledgeBase:
    """Add those `among` the columns that the method asks for. `involving` are the classes that called for them."""
    varies = np.fmax.reduce(members.points) > np.fmin.reduce(members.points)
    candidates = sorted(set(kb.schema.source[varies].tolist()).intersection(among).difference(kb.selected))
    compared = well_measured(kb, [*kb.selected, *candidates])
    candidates = _proven(kb, candidates, compared)
    if not candidates:
        return kb
    context = period.context(kb)
    members = _among(members, compared)
    choices = list(period.method.select(members, context.selected, candidates, context))
    columns = [choice.column for choice in choices]
    if len(set(columns).intersection(candidates)) < len(columns):
        raise InputError(f"{type(period.method).__name__}.select must return candidates, each at most once.")

    limit = period.settings.max_features if capped else None
    room = len(choices) if limit is None else max(0, limit - len(kb.features))
    if held_back := [kb.schema.names[j] for j in columns[room:]]:
        message = f"max_features={limit} holds back {listing(held_back)}, which the classes need to be told apart."
        period.report(Finding("selection", message, columns=held_back))
    contrasts = Contrasts(kb.schema, kb.sample)
    added = (
        Feature(
            int(column),
            period.number,
            None if gain is None else float(gain),
            contrasts.borne_out(column, [(int(a), int(b)) for a, b in pairs])
            or contrasts.separated_pairs(column, list(involving) or contrasts.ids),
        )
        for column, gain, pairs in choices[:room]
    )
    return replace(kb, features=(*kb.features, *added))
