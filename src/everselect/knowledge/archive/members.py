"""The arrays of a knowledge base, under the names that they have in its file."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from everselect.geometry.arrays import Array
from everselect.geometry.balls import Balls, Cover
from everselect.knowledge.rows import Patch, RowChanges, Rows


class Members(NamedTuple):
    """What is being written or read. Arrays of text go into the document, as `texts`."""

    arrays: dict[str, Array]
    texts: dict[str, Any]

    def put(self, name: str, value: Any) -> None:
        """Store an array, or those in a named tuple or a mapping as a folder."""
        if isinstance(value := value._asdict() if hasattr(value, "_asdict") else value, Mapping):
            for key, part in value.items():
                self.put(f"{name}/{key}", part)
        elif (array := np.asarray(value, order="C")).dtype != object:
            self.arrays[name] = array
        elif any(isinstance(cell, bytes) for cell in array.flat):
            self.arrays[f"{name}/bytes"] = np.frombuffer(b"".join(filter(None, array.flat)), np.uint8)
            self.arrays[f"{name}/sizes"] = np.reshape([len(cell or b"") for cell in array.flat], array.shape)
        else:
            self.texts[name] = {"shape": array.shape, "cells": array.ravel().tolist()}

    def get(self, name: str) -> Array:
        if name in self.arrays:
            return self.arrays[name]
        if (sizes := self.arrays.get(f"{name}/sizes")) is not None:
            cells = np.split(self.arrays[f"{name}/bytes"], np.cumsum(sizes))[:-1]
            return np.array([cell.tobytes() or None for cell in cells], object).reshape(sizes.shape)
        stored = self.texts[name]
        return np.array(msgspec.convert(stored["cells"], list[str | None]), object).reshape(stored["shape"])

    def cover(self, folder: str, state: Iterable[str]) -> Cover:
        balls = Balls._make(self.arrays[f"{folder}balls/{name}"] for name in Balls._fields)
        return Cover(balls, {name: self.arrays[f"{folder}method/{name}"] for name in state})

    def rows(self, folder: str) -> Rows:
        """A field that the file is too old to have gets the default of `Rows.of`."""
        names = {name.removesuffix("/bytes") for name in (*self.arrays, *self.texts) if name.startswith(folder)}
        stored = {name: self.get(folder + name) for name in Rows._fields if folder + name in names}
        return Rows.of(stored["values"], stored["periods"], stored["priorities"])._replace(**stored)

    def changes(self, folder: str, patched: Iterable[str]) -> RowChanges:
        patches = {key: Patch._make(self.get(f"{folder}patches/{key}/{p}") for p in Patch._fields) for key in patched}
        return RowChanges(self.get(f"{folder}places"), self.rows(f"{folder}dropped/"), patches)
