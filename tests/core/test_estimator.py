"""The selector among scikit-learn's parts."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import METHODS, known, planted
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from everselect import GBNRS, ContinualFeatureSelector, EverselectWarning, InputError

REPEATED = "As in a forest, the seeded draws of rows differ when rows are repeated or reordered, and not weighted."


def expected_failures(selector):
    failures = {f"check_sample_weight_equivalence_on_{kind}_data": REPEATED for kind in ("dense", "sparse")}
    if selector.method == "gbnrs":
        failures["check_classifiers_train"] = "The paper's balls miss some of their own rows, which are then unknown."
        failures["check_n_features_in_after_fitting"] = "It selects one column, and predict takes the selection alone."
    return failures


@estimator_checks.parametrize_with_checks(
    [ContinualFeatureSelector(method) for method in METHODS], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    with warnings.catch_warnings(action="ignore", category=EverselectWarning):
        check(estimator)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            "check_dataframe_column_names_consistency",
            marks=pytest.mark.xfail(reason="Named columns may come in any order.", strict=True),
        ),
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_checks_that_must_be_called_directly(name):
    warnings.filterwarnings("ignore", "The selected columns are a guess")  # Their labels are random.
    getattr(estimator_checks, name)("ContinualFeatureSelector", ContinualFeatureSelector())


def test_a_pipeline_can_be_searched_over_the_methods_settings():
    pipeline = make_pipeline(ContinualFeatureSelector(GBNRS()), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"continualfeatureselector__method__purity": [0.9, 1.0]}, cv=2).fit(*planted())
    assert search.best_score_ == 1
    assert search.best_estimator_[:-1].get_feature_names_out().tolist() == ["a", "b"]


@pytest.mark.parametrize("holder", [pd.DataFrame, pl.from_pandas, np.asarray])
@pytest.mark.parametrize("output", [pd, pl])
def test_set_output_converts_any_table(fitted, holder, output):
    X = planted(known(2))[0]
    selected = fitted.set_output(transform=output.__name__).transform(holder(X))
    assert isinstance(selected, output.DataFrame)
    assert list(selected.columns) == ["a", "b"]
    np.testing.assert_array_equal(selected.to_numpy(), X[["a", "b"]])


def test_a_pickle_carries_on_and_a_clone_starts_afresh(leaking, content):
    X = planted(known(jam=50), seed=2)[0]
    assert content(pickle.loads(pickle.dumps(leaking)).partial_fit(X)) == content(leaking.partial_fit(X))
    assert not hasattr(clone(leaking), "classes_")
    assert content(leaking.fit(*planted())) == content(clone(leaking).partial_fit(*planted()))


def test_cross_validation_is_stratified():
    assert cross_val_score(ContinualFeatureSelector(), *load_iris(return_X_y=True), cv=3).mean() > 0.85


def test_set_params_is_applied_at_the_next_period_and_can_be_undone(fitted):
    fitted.set_params(keep=["n1"]).partial_fit(planted(seed=1)[0])
    assert "n1" in fitted.get_feature_names_out()
    assert [step.kind for step in fitted.log_] == ["fit", "edit", "period"]
    assert fitted.undo(to=0).keep is None


def test_a_period_refuses_an_argument_that_only_fit_can_apply(fitted):
    with pytest.raises(InputError, match="'ignore' cannot be changed"):
        fitted.set_params(ignore=["a"]).partial_fit(planted(seed=1)[0])
    assert "a" not in fitted.fit(*planted()).get_feature_names_out()


def test_setting_another_method_leaves_a_fitted_selector_alone(content):
    selector = ContinualFeatureSelector(GBNRS()).fit(*planted())
    before = content(selector)
    assert content(selector.set_params(method="hnrs")) == before


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("prune", ()), ("undo", ()), ("merge", (0, 1)), ("save", ("never.kb",)), ("novelty_score", ([[0]],))],
)
def test_nothing_works_before_the_first_fit(name, arguments):
    with pytest.raises(NotFittedError):
        getattr(ContinualFeatureSelector(), name)(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "forest"}, "'adaptive', 'gbnrs', 'hnrs'"),
        ({"method": GBNRS}, "method must be"),
        ({"max_features": 0}, "max_features must be"),
        ({"max_features": 0.5}, "max_features must be"),
        ({"sample_size": "all"}, "sample_size must be"),
        ({"random_state": -1}, "random_state is -1"),
        ({"tolerance": np.nan}, "tolerance must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"keep": ["z"]}, "no column 'z'"),
        ({"keep": [True, False, False, False, False]}, "no column True"),
        ({"keep": "a", "ignore": "a"}, "both `keep` and `ignore`"),
        ({"keep": ["a", "b"], "max_features": 1}, "more than max_features"),
        ({"ignore": range(5)}, "No column is left"),
        ({"ranges": {"a": (1, 0)}}, "`ranges` gives"),
        ({"ranges": (0, 1)}, "ranges must be"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        ContinualFeatureSelector(**arguments).fit(*planted())
