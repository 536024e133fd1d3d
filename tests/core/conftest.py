import warnings

import pytest
from planted import METHODS, known, planted

from everselect import ContinualFeatureSelector, EverselectWarning


@pytest.fixture(autouse=True)
def no_stray_warnings():
    """A warning that a test does not expect is a false alarm, or NumPy's noise in the user's terminal."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", EverselectWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    """The log holds times, and some tests compare files byte for byte."""
    monkeypatch.setattr("everselect.knowledge.undo.now", lambda: "2026-01-01T00:00:00+00:00")


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def fitted():
    return ContinualFeatureSelector().fit(*planted())


@pytest.fixture
def leaking(fitted):
    """A selector that has discovered `leak` as new-1, and has selected n0 for it."""
    fitted.partial_fit(planted(known(leak=60), seed=1)[0])
    assert fitted.classes_.tolist() == ["busy", "hot", "idle", "new-1"]
    assert fitted.get_feature_names_out().tolist() == ["a", "b", "n0"]
    return fitted


@pytest.fixture
def content(tmp_path):
    """Return a function that gives all that a selector knows, as the bytes of its file."""

    def read(selector):
        (tmp_path / "content.kb").unlink(missing_ok=True)
        selector.save(tmp_path / "content.kb")
        return (tmp_path / "content.kb").read_bytes()

    return read
