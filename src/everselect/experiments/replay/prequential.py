"""One contender on one stream. Each period is answered first, and learned from afterwards."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba.core.event import install_timer

from everselect.errors import InputError
from everselect.experiments.replay.judge import mean_by_class
from everselect.experiments.replay.rivals import accepts, axes_used
from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Array, Integers
from everselect.io.batches.frames import factorize
from everselect.knowledge.classes import Name, as_text
from everselect.selector import ContinualFeatureSelector

NO_CLASS = -1
_UNKNOWN = "unknown"


@dataclass(frozen=True)
class FoundClass:
    """A discovered class. Of its `n_rows` in that `period`, the `share` truly belonged to the class `mostly`.

    It is `truly_new` if it is the first to stand for a hidden class, or of several at once the fullest; else surplus.
    """

    name: Name
    n_rows: int
    mostly: Name | None
    share: float | None
    confidence: float | None
    period: int
    truly_new: bool


def _as_texts(stream: Stream) -> Array:
    """Return the classes' names as labels. A later class named "unknown" gets another, since that means no label."""
    texts = [as_text(name) for name in stream.names]
    if _UNKNOWN in texts and (code := texts.index(_UNKNOWN)) not in stream.truth[stream.rows(0)]:
        while texts[code] == _UNKNOWN or texts.count(texts[code]) > 1:
            texts[code] += " class"
    return np.array(texts, object)


class Game:
    """Fits the model on period 0 when it is made, so that one that cannot run fails early.

    It keeps the model's answers per row of the stream. What the model cannot tell stays `NO_CLASS` or NaN. An answer
    is a true class's number if it used that class's name, and a higher one for a class of the model's own.
    """

    def __init__(self, model: Any, stream: Stream, budget: int, seed: int) -> None:
        self.model, self.stream, self.budget, self.seed = model, stream, budget, seed
        self._is_selector, self._rng = isinstance(model, ContinualFeatureSelector), np.random.default_rng(seed)
        self._view = stream.take if self._is_selector else stream.numbers
        # Among numbers, a discovered class may take the very number that a later label means otherwise.
        self._names = stream.names if self._is_selector and not budget else _as_texts(stream)
        self._codes: dict[str, int] = {}
        self._n_codes, self._unfound = len(stream.names), set(stream.truth[stream.new].tolist())
        n_rows = len(stream.truth)
        self.predicted, self.from_selected, self.likeliest = np.full((3, n_rows), NO_CLASS)  # before the row's period
        self.sureness, self.novelty = np.full((2, n_rows), np.nan)  # likewise
        self.given, self.flagged = np.full(n_rows, NO_CLASS), np.zeros(n_rows, bool)  # by the row's period
        self.found, self.n_labels, self.seconds = list[FoundClass](), 0, 0.0
        self._timed(model.fit, self._view(stream.rows(0)), self._tell(stream.rows(0)))
        self.subsets, self.first_recall = [self._subset()], self.recall()

    def play(self, until: int) -> Self:
        """Stream the periods up to this one that have not come yet, with at most the budget of labels after each."""
        for period in range(len(self.subsets), until + 1):
            X = self._view(rows := self.stream.rows(period))
            self._answer(rows, X)
            if accepts(self.model, "partial_fit", 1):
                self._learn(period, rows, X)
            if self.budget:
                self._teach(rows)
            self.subsets.append(self._subset())
        return self

    def recall(self) -> float:
        """Return the model's mean recall on period 0, as it stands now."""
        truth = self.stream.truth[rows := self.stream.rows(0)]
        return mean_by_class(self._coded(self.model.predict(self._view(rows)), len(rows)) == truth, truth)

    def _answer(self, rows: Integers, X: Any) -> None:
        model = self.model
        self.predicted[rows] = self.given[rows] = self._coded(model.predict(X), len(rows))
        if self._is_selector and self.subsets[-1]:
            self.from_selected[rows] = self._coded(model.predict(model.transform(X)), len(rows))
        if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
            votes = np.asarray(model.predict_proba(X))
            self.likeliest[rows] = self._coded(model.classes_, votes.shape[1])[votes.argmax(axis=1)]
            self.sureness[rows] = votes.max(axis=1)
        self.novelty[rows] = model.novelty_score(X) if hasattr(model, "novelty_score") else 1 - self.sureness[rows]

    def _learn(self, period: int, rows: Integers, X: Any) -> None:
        model, n_before = self.model, self._n_codes
        before = {as_text(name) for name in getattr(model, "classes_", ())}
        self._timed(model.partial_fit, X)
        born = [name for name in factorize(list(getattr(model, "classes_", ())))[1] if as_text(name) not in before]
        for name in born:
            self._add_code(as_text(name))
        labels = model.labels_ if hasattr(model, "labels_") else model.predict(X)
        self.given[rows] = given = self._coded(labels, len(rows))
        self.flagged[rows] = getattr(model, "unknown_", (given == NO_CLASS) | (given >= n_before))
        if not hasattr(model, "classes_"):
            born = [name for name, code in self._codes.items() if code >= n_before]
        self._note_found(period, born, rows)

    def _note_found(self, period: int, names: list[Name], rows: Integers) -> None:
        findings = self.model.history_[-1].findings if self._is_selector else []
        confidences = {f.classes[0]: f.confidence for f in findings if f.kind == "new_class" and f.classes}
        given, truth = self.given[rows], self.stream.truth[rows]
        counts = {name: np.bincount(truth[given == self._codes[as_text(name)]], minlength=1) for name in names}
        for name, own in sorted(counts.items(), key=lambda pair: -pair[1].max()):
            n_rows, code = int(own.sum()), int(own.argmax())
            # It has none of the period's rows if it is made of pending ones alone.
            mostly, share = (self.stream.names[code], float(own.max() / n_rows)) if n_rows else (None, None)
            if truly_new := n_rows > 0 and code in self._unfound:
                self._unfound.remove(code)
            self.found.append(FoundClass(name, n_rows, mostly, share, confidences.get(name), period, truly_new))

    def _teach(self, rows: Integers) -> None:
        model, budget = self.model, self.budget
        if hasattr(model, "suggest") and hasattr(model, "label"):
            queries = list(self._timed(model.suggest, budget))[:budget]
            asked = np.array([self.stream.rows(query.period)[query.position] for query in queries], np.int64)
            if queries:
                self._timed(model.label, dict(zip((query.row for query in queries), self._tell(asked), strict=True)))
        elif accepts(model, "partial_fit", 2):
            # Doubt alone never reaches a new class that the model is sure of, so half of the rows are random.
            sureness = self.sureness[rows]
            doubtful, others = np.split(rows[np.argsort(sureness)], [0 if np.isnan(sureness).any() else budget // 2])
            asked = np.append(doubtful, self._rng.permutation(others))[:budget]
            self._timed(model.partial_fit, self._view(asked), self._tell(asked))
        else:
            return
        self.n_labels += len(asked)

    def _tell(self, rows: Integers) -> Array:
        """Return the true labels, which from now on mean their classes in the model's answers too."""
        truth = self.stream.truth[rows]
        self._codes |= {as_text(self._names[code]): code for code in np.unique(truth).tolist()}
        return np.asarray(self._names[truth])

    def _coded(self, answers: Any, n_expected: int) -> Integers:
        indices, names = factorize(np.asarray(answers, object).ravel())
        if len(indices) != n_expected:
            raise InputError(f"It gave {len(indices):,} answers where {n_expected:,} were due.")
        unknown = as_text(getattr(self.model, "unknown_label_", _UNKNOWN))
        for name in map(as_text, names):
            if name not in self._codes and name != unknown:
                self._add_code(name)
        return np.array([*(self._codes.get(as_text(name), NO_CLASS) for name in names), NO_CLASS])[indices]

    def _add_code(self, name: str) -> None:
        self._codes[name], self._n_codes = self._n_codes, self._n_codes + 1

    def _subset(self) -> list[int]:
        if self._is_selector:
            return np.flatnonzero(self.model.get_support()).tolist()
        source = self.stream.source
        return sorted(set(source[axes_used(self.model, len(source))].tolist()))

    def _timed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Count the CPU time, less that of compiling, which would else be charged to whichever run comes first."""
        started, compiling = time.process_time(), list[float]()
        with install_timer("numba:compiler_lock", compiling.append):
            result = call(*arguments)
        self.seconds += max(0, time.process_time() - started - sum(compiling))
        return result
