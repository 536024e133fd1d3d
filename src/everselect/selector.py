"""The scikit-learn estimator: it checks its arguments, runs a period or an edit, and stores the result."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from everselect import archive
from everselect.batches.frames import Frame
from everselect.batches.placing import Placer
from everselect.batches.reading import read_values
from everselect.batches.sources import look_up, open_batch, select_columns
from everselect.errors import EverselectWarning, InputError
from everselect.geometry.arrays import Array, Integers, Mask
from everselect.geometry.compute import threads
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import UNKNOWN, Name
from everselect.knowledge.reasons import ClassReason, FeatureReason, class_reasons, feature_reasons
from everselect.knowledge.records import PeriodRecord
from everselect.methods import registry
from everselect.methods.protocol import Method
from everselect.period import editing
from everselect.period.columns import ColumnChoices, ColumnKey
from everselect.period.loop import Outcome, initial_learning, open_learning
from everselect.period.steps import Settings, Steps

Columns = Sequence[ColumnKey] | ColumnKey | None


class _LastBatch(NamedTuple):
    """A period's answers per row, and for each class id among them what edits have made of it since."""

    ids: Array
    unknown: Array
    novelty: Array
    successors: Integers


class ContinualFeatureSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keep a small set of columns that tells all classes apart, while unlabelled batches bring new classes.

    Parameters
    ----------
    method : {"adaptive", "gbnrs", "hnrs"} or Method, default="adaptive"
        How rows are covered with balls, found unknown and grouped, and how columns are chosen.
    max_features : int, optional
        The most columns to select. A warning names any needed column that this holds back.
    keep, ignore, categorical : list of column names or positions, optional
        Columns to select always, to read never, and to treat as categories although they hold numbers.
    ranges : dict of column to (low, high), optional
        Known limits of number columns, used for scaling in place of the first table's.
    tolerance : float, default=0.009
        The share of the positive region that `adaptive` gives up to save a tenth of the columns.
    sample_size : int or None, default=4000
        How many of the balls' members the knowledge base keeps. None keeps all, as the paper does.
    n_jobs : int, optional
        The number of threads; all cores by default. It changes no result.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The given and the discovered classes, oldest first.
    unknown_label_ : str or int
        The label of a row that is in no class.
    labels_, unknown_, novelty_ : ndarray of shape (n_rows,)
        Per row of the last batch: its class, whether it was of no class known before, and its novelty score then.
        They are not saved.
    history_ : list of PeriodRecord
        One record per period, the fit first.
    feature_reasons_ : list of FeatureReason
    class_reasons_ : list of ClassReason
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the first table had column names.

    Examples
    --------
    >>> from everselect import ContinualFeatureSelector
    >>> dog, bird, swan = ["fur", "no"], ["feathers", "no"], ["feathers", "yes"]
    >>> selector = ContinualFeatureSelector().fit([dog, bird] * 30, ["dog", "bird"] * 30)
    >>> selector.get_support().tolist()
    [True, False]
    >>> selector.partial_fit([dog, bird, swan] * 30).labels_[:3].tolist()
    ['dog', 'bird', 'new-1']
    >>> selector.get_support().tolist()
    [True, True]
    """

    _knowledge: KnowledgeBase
    _last: _LastBatch | None
    _last_before: _LastBatch | None
    _method: Method

    def __init__(
        self,
        method: str | Method = "adaptive",
        *,
        max_features: int | None = None,
        keep: Columns = None,
        ignore: Columns = None,
        categorical: Columns = None,
        ranges: Mapping[Any, tuple[float, float]] | None = None,
        tolerance: float = 0.009,
        sample_size: int | None = 4000,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.max_features = max_features
        self.keep = keep
        self.ignore = ignore
        self.categorical = categorical
        self.ranges = ranges
        self.tolerance = tolerance
        self.sample_size = sample_size
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Start afresh from a labelled table: an array, a pandas, polars or Dask frame, or `Chunks`."""
        method = registry.resolve(self.method)
        keep, ignore, categorical = map(_as_list, (self.keep, self.ignore, self.categorical))
        if not isinstance(self.ranges, Mapping | None):
            raise InputError(f"ranges must be a dict from column to (low, high), but is {self.ranges!r}.")
        choices, settings = ColumnChoices(keep, ignore, categorical, dict(self.ranges or {})), self._settings(method)
        try:
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        except ValueError as error:
            raise InputError(f"random_state is {self.random_state!r}: {error}") from None
        with threads(self.n_jobs):
            self._store(initial_learning(open_batch(X, y), settings, choices, seed))
        self._method = method
        return self

    def partial_fit(self, X: Any, y: Any = None, *, accept: Columns = None) -> Self:
        """Run one period. If the batch is refused, the selector stays as it was.

        Parameters
        ----------
        X : table
            Needs every column that the selector reads, since a new class may show in an unselected one.
        y : array-like of shape (n_rows,), optional
            None, NaN and `unknown_label_` are gaps.
        accept : list of column names or positions, optional
            Columns whose change in this batch is the new normal, and no broken sensor.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        settings = self._settings(self._method)
        with threads(self.n_jobs):
            self._store(open_learning(self._kb, open_batch(X, y), settings, _as_list(accept)))
        return self

    def transform(self, X: Any) -> Any:
        """Return the selected columns of X, untouched and in the same kind of table. Named, they are all it needs."""
        selected = select_columns(X, self._kb.schema, self._kb.selected)
        if not self._kb.schema.named and any(isinstance(name, str) for name in getattr(selected, "columns", ())):
            selected.columns = self._kb.selected_names  # Taken by position, so named as `get_feature_names_out` says.
        return selected

    def predict(self, X: Any) -> Array:
        """Return each row's class, or `unknown_label_`. Nothing is learned, and each row is answered on its own."""
        classes = self._kb.classes
        return look_up(classes.names(np.append(np.arange(classes.next_id), UNKNOWN)), self._answer(X, _class_ids))

    def novelty_score(self, X: Any) -> Array:
        """Return how new each row is, on its own. Above 1, `predict` calls it unknown."""
        return self._answer(X, _novelty)

    def rename(self, old: Name, new: Name) -> Self:
        """Give a class another name."""
        return self._edit(editing.rename, _as_name(old), _as_name(new))

    def merge(self, *classes: Name | Sequence[Name]) -> Self:
        """Make several classes one. It takes the first of their names that a person gave, or else the first."""
        names = [_as_name(name) for names in classes for name in _as_list(names)]
        ids = [self._kb.classes.require(name).id for name in names]
        self._edit(editing.merge, names)
        if self._last:
            survivor = next(id for id in ids if id in self._kb.classes)
            successors = np.where(np.isin(self._last.successors, ids), survivor, self._last.successors)
            self._last = self._last._replace(successors=successors)
        return self

    def reject(self, name: Name) -> Self:
        """Declare that something is no class, and forget its rows."""
        return self._edit(editing.reject, _as_name(name))

    def retire(self, column: ColumnKey) -> Self:
        """Never read a column again, and replace it if it was selected."""
        return self._edit(editing.retire, column)

    def prune(self) -> Self:
        """Drop the selected columns that no class needs any more."""
        return self._edit(editing.prune)

    def undo(self) -> Self:
        """Take back the last period or edit. Only one step is kept."""
        self._knowledge, self._last, self._last_before = editing.undo(self._kb), self._last_before, None
        return self

    def save(self, path: archive.PathLike) -> None:
        """Write the knowledge base and the arguments to one file, atomically. It holds real rows."""
        settings = self.get_params(deep=False) | {
            "method": registry.describe(self._fitted_method_argument()),
            "ranges": self.ranges and list(self.ranges.items()),
            "random_state": self.random_state if isinstance(self.random_state, Integral) else None,
        }
        archive.write(path, archive.Archive(self._kb, json.loads(json.dumps(settings, default=_as_json))))

    @property
    def classes_(self) -> Array:
        return self._kb.classes.names(np.array([item.id for item in self._kb.classes.items]))

    @property
    def unknown_label_(self) -> Name:
        return self._kb.classes.unknown_name

    @property
    def labels_(self) -> Array:
        return look_up(self._kb.classes.names(self._last_batch.successors), self._last_batch.ids)

    @property
    def unknown_(self) -> Array:
        return self._last_batch.unknown

    @property
    def novelty_(self) -> Array:
        return self._last_batch.novelty

    @property
    def history_(self) -> list[PeriodRecord]:
        return deepcopy(list(self._kb.history))

    @property
    def feature_reasons_(self) -> list[FeatureReason]:
        return feature_reasons(self._kb)

    @property
    def class_reasons_(self) -> list[ClassReason]:
        return class_reasons(self._kb)

    @property
    def n_features_in_(self) -> int:
        return len(self._kb.schema.columns)

    @property
    def feature_names_in_(self) -> Array:
        if not self._kb.schema.named:
            raise AttributeError("The first table had no column names.")
        return np.array(self._kb.schema.names, object)

    @property
    def _kb(self) -> KnowledgeBase:
        check_is_fitted(self)
        return self._knowledge

    @property
    def _last_batch(self) -> _LastBatch:
        check_is_fitted(self)
        if self._last is None:
            raise AttributeError("Per-row results are not saved: a loaded selector has them after its next period.")
        return self._last

    def _get_support_mask(self) -> Mask:
        return np.isin(np.arange(self.n_features_in_), self._kb.selected)

    def _fitted_method_argument(self) -> object:
        """The balls suit the method that built them, whatever `set_params` has been told since."""
        check_is_fitted(self)
        by_name = isinstance(self.method, str) and type(registry.resolve(self.method)) is type(self._method)
        return self.method if by_name else self._method

    def _settings(self, method: Method) -> Settings:
        for name in ("max_features", "sample_size"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
                raise InputError(f"{name} must be None or a whole number from 1 up, but is {value!r}.")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise InputError(f"n_jobs must be None, a number of threads or -1, but is {self.n_jobs!r}.")
        if not (isinstance(self.tolerance, Real) and 0 <= float(self.tolerance) <= 1):
            raise InputError(f"tolerance must be a number from 0 to 1, but is {self.tolerance!r}.")
        return Settings(method, self.max_features, self.tolerance, self.sample_size)

    def _answer(self, X: Any, answer: Callable[[Placer, Frame], Array]) -> Array:
        kb = self._kb
        with threads(self.n_jobs):
            return open_batch(X).map_rows(partial(answer, Placer(self._method, kb.schema, kb.cover)))

    def _edit(self, edit: Callable[..., KnowledgeBase], *arguments: object) -> Self:
        kb = self._kb
        steps = Steps(self._settings(self._method), kb.seed, len(kb.history) - 1)
        with threads(self.n_jobs):
            edited = edit(steps, kb, *arguments)
        _warn(steps.warnings)
        self._knowledge, self._last_before = edited, self._last
        return self

    def _store(self, outcome: Outcome) -> None:
        # Warnings go first: a caller who turns them into errors gets a refusal that changed nothing.
        _warn(outcome.kb.history[-1].warnings)
        successors = np.append(np.arange(outcome.kb.classes.next_id), UNKNOWN)
        self._last_before = self._last if outcome.kb.previous else None
        self._knowledge, self._last = outcome.kb, _LastBatch(outcome.ids, outcome.unknown, outcome.novelty, successors)

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram: Callable[[], str] = super()._repr_html_  # Raises AttributeError under `set_config(display="text")`.
        if not self.__sklearn_is_fitted__():
            return diagram
        from everselect.report.page import render_fragment  # Lazy, since the report builds on this module.

        return partial(render_fragment, self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self)} | ({"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_knowledge")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def load(path: archive.PathLike, method: Method | None = None) -> ContinualFeatureSelector:
    """Open a saved selector, ready for its next period. No code is run from the file.

    Parameters
    ----------
    path : path
    method : Method, optional
        Needed if the selector was made with a method or a clusterer of your own, which the file does not hold.
    """
    kb, settings = archive.read(path)
    try:
        ranges = settings["ranges"] and {key: tuple(limits) for key, limits in settings["ranges"]}
        revived = registry.revive(settings["method"]) if method is None else method
        arguments: dict[str, Any] = settings | {"method": revived, "ranges": ranges}
        selector = ContinualFeatureSelector(**arguments)
        selector._method = registry.resolve(revived)
        registry.check_suits(selector._method, settings["method"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its settings cannot be read ({error}).") from None
    selector._knowledge, selector._last, selector._last_before = kb, None, None
    return selector


def _class_ids(placer: Placer, frame: Frame) -> Array:
    return placer.classes(placer.identify(read_values(placer.schema, frame)[0]))


def _novelty(placer: Placer, frame: Frame) -> Array:
    return placer.identify(read_values(placer.schema, frame)[0]).novelty


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, EverselectWarning, stacklevel=4)


def _as_list(items: Any) -> list[Any]:
    if items is None:
        return []
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else list(items)


def _as_name(name: object) -> Name:
    name = name.item() if isinstance(name, np.generic) else name
    if not isinstance(name, str | int | float):
        raise InputError(f"A class's name is text or a number, but got {name!r}.")
    return name


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value)
