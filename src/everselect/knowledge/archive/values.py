"""The parts of a knowledge base as JSON values and named arrays, and back with every value checked.

A field's name is its key. A key that a file lacks gets the default, so a field with a default can be added freely. One
that is renamed needs a line in `with_new_keys`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from everselect.geometry.arrays import Array
from everselect.geometry.balls import Balls
from everselect.knowledge.cover import Cover
from everselect.knowledge.rows import Patch, RowChanges, Rows


def to_json(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=np.generic.item)


def from_json(annotation: Any, value: Any) -> Any:
    """Return the value as the annotated type, or raise `ValueError`."""
    return msgspec.convert(value, annotation)


def with_new_keys(state: dict[str, Any]) -> dict[str, Any]:
    """Rename the key of a state that formats 1 to 3 spelled otherwise than its field."""
    for column in state.get("schema", {}).get("columns", ()):
        if "has_gaps" in column:
            column["has_missing"] = column.pop("has_gaps")
    return state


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
        elif any(isinstance(cell, bytes) for cell in array.flat):
            self.arrays[f"{name}/bytes"] = np.frombuffer(b"".join(filter(None, array.flat)), np.uint8)
            self.arrays[f"{name}/sizes"] = np.reshape([len(cell or b"") for cell in array.flat], array.shape)
        else:
            self.texts[name] = {"shape": array.shape, "cells": array.ravel().tolist()}

    def _has(self, name: str) -> bool:
        return name in self.arrays or name in self.texts or f"{name}/bytes" in self.arrays

    def _get(self, name: str) -> Array:
        if name in self.arrays:
            return self.arrays[name]
        if (sizes := self.arrays.get(f"{name}/sizes")) is not None:
            cells = np.split(self.arrays[f"{name}/bytes"], np.cumsum(sizes))[:-1]
            return np.array([cell.tobytes() or None for cell in cells], object).reshape(sizes.shape)
        stored: Mapping[str, Any] = self.texts[name]
        return np.array(from_json(list[str | None], stored["cells"]), object).reshape(stored["shape"])
