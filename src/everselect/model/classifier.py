"""The classifier of a knowledge base. It is no part of the file: it is trained on the stored rows when first asked."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from everselect.geometry.arrays import Array, Floats, Integers
from everselect.geometry.compute import map_blocks
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.folds import folds
from everselect.knowledge.rows import Rows, Source
from everselect.knowledge.schema import Schema
from everselect.model.impute import completed
from everselect.model.training import Examples, Model, Training

_TRUST = {Source.GIVEN: 1.0, Source.PROPAGATED: 0.5, Source.INFERRED: 0.2, Source.SUMMARY: 1.0}
_DISTRUST_IN_RUNS = 0.45  # Set on the manual's streams, where classes drift and some are missed.


@dataclass(frozen=True)
class Classifier:
    """Chooses among the known classes, which have these `ids`, for each row on its own. Workers get a copy.

    The `schema` reads only the columns that the model does.
    """

    schema: Schema
    model: Model
    ids: Integers

    @classmethod
    def of(cls, kb: KnowledgeBase, unwatched: Collection[int] = ()) -> Classifier:
        """Return the classifier that reads all columns but the `unwatched`, whichever are selected."""
        key = ("classifier", *sorted(unwatched))
        if key not in kb.views:
            schema, rows = kb.schema.without(list(unwatched)), completed(kb, kb.sample)
            model = Training(schema.encode(rows.values), examples(rows), kb.seed).model()
            kb.views[key] = cls(schema, model, np.unique(rows.labels))
        classifier: Classifier = kb.views[key]
        return classifier

    @classmethod
    def of_selection(cls, kb: KnowledgeBase) -> Classifier:
        """Return the classifier that gives the answers: it reads the selected columns alone."""
        classifier = cls.of(kb, set(kb.schema.read).difference(kb.selected))
        if not kb.cover.state.get("in_runs", False):
            return classifier
        # Left-out rows cannot show how often a guessed label is wrong, since their own labels were guessed alike.
        labels = np.searchsorted(classifier.ids, kb.sample.labels)
        guessed = np.bincount(labels, kb.sample.sources == Source.INFERRED) / np.bincount(labels)
        return replace(classifier, model=classifier.model._replace(distrust=_DISTRUST_IN_RUNS * guessed))

    def classes(self, values: Floats) -> Integers:
        """Return the id of each row's likeliest class."""
        blocks = self._in_blocks(self.model.classes, values)
        return np.asarray(self.ids[np.concatenate([np.empty(0, np.int64), *blocks])])

    def probabilities(self, values: Floats) -> Floats:
        return np.concatenate([np.empty((0, len(self.ids))), *self._in_blocks(self.model.probabilities, values)])

    def _in_blocks(self, answer: Callable[[Floats], Array], values: Floats) -> list[Array]:
        size = max(512, (1 << 17) // max(len(self.schema.source), 16))
        return map_blocks(lambda start, stop: answer(self.schema.encode(values[start:stop])), len(values), size)


def examples(rows: Rows) -> Examples:
    """A person's label counts for more than a guessed one."""
    labels = np.unique(rows.labels, return_inverse=True)[1].astype(np.int32)
    trust = np.select([rows.sources == source for source in _TRUST], list(_TRUST.values()))
    own_folds = folds(labels, rows.periods, rows.positions, np.nan_to_num(rows.groups, nan=-1).astype(np.int64))
    return Examples(labels, own_folds, trust * rows.weights / rows.weights.mean())
