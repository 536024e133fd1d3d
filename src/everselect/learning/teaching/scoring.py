"""How often the class is right, and whether the subset still serves."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from everselect.errors import InputError
from everselect.io.batches.reading import NO_LABEL, Chunk, read_values
from everselect.io.batches.sources import Batch
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name, as_text, name_order
from everselect.learning.columns.estimate import ClassRecall, Recall
from everselect.learning.context import Period
from everselect.learning.reading import predictor_for
from everselect.model.classifier import Classifier
from everselect.model.predictor import Predictor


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
        Those that have a label, and a weight above 0. Accuracies go by weight, and counts by row.
    accuracy : float
        Of `predict`. A row that it calls unknown is wrong, unless that is its label.
    classes : list of ClassScore
    confusions : list of Confusion
        The commonest first.
    selected_accuracy, all_accuracy : float
        Of the classifier with the selected columns and with all, when it may call no row unknown. The second is None
        if the table lacks some columns.
    recalls : list of ClassRecall
        The same for each class that the selector knows.
    """

    n_rows: int
    accuracy: float
    classes: list[ClassScore]
    confusions: list[Confusion]
    selected_accuracy: float
    all_accuracy: float | None
    recalls: list[ClassRecall]


def evaluate(period: Period, kb: KnowledgeBase, batch: Batch) -> Evaluation:
    predictor = predictor_for(period, kb, batch)
    is_whole = predictor.identifier.schema.read == kb.schema.read
    classifiers = [Classifier.of_selection(kb), *([Classifier.of(kb)] if is_whole else [])]
    counts, squares, by_predict, *by_columns = _confusions(predictor, kb, batch, classifiers)
    totals, weights = Counter[Name](), Counter[Name]()
    for (label, predicted), n in counts.items():
        totals[label] += n
        weights[label] += by_predict[label, predicted]
    names = sorted(totals, key=name_order)

    def recall(name: Name) -> ClassRecall:
        n_rows = weights[name] ** 2 / sum(n for pair, n in squares.items() if pair[0] == name)  # Kish's number
        selected, *whole = (Recall.of(min(pairs[name, name] / weights[name], 1), n_rows) for pairs in by_columns)
        return ClassRecall.of(name, selected, whole[0] if whole else None)

    return Evaluation(
        totals.total(),
        _accuracy(by_predict),
        [ClassScore(name, totals[name], by_predict[name, name] / weights[name]) for name in names],
        sorted(
            (Confusion(*pair, n) for pair, n in counts.items() if pair[0] != pair[1]),
            key=lambda c: (-c.n_rows, as_text(c.label), as_text(c.predicted)),
        ),
        _accuracy(by_columns[0]),
        _accuracy(by_columns[1]) if is_whole else None,
        [recall(name) for name in names if kb.classes.find(name)],
    )


def score(period: Period, kb: KnowledgeBase, batch: Batch) -> float:
    return _accuracy(_confusions(predictor_for(period, kb, batch), kb, batch, [])[2])


def _accuracy(pairs: Counter[tuple[Name, Name]]) -> float:
    return sum(n for (label, predicted), n in pairs.items() if label == predicted) / pairs.total()


def _confusions(
    predictor: Predictor, kb: KnowledgeBase, batch: Batch, classifiers: list[Classifier]
) -> list[Counter[tuple[Name, Name]]]:
    """By label and prediction, sum up the rows, squared weights and weights for `predict`, then each classifier's."""
    classes, counters = kb.classes, [Counter[tuple[Name, Name]]() for _ in range(3 + len(classifiers))]
    for (judge, label, id), n in batch.count(partial(_tally, predictor, classifiers)).items():
        item = classes.find(label)
        label = item.name if item else classes.unknown_name if classes.means_unknown(label) else label
        counters[judge][label, classes[id].name if id in classes else classes.unknown_name] += n
    if not counters[0]:
        raise InputError("No row has a label and a weight above zero, so there is nothing to score.")
    return counters


def _tally(predictor: Predictor, classifiers: list[Classifier], chunk: Chunk) -> Counter[Any]:
    """Count by the place in the list of `_confusions`, the label and the predicted id."""
    counts: Counter[Any] = Counter()
    if chunk.labels is None:
        return counts
    weights = np.ones(chunk.frame.n_rows) if chunk.weights is None else chunk.weights
    labelled = (chunk.labels.codes != NO_LABEL) & (weights > 0)
    values = read_values(predictor.identifier.schema, chunk.frame)[0][labelled]
    answers, judged = [predictor.answer(values)[0]], predictor.identifier.as_judged(values)
    for judge, ids in enumerate(answers * 3 + [classifier.classes(judged) for classifier in classifiers]):
        pairs, which = np.unique(np.column_stack([chunk.labels.codes[labelled], ids]), axis=0, return_inverse=True)
        sizes = np.bincount(which, {0: None, 1: weights[labelled] ** 2}.get(judge, weights[labelled]))
        for (label, id), n in zip(pairs.tolist(), sizes.tolist(), strict=True):
            counts[judge, chunk.labels.names[label], id] = n
    return counts
