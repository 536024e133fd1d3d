"""The rivals of a replay: finding them by name, seeding them, and giving classifiers a way to take labels."""

import importlib
import importlib.util
import runpy
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import all_estimators
from sklearn.utils.metaestimators import available_if

from everselect.arguments import as_list
from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Integers
from everselect.selector import ContinualFeatureSelector

OURS = "everselect"
NAMES = ("frozen", "forest", "arf", "adaptive", "gbnrs", "hnrs")
_REPEATS = 10

Maker = Callable[[int], Any]


class Frozen:
    """A classifier that is fitted on period 0, and never again."""

    def __init__(self, model: Any) -> None:
        self._unfitted = self.model = model

    def fit(self, X: Floats, y: Array) -> Self:
        self.model = deepcopy(self._unfitted)
        self.model.fit(X, y)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in ("predict", "predict_proba", "classes_"):
            raise AttributeError(name)
        return getattr(self.model, name)


class Refitted(Frozen):
    """A classifier that starts again with each new label, since scikit-learn's `partial_fit` takes no new class."""

    def fit(self, X: Floats, y: Array) -> Self:
        self._X, self._y = X, y
        return super().fit(X, y)

    def partial_fit(self, X: Floats, y: Array) -> Self:
        return self.fit(np.vstack([self._X, X]), np.append(self._y, y))


class River:
    """A River classifier, which learns row by row."""

    _asked: Floats | None

    def __init__(self, model: Any, seed: int) -> None:
        if not getattr(model, "_multiclass", True):
            model = importlib.import_module("river.multiclass").OneVsRestClassifier(model)
        self.model, self._rng, self.classes_ = model, np.random.default_rng(seed), np.array([], object)

    def fit(self, X: Floats, y: Array) -> Self:
        return self._learn(X, y, 1)

    def partial_fit(self, X: Floats, y: Array) -> Self:
        # Seen once, a handful of labels would not move a model that has seen thousands of rows.
        return self._learn(X, y, _REPEATS)

    def predict(self, X: Floats) -> Array:
        if self._has_probabilities():
            return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
        return np.array([self.model.predict_one(_record(row)) for row in X], object)

    def _has_probabilities(self) -> bool:
        try:
            return bool(self.model.predict_proba_one(self._example))
        except (AttributeError, NotImplementedError):
            return False

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Floats) -> Floats:
        if X is not self._asked:  # `predict` has just asked for the same rows, and River is slow.
            answers = (self.model.predict_proba_one(_record(row)) for row in X)
            self._asked, self._votes = X, np.array([[votes.get(c, 0.0) for c in self.classes_] for votes in answers])
        return self._votes

    def _learn(self, X: Floats, y: Array, repeats: int) -> Self:
        # In the table's order, the model would take each run of a class for drift, and forget the others.
        for i in self._rng.permutation(np.repeat(np.arange(len(y)), repeats)):
            self.model.learn_one(_record(X[i]), y[i])
        self._asked = None
        self.classes_, self._example = np.union1d(self.classes_, y), _record(X[0])
        return self


def _record(row: Floats) -> dict[str, float]:
    return {f"x{j}": value for j, value in enumerate(row.tolist())}


def makers(rivals: Any, selector: ContinualFeatureSelector) -> dict[str, Maker]:
    """Return, by name, a function from a seed to a new model. A rival that cannot be made is refused here."""
    if isinstance(rivals, Mapping):
        named = [(str(name), rival) for name, rival in rivals.items()]
    else:
        given = rivals if isinstance(rivals, list | tuple) else [rivals]
        uses = Counter(map(_name_of, given))  # Namesakes from two files or modules go by their full addresses.
        named = [(r if isinstance(r, str) and uses[_name_of(r)] > 1 else _name_of(r), r) for r in given]
    found: dict[str, Maker] = {}
    for name, rival in named:
        if name in (OURS, *found):
            raise InputError(f"Two contenders are called {name!r}. Give each rival once, and under a name of its own.")
        with blamed_on(name):
            found[name] = partial(_made, _look_up(rival, selector) if isinstance(rival, str) else rival, selector)
            found[name](0)
    return found


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """A rival is the user's code, so whatever it raises is no fault of ours."""
    try:
        yield
    except Exception as error:
        if name == OURS or isinstance(error, MemoryError):
            raise
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"The rival {name!r} cannot be run. {cause}") from error


def accepts(model: Any, method: str, n_arguments: int) -> bool:
    try:
        signature(getattr(model, method)).bind(*[None] * n_arguments)
    except (AttributeError, TypeError):
        return False
    return True


def axes_used(model: Any, n_axes: int) -> Integers:
    """Follow a fitted rival's selections through its steps, up to one that mixes its inputs or does not name them."""
    places = {f"x{j}": j for j in range(n_axes)}
    names = np.array(list(places), object)
    for step in _steps(model):
        if hasattr(step, "get_support"):
            names = names[step.get_support()]
            continue
        # A ColumnTransformer puts its part's name in front.
        outputs = step.get_feature_names_out(names) if hasattr(step, "get_feature_names_out") else [""]
        outputs = np.array([name.rpartition("__")[2] for name in outputs], object)
        if not set(outputs) <= set(names):
            break
        names = outputs
    return np.array([places[name] for name in names], np.int64)


def _steps(model: Any) -> list[Any]:
    model = model.model if isinstance(model, Frozen) else model
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in _steps(step)]
    return [model]


def _name_of(rival: Any) -> str:
    return rival.rpartition(":")[2] if isinstance(rival, str) else getattr(rival, "__name__", type(rival).__name__)


def _look_up(text: str, selector: ContinualFeatureSelector) -> Any:
    if text in ("frozen", "forest"):
        forest = RandomForestClassifier(class_weight="balanced_subsample")
        return forest if text == "forest" else lambda seed: Frozen(clone(forest).set_params(random_state=seed))
    if text == "arf":
        if not importlib.util.find_spec("river"):
            raise InputError("Install it first: pip install river")
        # Labels are few, so the trees must split early, and a burst of them must not pass for drift.
        never = importlib.import_module("river.drift").NoDrift()
        forest = importlib.import_module("river.forest").ARFClassifier
        return forest(grace_period=20, delta=0.1, tau=0.3, drift_detector=never, warning_detector=never)
    if text in NAMES:
        return clone(selector).set_params(method=text)
    place, _, name = text.rpartition(":")
    if not place:
        if name not in (classifiers := dict(all_estimators("classifier"))):
            raise InputError(f"Give {', '.join(NAMES)}, a classifier of scikit-learn, FILE.py:NAME or MODULE:NAME.")
        return classifiers[name]
    members = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    if name not in members:
        raise InputError(f"{place} defines no {name!r}.")
    return members[name]


def _made(rival: Any, selector: ContinualFeatureSelector, seed: int) -> Any:
    if isinstance(rival, type) or (callable(rival) and not hasattr(rival, "fit")):
        model = rival(**dict.fromkeys({"random_state", "seed"} & set(signature(rival).parameters), seed))
    else:
        model = deepcopy(rival)
    if isinstance(model, BaseEstimator):
        model.set_params(**{name: seed for name in model.get_params() if name.endswith("random_state")})
    return _adapted(model, selector, seed)


def _reseeded(part: Any, seed: int) -> Any:
    """Set every `seed` in a model of River, however deep it lies in pipelines, wrappers and lists."""
    if hasattr(part, "_get_params") and not isinstance(part, type):
        return part.clone(_reseeded(part._get_params(), seed))
    if type(part) is dict:
        return {name: seed if name == "seed" else _reseeded(value, seed) for name, value in part.items()}
    return type(part)(_reseeded(item, seed) for item in part) if type(part) in (list, tuple) else part


def _adapted(model: Any, selector: ContinualFeatureSelector, seed: int) -> Any:
    if isinstance(model, ContinualFeatureSelector):  # It must not read the periods either.
        ignore = list(dict.fromkeys([*as_list(model.ignore), *as_list(selector.ignore)]))
        return model.set_params(ignore=ignore, group=selector.group, row_id=selector.row_id)
    if hasattr(model, "learn_one") and hasattr(model, "predict_one"):
        if type(model).__module__.startswith("river.") and not hasattr(model, "predict_proba_one"):
            raise InputError("It is no classifier.")
        return River(_reseeded(model, seed), seed)
    if not (accepts(model, "fit", 2) and accepts(model, "predict", 1)):
        raise InputError("It needs the methods fit(X, y) and predict(X), or River's learn_one and predict_one.")
    if type(model).__module__.startswith("sklearn.") and not is_classifier(model):
        raise InputError("It is no classifier.")
    learns_on = hasattr(model, "partial_fit") and not model.partial_fit.__module__.startswith("sklearn.")
    if learns_on and not (accepts(model, "partial_fit", 1) or accepts(model, "partial_fit", 2)):
        raise InputError("Its partial_fit must take (X) or (X, y). Give any further argument a default.")
    return model if learns_on or isinstance(model, Frozen) else Refitted(model)
