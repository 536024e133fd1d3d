"""The default method, which needs no tuning."""

from __future__ import annotations

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from everselect.geometry.arrays import Floats, Integers
from everselect.knowledge.costs import Budget
from everselect.methods.adaptive.discovery.decision import fitted_weights, judge
from everselect.methods.adaptive.discovery.labels import row_labels
from everselect.methods.adaptive.discovery.neighborhood import neighborhood
from everselect.methods.adaptive.selection.sample import Sample
from everselect.methods.adaptive.selection.search import Search, as_choices
from everselect.methods.adaptive.space import covering
from everselect.methods.protocol import Choice, Context, Cover, Members, Verdict


class Adaptive(BaseEstimator):  # type: ignore[misc]
    """Small balls of calibrated reach, a test of whether a group is a class that moved, and a forward search.

    It has no parameters: every threshold is set from the rows. The selector's `tolerance` trades size for accuracy.
    """

    accepts_gaps = True
    revises_verdicts = True
    uses_classifier = True
    uses_search = True

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls.uses_search &= cls.select is Adaptive.select  # A subclass that selects in its own way is asked.

    def cover(self, members: Members, previous: Cover | None, context: Context) -> Cover:
        """Cover the members afresh with small balls, and calibrate how far each reaches."""
        return covering.cover(members, context)

    def identify(self, points: Floats, cover: Cover) -> Verdict:
        """Place each row, on its own, among the balls, and score its novelty."""
        return covering.identify(points, cover)

    def discover(self, batch: Members, known: Members, cover: Cover, context: Context) -> Integers:
        """Judge the batch's rows together: which are of a known class, moved or not, and which form new ones."""
        hood = neighborhood(batch, known, cover, context)
        labels, confidence = row_labels(hood, judge(hood, fitted_weights()))
        context.confidence.update(confidence)
        return labels

    def select(
        self, members: Members, selected: Sequence[int], candidates: Sequence[int], context: Context
    ) -> Sequence[Choice]:
        """Add the columns that raise the mean recall on left-out rows by more than they cost."""
        held, offered = ([(j,) for j in columns] for columns in (selected, candidates))
        search = Search(Sample(members, context.source, held, offered), Budget(context.costs), context.tolerance)
        return as_choices(search.additions(held, offered))
