"""The steps that the first fit, later periods and edits have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from everselect.batches.placing import Placer, encode_for
from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Mask
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.cover import Cover
from everselect.knowledge.reasons import Contrasts
from everselect.knowledge.records import Feature
from everselect.knowledge.rows import Rows
from everselect.knowledge.schema import Schema
from everselect.methods.protocol import Context, Members, Method
from everselect.wording import listing


@dataclass(frozen=True)
class Settings:
    """The selector's arguments that every period reads."""

    method: Method
    max_features: int | None
    tolerance: float
    sample_size: int | None


class Steps:
    """Calls the method for one period or edit, and gathers its warnings."""

    def __init__(self, settings: Settings, seed: int, period: int) -> None:
        self.settings, self.method, self.period = settings, settings.method, period
        self.warnings: list[str] = []
        self._rng = np.random.default_rng([seed, period])

    def context(self, kb: KnowledgeBase) -> Context:
        selected = [j for j in kb.selected if kb.schema.columns[j].is_read]  # A kept id or time has no axis.
        return Context(kb.schema.source, kb.schema.numeric, self.period, self._rng, self.settings.tolerance, selected)

    def placer(self, kb: KnowledgeBase) -> Placer:
        return Placer(self.method, kb.schema, kb.cover)

    def view(self, schema: Schema, rows: Rows, weights: Floats, fresh: Mask | None = None) -> Members:
        fresh = np.zeros(rows.n_rows, bool) if fresh is None else fresh
        return Members(encode_for(self.method, schema, rows.values), rows.labels, weights, rows.periods, fresh)

    def members(self, kb: KnowledgeBase, fresh: Mask | None = None) -> Members:
        """Show the sample to the method, weighted back to the sizes of the classes."""
        labels = kb.sample.labels
        return self.view(kb.schema, kb.sample, kb.classes.sizes()[labels] / np.bincount(labels)[labels], fresh)

    def cover(self, kb: KnowledgeBase, previous: Cover | None = None, fresh: Mask | None = None) -> KnowledgeBase:
        """Cover the sample afresh, or add balls for its fresh rows to the previous cover."""
        members = self.members(kb, np.ones(kb.sample.n_rows, bool) if previous is None else fresh)
        cover = self.method.cover(members, previous, self.context(kb))
        if not len(cover.balls.labels) or not np.isin(cover.balls.labels, kb.sample.labels).all():
            raise InputError(f"{type(self.method).__name__}.cover must return balls, labelled with the members' ids.")
        return replace(kb, cover=cover)

    def enhance(self, kb: KnowledgeBase, among: Sequence[int], involving: Sequence[int] = ()) -> KnowledgeBase:
        """Add the columns that the classes need, Eq. (14). `involving` are the classes that called for them."""
        members = self.members(kb)
        varies = np.fmax.reduce(members.points) > np.fmin.reduce(members.points)
        candidates = sorted(set(kb.schema.source[varies].tolist()).intersection(among).difference(kb.selected))
        if not candidates:
            return kb
        context = self.context(kb)
        choices = list(self.method.select(members, context.selected, candidates, context))
        columns = [choice.column for choice in choices]
        if len(set(columns).intersection(candidates)) < len(columns):
            raise InputError(f"{type(self.method).__name__}.select must return candidates, each at most once.")

        limit = self.settings.max_features
        room = len(choices) if limit is None else max(0, limit - len(kb.features))
        if held_back := [kb.schema.names[j] for j in columns[room:]]:
            self.warnings.append(
                f"max_features={limit} holds back {listing(held_back)}, which the classes need to be told apart."
            )
        contrasts = Contrasts(kb.schema, kb.sample)
        added = (
            Feature(
                int(column),
                self.period,
                None if gain is None else float(gain),
                tuple((int(a), int(b)) for a, b in pairs)
                or contrasts.separated_pairs(column, list(involving) or contrasts.ids),
            )
            for column, gain, pairs in choices[:room]
        )
        return replace(kb, features=(*kb.features, *added))
