"""What the steps of a period, and the edits, have in common: the settings, the findings and the way to the method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from everselect.arguments import Arguments, check
from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers
from everselect.geometry.balls import Cover
from everselect.io.batches.identify import Identifier, encode_for
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.costs import Budget, Costs
from everselect.knowledge.findings import Finding
from everselect.knowledge.outlines import Border
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Schema
from everselect.methods.protocol import Context, Members
from everselect.methods.registry import resolve
from everselect.model.classifier import Classifier
from everselect.model.impute import StandIn, completed
from everselect.model.predictor import Predictor


class Period:
    """The period at hand. An edit counts as part of the period that it follows."""

    def __init__(self, settings: Arguments, seed: int, number: int) -> None:
        check(settings)
        self.settings, self.method, self.seed, self.number = settings, resolve(settings.method), seed, number
        # What the protocol lets a method declare. One that `is_adaptive` judges a batch as a whole.
        self.is_adaptive, self.uses_classifier, self.uses_search = (
            bool(getattr(self.method, name, False)) for name in ("revises_verdicts", "uses_classifier", "uses_search")
        )
        self.findings: list[Finding] = []
        self.settled: list[str] = []  # The columns that the user accepted or added.
        self.is_partial = False
        self._rng = np.random.default_rng([seed, number])

    def tell(self, topic: str, *parts: Any, **facts: Any) -> None:
        """Report a finding, given as for `Finding.of`."""
        self.report(Finding.of(topic, *parts, **facts))

    def report(self, *findings: Finding) -> None:
        for finding in map(_for_partial_batch, findings) if self.is_partial else findings:
            if finding not in self.findings:  # The first pass may be made twice.
                self.findings.append(finding)

    def context(self, kb: KnowledgeBase) -> Context:
        selected = [j for j in kb.selected if j in kb.schema.source]  # A kept id or a blank column has no axis.
        schema, settings = kb.schema, self.settings
        return Context(
            schema.source,
            schema.numeric,
            self.number,
            self._rng,
            settings.tolerance,
            selected,
            settings.alarm_rate,
            settings.min_class_size,
            Costs.of(schema, settings.costs),
        )

    def budget(self, kb: KnowledgeBase) -> Budget:
        return Budget(Costs.of(kb.schema, self.settings.costs), self.settings.max_features, self.settings.max_cost)

    def identifier(self, kb: KnowledgeBase) -> Identifier:
        return Identifier(self.method, kb.schema, kb.cover, StandIn.of(kb))

    def predictor(self, kb: KnowledgeBase, absent: Sequence[int] = (), broken: Sequence[int] = ()) -> Predictor:
        """Return what gives a period's rows their classes, from all columns but these."""
        classifier = Classifier.of(kb, [*absent, *broken]) if self.uses_classifier else None
        return self._predictor(self.narrowed(kb, absent, broken), classifier)

    def _predictor(self, kb: KnowledgeBase, classifier: Classifier | None) -> Predictor:
        balls = (ball for outline in kb.rejected for ball in outline.balls if self.uses_classifier)
        return Predictor(self.identifier(kb), classifier, [Border(kb.schema, kb.sample, ball) for ball in balls])

    def answering(self, kb: KnowledgeBase, absent: Sequence[int] = ()) -> Predictor:
        """Return what `predict` asks: novelty from all columns but the `absent`, and classes from the selected.

        The last one is kept, since new balls take a while.
        """
        known_absent, predictor = kb.views.get(("answering",), (None, None))
        if known_absent != list(absent):
            predictor = self._predictor(self.narrowed(kb, absent), Classifier.of_selection(kb))
            kb.views["answering",] = list(absent), predictor
        assert isinstance(predictor, Predictor)
        return predictor

    def narrowed(self, kb: KnowledgeBase, absent: Sequence[int], broken: Sequence[int] = ()) -> KnowledgeBase:
        """Return what would be known without these columns, with balls of its own. It serves to judge, not to keep."""
        if not absent and not broken:
            return kb
        schema = kb.schema.without(absent, "retired").without(broken)  # A table without names may skip retired ones.
        return self.cover(replace(kb, schema=schema))

    def view(self, schema: Schema, rows: Rows, weights: Floats) -> Members:
        """Show rows as the method takes them."""
        points, fresh = encode_for(self.method, schema, rows.values), np.zeros(rows.n_rows, bool)
        groups, given = np.nan_to_num(rows.groups, nan=-1).astype(np.int64), rows.sources == Source.GIVEN
        return Members(points, rows.labels, weights, rows.periods, fresh, rows.positions, groups, given)

    def members(self, kb: KnowledgeBase, sizes: Integers | None = None) -> Members:
        """Show the sample, weighted back to the sizes of the classes, and by the user's weights at a mean of 1."""
        labels, sizes = kb.sample.labels, kb.classes.sizes() if sizes is None else sizes
        counts = sizes[labels] / np.bincount(labels)[labels]
        weights = counts * (kb.sample.weights / np.average(kb.sample.weights, weights=np.maximum(counts, 1)))
        return self.view(kb.schema, completed(kb, kb.sample), weights)

    def cover(self, kb: KnowledgeBase, members: Members | None = None, previous: Cover | None = None) -> KnowledgeBase:
        """Cover the sample afresh, or add balls for the fresh members to the previous cover."""
        if not len(kb.schema.source):
            cause = "all that have had values are empty, absent or unread"
            raise InputError(f"No column is left to judge the rows by: {cause}.")
        members = members or self.members(kb)
        members = replace(members, fresh=members.fresh | (previous is None))
        cover = self.method.cover(members, previous, self.context(kb))
        if not len(cover.balls.labels) or not np.isin(cover.balls.labels, kb.sample.labels).all():
            raise InputError(f"{type(self.method).__name__}.cover must return balls, labelled with the members' ids.")
        return replace(kb, cover=cover)


def _for_partial_batch(finding: Finding) -> Finding:
    """Advice to send the batch again must not have it refused."""
    advice = [
        replace(a, options=a.options | {"partial": True}) if a.action == "partial_fit" else a for a in finding.advice
    ]
    return replace(finding, advice=advice)
