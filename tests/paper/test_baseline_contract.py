import numpy as np
import pandas as pd
import pytest
from reference_data import scaled
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from everselect import baselines
from everselect.errors import InputError

SELECTORS = [getattr(baselines, name)() for name in baselines.__all__]
every_selector = pytest.mark.parametrize("selector", SELECTORS, ids=baselines.__all__)


@estimator_checks.parametrize_with_checks(SELECTORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@every_selector
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_checks_outside_the_common_list(selector, check):
    getattr(estimator_checks, check)(type(selector).__name__, clone(selector))


@every_selector
def test_units_label_names_and_threads_do_not_matter(selector):
    X, y = scaled("wine")
    plain = clone(selector).set_params(n_jobs=1).fit(X, y)
    table = pd.DataFrame(X * 2.0 ** np.arange(13), columns=list("abcdefghijklm"))
    named = clone(selector).set_params(n_jobs=2).fit(table, np.array(["x", "y", "z"])[y])
    assert named.order_.tolist() == plain.order_.tolist()
    assert named.get_feature_names_out().tolist() == table.columns[np.sort(plain.order_)].tolist()


@every_selector
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "0.1", [1]])
def test_a_bad_setting_is_refused_by_name(selector, value):
    for name in {"radius", "tol", "purity", "threshold", "sigma"} & set(selector.get_params()):
        refused = clone(selector).set_params(**{name: value})
        with pytest.raises(InputError, match=f"{name} is .* Give a number above 0"):
            refused.fit(*scaled("iris"))
        with pytest.raises(NotFittedError):
            refused.get_support()


@every_selector
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [([[0], [np.nan]], [0, 1], "NaN"), ([[0], [1]], [0, 0], "1 class"), ([[0], [1]], [0, 1, 1], "inconsistent")],
)
def test_a_bad_table_is_refused(selector, X, y, cause):
    with pytest.raises(InputError, match=cause):
        clone(selector).fit(X, y)
