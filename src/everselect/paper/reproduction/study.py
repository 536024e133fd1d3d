"""Select, score and time on one data set: Tables III to VI and Fig. 7. Results are stored as they come."""

import json
import sqlite3
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from sklearn.covariance import EllipticEnvelope
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import IsolationForest
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.svm import SVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier

from everselect.errors import EverselectWarning, InputError
from everselect.experiments.datasets import Rows, sample_rows
from everselect.experiments.streams import open_stream
from everselect.geometry.arrays import Floats
from everselect.paper.reproduction.contenders import Contender
from everselect.paper.reproduction.protocols import Budget, Fold, Trial, fingerprint

CLASSIFIERS: dict[str, Callable[[int], Any]] = {
    "kNN": lambda seed: KNeighborsClassifier(3),
    "SVM": lambda seed: SVC(),
    "DT": lambda seed: DecisionTreeClassifier(random_state=seed),
}
FALSE_ALARMS = 0.1
DETECTORS: dict[str, Callable[[int], Any]] = {
    # The default support of half the rows is often a single point when columns are discrete.
    "Robust covariance": lambda seed: EllipticEnvelope(
        support_fraction=1 - FALSE_ALARMS, contamination=FALSE_ALARMS, random_state=seed
    ),
    "One-class SVM": lambda seed: OneClassSVM(nu=FALSE_ALARMS),
    "Isolation forest": lambda seed: IsolationForest(contamination=FALSE_ALARMS, random_state=seed),
    "Local outlier factor": lambda seed: LocalOutlierFactor(novelty=True, contamination=FALSE_ALARMS),
}
TIMING_SCHEDULE = (0.3, 0.1)
ANOMALY_SCHEDULE = (0.6, 0.4)


class ResultStore:
    """JSON values, each keyed by all that it was computed from, so changed data never meets an old result."""

    def __init__(self, path: Path) -> None:
        self._version = version("everselect")
        try:
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
            self._database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value TEXT)")
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot hold results ({error}). Delete it, or choose another folder.") from error

    def remember(self, inputs: list[Any], compute: Callable[[], Any]) -> Any:
        """Return the stored result for `inputs`, computing it first if there is none."""
        key = json.dumps([self._version, *inputs])
        row = self._database.execute("SELECT value FROM results WHERE key = ?", [key]).fetchone()
        if row is None:
            row = [json.dumps(compute())]
            self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", [key, row[0]])
        return json.loads(row[0])

    def close(self) -> None:
        self._database.close()


class Stage(NamedTuple):
    """Where a selector stands after one period."""

    rows: Rows  # All rows so far.
    subset: list[int]
    n_classes: int | None  # Given and discovered, if the selector says.
    seconds: float  # CPU time of this period.


class Selection(NamedTuple):
    setting: Any
    subset: list[int]
    n_classes: int | None  # Given and discovered, if the selector says.


class Cell(NamedTuple):
    """A method's result with one classifier or detector. Each list has an entry per fold."""

    selections: list[Selection]
    scores: list[float]
    f1: list[float]

    @property
    def sizes(self) -> list[int]:
        return [len(selection.subset) for selection in self.selections]


@dataclass(frozen=True)
class Study:
    """One data set under one protocol."""

    dataset: str
    trials: list[Trial]
    budget: Budget
    store: ResultStore
    seed: int

    def classify(self, column: Contender, classifier: str) -> Cell:
        cell = Cell([], [], [])
        for trial in self.trials:
            best = self._tune(trial, column, classifier)
            accuracy, f1 = self._cross_validate(trial, trial.folds, best.subset, classifier)
            cell.selections.extend([best] * len(trial.folds))
            cell.scores.extend(accuracy)
            cell.f1.extend(f1)
        return cell

    def detect(self, column: Contender, detector: str) -> Cell:
        """Score the balanced accuracy at telling the first period's classes from later ones, with kNN's subset."""
        y, (initial, step) = self.trials[0].y, ANOMALY_SCHEDULE
        known = np.isin(y, open_stream(y, y, initial=initial, step=step, random_state=self.seed)[0].new_classes)
        # Folds that lack either kind of row have no balanced accuracy.
        usable = [(trial, fold) for trial in self.trials for fold in trial.folds if len(set(known[fold.test])) == 2]
        usable.sort(key=lambda pair: pair[1].test[0])  # The same folds under both protocols.
        scores = []
        for trial, (train, test) in usable[: self.budget.detector_folds]:
            fold = Fold(sample_rows(train[known[train]], y, self.budget.detector_rows), test)
            scores.append(self._detect(trial, fold, known[test], self._tune(trial, column, "kNN").subset, detector))
        return Cell(self.classify(column, "kNN").selections, [score for score in scores if score is not None], [])

    def timings(self, contender: Contender) -> Iterator[dict[str, Any]]:
        """Yield, per run and period, the CPU seconds of an update, and of a fit on all rows so far with true labels.

        Each run draws its own order of the classes. Time depends on rows, so the budget's cap on them is lifted.
        """
        trial, key = self.trials[0], {"dataset": self.dataset, "method": contender.name}
        continual, usual = replace(contender, schedule=TIMING_SCHEDULE), contender.usual
        stream = partial(self.stages, continual, trial.X, trial.y, usual)
        warm_up = cache(partial(stream, self.seed))  # Compiling and importing are no part of a period.

        def run(seed: int) -> Iterator[dict[str, Any]]:
            warm_up()
            for stage in stream(seed):
                (refitted,) = self.stages(contender, trial.X[stage.rows], trial.y[stage.rows], usual, seed)
                yield key | {
                    "seed": seed,
                    "classes": len(np.unique(trial.y[stage.rows])),
                    "rows": len(stage.rows),
                    "continual_seconds": stage.seconds,
                    "refitted_seconds": refitted.seconds,
                    "continual_features": len(stage.subset),
                    "refitted_features": len(refitted.subset),
                }

        for seed in range(self.seed, self.seed + self.budget.timing_runs):
            inputs = ["time", contender.name, contender.revision, self.dataset, trial.data_key, seed]
            yield from self.store.remember(inputs, partial(list, run(seed)))

    def stages(self, contender: Contender, X: Floats, y: Rows, setting: Any, seed: int) -> list[Stage]:
        """Feed a new selector whole classes by its schedule, or else all rows. Only the first period has labels."""
        selector, plan = contender.build(setting, X.shape[1], seed), contender.schedule
        stream = open_stream(y, y, initial=plan[0], step=plan[1], random_state=seed) if plan else []
        rows, stages = np.empty(0, np.intp), list[Stage]()
        try:
            for batch in [period.rows for period in stream] or [np.arange(len(y))]:
                learn = partial(selector.partial_fit, X[batch]) if stages else partial(selector.fit, X[batch], y[batch])
                with warnings.catch_warnings(action="ignore", category=EverselectWarning):  # They advise users.
                    started = process_time()
                    learn()
                seconds, rows = process_time() - started, np.append(rows, batch)
                n_classes = len(selector.classes_) if hasattr(selector, "classes_") else None
                stages.append(Stage(rows, np.flatnonzero(selector.get_support()).tolist(), n_classes, seconds))
        except Exception as error:  # A user's selector may raise anything.
            raise InputError(
                f"{contender.title} failed on {self.dataset} with {error!r}. Finished cells are kept: correct it or "
                "leave it out, and run again."
            ) from error
        return stages

    def _tune(self, trial: Trial, column: Contender, classifier: str) -> Selection:
        candidates = [self._select(trial, column, setting) for setting in column.grid]
        if all(candidate.subset == candidates[0].subset for candidate in candidates):
            return candidates[0]

        def merit(candidate: Selection) -> tuple[float, int]:
            accuracy, _ = self._cross_validate(trial, trial.tuning, candidate.subset, classifier)
            return round(float(np.mean(accuracy)), 9), -len(candidate.subset)

        return max(candidates, key=merit)

    def _select(self, trial: Trial, column: Contender, setting: Any) -> Selection:
        def compute() -> tuple[list[int], int | None]:
            last = self.stages(column, trial.X[trial.visible], trial.y[trial.visible], setting, self.seed)[-1]
            return last.subset, last.n_classes

        inputs = ["select", column.title, column.revision, setting, self.seed, trial.visible_key]
        return Selection(setting, *self.store.remember(inputs, compute))

    def _cross_validate(self, trial: Trial, folds: list[Fold], subset: list[int], classifier: str) -> Any:
        """Accuracy and macro F1 per fold. Methods that agree on a subset share the result."""
        limit = self.budget.svm_rows if classifier == "SVM" else None

        def compute() -> tuple[list[float], list[float]]:
            X, y = trial.X[:, subset], trial.y
            accuracy, f1 = [], []
            for train, test in folds:
                train = sample_rows(train, y, limit)
                model = CLASSIFIERS[classifier](self.seed) if subset else DummyClassifier()
                predicted = model.fit(X[train], y[train]).predict(X[test])
                accuracy.append(100 * np.mean(predicted == y[test]))
                f1.append(_macro_f1(y[test], predicted))
            return accuracy, f1

        rows = fingerprint(*(part for fold in folds for part in fold))
        return self.store.remember([classifier, limit, subset, self.seed, trial.data_key, rows], compute)

    def _detect(self, trial: Trial, fold: Fold, known: Any, subset: list[int], detector: str) -> Any:
        def compute() -> float | None:
            X = trial.X[:, subset]
            try:
                with warnings.catch_warnings(action="ignore"):  # Discrete columns make covariances singular.
                    inliers = DETECTORS[detector](self.seed).fit(X[fold.train]).predict(X[fold.test]) == 1
            except ValueError:  # No spread or too few rows to fit on. The table shows a gap.
                return None
            return float(balanced_accuracy_score(known, inliers))

        return self.store.remember([detector, subset, self.seed, trial.data_key, fingerprint(*fold, known)], compute)


def _macro_f1(truth: Rows, predicted: Rows) -> float:
    """Over the classes of the test rows. On a small set, scikit-learn's takes longer than the classifier."""
    size = max(truth.max(), predicted.max()) + 1
    right, given, said = (np.bincount(part, minlength=size) for part in (truth[truth == predicted], truth, predicted))
    return float(np.mean(2 * right[given > 0] / (given + said)[given > 0]))
