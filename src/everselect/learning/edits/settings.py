"""Bringing the knowledge base into line with arguments that have changed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from everselect.arguments import as_list
from everselect.errors import InputError
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.records import Feature
from everselect.knowledge.rows import bound_sample
from everselect.knowledge.schema import ColumnKey
from everselect.learning.columns.choosing import check_kept, cut_to_budget, fill, reselect, respend
from everselect.learning.context import Period
from everselect.learning.first_fit import warn_of_crippling
from everselect.learning.waking import woken
from everselect.wording import abridged, listing

CHANGEABLE = (
    *("max_features", "max_cost", "keep", "costs", "tolerance", "alarm_rate", "min_class_size", "min_confidence"),
    *("max_new_classes", "sample_size", "n_jobs"),
)
_LEFT_OUT_UNASKED = ("id", "time", "copy")
_SHAPE_THE_SELECTION = {"max_features", "max_cost", "tolerance", "costs", "keep"}


def apply_settings(period: Period, kb: KnowledgeBase, changed: Mapping[str, Any]) -> tuple[KnowledgeBase, str]:
    """Only a budget drops columns here. Those that a higher `tolerance` would do without stay until `prune`."""
    settings, keep = period.settings, as_list(period.settings.keep)
    period.context(kb)  # Refuses costs for columns that are not known.
    if "keep" in changed:
        kb = _keeping(woken(period, kb, keep), keep)
    check_kept(period, kb)
    if changed.keys() & {"sample_size", "alarm_rate"}:
        warn_of_crippling(period, kb, changed)
        kb = period.cover(replace(kb, sample=kb.sample.take(bound_sample(kb.sample, settings.sample_size))))
    if changed.keys() & _SHAPE_THE_SELECTION:
        kb = _within_new_budget(period, kb, changed)
    return kb, "setting " + ", ".join(f"{name} to {abridged(repr(value), 100)}" for name, value in changed.items())


def _within_new_budget(period: Period, kb: KnowledgeBase, changed: Collection[str]) -> KnowledgeBase:
    budget = period.budget(kb)
    if "costs" in changed:
        kb = replace(kb, ranking=None)
    bought = set(budget.units(feature.column for feature in kb.features if not feature.kept))
    kept = tuple(feature for feature in kb.features if feature.kept)
    if period.uses_search and not bought <= set(budget.units(sorted(set(kb.schema.read) - {f.column for f in kept}))):
        # The selection was made column by column, and must now be of whole bundles.
        anew = reselect(period, replace(kb, features=kept), period.members(kb), kb.schema.read)
        earlier = {feature.column: feature for feature in kb.features}
        return replace(anew, features=tuple(earlier.get(feature.column, feature) for feature in anew.features))
    was_within_budget, kb = budget.allows(kb.selected), cut_to_budget(period, kb)
    if list(changed) == ["keep"] and was_within_budget:
        return respend(period, kb)
    may_add = budget.is_limited or not {"max_features", "max_cost", "tolerance"}.isdisjoint(changed)
    return fill(period, kb) if may_add and len(kb.features) != budget.max_features else kb


def _keeping(kb: KnowledgeBase, keys: Sequence[ColumnKey]) -> KnowledgeBase:
    columns = kb.schema.positions(keys)
    usable = {j for j, column in enumerate(kb.schema.columns) if column.is_read or column.kind in _LEFT_OUT_UNASKED}
    if unread := [kb.schema.names[j] for j in columns if j not in usable]:
        raise InputError(f"`keep` names {listing(unread)}, which is not read.")
    features = [replace(feature, kept=feature.column in columns) for feature in kb.features]
    added = (Feature(j, len(kb.records) - 1, kept=True) for j in columns if j not in kb.selected)
    return replace(kb, features=(*features, *added))
