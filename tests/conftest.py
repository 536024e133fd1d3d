from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the benchmark data is not beside the checkout")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def _no_word_of_compiling(monkeypatch):
    """Or else what a command says would depend on which tests ran before it."""
    monkeypatch.setattr("everselect.cli.failures._announce_compiling", lambda: None)
