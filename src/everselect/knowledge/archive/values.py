"""The parts of a knowledge base as JSON values and named arrays, and back with every value checked.

A key that a file lacks gets its field's default, so a field with a default can be added without a new format.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from everselect.geometry.arrays import Array
from everselect.geometry.balls import Balls
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.cover import Cover
from everselect.knowledge.model import Model, Trees
from everselect.knowledge.rows import Patch, RowChanges, Rows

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


class Members(NamedTuple):
    """What is being written or read, by name."""

    arrays: dict[str, Array]
    texts: dict[str, Any]

    def put_cover(self, folder: str, cover: Cover) -> None:
        for group, arrays in (("balls", cover.balls._asdict()), ("method", cover.state)):
            self.arrays.update({f"{folder}{group}/{name}": array for name, array in arrays.items()})

    def cover(self, folder: str, state: Iterable[str]) -> Cover:
        balls = Balls._make(self.arrays[f"{folder}balls/{name}"] for name in Balls._fields)
        return Cover(balls, {name: self.arrays[f"{folder}method/{name}"] for name in state})

    def put_model(self, model: Model | None) -> None:
        if model is not None:
            self.arrays.update({f"model/{name}": array for name, array in model.trees._asdict().items()})
            self.arrays["model/partial_calibration"] = model.partial_calibration

    def model(self, kb: KnowledgeBase) -> Model | None:
        if "model/roots" not in self.arrays:
            return None
        trees = Trees._make(self.arrays[f"model/{name}"] for name in Trees._fields)
        return Model(trees, self.arrays["model/partial_calibration"], kb.schema, kb.sample, kb.selected)

    def put_rows(self, folder: str, rows: Rows) -> None:
        for name, array in rows._asdict().items():
            self._put(folder + name, array)

    def rows(self, folder: str) -> Rows:
        """A field that the file is too old to have gets the default of `Rows.of`."""
        stored = {name: self._get(folder + name) for name in Rows._fields if self._has(folder + name)}
        return Rows.of(stored["values"], stored["periods"], stored["priorities"])._replace(**stored)

    def put_changes(self, folder: str, changes: RowChanges) -> None:
        self._put(f"{folder}places", changes.places)
        self.put_rows(f"{folder}dropped/", changes.dropped)
        for name, patch in changes.patches.items():
            self._put(f"{folder}patches/{name}/columns", patch.columns)
            self._put(f"{folder}patches/{name}/cells", patch.cells)

    def changes(self, folder: str, patched: Iterable[str]) -> RowChanges:
        patches = {
            name: Patch._make(self._get(f"{folder}patches/{name}/{p}") for p in Patch._fields) for name in patched
        }
        return RowChanges(self._get(f"{folder}places"), self.rows(f"{folder}dropped/"), patches)

    def _put(self, name: str, array: Array) -> None:
        if array.dtype != object:
            self.arrays[name] = np.ascontiguousarray(array)
        else:
            self.texts[name] = {"shape": array.shape, "cells": array.ravel().tolist()}

    def _has(self, name: str) -> bool:
        return name in self.arrays or name in self.texts

    def _get(self, name: str) -> Array:
        if name in self.arrays:
            return self.arrays[name]
        stored: Mapping[str, Any] = self.texts[name]
        return np.array(from_json(list[str | None], stored["cells"]), object).reshape(stored["shape"])
