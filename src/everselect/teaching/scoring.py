"""How sure a class is, how often it is right, and whether the subset still serves."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from everselect.batches.frames import Frame
from everselect.batches.identify import Identifier
from everselect.batches.reading import NO_LABEL, Chunk, read_values
from everselect.batches.sources import Batch
from everselect.errors import InputError
from everselect.geometry.arrays import Array
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Name, as_text, name_order
from everselect.period.forest import Forest


class Probabilities:
    """The forest's votes, with the class that `predict` gives never behind another. Workers get a copy."""

    def __init__(self, kb: KnowledgeBase, identifier: Identifier) -> None:
        self._identifier, self._forest = identifier, Forest(kb, kb.schema.read)

    def __call__(self, frame: Frame) -> Array:
        """Return a record per row, whose field `p` has the probabilities, since a batch gives one value per row."""
        identifier, forest = self._identifier, self._forest
        values = read_values(identifier.schema, frame)[0]
        votes, ids = forest(identifier.as_judged(values)), identifier.classes(identifier.identify(values))
        rows = np.flatnonzero(ids != UNKNOWN)
        own = np.searchsorted(forest.ids, ids[rows])
        # Move just enough of the weight to the predicted class.
        share = 1 - 1 / (1 + votes[rows].max(axis=1) - votes[rows, own] + 1e-6)
        votes[rows] *= 1 - share[:, None]
        votes[rows, own] += share
        records = np.empty(len(votes), [("p", np.float64, (len(forest.ids),))])
        records["p"] = votes
        return records


@dataclass(frozen=True)
class ClassScore:
    """Of the `n_rows` rows that are labelled `name`, `predict` gets the share `accuracy` right."""

    name: Name
    n_rows: int
    accuracy: float


@dataclass(frozen=True)
class Confusion:
    """`n_rows` rows are labelled `label`, and `predict` calls them `predicted`."""

    label: Name
    predicted: Name
    n_rows: int


@dataclass(frozen=True)
class Evaluation:
    """How the selector does on labelled rows.

    Attributes
    ----------
    n_rows : int
        Those that have a label.
    accuracy : float
        Of `predict`. A row that it calls unknown is wrong, unless that is its label.
    classes : list of ClassScore
    confusions : list of Confusion
        The commonest first.
    selected_accuracy, all_accuracy : float
        Of extra trees that are trained on the stored rows, in the selected columns and in all.
    """

    n_rows: int
    accuracy: float
    classes: list[ClassScore]
    confusions: list[Confusion]
    selected_accuracy: float
    all_accuracy: float


def evaluate(kb: KnowledgeBase, identifier: Identifier, batch: Batch) -> Evaluation:
    by_predict, *by_forests = _confusions(identifier, kb, batch, [Forest(kb, kb.selected), Forest(kb, kb.schema.read)])
    totals: Counter[Name] = Counter()
    for (label, _), n in by_predict.items():
        totals[label] += n
    return Evaluation(
        totals.total(),
        _accuracy(by_predict),
        [
            ClassScore(name, totals[name], by_predict[name, name] / totals[name])
            for name in sorted(totals, key=name_order)
        ],
        sorted(
            (Confusion(*pair, n) for pair, n in by_predict.items() if pair[0] != pair[1]),
            key=lambda c: (-c.n_rows, as_text(c.label), as_text(c.predicted)),
        ),
        *map(_accuracy, by_forests),
    )


def score(kb: KnowledgeBase, identifier: Identifier, batch: Batch) -> float:
    return _accuracy(_confusions(identifier, kb, batch, [])[0])


def _accuracy(pairs: Counter[tuple[Name, Name]]) -> float:
    return sum(n for (label, predicted), n in pairs.items() if label == predicted) / pairs.total()


def _confusions(
    identifier: Identifier, kb: KnowledgeBase, batch: Batch, forests: list[Forest]
) -> list[Counter[tuple[Name, Name]]]:
    """Count the pairs of a label and a prediction, for `predict` and for each forest."""
    classes, counters = kb.classes, [Counter[tuple[Name, Name]]() for _ in range(1 + len(forests))]
    for (judge, label, id), n in batch.count(_Tally(identifier, forests)).items():
        item = classes.find(label)
        label = item.name if item else classes.unknown_name if classes.means_unknown(label) else label
        counters[judge][label, classes[id].name if id in classes else classes.unknown_name] += n
    if not counters[0]:
        raise InputError("No row has a label, so there is nothing to score.")
    return counters


@dataclass(frozen=True)
class _Tally:
    identifier: Identifier
    forests: list[Forest]

    def __call__(self, chunk: Chunk) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        if chunk.labels is None:
            return counts
        labelled = chunk.labels.codes != NO_LABEL
        values = read_values(self.identifier.schema, chunk.frame)[0][labelled]
        answers = [self.identifier.classes(self.identifier.identify(values))]
        for judge, ids in enumerate(answers + [forest.ids[forest(values).argmax(axis=1)] for forest in self.forests]):
            pairs, sizes = np.unique(np.column_stack([chunk.labels.codes[labelled], ids]), axis=0, return_counts=True)
            for (label, id), n in zip(pairs.tolist(), sizes.tolist(), strict=True):
                counts[judge, chunk.labels.names[label], id] = n
        return counts
