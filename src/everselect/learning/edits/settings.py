"""Bringing the knowledge base into line with arguments that have changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.records import Feature
from everselect.knowledge.rows import bound_sample
from everselect.knowledge.schema import ColumnKey
from everselect.learning.context import Period
from everselect.learning.first_fit import crippling_settings
from everselect.learning.updating import add_columns, over_the_cap
from everselect.wording import abridged, listing

CHANGEABLE = (
    *("max_features", "keep", "costs", "tolerance", "alarm_rate", "min_class_size", "min_confidence"),
    *("max_new_classes", "sample_size", "n_jobs"),
)


def follow(
    period: Period, kb: KnowledgeBase, changed: Mapping[str, Any], keep: Sequence[ColumnKey]
) -> tuple[KnowledgeBase, str]:
    """No column is dropped here: that is for `prune`."""
    settings = period.settings
    period.context(kb)  # Refuses costs for columns that are not known.
    if "keep" in changed:
        kb = _keeping(kb, keep)
    if settings.max_features is not None and (n_kept := sum(f.kept for f in kb.features)) > settings.max_features:
        raise InputError(f"`keep` names {n_kept} columns, more than max_features={settings.max_features}.")
    if changed.keys() & {"sample_size", "alarm_rate"}:
        period.report(*crippling_settings(period, kb, changed))
        kb = period.cover(replace(kb, sample=kb.sample.take(bound_sample(kb.sample, settings.sample_size))))
    has_room = settings.max_features is None or len(kb.features) < settings.max_features
    if has_room and changed.keys() & {"max_features", "tolerance"}:
        kb = add_columns(period, kb, period.members(kb), kb.schema.read)
    period.report(*over_the_cap(kb, settings.max_features))
    return kb, "setting " + ", ".join(f"{name} to {abridged(repr(value), 100)}" for name, value in changed.items())


def _keeping(kb: KnowledgeBase, keys: Sequence[ColumnKey]) -> KnowledgeBase:
    columns = list(dict.fromkeys(map(kb.schema.position, keys)))
    usable = {
        *kb.schema.read,
        *(j for j, column in enumerate(kb.schema.columns) if column.kind in ("id", "time", "copy")),
    }
    if unread := [kb.schema.names[j] for j in columns if j not in usable]:
        raise InputError(f"`keep` names {listing(unread)}, which is not read.")
    features = [replace(feature, kept=feature.column in columns) for feature in kb.features]
    added = (Feature(j, len(kb.records) - 1, kept=True) for j in columns if j not in kb.selected)
    return replace(kb, features=(*features, *added))
