"""Continual feature selection in an open world."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from everselect.errors import EverselectWarning, InputError

if TYPE_CHECKING:
    from everselect.io.batches.sources import Chunks
    from everselect.methods.adaptive.method import Adaptive
    from everselect.methods.published.gbnrs import GBNRS
    from everselect.methods.published.hnrs import HNRS
    from everselect.selector import ContinualFeatureSelector, editing, load

__all__ = [
    "GBNRS",
    "HNRS",
    "Adaptive",
    "Chunks",
    "ContinualFeatureSelector",
    "EverselectWarning",
    "InputError",
    "editing",
    "load",
]

# Imported on first use, because scikit-learn takes a second that `--help` and `show` should not pay.
_HOMES = {
    "Adaptive": "methods.adaptive.method",
    "Chunks": "io.batches.sources",
    "ContinualFeatureSelector": "selector",
    "GBNRS": "methods.published.gbnrs",
    "HNRS": "methods.published.hnrs",
    "editing": "selector",
    "load": "selector",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'everselect' has no attribute {name!r}")
    return getattr(import_module(f"everselect.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
