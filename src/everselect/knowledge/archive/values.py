"""Dataclasses as JSON values, and back with every value checked against its annotation.

A key that a file lacks gets its field's default, so a field with a default can be added without a new format.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

# Keys are the format's, and never change. A field is stored under its own name unless it is listed here.
_KEYS = {("Column", "has_missing"): "has_gaps"}


@cache
def _keys(kind: Any) -> dict[str, str]:
    """Return the key of each field, except those that the class derives."""
    return {field.name: _KEYS.get((kind.__name__, field.name), field.name) for field in fields(kind) if field.init}


def to_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if hasattr(value, "__dataclass_fields__"):
        kind: Any = type(value)
        return {key: to_json(getattr(value, name)) for name, key in _keys(kind).items()}
    return value.item() if isinstance(value, np.generic) else value


def from_json(annotation: Any, value: Any) -> Any:
    """Return the value as the annotated type, or raise `TypeError`, `ValueError` or `KeyError`."""
    return _reader(annotation)(value)


@cache
def _reader(annotation: Any) -> Callable[[Any], Any]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return lambda value: value
    if is_dataclass(annotation):
        kind: Any = annotation
        hints = get_type_hints(kind)
        readers = [(name, key, _reader(hints[name])) for name, key in _keys(kind).items()]
        return lambda value: kind(**{name: read(value[key]) for name, key, read in readers if key in value})
    if origin is list or (origin is tuple and parts[-1] is Ellipsis):
        read_item = _reader(parts[0])
        return lambda value: origin(map(read_item, _checked(value, list)))
    if origin is tuple:
        in_turn = [_reader(part) for part in parts]
        return lambda value: tuple(read(item) for read, item in zip(in_turn, _checked(value, list), strict=True))
    if origin is dict:
        return lambda value: {key: from_json(parts[1], item) for key, item in _checked(value, dict).items()}
    if origin is Literal:
        return lambda value: dict(zip(parts, parts, strict=True))[value]
    kinds = parts if origin is UnionType else (annotation,)
    if nested := [part for part in kinds if get_origin(part) or is_dataclass(part)]:  # A union has one at most.
        read_nested, plain = _reader(nested[0]), tuple(part for part in kinds if part not in nested)
        return lambda value: read_nested(value) if isinstance(value, list | dict) else _checked(value, plain)
    kinds += (int,) * (float in kinds)
    return lambda value: _checked(value, kinds)


def _checked(value: Any, kinds: Any) -> Any:
    if not isinstance(value, kinds) or (isinstance(value, float) and not math.isfinite(value)):
        raise TypeError(f"{value!r:.40} is out of place")
    return value
