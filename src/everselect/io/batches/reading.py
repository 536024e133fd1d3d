"""From a frame and its labels to the values, groups and row ids that the knowledge base works with."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats, Integers, Mask
from everselect.io.batches.frames import Frame, factorize
from everselect.knowledge.classes import Classes, Name, as_text, check_class_count
from everselect.knowledge.findings import lack_of
from everselect.knowledge.limits import MAX_WEIGHT
from everselect.knowledge.resting import LACKING, pack
from everselect.knowledge.schema import KeyKind, Schema, code
from everselect.wording import listing

NO_LABEL = 0

# A gap or a trip through a file turns a column of booleans into numbers or text.
_TRUTH = {"true": "true", "1": "true", "false": "false", "0": "false"}


class Labels(NamedTuple):
    """Per row the code of its label's text, or `NO_LABEL`, and the label behind each code."""

    codes: Integers
    names: dict[int, Name]

    def new_to(self, classes: Classes) -> Mask:
        """Mark the rows whose label is the name of no class yet."""
        return np.isin(self.codes, [code for code, name in self.names.items() if classes.find(name) is None])

    def take(self, which: Mask) -> Labels:
        """Keep these rows, and drop the labels that only the others have."""
        gone = set(self.codes[~which].tolist()).difference(self.codes[which].tolist())
        return Labels(self.codes[which], {code: name for code, name in self.names.items() if code not in gone})


class Chunk(NamedTuple):
    """Consecutive rows of a batch, from position `start` on, with the user's labels and weights, if any."""

    frame: Frame
    labels: Labels | None
    start: int
    weights: Floats | None = None

    @property
    def counted(self) -> Mask | slice:
        """The rows that have a weight above zero. The others are answered, but teach nothing and are not counted."""
        return slice(None) if self.weights is None else self.weights > 0


def check_count(n_given: int, n_rows: int, what: str) -> None:
    if n_given != n_rows:
        raise InputError(f"There are {n_given:,} {what} for {n_rows:,} rows. Give one per row.")


def read_weights(given: Any, n_rows: int) -> Floats:
    """Pair weights with rows by position."""
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Each weight must be a number ({error}).") from None
    if weights.ndim != 1:
        raise InputError(f"Give one weight per row as a 1d array. These have the shape {weights.shape}.")
    check_count(len(weights), n_rows, "weights")
    if len(bad := weights[~((weights >= 0) & (weights <= MAX_WEIGHT))]):
        found = "missing" if np.isnan(bad[0]) else f"{bad[0]:g}"
        raise InputError(f"A weight is {found}. Each must be a number from 0 to {MAX_WEIGHT:g}.")
    return weights


def read_labels(y: Any, n_rows: int) -> Labels:
    """Pair labels with rows by position. None, NaN and the empty text are gaps."""
    shape = np.shape(y) if hasattr(y, "shape") else np.asarray(y, object).shape
    if len(shape) == 2 and shape[1] == 1:
        y = np.asarray(y, object)[:, 0]
    elif len(shape) != 1:
        raise InputError(f"y should be a 1d array with one label per row, but has the shape {shape}.")
    check_count(shape[0], n_rows, "labels")
    indices, distinct = factorize(list(y) if isinstance(y, tuple) else y)
    if any(isinstance(name, complex) or name in (np.inf, -np.inf) for name in distinct):
        raise InputError("A label is infinite or complex. Use None or NaN for a row without a label.")
    names: list[Name] = [int(name) if isinstance(name, float) and name.is_integer() else name for name in distinct]
    if len(names) > max(20, n_rows / 2) and any(isinstance(name, float) for name in names):
        raise InputError("Unknown label type: continuous. The labels look like measurements, but must be classes.")
    check_class_count(len(names) - 2)  # Two may yet turn out to be gaps.
    codes = [NO_LABEL if name == "" else int(code(as_text(name))) for name in names]
    return Labels(np.array([*codes, NO_LABEL])[indices], {c: n for c, n in zip(codes, names, strict=True) if c})


def locate(schema: Schema, frame: Frame, needed: Sequence[int]) -> list[int]:
    """Return where the needed columns of the schema are in the frame: by name if both have names, else by position."""
    if schema.named and frame.names:
        places = frame.positions
        if missing := [schema.names[j] for j in needed if schema.names[j] not in places]:
            raise InputError(f"The table {lack_of(missing, extra_columns(schema, frame))}")
        return [places[schema.names[j]] for j in needed]
    if schema.named:
        message = "X does not have valid feature names, but the selector was fitted with names. It goes by position."
        warnings.warn(message, UserWarning, stacklevel=2)  # as scikit-learn does, so that the same filters apply
    found: list[int] = _by_position(schema, frame)[schema.places[list(needed)]].tolist()
    return found


def _by_position(schema: Schema, frame: Frame) -> Integers:
    """Return where each of the schema's inputs is in a frame without names, or -1. Its width tells what it lacks."""
    if frame.n_columns == schema.n_inputs:
        return np.arange(frame.n_columns)
    for resting, absent in product([[], list(schema.resting.values())], [["retired"], ["retired", "group"]]):
        present = np.ones(schema.n_inputs, bool)
        present[resting] = present[schema.places[[column.kind in absent for column in schema.columns]]] = False
        if frame.n_columns == present.sum():
            return np.where(present, np.cumsum(present) - 1, -1)
    raise InputError(
        f"X has {frame.n_columns} features, but ContinualFeatureSelector is expecting {schema.n_inputs} features "
        "as input. If a column is gone for good, `retire` it."
    )


def extra_columns(schema: Schema, frame: Frame) -> list[str]:
    known = {*schema.names, *schema.resting}
    return [name for name in frame.names if name not in known] if schema.named and frame.names else []


def read_resting(schema: Schema, frame: Frame, rows: Integers) -> Array:
    """Return these rows' cells in the resting columns, packed."""
    places = np.fromiter(schema.resting.values(), np.int64)
    if schema.named and frame.names:
        found: Integers = np.array([frame.positions.get(name, -1) for name in schema.resting], np.int64)
    else:
        found = _by_position(schema, frame)[places]
    if not (found >= 0).any():
        return np.full(len(rows), None)
    cells = np.zeros((len(rows), len(schema.table)))
    cells[:, places[found >= 0]] = _finite_numbers(frame, found[found >= 0].tolist())[rows]
    cells[:, places[found < 0]] = LACKING
    return pack(cells)


def _finite_numbers(frame: Frame, positions: list[int]) -> Floats:
    numbers = frame.numbers(positions) if positions else np.empty((frame.n_rows, 0))
    if np.isinf(numbers).any():
        names = (frame.name(positions[j]) for j in np.flatnonzero(np.isinf(numbers).any(axis=0)))
        raise InputError(f"Column {listing(names)} holds an infinite value. Replace it with a number or a gap.")
    return numbers


def read_values(schema: Schema, frame: Frame) -> tuple[Floats, dict[int, dict[float, str]]]:
    """Return the frame's rows as values, which may be the user's own memory, and the texts of their categories."""
    places = dict(zip(schema.read, locate(schema, frame, schema.read), strict=True))
    kinds: dict[int, str] = {j: schema.columns[j].kind for j in schema.read}
    if blank := [j for j in schema.read if kinds[j] == "blank"]:
        kinds.update(zip(blank, frame.kinds([places[j] for j in blank]), strict=True))
    numeric = [j for j in schema.read if kinds[j] == "number"]
    numbers = _finite_numbers(frame, [places[j] for j in numeric])
    if len(numeric) == len(schema.columns):
        return schema.without_codes(numbers), {}

    values = np.full((frame.n_rows, len(schema.columns)), np.nan)
    values[:, numeric] = numbers
    texts = {}
    for j in sorted(set(schema.read) - set(numeric)):
        indices, distinct = factorize(frame.column(places[j]))
        known = set(schema.columns[j].categories)
        spelled = [text if text in known else normalize("NFC", text.strip()) for text in map(as_text, distinct)]
        if known and {"true", "false"}.issuperset(known):
            spelled = [_TRUTH.get(text.lower(), text) for text in spelled]
        elif known and {"0", "1"}.issuperset(known):
            spelled = [as_text(int(cell) if isinstance(cell, bool) else cell) for cell in distinct]
        values[:, j] = np.array([*(code(text) if text else np.nan for text in spelled), np.nan])[indices]
        texts[j] = {code(text): text for text in spelled if text}
    return schema.without_codes(values), texts


def key_place(schema: Schema, frame: Frame, kind: KeyKind) -> int | None:
    """Return where the frame has the column, if it does. Without names, a frame may lack only the group."""
    if (column := schema.key(kind)) is None:
        return None
    if schema.named and frame.names:
        return frame.positions.get(column.name)
    place = int(_by_position(schema, frame)[schema.place(column.name)])
    return None if place < 0 else place


def read_keys(schema: Schema, frame: Frame, rows: Integers) -> tuple[Floats, Array]:
    """Return, for these rows of the frame, the code of the group or NaN, and the row id as text or None."""
    groups, ids = np.full(len(rows), np.nan), np.full(len(rows), None)
    if (place := key_place(schema, frame, "group")) is not None:
        groups[:] = [code(text) if text else np.nan for text in _texts(frame, place, rows)]
    if (place := key_place(schema, frame, "row_id")) is not None:
        ids[:] = _texts(frame, place, rows)
    return groups, ids


def rows_with_ids(schema: Schema, frame: Frame, rows: Integers, ids: frozenset[str]) -> dict[str, int]:
    """Return the last of these rows of the frame for each of their ids that, `unpadded`, is among these."""
    if not ids or (place := key_place(schema, frame, "row_id")) is None:
        return {}
    given = zip(_texts(frame, place, rows), rows.tolist(), strict=True)
    return {id: row for id, row in given if id and unpadded(id) in ids}


def unpadded(id: str) -> str:
    """Return a row id without the leading zeros that a spreadsheet or a number type takes from it."""
    return id.lstrip("0") or "0" if id.isdecimal() else id


def _texts(frame: Frame, place: int, rows: Integers) -> list[str | None]:
    indices, distinct = factorize(frame.column(place))
    return [None if index < 0 else as_text(distinct[index]) or None for index in indices[rows].tolist()]
