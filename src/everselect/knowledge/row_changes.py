"""Earlier rows as their difference from later ones, so that a row is held once however many states have it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from everselect.geometry.arrays import Array, Integers
from everselect.knowledge.rows import Rows


class Patch(NamedTuple):
    """Some columns of one field of `Rows`, as they were. A field with one value per row has only column 0."""

    columns: Integers
    cells: Array


class RowChanges(NamedTuple):
    """`places` finds each earlier row among the later rows followed by the `dropped` ones. `patches` are by field."""

    places: Integers
    dropped: Rows
    patches: dict[str, Patch]

    @classmethod
    def between(cls, earlier: Rows, later: Rows) -> RowChanges:
        here, there = shared_rows(earlier, later)
        places = np.full(earlier.n_rows, -1, np.int32)
        places[here] = there
        gone = places < 0
        places[gone] = later.n_rows + np.arange(gone.sum())
        unpatched = cls(places, earlier.take(gone), {})
        patches = {}
        for name, *pair in zip(Rows._fields, earlier, unpatched.restore(later), strict=True):
            was, now = map(_as_table, pair)
            same = was == now
            if was.dtype.kind == "f":
                same |= np.isnan(was) & np.isnan(now)
            if not same.all():
                columns = np.flatnonzero(~same.all(axis=0))
                patches[name] = Patch(columns, was[:, columns])
        return unpatched._replace(patches=patches)

    def restore(self, later: Rows) -> Rows:
        rows = later.with_columns(self.dropped.values.shape[1]).join(self.dropped).take(self.places)
        for name, patch in self.patches.items():
            _as_table(getattr(rows, name))[:, patch.columns] = patch.cells
        return rows


def shared_rows(first: Rows, second: Rows) -> tuple[Integers, Integers]:
    """Return where the rows that both have are in each."""
    return np.intersect1d(_keys(first), _keys(second), return_indices=True)[1:]


def _keys(rows: Rows) -> Array:
    """A row without a position is known by its priority."""
    keys: Array = rows.periods * 2.0**32 + np.where(rows.positions < 0, rows.priorities * 2.0**32, rows.positions)
    return keys


def _as_table(array: Array) -> Array:
    return array[:, None] if array.ndim == 1 else array
