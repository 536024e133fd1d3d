"""The selector's arguments: declared, checked, and turned into JSON and back. Its docstring explains them."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, fields
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from everselect.errors import InputError
from everselect.knowledge.schema import ColumnKey
from everselect.methods import registry
from everselect.methods.protocol import Method

Columns = Sequence[ColumnKey] | ColumnKey | None


@dataclass(eq=False, repr=False)
class Arguments:
    method: str | Method = "adaptive"
    _: KW_ONLY
    max_features: int | None = None
    max_cost: float | None = None
    keep: Columns = None
    ignore: Columns = None
    categorical: Columns = None
    verbatim: Columns = None
    ranges: Mapping[Any, tuple[float, float]] | None = None
    group: ColumnKey | None = None
    row_id: ColumnKey | None = None
    alarm_rate: float = 0.01
    min_class_size: int | None = None
    min_confidence: float = 0.2
    max_new_classes: int | None = None
    costs: Mapping[Any, float] | None = None
    tolerance: float = 0.009
    sample_size: int | None = 4000
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0


_NAMES = [field.name for field in fields(Arguments)]
# The selector inherits the constructor, but must not pass for a dataclass. Dask knows one by its fields alone, so it
# would give one selector the results of another that has learned something else.
del Arguments.__dataclass_fields__

_DICTS = ("ranges", "costs")
NAMING_COLUMNS = ("keep", "ignore", "categorical", "verbatim", "group", "row_id")

# What an argument must be: in words, its type, and a test of any value but None.
_Rule = tuple[str, Any, Callable[[Any], object]]
_COUNT: _Rule = "None or a whole number from 1 up", Integral | None, lambda n: n >= 1
_SHARE: _Rule = "a number from 0 to 1", Real, lambda x: 0 <= x <= 1
_COLUMN: _Rule = "None or one column's name or position", str | Real | None, lambda _: True
_RULES: dict[str, _Rule] = {
    "max_features": _COUNT,
    "sample_size": _COUNT,
    "min_class_size": _COUNT,
    "tolerance": _SHARE,
    "min_confidence": _SHARE,
    "group": _COLUMN,
    "row_id": _COLUMN,
    "alarm_rate": ("a share above 0 and below 1", Real, lambda x: 0 < x < 1),
    "max_new_classes": ("None or a whole number from 0 up", Integral | None, lambda n: n >= 0),
    "max_cost": ("None or a finite number from 0 up", Real | None, lambda x: 0 <= x < inf),
    "n_jobs": ("None, a number of threads or -1", Integral | None, bool),
    "costs": ("a dict from a column, or a tuple of columns, to a price", Mapping | None, lambda _: True),
    "ranges": ("a dict from column to (low, high)", Mapping | None, lambda _: True),
}


def check(given: Arguments) -> None:
    for name, (words, kind, holds) in _RULES.items():
        if not isinstance(value := getattr(given, name), kind) or not (value is None or holds(value)):
            raise InputError(f"{name} must be {words}, but is {value!r}.")
    for key, price in (given.costs or {}).items():
        if isinstance(price, bool) or not (isinstance(price, Real) and 0 <= float(price) < inf):
            raise InputError(f"`costs` gives {price!r} for {key!r}, but a price is a finite number from 0 up.")


def whole_number(value: object, what: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number from {least} up, but is {value!r}.")
    return int(value)


def snapshot(given: Arguments, **changed: Any) -> Arguments:
    """Copy the arguments with their lists and dicts, so that it shows when the user changes one in place."""
    values = {name: getattr(given, name) for name in _NAMES} | changed
    values |= {name: copy(value) for name, value in values.items() if isinstance(value, list | dict)}
    return Arguments(**values)


def differing(given: Arguments, others: Arguments) -> dict[str, Any]:
    """Return the arguments that have another value among the others."""

    def spelled(own: Arguments, name: str) -> object:
        return getattr(own, name) if name in ("method", "random_state") else as_saved({name: getattr(own, name)})

    return {name: getattr(given, name) for name in _NAMES if spelled(given, name) != spelled(others, name)}


def to_json(given: Arguments) -> dict[str, Any]:
    seed = given.random_state if isinstance(given.random_state, Integral) else None
    return as_saved(vars(given) | {"method": registry.describe(given.method), "random_state": seed})


def from_json(saved: dict[str, Any], method: Method | None) -> Arguments:
    """Undo `to_json`. An argument that the file is too old to have keeps its default."""
    revived = registry.revive(saved["method"]) if method is None else method
    registry.check_suits(registry.resolve(revived), saved["method"])
    return snapshot(Arguments(**as_given(saved)), method=revived)


def as_saved(values: Mapping[str, Any]) -> dict[str, Any]:
    """A dict becomes a list of pairs, since JSON has only text for keys."""
    plain = {name: list(value.items()) if name in _DICTS and value else value for name, value in values.items()}
    return dict(json.loads(json.dumps(plain, default=lambda v: v.tolist() if hasattr(v, "tolist") else list(v))))


def as_given(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `as_saved`. Files of format 3 have an argument `class_order`, which is gone."""

    def whole(part: Any) -> Any:
        return tuple(part) if isinstance(part, list) else part

    dicts = {name: {whole(k): whole(v) for k, v in saved[name]} for name in _DICTS if saved.get(name)}
    return {name: value for name, value in saved.items() if name != "class_order"} | dicts


def with_column_renamed(given: Arguments, old: str, new: str) -> dict[str, Any]:
    """Return the arguments that name the column, with its new name."""

    def renamed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {renamed(key): item for key, item in value.items()}
        if isinstance(value, str) or not isinstance(value, Iterable):
            return new if value == old else value
        return (tuple if isinstance(value, tuple) else list)(map(renamed, value))

    changed = {name: renamed(getattr(given, name)) for name in (*NAMING_COLUMNS, *_DICTS)}
    return differing(snapshot(given, **changed), given)


def as_list(items: Any) -> list[Any]:
    if items is None:
        return []
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else list(items)
