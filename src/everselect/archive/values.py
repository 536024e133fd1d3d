"""Dataclasses as JSON values, and back with every value checked against its annotation."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np


def to_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if hasattr(value, "__dataclass_fields__"):
        return {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
    return value.item() if isinstance(value, np.generic) else value


def from_json(annotation: Any, value: Any) -> Any:
    """Return the value as the annotated type, or raise `TypeError`, `ValueError` or `KeyError`."""
    return _reader(annotation)(value)


@cache
def _reader(annotation: Any) -> Callable[[Any], Any]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, type) and is_dataclass(annotation):
        readers = {name: _reader(hint) for name, hint in get_type_hints(annotation).items()}
        return lambda value: annotation(**{name: read(value[name]) for name, read in readers.items()})
    if origin is list or (origin is tuple and parts[-1] is Ellipsis):
        read_item = _reader(parts[0])
        return lambda value: origin(map(read_item, _checked(value, list)))
    if origin is tuple:
        in_turn = [_reader(part) for part in parts]
        return lambda value: tuple(read(item) for read, item in zip(in_turn, _checked(value, list), strict=True))
    if origin is Literal:
        return lambda value: dict(zip(parts, parts, strict=True))[value]
    kinds = parts if origin is UnionType else (annotation,)
    kinds += (int,) * (float in kinds)
    return lambda value: _checked(value, kinds)


def _checked(value: Any, kinds: Any) -> Any:
    if not isinstance(value, kinds) or (isinstance(value, float) and not math.isfinite(value)):
        raise TypeError(f"{value!r:.40} is out of place")
    return value
