"""One contender on one stream. Each period is answered first, and learned from afterwards."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.core.event import install_timer

from everselect.errors import InputError
from everselect.experiments.replay.rivals import accepts, axes_used
from everselect.experiments.replay.stream import Stream
from everselect.geometry.arrays import Array, Floats, Integers, Mask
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


@dataclass
class Trace:
    """What a contender answered, per row of the stream. What it cannot tell stays `NO_CLASS` or NaN.

    An answer is a true class's number if it used that class's name, and a higher one for a class of its own.
    `predicted`, `from_selected`, `likeliest`, `sureness` and `novelty` were given before the row's period; `given` and
    `flagged` by that period. `recalled` has the answers on period 0 just after it, and at the end.
    """

    predicted: Integers
    from_selected: Integers
    likeliest: Integers
    given: Integers
    sureness: Floats
    novelty: Floats
    flagged: Mask
    recalled: list[Integers] = field(default_factory=list)
    subsets: list[list[int]] = field(default_factory=list)
    found: list[FoundClass] = field(default_factory=list)
    budget: int = 0
    n_labels: int = 0
    seconds: float = 0.0


def _as_texts(stream: Stream) -> Array:
    """Return the classes' names as labels. A later class named "unknown" gets another, since that means no label."""
    texts = [as_text(name) for name in stream.names]
    if _UNKNOWN in texts and (code := texts.index(_UNKNOWN)) not in stream.truth[stream.rows(0)]:
        while texts[code] == _UNKNOWN or texts.count(texts[code]) > 1:
            texts[code] += " class"
    return np.array(texts, object)


class Game:
    """Fits the model on period 0 when it is made, so that one that cannot run fails early."""

    def __init__(self, model: Any, stream: Stream, budget: int, seed: int) -> None:
        self.model, self._stream, self._rng = model, stream, np.random.default_rng(seed)
        self._is_selector = isinstance(model, ContinualFeatureSelector)
        self._view = stream.take if self._is_selector else stream.numbers
        # Among numbers, a discovered class may take the very number that a later label means otherwise.
        as_given = self._is_selector and not budget
        self._names = stream.names if as_given else _as_texts(stream)
        self._codes: dict[str, int] = {}
        self._n_codes, self._unfound = len(stream.names), set(stream.truth[stream.new].tolist())
        n_rows = len(stream.truth)
        predicted, from_selected, likeliest, given = np.full((4, n_rows), NO_CLASS)
        sureness, novelty = np.full((2, n_rows), np.nan)
        flagged = np.zeros(n_rows, bool)
        self.trace = Trace(predicted, from_selected, likeliest, given, sureness, novelty, flagged, budget=budget)

        rows = self._stream.rows(0)
        X, y = self._view(rows), self._tell(rows)
        with self._timed():
            self.model.fit(X, y)
        self.trace.subsets.append(self._subset())
        self._recall()

    def play(self, after_period: Callable[[int], object] = lambda period: None) -> Trace:
        """Stream the later periods, with at most the budget of labels after each."""
        after_period(0)
        for period in range(1, self._stream.n_later + 1):
            self.reach(period)
            after_period(period)
        self._recall()
        return self.trace

    def reach(self, period: int) -> None:
        """Stream the periods up to this one that have not come yet."""
        for due in range(len(self.trace.subsets), period + 1):
            self._run(due)

    def _recall(self) -> None:
        rows = self._stream.rows(0)
        self.trace.recalled.append(self._coded(self.model.predict(self._view(rows)), len(rows)))

    def _run(self, period: int) -> None:
        rows = self._stream.rows(period)
        X = self._view(rows)
        self._answer(rows, X)
        if accepts(self.model, "partial_fit", 1):
            self._learn(period, rows, X)
        else:
            self.trace.given[rows] = self.trace.predicted[rows]
        if self.trace.budget:
            self._teach(rows)
        self.trace.subsets.append(self._subset())

    def _answer(self, rows: Integers, X: Any) -> None:
        model, trace = self.model, self.trace
        trace.predicted[rows] = self._coded(model.predict(X), len(rows))
        if self._is_selector and trace.subsets[-1]:
            trace.from_selected[rows] = self._coded(model.predict(model.transform(X)), len(rows))
        if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
            votes = np.asarray(model.predict_proba(X))
            trace.likeliest[rows] = self._coded(model.classes_, votes.shape[1])[votes.argmax(axis=1)]
            trace.sureness[rows] = votes.max(axis=1)
        trace.novelty[rows] = model.novelty_score(X) if hasattr(model, "novelty_score") else 1 - trace.sureness[rows]

    def _learn(self, period: int, rows: Integers, X: Any) -> None:
        model, trace, n_before = self.model, self.trace, self._n_codes
        before = {as_text(name) for name in getattr(model, "classes_", ())}
        with self._timed():
            model.partial_fit(X)
        names = factorize(list(getattr(model, "classes_", ())))[1]
        born = [name for name in names if as_text(name) not in before]
        for name in born:
            self._codes[as_text(name)] = self._next_code()
        labels = model.labels_ if hasattr(model, "labels_") else model.predict(X)
        trace.given[rows] = given = self._coded(labels, len(rows))
        trace.flagged[rows] = (
            model.unknown_ if hasattr(model, "unknown_") else (given == NO_CLASS) | (given >= n_before)
        )
        if not hasattr(model, "classes_"):
            born = [name for name, code in self._codes.items() if code >= n_before]
        self._note_found(period, born, rows)

    def _note_found(self, period: int, names: list[Name], rows: Integers) -> None:
        findings = self.model.history_[-1].findings if self._is_selector else []
        confidences = {f.classes[0]: f.confidence for f in findings if f.kind == "new_class" and f.classes}
        given, truth = self.trace.given[rows], self._stream.truth[rows]
        counts = {name: np.bincount(truth[given == self._codes[as_text(name)]], minlength=1) for name in names}
        for name, own in sorted(counts.items(), key=lambda pair: -pair[1].max()):
            n_rows, code = int(own.sum()), int(own.argmax())
            # It has none of the period's rows if it is made of pending ones alone.
            mostly, share = (self._stream.names[code], float(own.max() / n_rows)) if n_rows else (None, None)
            if truly_new := n_rows > 0 and code in self._unfound:
                self._unfound.remove(code)
            self.trace.found.append(FoundClass(name, n_rows, mostly, share, confidences.get(name), period, truly_new))

    def _teach(self, rows: Integers) -> None:
        model, budget = self.model, self.trace.budget
        if hasattr(model, "suggest") and hasattr(model, "label"):
            with self._timed():
                queries = list(model.suggest(budget))[:budget]
            asked = np.array([self._stream.rows(query.period)[query.position] for query in queries], np.int64)
            answers = dict(zip((query.row for query in queries), self._tell(asked), strict=True))
            if answers:
                with self._timed():
                    model.label(answers)
        elif accepts(model, "partial_fit", 2):
            # Doubt alone never reaches a new class that the model is sure of, so half of the rows are random.
            sureness = self.trace.sureness[rows]
            doubtful, others = np.split(rows[np.argsort(sureness)], [0 if np.isnan(sureness).any() else budget // 2])
            asked = np.append(doubtful, self._rng.permutation(others))[:budget]
            X, y = self._view(asked), self._tell(asked)
            with self._timed():
                model.partial_fit(X, y)
        else:
            return
        self.trace.n_labels += len(asked)

    def _tell(self, rows: Integers) -> Array:
        """Return the true labels, which from now on mean their classes in the model's answers too."""
        truth = self._stream.truth[rows]
        self._codes |= {as_text(self._names[code]): code for code in np.unique(truth).tolist()}
        labels: Array = self._names[truth]
        return labels

    def _coded(self, answers: Any, n_expected: int) -> Integers:
        indices, names = factorize(np.asarray(answers, object).ravel())
        if len(indices) != n_expected:
            raise InputError(f"It gave {len(indices):,} answers where {n_expected:,} were due.")
        unknown = as_text(getattr(self.model, "unknown_label_", _UNKNOWN))
        for name in map(as_text, names):
            if name not in self._codes and name != unknown:
                self._codes[name] = self._next_code()
        return np.array([*(self._codes.get(as_text(name), NO_CLASS) for name in names), NO_CLASS])[indices]

    def _next_code(self) -> int:
        self._n_codes += 1
        return self._n_codes - 1

    def _subset(self) -> list[int]:
        if self._is_selector:
            return np.flatnonzero(self.model.get_support()).tolist()
        source = self._stream.source
        return sorted(set(source[axes_used(self.model, len(source))].tolist()))

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """Count the CPU time, less that of compiling, which would else be charged to whichever run comes first."""
        started, compiling = time.process_time(), list[float]()
        with install_timer("numba:compiler_lock", compiling.append):
            yield
        self.trace.seconds += max(0, time.process_time() - started - sum(compiling))
