"""Algorithm 1: initial learning, then open learning, one period at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from everselect.batches.labelling import Labeller
from everselect.batches.reading import NO_LABEL
from everselect.batches.sources import Batch, Labelled
from everselect.batches.summary import Summariser
from everselect.errors import InputError
from everselect.geometry.arrays import Array, Integers
from everselect.geometry.balls import Balls
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Classes
from everselect.knowledge.cover import Cover
from everselect.knowledge.records import Feature, PeriodRecord
from everselect.knowledge.rows import Rows
from everselect.period.arrivals import Arrivals, receive, restated_novelty
from everselect.period.columns import ColumnChoices, ColumnKey, draft_schema, settle_schema
from everselect.period.naming import name_classes, warn_of_lookalikes
from everselect.period.steps import Settings, Steps
from everselect.period.updating import LABELLED_PRIORITY, admit, update_balls
from everselect.wording import counted


class Outcome(NamedTuple):
    """The new knowledge base and, per row of the batch, its class id, whether it was unknown, and its novelty."""

    kb: KnowledgeBase
    ids: Array
    unknown: Array
    novelty: Array


def initial_learning(batch: Batch, settings: Settings, choices: ColumnChoices, seed: int) -> Outcome:
    """Lines 2-8: cover the labelled rows with balls, and select the first subset."""
    steps = Steps(settings, seed, period=0)
    draft = draft_schema(batch.head(), choices)
    summary = batch.summarise(Summariser(draft, None, seed, 0, settings.sample_size))
    if not summary.names:
        raise InputError("The first fit requires y to be passed, but the target y is None or has only gaps.")
    schema, steps.warnings = settle_schema(draft, summary, choices)
    classes = Classes.first(list(summary.names.values()))
    steps.warnings += warn_of_lookalikes(classes, 0)
    given = {code: classes.require(name).id for code, name in summary.names.items()}
    ids = np.array([given.get(code, UNKNOWN) for code in summary.label_codes.tolist()], np.int64)
    if n_unlabelled := round(summary.weights[summary.label_codes == NO_LABEL].sum()):
        steps.warnings.append(
            f"Left out for lack of a label: {counted(n_unlabelled, 'row')}. Such rows can be sent as a later batch."
        )
    if len(classes.items) == 1:
        steps.warnings.append("There is only 1 class, so there is nothing to tell apart until another appears.")
    elif len(classes.items) > max(20, (summary.n_rows - n_unlabelled) / 2):
        steps.warnings.append(
            f"There are {len(classes.items):,} classes with under two rows each on average. "
            "Check that the labels are classes, and not ids or measurements."
        )

    none = Rows.none(len(schema.columns))
    kept = tuple(Feature(j, 0, kept=True) for j in dict.fromkeys(map(schema.position, choices.keep)))
    if settings.max_features is not None and len(kept) > settings.max_features:
        raise InputError(f"`keep` names {len(kept)} columns, more than max_features={settings.max_features}.")
    no_balls = Cover(Balls(none.values, none.priorities, none.labels, none.priorities))
    empty = KnowledgeBase(schema, classes, no_balls, kept, none, none, (), seed)
    values = np.where([column.is_read for column in schema.columns], summary.rows.values, np.nan)
    rows = Rows(values, ids, np.zeros(len(ids), np.int64), summary.rows.priorities * LABELLED_PRIORITY)
    kb, _ = admit(steps, empty, rows.take(ids != UNKNOWN), summary.weights[ids != UNKNOWN])
    kb = steps.cover(steps.enhance(kb, schema.read))  # Eq. (7), (8) and (9)

    labeller = Labeller(None, steps.placer(kb), none.labels, summary.rows.positions, ids, given, classes.next_id)
    labelled = batch.label(labeller)
    kb = _commit(steps, replace(kb, classes=classes), batch, labelled, none.labels, None)
    return Outcome(kb, labelled.ids, labelled.ids < UNKNOWN, labelled.novelty)


def open_learning(before: KnowledgeBase, batch: Batch, settings: Settings, accept: Sequence[ColumnKey] = ()) -> Outcome:
    """Lines 10-26: identify the batch's rows, learn classes from the unknown ones, and enhance the subset."""
    steps = Steps(settings, before.seed, period=len(before.history))
    kb, arrivals = receive(steps, before, batch, accept)  # Eq. (10) and (11)
    groups = _discover(steps, kb, arrivals)
    kb, ids, given, successors = name_classes(steps, kb, arrivals, groups)
    settled = kb.classes
    kb, ids, changed = update_balls(steps, kb, arrivals, ids, successors)  # Eq. (12) and (13)
    if changed or arrivals.reselect or _outgrew_first_guess(before.sample, kb.sample):
        kb = steps.enhance(kb, [j for j in kb.schema.read if j not in arrivals.broken], changed)  # Eq. (14)

    decided, pooled = np.split(ids, [len(arrivals.positions)])
    labeller = Labeller(
        arrivals.placer,
        steps.placer(kb),
        successors,
        arrivals.positions,
        decided,
        given,
        settled.next_id,
        arrivals.mend,
        arrivals.verdicts_hold,
    )
    labelled = batch.label(labeller)
    if not arrivals.verdicts_hold:
        labelled = labelled._replace(novelty=batch.map_rows(partial(restated_novelty, arrivals.placer, arrivals.mend)))
    kb = _commit(steps, replace(kb, classes=settled), batch, labelled, pooled[pooled != UNKNOWN], before)
    unknown = (labelled.ids == UNKNOWN) | (labelled.ids >= before.classes.next_id)
    return Outcome(kb.following(before, f"period {steps.period}"), labelled.ids, unknown, labelled.novelty)


def _discover(steps: Steps, kb: KnowledgeBase, arrivals: Arrivals) -> Integers:
    """Line 14: cluster the unknown rows, unless the user's labels leave nothing to find."""
    if (arrivals.codes != NO_LABEL).all():
        return arrivals.rows.labels
    batch = steps.view(kb.schema, arrivals.rows, arrivals.weights)
    groups = np.asarray(steps.method.discover(batch, steps.members(kb), kb.cover, steps.context(kb)))
    if groups.shape != batch.labels.shape or not np.isin(groups[groups >= 0], kb.sample.labels).all():
        raise InputError(f"{type(steps.method).__name__}.discover must return a known id or a negative one per row.")
    if arrivals.mend:  # Borrowed values can tip a doubtful group into a class, so such a one waits for a sound batch.
        for group in np.unique(groups[groups < UNKNOWN]):
            if not arrivals.mend.stands_out(arrivals.rows.values[groups == group]):
                groups = np.where(groups == group, arrivals.rows.labels, groups)
    return groups


def _outgrew_first_guess(before: Rows, after: Rows) -> bool:
    """Whether the subset rested on a handful of rows, and there are now markedly more to check it against."""
    rarest = np.unique(before.labels, return_counts=True)[1].min()
    return bool(rarest < 10 and before.n_rows < 100 and after.n_rows >= 1.5 * before.n_rows)


def _commit(
    steps: Steps, kb: KnowledgeBase, batch: Batch, labelled: Labelled, joined: Integers, before: KnowledgeBase | None
) -> KnowledgeBase:
    """Count the batch's rows and the pending ones that `joined` into their classes, and write the period's record."""
    first_new_id, n_features = (before.classes.next_id, len(before.features)) if before else (0, 0)
    gained = labelled.tally[:-1] + np.bincount(joined, minlength=kb.classes.next_id)
    record = PeriodRecord(
        steps.period,
        int(labelled.tally.sum()),
        int(labelled.tally[first_new_id:].sum()) if before else 0,
        kb.pool.n_rows,
        len(kb.classes.items),
        len(kb.features),
        [item.name for item in kb.classes.items if item.id >= first_new_id],
        [kb.schema.names[feature.column] for feature in kb.features[n_features:]],
        steps.warnings,
        [(int(id), int(gained[id])) for id in np.flatnonzero(gained)],
        *batch.origin(),
    )
    return replace(kb, classes=kb.classes.grow(gained), history=(*kb.history, record))
