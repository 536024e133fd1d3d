"""The selector's arguments: checked, and turned into JSON and back."""

import json
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from everselect.errors import InputError
from everselect.knowledge.classes import Name
from everselect.learning.context import Settings
from everselect.learning.first_fit import ColumnChoices
from everselect.methods import registry
from everselect.methods.protocol import Method

_DICTS = ("ranges", "costs")
_OBJECTS = ("method", "random_state")
_DROPPED = ("class_order",)  # Files of format 3 hold it, in their settings and in their logs.


def settings(given: Mapping[str, Any], method: Method) -> Settings:
    """Check the arguments that every period reads."""
    for name in ("max_features", "sample_size", "min_class_size"):
        if (value := given[name]) is not None and not (isinstance(value, Integral) and int(value) >= 1):
            raise InputError(f"{name} must be None or a whole number from 1 up, but is {value!r}.")
    if (value := given["n_jobs"]) is not None and not (isinstance(value, Integral) and value):
        raise InputError(f"n_jobs must be None, a number of threads or -1, but is {value!r}.")
    if not (isinstance(value := given["tolerance"], Real) and 0 <= float(value) <= 1):
        raise InputError(f"tolerance must be a number from 0 to 1, but is {value!r}.")
    if not (isinstance(value := given["alarm_rate"], Real) and 0 < float(value) < 1):
        raise InputError(f"alarm_rate must be a share above 0 and below 1, but is {value!r}.")
    if not (isinstance(value := given["min_confidence"], Real) and 0 <= float(value) <= 1):
        raise InputError(f"min_confidence must be a number from 0 to 1, but is {value!r}.")
    if (value := given["max_new_classes"]) is not None and not (isinstance(value, Integral) and int(value) >= 0):
        raise InputError(f"max_new_classes must be None or a whole number from 0 up, but is {value!r}.")
    if (value := given["max_cost"]) is not None and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise InputError(f"max_cost must be None or a finite number from 0 up, but is {value!r}.")
    _check_costs(given["costs"])
    given = {**given, "categorical": as_list(given["categorical"])}
    return Settings(method, *(given[field.name] for field in fields(Settings)[1:]))


def _check_costs(costs: object) -> None:
    if not isinstance(costs, Mapping | None):
        raise InputError(f"costs must be a dict from a column, or a tuple of columns, to a price, but is {costs!r}.")
    for key, price in (costs or {}).items():
        if isinstance(price, bool) or not (isinstance(price, Real) and 0 <= float(price) < np.inf):
            raise InputError(f"`costs` gives {price!r} for {key!r}, but a price is a finite number from 0 up.")


def column_choices(given: Mapping[str, Any]) -> ColumnChoices:
    """Check the arguments about columns, which the first fit reads."""
    if not isinstance(given["ranges"], Mapping | None):
        raise InputError(f"ranges must be a dict from column to (low, high), but is {given['ranges']!r}.")
    keep, ignore, categorical = (as_list(given[name]) for name in ("keep", "ignore", "categorical"))
    ranges, verbatim = dict(given["ranges"] or {}), as_list(given["verbatim"])
    return ColumnChoices(keep, ignore, categorical, ranges, given["group"], given["row_id"], verbatim)


def seed(random_state: Any) -> int:
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise InputError(f"random_state is {random_state!r}: {error}") from None


def to_json(given: dict[str, Any], method: Method) -> dict[str, Any]:
    by_name = isinstance(given["method"], str)
    seed = given["random_state"] if isinstance(given["random_state"], Integral) else None
    return as_saved(given | {"method": registry.describe(given["method"] if by_name else method), "random_state": seed})


def from_json(saved: dict[str, Any], method: Method | None) -> dict[str, Any]:
    """Undo `to_json`."""
    revived = registry.revive(saved["method"]) if method is None else method
    registry.check_suits(registry.resolve(revived), saved["method"])
    return as_given(saved) | {"method": revived}


def as_saved(given: Mapping[str, Any]) -> dict[str, Any]:
    """A dict becomes a list of pairs, since JSON has only text for keys."""
    plain = {name: list(value.items()) if name in _DICTS and value else value for name, value in given.items()}
    return dict(json.loads(json.dumps(plain, default=lambda v: v.tolist() if hasattr(v, "tolist") else list(v))))


def as_given(saved: Mapping[str, Any]) -> dict[str, Any]:
    def whole(part: Any) -> Any:
        return tuple(part) if isinstance(part, list) else part

    dicts = {name: {whole(k): whole(v) for k, v in saved[name]} for name in _DICTS if saved.get(name)}
    return {name: value for name, value in saved.items() if name not in _DROPPED} | dicts


def copied(given: Mapping[str, Any]) -> dict[str, Any]:
    """Copy the lists and dicts, so that it shows when the user changes one in place."""
    return {name: copy(value) if isinstance(value, list | dict) else value for name, value in given.items()}


def differing(given: Mapping[str, Any], others: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that have another value among the others."""

    def spelled(name: str, value: Any) -> object:
        return value if name in _OBJECTS else as_saved({name: value})

    return {name: value for name, value in given.items() if spelled(name, value) != spelled(name, others[name])}


def with_column_renamed(given: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
    """Return the arguments that name the column, with its new name."""

    def renamed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {renamed(key): item for key, item in value.items()}
        if isinstance(value, str) or not isinstance(value, Iterable):
            return new if value == old else value
        return (tuple if isinstance(value, tuple) else list)(map(renamed, value))

    changed = {
        name: renamed(given[name]) for name in ("keep", "ignore", "categorical", "verbatim", "group", "row_id", *_DICTS)
    }
    return differing(changed, given)


def as_list(items: Any) -> list[Any]:
    if items is None:
        return []
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else list(items)


def as_name(name: object) -> Name:
    name = name.item() if isinstance(name, np.generic) else name
    if not isinstance(name, str | int | float):
        raise InputError(f"A class's name is text or a number, but got {name!r}.")
    return name
