"""The scikit-learn estimator. Its methods hand the work to `everselect.state`, and keep the state that comes back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from everselect import arguments
from everselect.arguments import Arguments, Columns, as_list, snapshot, whole_number
from everselect.atomic import write_bytes
from everselect.errors import InputError, warn
from everselect.geometry.arrays import Array, Mask
from everselect.io.batches.opening import look_up, open_batch, open_labels
from everselect.io.transforming import put_back, selected_part
from everselect.knowledge import archive
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name, as_name
from everselect.knowledge.findings import Finding
from everselect.knowledge.reasons import ClassReason, FeatureReason, class_reasons, feature_reasons
from everselect.knowledge.records import PeriodRecord, Step
from everselect.knowledge.schema import ColumnKey
from everselect.learning.columns.curve import CurvePoint, curve
from everselect.learning.columns.order import column_ranks
from everselect.learning.context import Period
from everselect.learning.edits import classes as class_edits
from everselect.learning.edits import columns as column_edits
from everselect.learning.edits.absorb import absorb
from everselect.learning.edits.label import label
from everselect.learning.reading import Request, answer_rows
from everselect.learning.sharing import summarise
from everselect.learning.teaching.answers import Sheet
from everselect.learning.teaching.explanations import Explanation, explain
from everselect.learning.teaching.questions import Query, suggest
from everselect.learning.teaching.scoring import Evaluation, evaluate, score
from everselect.methods.protocol import Method
from everselect.model.predictor import Predictor
from everselect.state import Edit, State

if TYPE_CHECKING:
    import polars as pl


class ContinualFeatureSelector(SelectorMixin, BaseEstimator, Arguments):  # type: ignore[misc]
    """Keep a small set of columns that tells all classes apart, while unlabelled batches bring new classes.

    Parameters
    ----------
    method : {"adaptive", "gbnrs", "hnrs"} or Method, default="adaptive"
        How rows are covered with balls, found unknown and grouped, and how columns are chosen.
    max_features : int, optional
        The most columns to select, at all times. When they are all taken, a period or a label may swap some.
    max_cost : float, optional
        The same limit in the units of `costs`. On its own, it selects whole bundles.
    keep : list of column names or positions, optional
        Columns that are always selected.
    ignore : list of column names or positions, optional
        Columns that are never read.
    categorical : list of column names or positions, optional
        Columns to treat as categories although they hold numbers.
    verbatim : list of column names or positions, optional
        Columns whose values are all real: none is taken for a code such as -999, for rounding dust or for a clock.
    ranges : dict of column to (low, high), optional
        Known limits of number columns, used for scaling in place of the first table's.
    group : column name or position, optional
        Rows that share this column's value were recorded together. It is never a feature, and a batch may lack it.
    row_id : column name or position, optional
        Your key for a row, which is stored with it as text. It is never a feature.
    alarm_rate : float, default=0.01
        The share of the rows of known classes that `adaptive` may call unknown.
    min_class_size : int, optional
        A new group of fewer rows waits in the pending pool.
    min_confidence : float, default=0.2
        A group that `adaptive` is less sure is new makes no class. It is reported as a doubt, and asked about.
    max_new_classes : int, optional
        The most classes to discover in one period, the surest first. The other groups are doubts.
    costs : dict of column or tuple of columns to float, optional
        What columns cost to record, which `adaptive` weighs against their gain. A tuple is paid for once, and a column
        that is not named costs 1.
    tolerance : float, default=0.009
        About how much mean recall `adaptive` gives up to save a third of the columns. 0 fills a budget.
    sample_size : int or None, default=4000
        How many of the balls' members the knowledge base keeps. None keeps all, as the paper does.
    n_jobs : int, optional
        The number of threads; all cores by default. It changes no result.
    random_state : int, RandomState or None, default=0

    Other Parameters
    ----------------
    X : table of shape (n_rows, n_columns)
        In the methods: an array, a pandas, polars or Dask frame, an AnnData or `Chunks`. It may have text and missing
        values. `predict` and the others that answer need only the selected columns, and also take one row as a dict.
    y : array-like of shape (n_rows,)
        The classes. None, NaN and `unknown_label_` mean no label. `Chunks` bring their own labels.
    sample_weight : array-like of shape (n_rows,), default=1
        How much each row matters beside the others, also those of other batches. A row of weight 0 teaches nothing.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The given and the discovered classes, sorted.
    unknown_label_ : str or int
        The label of a row that is in no class.
    labels_, unknown_, novelty_ : ndarray of shape (n_rows,)
        Per row of the last batch: its class, whether it was of no class known before, and its novelty score then.
        A period judges rows together, so `unknown_` need not be `novelty_ > 1`. They are not saved.
        `labels_` follows the edits since, for which the selector holds on to the batch until the next.
    class_ids_ : ndarray of shape (n_rows,)
        `labels_` as the ids that the period gave, which no edit changes; -1 for no class.
    history_ : list of PeriodRecord
        One record per period, the fit first.
    standing_findings_ : list of Finding
        The warnings of the last period or transaction, and of the edits since, that have not been dealt with.
    log_ : list of Step
        Each fit, period and edit, oldest first.
    knowledge_ : KnowledgeBase
        A read-only view of all that is known.
    ranking_ : ndarray of shape (n_features_in_,)
        Each column's place in the order of `curve`, with 1 for the best.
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

    _state: State

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Start afresh from a labelled table. Rows without a label are left out."""
        self._state = State.fitted(snapshot(self), open_batch(X, y, sample_weight))
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        accept: Columns = None,
        add: Columns = None,
        partial: bool = False,
        force: bool = False,
        classes: Any = None,
    ) -> Self:
        """Run one period. If the batch is refused, the selector stays as it was.

        Parameters
        ----------
        accept : list of column names or positions, optional
            Columns whose change in this batch is the new normal, and no broken sensor.
        add : list of column names or positions, optional
            Columns of X to read from now on.
        partial : bool, default=False
            X may lack columns that are not selected. Otherwise it needs all, since a new class may show in any.
        force : bool, default=False
            Count the batch even if it was applied before. Otherwise it is skipped with a warning, or takes the earlier
            one's place if it brings more, such as labels.
        classes : array-like, optional
            Not used, since classes may appear at any time. scikit-learn's tools for streams pass it.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        state = self._fitted.with_arguments(self, refuse_fixed=True)
        request = Request(as_list(accept), as_list(add), partial, force)
        return self._keep(state.learn(open_batch(X, y, sample_weight), request))

    def transform(self, X: Any) -> Any:
        """Return the selected columns of X, untouched and in the same kind of table."""
        output = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        return selected_part(self._kb, X, output)

    def inverse_transform(self, X: Any) -> Any:
        """Put the columns that `transform` gave back in their places, with zeros in the others."""
        return super().inverse_transform(X) if issparse(X) else put_back(self.get_support(), X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the selected columns' names. Any `input_features` must be the first table's, if that had names."""
        numbered = all(name.lstrip("-").isdecimal() for name in self._kb.schema.names)
        if numbered and input_features is not None and len(input_features) == self.n_features_in_:
            return np.compress(self.get_support(), np.asarray(input_features, object))  # scikit-learn made these up.
        return np.asarray(super().get_feature_names_out(input_features))

    def predict(self, X: Any) -> Array:
        """Return each row's class, or `unknown_label_`. Nothing is learned, and each row is answered on its own.

        The selected columns alone give the class. Whether a row is unknown is judged by all that it has.
        """
        return look_up(self._kb.classes.answers, self._fitted.ask(answer_rows, open_batch(X), Predictor.predict))

    def novelty_score(self, X: Any) -> Array:
        """Return how new each row is, on its own. Above 1, `predict` calls it unknown."""
        return self._fitted.ask(answer_rows, open_batch(X), Predictor.novelty)

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probabilities over `classes_`, if it is of one of them. `predict` gives the likeliest."""
        in_order = functools.partial(Predictor.probabilities, order=np.array(self._kb.classes.sorted_places))
        return self._fitted.ask(answer_rows, open_batch(X), in_order)["p"]

    def explain(self, X: Any) -> list[Explanation]:
        """Return each row's class, its novelty, the nearest other class and the columns that set the row apart.

        For a Dask collection, the result is a lazy array.
        """
        explanations: list[Explanation] = self._fitted.ask(explain, open_batch(X))
        return explanations

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict` on the rows that have a label."""
        return self._fitted.ask(score, open_batch(X, y, sample_weight))

    def evaluate(self, X: Any, y: Any = None, sample_weight: Any = None) -> Evaluation:
        """Return the accuracy by class, the confusions, and what the selection costs each class against all columns."""
        return self._fitted.ask(evaluate, open_batch(X, y, sample_weight))

    def curve(self, n: int | None = None) -> list[CurvePoint]:
        """Return the selected columns in the order of their worth, then the best others, with what each one buys.

        There are `n` in all: by default ten, or five more than are selected.
        """
        return self._fitted.ask(curve, n if n is None else whole_number(n, "n", least=1))

    def suggest(self, n: int = 10) -> list[Query]:
        """Return up to `n` different stored rows whose labels would teach the most, the best first. Nothing changes."""
        return self._fitted.ask(lambda _, kb: suggest(kb, n))

    def pending(self) -> pl.DataFrame:
        """Return the rows that wait for a class, with their `row`, `period` and `position`, as a polars frame."""
        from everselect.learning.teaching.listings import pending  # Lazy, since polars is slow to import.

        return pending(self._kb)

    def export(self) -> pl.DataFrame:
        """Return the classes' stored rows, each with its `label` now and that label's `source`, as a polars frame."""
        from everselect.learning.teaching.listings import training_set

        return training_set(self._kb)

    def label(self, X: Any, y: Any = None) -> Self:
        """Learn from labels for rows that came earlier. It is an edit, and no period.

        X is a dict of labels by `Query.row` or by `row_id`, where None skips a row; or whole rows, with y.
        """
        return self._edit(label, X if isinstance(X, Sheet) else open_labels(X, y))

    def split(self, name: Name, n_parts: int | None = None) -> Self:
        """Part the class `name` without labels, into `n_parts` or as many as its rows show. One part keeps the name."""
        n_parts = n_parts if n_parts is None else whole_number(n_parts, "The number of parts", least=2)
        return self._edit(class_edits.split, as_name(name), n_parts)

    def rename(self, old: Name, new: Name) -> Self:
        """Give the class `old` a `new` name that no other has. To join two classes, use `merge`."""
        return self._edit(class_edits.rename, as_name(old), as_name(new))

    def merge(self, *classes: Name | Sequence[Name]) -> Self:
        """Make two or more `classes` one. It takes the first of their names that a person gave, or else the first."""
        return self._edit(class_edits.merge, [as_name(name) for names in classes for name in as_list(names)])

    def reject(self, name: Name) -> Self:
        """Declare that `name` is no class, and forget its rows. Earlier states keep them until `drop_undo`.

        Its outline stays, so that such rows are left unknown when they come back, until some of them get a label.
        """
        return self._edit(class_edits.reject, as_name(name))

    def retire(self, column: Columns, *more: ColumnKey) -> Self:
        """Stop reading a `column` or a list of them, and any `more`. Those that were selected are replaced."""
        return self._edit(column_edits.retire, [*as_list(column), *more])

    def restore(self, column: Columns, *more: ColumnKey) -> Self:
        """Read a retired `column` again, or a list, and any `more`. The stored values return if `undo` reaches them."""
        return self._edit(column_edits.restore, [*as_list(column), *more])

    def rename_column(self, old: ColumnKey, new: str) -> Self:
        """Know the column `old` by a `new` name from now on, in the arguments too."""
        name = self._kb.schema.inputs[self._kb.schema.place(old)].name
        changed = arguments.with_column_renamed(self, name, new) if isinstance(new, str) else {}
        return self._edit(column_edits.rename_column, old, new, **changed)

    def take_verbatim(self, columns: Columns) -> Self:
        """From now on, read these `columns` as if they had been named in `verbatim`."""
        return self._edit(column_edits.take_verbatim, as_list(columns))

    def prune(self) -> Self:
        """Drop the last columns of the curve, as far as they are not worth their price."""
        return self._edit(column_edits.prune)

    def set(self, **changed: Any) -> Self:
        """Change arguments of a fitted selector. What `set_params` changes is applied so too, but at the next step.

        Parameters
        ----------
        **changed
            Any of max_features, max_cost, keep, costs, tolerance, alarm_rate, min_class_size, min_confidence,
            max_new_classes, sample_size and n_jobs. A lower budget cuts the last columns of the curve at once.
        """
        self._keep(self._current.set(changed)).set_params(**changed)
        return self

    def undo(self, to: int | None = None) -> Self:
        """Take back the last period, edit or transaction, or all after step `to` of `log_`. It reaches ten back."""
        return self._keep(self._fitted.undo(to))

    def drop_undo(self) -> Self:
        """Drop the earlier states for good, and with them the rows and values that edits have removed."""
        return self._keep(replace(self._fitted, kb=replace(self._kb, earlier=())))

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Join the periods and edits of a `with` block: all happen or none, and one `undo` takes them back."""
        before = self._keep(self._current)._state
        outer = before.transaction_start
        self._state = replace(before, transaction_start=before.kb.step if outer is None else outer)
        try:
            yield self
        except BaseException:
            self._keep(before)
            raise
        self._state = replace(self._state, transaction_start=outer)

    def save(self, path: archive.PathLike) -> None:
        """Write the knowledge base and the arguments to the file at `path`, atomically. It holds real rows.

        A file that somebody else has changed since this selector was loaded from it or saved to it is refused.
        """
        self._keep(self._current)._state.write(path)

    def share(self, path: archive.PathLike, min_rows: int = 10, *, site: str | None = None) -> None:
        """Write what was learned here as a table of balls, which holds no row. Another site can `absorb` it.

        Parameters
        ----------
        path : path
            Such as a .csv or a .parquet file.
        min_rows : int, default=10
            No ball has fewer different rows. A class that is too small is left out, with a warning.
        site : str, optional
            The name under which a newer summary replaces this one. By default, a digest of the first table.
        """
        from everselect.io.tables.summaries import write_summary

        warn(write_summary(self._fitted.ask(summarise, min_rows, site), path))

    def absorb(self, path: archive.PathLike, *, encoding: str | None = None) -> Self:
        """Learn the classes of the summary that another site wrote to `path`. An unfitted selector starts from it.

        Give a text file's `encoding` if it is not found rightly.
        """
        from everselect.io.tables.summaries import read_summary

        summary = read_summary(path, encoding)
        if self.__sklearn_is_fitted__():
            return self._edit(absorb, summary)
        self._state = State.fitted(snapshot(self), summary)
        return self

    def to_onnx(self, path: archive.PathLike, min_rows: int = 10) -> None:
        """Write the classifier of the selected columns to `path` as ONNX, with no row. It needs the extra `onnx`.

        The model has an input of shape (n, 1) per column, and the outputs label, probabilities and novelty. The last
        comes from the balls that `share` makes with this `min_rows`.
        """
        if not (find_spec("onnx") and find_spec("onnxruntime")):
            raise InputError("Writing an ONNX file needs two packages. Install them with: pip install onnx onnxruntime")
        write_bytes(path, self._fitted.ask(_frozen, min_rows))

    @property
    def classes_(self) -> Array:
        classes = self._kb.classes
        return classes.names(np.array([classes.items[place].id for place in classes.sorted_places]))

    @property
    def unknown_label_(self) -> Name:
        return self._kb.classes.answer(self._kb.classes.unknown_name)

    @property
    def labels_(self) -> Array:
        return self._fitted.last_classes()

    @property
    def class_ids_(self) -> Array:
        return self._fitted.last_batch.ids

    @property
    def unknown_(self) -> Array:
        return self._fitted.last_batch.unknown

    @property
    def novelty_(self) -> Array:
        return self._fitted.last_batch.novelty

    @property
    def history_(self) -> list[PeriodRecord]:
        return deepcopy(list(self._kb.history))

    @property
    def standing_findings_(self) -> list[Finding]:
        return deepcopy(self._kb.standing_findings)

    @property
    def log_(self) -> list[Step]:
        return deepcopy(list(self._kb.log))

    @property
    def knowledge_(self) -> KnowledgeBase:
        return self._kb.read_only

    @property
    def ranking_(self) -> Array:
        return self._fitted.ask(column_ranks)

    @property
    def feature_reasons_(self) -> list[FeatureReason]:
        return feature_reasons(self._kb)

    @property
    def class_reasons_(self) -> list[ClassReason]:
        return class_reasons(self._kb)

    @property
    def n_features_in_(self) -> int:
        return self._kb.schema.n_inputs

    @property
    def feature_names_in_(self) -> Array:
        if not self._kb.schema.named:
            raise AttributeError("The first table had no column names.")
        return np.array([column.name for column in self._kb.schema.inputs], object)

    @property
    def _kb(self) -> KnowledgeBase:
        check_is_fitted(self)
        return self._state.kb

    @property
    def _fitted(self) -> State:
        """The state, with the two arguments that change without a step. `categorical` matters to added columns."""
        check_is_fitted(self)
        return replace(self._state, given=snapshot(self._state.given, n_jobs=self.n_jobs, categorical=self.categorical))

    @property
    def _current(self) -> State:
        """The state, with all that `set_params` has changed since applied."""
        return self._fitted.with_arguments(self)

    def _get_support_mask(self) -> Mask:
        return np.isin(np.arange(self.n_features_in_), self._kb.schema.places[self._kb.selected])

    def _edit(self, edit: Edit, *operands: object, **changed: Any) -> Self:
        return self._keep(self._current.edit(edit, *operands, **changed))

    def _keep(self, state: State) -> Self:
        """Go on from this state, and take over the arguments that it has changed."""
        self.__dict__.update(arguments.differing(snapshot(state.given), self._state.given))
        self._state = state
        return self

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram: Callable[[], str] = super()._repr_html_  # Raises AttributeError under `set_config(display="text")`.
        if not self.__sklearn_is_fitted__():
            return diagram
        from everselect.report.page import render_fragment  # Lazy, since matplotlib is slow to import.

        return functools.partial(render_fragment, self.knowledge_, type(self).__name__)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self)} | ({"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {})

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _frozen(period: Period, kb: KnowledgeBase, min_rows: int) -> bytes:
    from everselect.model.frozen.export import freeze

    predictor = functools.partial(period.answering, kb)
    model, findings = freeze(kb, predictor, kb.classes.sorted_places, min_rows, period.settings.alarm_rate)
    period.report(*findings)
    return model


def load(path: archive.PathLike, method: Method | None = None) -> ContinualFeatureSelector:
    """Open the selector that was saved to `path`, ready for its next period. No code is run from the file.

    So if it was made with a `method` or a clusterer of your own, pass that again.
    """
    state = State.read(path, method)
    selector = ContinualFeatureSelector(**vars(snapshot(state.given)))
    selector._state = state
    return selector


@contextmanager
def editing(path: archive.PathLike, method: Method | None = None) -> Iterator[ContinualFeatureSelector]:
    """`load` the `path`, with any `method`, under the command's lock. Save it if the `with` block ends well."""
    Path(path).stat()  # A mistyped path should leave no lock file behind.
    with archive.locked(path):
        selector = load(path, method)
        yield selector
        selector.save(path)
