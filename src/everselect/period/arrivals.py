"""Class identification: the batch's summary and the pending pool, each row placed among the known balls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from everselect.batches.frames import Frame
from everselect.batches.placing import Placer
from everselect.batches.reading import NO_LABEL, extra_columns, read_values
from everselect.batches.sources import Batch
from everselect.batches.summary import Summariser
from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import check_category_count
from everselect.methods.protocol import Verdict
from everselect.period.accepting import accept_change
from everselect.period.columns import ColumnKey
from everselect.period.mending import Mender
from everselect.period.sensors import check_sensors
from everselect.period.steps import Steps
from everselect.wording import listing


@dataclass(frozen=True)
class Arrivals:
    """The rows that a period decides on: those of the summary, at `positions` in the batch, then the pending ones.

    Their labels are the class ids that `placer` found, by the `verdict`. `codes` and `names` hold the user's
    labels. The columns in `broken` hold borrowed values, which `mend` supplies. `verdicts_hold` is false if the rows
    or the balls were changed after the first pass, and `reselect` is true if an accepted change cost a selected column
    its meaning.
    """

    rows: Rows
    weights: Floats
    verdict: Verdict
    positions: Integers
    codes: Integers
    names: dict[int, Name]
    placer: Placer
    broken: Sequence[int]
    mend: Mender | None
    verdicts_hold: bool
    reselect: bool


def restated_novelty(placer: Placer, mend: Mender | None, frame: Frame) -> Floats:
    """Score rows as the period saw them, where the first pass's verdicts do not hold."""
    values = read_values(placer.schema, frame)[0]
    return placer.identify(mend(values) if mend else values).novelty


def receive(
    steps: Steps, kb: KnowledgeBase, batch: Batch, accept: Sequence[ColumnKey]
) -> tuple[KnowledgeBase, Arrivals]:
    """Make the first pass. Return the knowledge base with room for what the batch brings, and the arrivals."""
    accepted = sorted({kb.schema.position(key) for key in accept})
    if unread := [kb.schema.names[j] for j in accepted if j not in kb.schema.read]:
        raise InputError(f"{listing(unread)} is not read, so there is no change to accept.")
    if extra := extra_columns(kb.schema, batch.head()):
        steps.warnings.append(f"Ignored, as not among the columns of the first fit: {listing(extra)}.")
    placer = steps.placer(kb)
    summary = batch.summarise(Summariser(kb.schema, placer, kb.seed, steps.period, steps.settings.sample_size))
    for j in summary.overflowing:
        check_category_count(kb.schema.names[j], MAX_CATEGORIES + 1)
    values, weights = summary.rows.values, summary.weights
    verdict = Verdict(summary.rows.balls, summary.rows.novelty)
    # A spent name comes from an older `labels_`. Those rows find their class again, whatever it is called now.
    names = {c: name for c, name in summary.names.items() if not (kb.classes.is_gap(name) or kb.classes.is_spent(name))}
    codes = np.where(np.isin(summary.label_codes, list(names)), summary.label_codes, NO_LABEL)

    # Rows that the user calls a new class are no evidence about sensors; the rest is sampled evenly.
    evidence = ~np.isin(codes, [code for code, name in names.items() if kb.classes.find(name) is None])
    evidence &= summary.rows.priorities * weights.max() <= 1
    witnesses = values[evidence][np.argsort(summary.rows.priorities[evidence])]
    lost: list[int] = []
    if accepted:
        kb = replace(kb, schema=kb.schema.extended(values, summary.texts))
        kb, lost = accept_change(kb, accepted, witnesses if len(witnesses) else values)
        kb = steps.cover(kb)
        placer = steps.placer(kb)
    broken, warnings = check_sensors(kb, witnesses, accepted)
    steps.warnings += warnings
    mend = Mender(kb, broken) if broken else None
    if mend:
        values = mend(values)
    if mend or accepted:
        verdict = placer.identify(values)

    pool = kb.pool
    verdict = Verdict._make(map(np.concatenate, zip(verdict, placer.identify(pool.values), strict=True)))
    sampled = Rows(values, codes, np.full(len(codes), steps.period), summary.rows.priorities)
    arrivals = Arrivals(
        sampled.join(pool)._replace(labels=placer.classes(verdict)),
        np.concatenate([weights, np.ones(pool.n_rows)]),
        verdict,
        summary.rows.positions,
        np.concatenate([codes, np.full(pool.n_rows, NO_LABEL)]),
        names,
        placer,
        broken,
        mend,
        not (mend or accepted),
        not set(lost).isdisjoint(kb.selected),
    )
    schema = kb.schema.extended(values, summary.texts)
    return (kb if schema is kb.schema else steps.cover(replace(kb, schema=schema))), arrivals
