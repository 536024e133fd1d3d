"""The checks that a batch passes before its rows are judged, in their order. The paper has no counterpart.

While a column is broken, the rows whose class it decides get none, so that no guess is counted or stored.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Mask
from everselect.io.batches.sources import Batch
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN
from everselect.knowledge.findings import Finding
from everselect.knowledge.rows import Source
from everselect.knowledge.schema import ColumnKey, Schema
from everselect.learning.checks.changes import NEARLY_ALL
from everselect.learning.checks.faults import find_faults
from everselect.learning.checks.made_up_rows import find_footers
from everselect.learning.checks.recalibrate import recalibrate
from everselect.learning.checks.repeats import find_replaced
from everselect.learning.checks.values import learn_codes, new_codes, take_first_values, with_harmless_categories
from everselect.learning.context import Period
from everselect.learning.reading import BatchSample, Quality, Request, sample_batch
from everselect.model.impute import StandIn, completed, never_measured, small_reference
from everselect.wording import listing

_LEAST_WITNESSES, _MOST_WITNESSES, _MOST_CELLS = 100, 1000, 1 << 20
_NEIGHBORS = 5
_MOST_LOST = 0.1
_JUST_OUTSIDE = 2


def check_batch(
    period: Period, sample: BatchSample, batch: Batch, request: Request
) -> tuple[KnowledgeBase, BatchSample, Mask]:
    """Return what the period builds on, the sample with its `quality`, and which stored rows the batch replaces."""
    if earlier := request.undone or request.replaced:
        period.tell("repeated", period=earlier.period)
    sample = _check_values(period, sample, batch)
    kb, sample, replaced = find_replaced(period, sample.known, sample, request.replaced)
    kb, sample, filled = take_first_values(kb, sample)
    kb, sample, quality = _check_sensors(period, kb, sample, request.accept)
    quality = quality._replace(accepted=[*quality.accepted, *filled])

    sound = sorted(set(kb.schema.read).difference(quality.unwatched, never_measured(kb)))
    schema = kb.schema.extended(sample.rows.values, sample.texts, sound)
    # Balls belong to their space, so they are made again if the stored rows move in it.
    if quality.accepted or (schema is not kb.schema and not (period.is_adaptive and _only_rises(kb.schema, schema))):
        kb = period.cover(replace(kb, schema=schema))
    elif schema is not kb.schema:
        kb = replace(kb, schema=schema)
    is_unchanged = kb is sample.known and not quality.broken  # Then the first pass's balls still serve.
    watched = sample.watched if is_unchanged else period.narrowed(kb, quality.absent, quality.broken)
    digest = sample.hashes.digest(sample.digest.n_rows, sample.watched.schema, quality.broken)
    return kb, sample._replace(watched=watched, quality=quality, digest=digest), replaced


def _only_rises(old: Schema, new: Schema) -> bool:
    """Tell whether all that changes is that constant columns vary upwards, as some rare gene does in every batch."""
    changed = ((a, b) for a, b in zip(old.columns, new.columns, strict=True) if a is not b)
    return all(a.span == 0 and replace(b, span=0.0) == a for a, b in changed)


def _check_values(period: Period, sample: BatchSample, batch: Batch) -> BatchSample:
    """Learn codes for missing values, leave out footers, and mark harmless categories."""
    if found := new_codes(sample):  # They have spoilt the first pass's verdicts, so that pass is made again.
        sample = sample_batch(period, learn_codes(period, sample.known, found), batch, sample.quality.absent)
    sample = sample.without(find_footers(period, sample.rows, sample.weights, sample.given.codes, sample.texts))
    if period.is_adaptive and (changed := with_harmless_categories(period, sample)):
        known, watched = (replace(kb, schema=kb.schema.put(changed)) for kb in (sample.known, sample.watched))
        sample = sample._replace(known=known, watched=watched)
    return sample


def _check_sensors(
    period: Period, kb: KnowledgeBase, sample: BatchSample, accept: Sequence[ColumnKey]
) -> tuple[KnowledgeBase, BatchSample, Quality]:
    """Return the knowledge base recalibrated, and the sample with its broken columns marked unmeasured."""
    accepted, absent = sorted(kb.schema.positions(accept)), sample.quality.absent
    if unread := [kb.schema.names[j] for j in accepted if kb.schema.unread[j] or j in absent]:
        raise InputError(f"{listing(unread)} is not read, so there is no change to accept.")
    period.settled += [kb.schema.names[j] for j in accepted if kb.schema.names[j] not in period.settled]
    rows, witnesses, added = sample.rows, _witnesses(kb, sample), never_measured(kb)
    lost: list[int] = []
    if changed := [j for j in accepted if j not in added]:
        kb = replace(kb, schema=kb.schema.extended(rows.values, sample.texts, changed))
        kb, lost = recalibrate(kb, changed, witnesses if len(witnesses) else rows.values, absent)
        period.report(*(Finding.of("restarted", [], [kb.schema.names[j]]) for j in lost))
        added = never_measured(kb)

    watched = replace(kb, schema=kb.schema.without([*absent, *added]))
    if len(witnesses) and (stand_in := StandIn.of(watched)):
        witnesses = stand_in(witnesses)
    broken, findings = find_faults(watched.schema, completed(watched, kb.sample), witnesses, accepted)
    period.report(*findings)
    # A new column that comes empty has not been measured yet. Its first values will be no change.
    empty = [j for j in added if np.isnan(rows.values[:, j]).all()]
    quality = Quality(absent, broken, accepted, lost, undecided_classes(watched, broken))
    return kb, sample._replace(rows=rows.without([*broken, *empty])), quality


def _witnesses(kb: KnowledgeBase, sample: BatchSample) -> Floats:
    """Return an even sample of the batch in random order. Rows that the user calls a new class are no evidence."""
    rows = sample.rows
    evidence = ~sample.given.new_to(kb.classes) & (rows.priorities * sample.weights.max() <= 1)
    for outline in kb.rejected:  # A batch that is all of a rejected class has been looked into before.
        evidence &= np.mean(outline.holds(sample.watched.schema, rows.values)) < NEARLY_ALL
    most = int(np.clip(_MOST_CELLS // rows.values.shape[1], _LEAST_WITNESSES, _MOST_WITNESSES))
    return rows.values[np.flatnonzero(evidence)[np.argsort(rows.priorities[evidence])[:most]]]


def undecided_classes(kb: KnowledgeBase, broken: list[int]) -> list[int]:
    """Return the ids of the classes whose stored rows lose a tenth of their recall or precision without the columns."""
    if not broken or set(kb.schema.source.tolist()) <= set(broken):
        return []
    reference = small_reference(kb)
    whole, narrowed = (reference.confusion(columns, _NEIGHBORS) for columns in ([], broken))
    recall, precision = (
        np.diag(whole) / np.maximum(whole.sum(axis), 1e-9) - np.diag(narrowed) / np.maximum(narrowed.sum(axis), 1e-9)
        for axis in (1, 0)
    )
    return [int(id) for id in reference.ids[np.maximum(recall, precision) > _MOST_LOST]]


def leave_undecided(period: Period, kb: KnowledgeBase, sample: BatchSample) -> BatchSample:
    """Leave out the batch's rows that were taken for an undecided class, unless a person said so."""
    rows, quality = sample.rows, sample.quality
    if not quality.undecided:
        return sample
    # A row just outside such a class would be pending, and join it by a guess in the next period.
    balls, novelty = sample.verdict
    nearest = kb.classes.successors[sample.identifier.cover.balls.labels[balls]]
    ids = np.where((rows.labels == UNKNOWN) & (novelty <= _JUST_OUTSIDE), nearest, rows.labels)
    waiting = np.isin(ids, kb.classes.successors[quality.undecided]) & (rows.sources != Source.GIVEN) & sample.in_batch
    if not waiting.any():
        return sample
    names = [kb.classes[id].name for id in np.unique(ids[waiting]).tolist()]
    broken = [kb.schema.names[j] for j in quality.broken]
    period.tell("waiting", names, broken=broken, n=round(sample.weights[waiting].sum()))
    return sample.without(waiting)
