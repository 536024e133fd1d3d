import numpy as np
import pytest
from planted import planted

from everselect import ContinualFeatureSelector


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def site():
    """Fit a selector on 100 rows of each of these planted classes."""

    def site(names, seed=0, change=lambda X: X, **arguments):
        X, y = planted(dict.fromkeys(names.split(), 100), seed=seed)
        return ContinualFeatureSelector(**arguments).fit(change(X), y)

    return site


@pytest.fixture
def recalls():
    def recalls(selector, names):
        X, y = planted(dict.fromkeys(names.split(), 100), seed=99)
        return min(np.mean(selector.predict(X)[y == name] == name) for name in names.split())

    return recalls
