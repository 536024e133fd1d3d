"""Unmeasured cells are drawn from near rows of the same class."""

from dataclasses import replace

import numpy as np

from everselect import ContinualFeatureSelector
from everselect.model import impute


def test_gaps_scattered_over_many_columns_take_few_searches(monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    # Each class has two modes, so that a value from anywhere in the class would often be wrong.
    X = rng.normal(size=(600, 40)) + (100 * y + 20 * rng.integers(2, size=600))[:, None]
    kb = ContinualFeatureSelector().fit(X, y).knowledge_
    rows = kb.sample._replace(unmeasured=rng.random(X.shape) < 0.15).measured()
    searches, reference = [], impute.Reference
    monkeypatch.setattr(impute, "Reference", lambda *given, **sizes: searches.append(1) or reference(*given, **sizes))
    errors = np.abs(impute.completed(replace(kb, sample=rows), rows).values - kb.sample.values)
    assert not errors[~rows.unmeasured].any() and not np.isnan(errors).any()
    assert np.mean(errors[rows.unmeasured] < 10) > 0.9
    assert len(searches) < 10
