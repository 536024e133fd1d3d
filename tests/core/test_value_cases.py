"""Small tables with awkward values, which are kept beside the benchmark data. `state` is the truth."""

import warnings

import numpy as np
import pandas as pd
import pytest

from everselect import ContinualFeatureSelector, EverselectWarning

# The columns that must be selected and that must not, and the column that a warning must name.
CASES = {
    "code-in-a-needed-column": ("ab", [], "a"),
    "code-hides-a-new-class": ("abc", [], "c"),
    "orders-of-magnitude": ("a", [], None),
    "rounding-dust": ("ab", ["e"], None),
    "dummies": ("abc", [], None),
    "copies-beside-a-new-class": ("abc", [], None),
    "harmless-new-category": ("ab", ["site"], "site"),
    "a-footer-row": ("abc", ["shift"], None),
    "clock-in-seconds": ("ab", ["t"], "t"),
    "copy-of-the-label": ("ab", [], "repair"),
}


@pytest.mark.parametrize("case", CASES)
def test_awkward_values_make_and_hide_no_class(shared_data, case):
    needed, unwanted, warned = CASES[case]
    if not (folder := shared_data.parent / "inputs" / "values" / case).is_dir():
        pytest.skip("these tables are not beside the checkout")
    history, week = (pd.read_csv(folder / name) for name in ("history.csv", "week.csv"))
    labels, truth = history.pop("state"), week.pop("state")
    with warnings.catch_warnings(action="ignore", category=EverselectWarning):
        selector = ContinualFeatureSelector().fit(history, labels).partial_fit(week)

    answers, is_known, is_new = selector.labels_, truth.isin(labels), truth == "new"
    assert np.mean(answers[is_known] == truth[is_known]) >= 0.9
    made = set(selector.history_[-1].new_classes)
    if is_new.any():
        (name,) = made.intersection(answers[is_new])
        assert np.mean(answers[is_new] == name) >= 0.9 and np.mean(is_new[answers == name]) >= 0.9
    assert len(made - set(answers[~is_known & ~is_new])) == is_new.any()
    selected = set(selector.get_feature_names_out())
    assert selected >= set(needed) and not selected.intersection(unwanted)
    findings = [finding for record in selector.history_ for finding in record.findings if not finding.news]
    assert warned is None or [warned] in [finding.columns for finding in findings]
