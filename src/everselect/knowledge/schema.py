"""The user's columns, and how their values become points.

Rows are held as a float64 matrix of *values*, one column per user's column: a number as it was given, a category as
the `code` of its text, and NaN for a missing value or for a column that is not read.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count, zip_longest
from typing import Literal, NamedTuple

import numpy as np

from everselect.errors import InputError
from everselect.geometry.arrays import Floats, Integers, Mask
from everselect.knowledge.limits import MAX_CATEGORIES
from everselect.knowledge.scales import Scale, is_dust, scales
from everselect.knowledge.values import Caching
from everselect.wording import listing

ColumnKey = str | int
Kind = Literal["number", "category", "blank", "ignored", "id", "time", "copy", "retired", "group", "row_id"]
KeyKind = Literal["group", "row_id"]
READ_KINDS = ("number", "category", "blank")

_OWN_AXES = 64  # Categories past these share _SHARED_AXES, so that one column cannot make the points wide.
_SHARED_AXES = 16
COMPACT_AXES = 3
_PLASTIC = 1.324717957244746  # The plastic ratio, whose multiples fill a square most evenly.
_TABLE = 1 << 12
_FARTHEST = 1e12


@lru_cache(maxsize=1 << 16)
def code(text: str) -> float:
    """Return a 48-bit hash of the text, so that chunks and workers agree on a category without talking."""
    return float(int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()))


@dataclass(frozen=True)
class Column(Caching):
    """One of the user's columns.

    A `blank` column has been empty so far, and takes its kind from its first values. An `id`, a `time` and a `copy` of
    the label are left out unasked. Each of the `former_names` comes with the last period that used it.

    For a number, `low` and `span` give the scale (a span of 0 means constant so far) and `fill` stands in for missing
    values. `has_missing` gives those an axis of their own.

    `missing_codes` are numbers that are read as missing, and `levels` those from which rounding dust is wiped. The
    `harmless` categories, by their codes, are no sign of a new class. A `verbatim` column has none of the three.
    The categories of a `compact` column share three axes. A retired column comes back as `restored_as`.
    """

    name: str
    kind: Kind
    low: float = 0.0
    span: float = 0.0
    fill: float = 0.0
    has_missing: bool = False
    categories: tuple[str, ...] = ()
    former_names: tuple[tuple[str, int], ...] = ()
    missing_codes: tuple[float, ...] = ()
    levels: tuple[float, ...] = ()
    harmless: tuple[float, ...] = ()
    verbatim: bool = False
    compact: bool = False
    restored_as: Kind = "blank"

    @property
    def is_read(self) -> bool:
        return self.kind in READ_KINDS

    @property
    def is_empty(self) -> bool:
        """It came, but without a value so far. An added column has not come yet."""
        return self.kind == "blank" and self.has_missing

    def reset(self, kind: Kind) -> Column:
        """Forget all that the values have taught."""
        return Column(self.name, kind, verbatim=self.verbatim, former_names=self.former_names)

    def retired(self) -> Column:
        """Remember only whether it was a feature, so that an id does not come back as one."""
        return replace(self.reset("retired"), restored_as="blank" if self.is_read else self.kind)

    def shown(self, value: float) -> float | str | None:
        """Return a stored value as the user gave it."""
        if np.isnan(value):
            return None
        return self._texts[value] if self.kind == "category" else float(value)

    @cached_property
    def _texts(self) -> dict[float, str]:
        return {code(text): text for text in self.categories}

    @property
    def exact_levels(self) -> tuple[float, ...]:
        """The `levels`, which a constant column has whether or not they were looked for."""
        return () if self.verbatim else self.levels if self.span else (self.low,)

    def extended(self, cells: Floats, texts: Mapping[float, str]) -> Column:
        """Like `Schema.extended`, for this column alone."""
        return Schema((self,), named=False).extended(cells[:, None], {0: texts}).columns[0]

    def with_categories(self, cells: Floats, texts: Mapping[float, str]) -> Column:
        """Take in the categories of these cells, the commonest first. `texts` spells the new ones' codes."""
        codes, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        if not all(c in texts or c in self._texts for c in codes):
            raise InputError(
                f"Column {self.name!r} holds numbers in one part of the table and text in another. "
                "Correct it, or name the column in `categorical` at the first fit."
            )
        new = sorted((-n, texts[c]) for c, n in zip(codes, counts, strict=True) if c not in self._texts)
        check_category_count(self.name, len(self.categories) + len(new))
        return replace(self, kind="category", categories=(*self.categories, *(text for _, text in new)))

    def with_scale(self, scale: Scale) -> Column:
        """Take the first scale. A column that has been constant keeps that value, and dust changes nothing."""
        if self.kind == "blank":
            levels = () if self.verbatim else scale.levels
            span = scale.high - scale.low
            return replace(self, kind="number", low=scale.low, span=span, fill=scale.median, levels=levels)
        ends = np.array([scale.low, scale.high, self.low])
        ends = ends if self.verbatim else np.where(is_dust(ends, self.low), self.low, ends)
        return replace(self, low=float(ends.min()), span=float(np.ptp(ends)))


def check_category_count(name: str, n_categories: int) -> None:
    if n_categories > MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} has more than {MAX_CATEGORIES:,} categories, which is the limit. "
            "Leave it out with `ignore` at the first fit, or `retire` it."
        )


class _Layout(NamedTuple):
    """Axes in order: the number columns, the flags for their missing values, then a block per category column."""

    numbers: Integers
    low: Floats
    span: Floats
    fill: Floats
    flags: Integers
    empty: Mask  # Per flag. The first values of an empty column count only once a period has judged them.
    blocks: list[tuple[int, Floats, Integers, int]]  # column, its sorted codes, their axes in the block, its width
    source: Integers
    levels: Floats  # A line with each number column's first level or NaN, then one with the second, and so on.


@dataclass(frozen=True)
class Schema(Caching):
    """All columns, in the first table's order. `named` is false if that had no column names.

    A column's id is its index here. No column is ever removed or moved, so the id outlasts its name and its kind.

    Of a very wide table only some columns are here, and the others *rest* until `learning.waking` adds them. `table`
    then names all, of which `n_first` were here from the start. A column's *place* is its index among the `inputs`.
    """

    columns: tuple[Column, ...]
    named: bool
    table: tuple[str, ...] = ()
    n_first: int | None = None

    @cached_property
    def places(self) -> Integers:
        if not self.table:
            return np.arange(len(self.columns))
        first, added = {name: place for place, name in enumerate(self.table)}, count(len(self.table))
        names = (column.former_names[0][0] if column.former_names else column.name for column in self.columns)
        return np.array([first.pop(name) if name in first else next(added) for name in names], np.int64)

    @cached_property
    def resting(self) -> dict[str, int]:
        """The names and places of the columns that rest."""
        places = np.setdiff1d(np.arange(len(self.table)), self.places).tolist()
        return {self.table[place]: place for place in places}

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """All columns in the order of the user's table, also the resting ones."""
        resting = {place: Column(name, "number") for name, place in self.resting.items()}
        by_place = resting | dict(zip(self.places.tolist(), self.columns, strict=True))
        return tuple(by_place[place] for place in range(len(by_place)))

    @property
    def n_inputs(self) -> int:
        return len(self.columns) + len(self.resting)

    @property
    def n_candidates(self) -> int:
        """How many columns there are to select from."""
        return len(self.read) + len(self.resting)

    def in_table_order(self, columns: Iterable[int]) -> list[int]:
        return sorted(columns, key=self.places.__getitem__)

    def place(self, column: ColumnKey) -> int:
        resting = self.resting_place(column)
        return int(self.places[self.position(column)]) if resting is None else resting

    def resting_place(self, column: ColumnKey) -> int | None:
        """Return the place of a column given as for `position`, if it rests."""
        if str(column) not in self._ids and str(column) not in self.resting and _is_index(column, len(self.table)):
            column = self.table[int(column)]
        return self.resting.get(str(column))

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def read(self) -> list[int]:
        """The ids of the columns that a batch must have."""
        return [j for j, column in enumerate(self.columns) if column.is_read]

    @cached_property
    def unread(self) -> Mask:
        return np.array([not column.is_read for column in self.columns])

    def key(self, kind: KeyKind) -> Column | None:
        """Return the column of groups or of row ids, if there is one."""
        return next((column for column in self.columns if column.kind == kind), None)

    @property
    def source(self) -> Integers:
        """The column behind each axis."""
        return self._layout.source

    @property
    def numeric(self) -> Mask:
        """Per axis, whether it holds a number column's values."""
        return np.arange(len(self.source)) < len(self._layout.numbers)

    def position(self, column: str | int) -> int:
        """Return the id of a column given by name or by position. A number that is some column's name means that."""
        if str(column) in self._ids:
            return self._ids[str(column)]
        if _is_index(column, self.n_inputs) and self.inputs[int(column)].name in self._ids:
            return self._ids[self.inputs[int(column)].name]
        raise InputError(f"There is no column {column!r}. The columns are {listing(self.names)}.")

    def positions(self, columns: Iterable[ColumnKey]) -> list[int]:
        return list(dict.fromkeys(map(self.position, columns)))

    def put(self, changed: Mapping[int, Column]) -> Schema:
        """Return the schema with some columns replaced, or this very object if they are what they were."""
        if all(column == self.columns[j] for j, column in changed.items()):
            return self
        return replace(self, columns=tuple(changed.get(j, column) for j, column in enumerate(self.columns)))

    def without(self, columns: Sequence[int], kind: Kind = "ignored") -> Schema:
        """Return a schema that does not read these columns, for the time being."""
        return self.put({j: self.columns[j].reset(kind) for j in columns})

    @cached_property
    def _renamed(self) -> list[Column]:
        return [column for column in self.columns if column.former_names]

    def current_name(self, name: str, period: int) -> str:
        """Return today's name of the column that a period knew by this one."""
        later = ((last, c.name) for c in self._renamed for was, last in c.former_names if was == name)
        return min((pair for pair in later if pair[0] >= period), default=(period, name))[1]

    def extended(
        self, values: Floats, texts: Mapping[int, Mapping[float, str]], among: Sequence[int] | None = None
    ) -> Schema:
        """Take in the missing values, categories and first scales that these rows bring, in all columns or some."""
        n_missing = np.isnan(values).sum(axis=0)
        has_gaps, has_values = (n_missing > 0).tolist(), (n_missing < len(values)).tolist()
        lowest, highest = (extreme.reduce(values, initial=np.nan).tolist() for extreme in (np.fmin, np.fmax))
        changed, unscaled = {}, []
        for j in self.read if among is None else among:
            column = self.columns[j]
            if has_gaps[j] and not column.has_missing:
                column = changed[j] = replace(column, has_missing=True)
            keeps_scale = column.kind == "number" and (column.span or lowest[j] == highest[j] == column.low)
            if keeps_scale or not has_values[j]:
                continue
            if column.kind == "category" or texts.get(j):
                changed[j] = column.with_categories(values[:, j], texts.get(j, {}))
            else:
                unscaled.append(j)
        for j, scale in zip(unscaled, scales(values, unscaled), strict=True):
            changed[j] = changed.get(j, self.columns[j]).with_scale(scale)
        return self.put(changed)

    def without_codes(self, values: Floats) -> Floats:
        """Return the values with NaN for each code of a missing value, also as float32 spells it."""
        coded = [(j, np.array(self.columns[j].missing_codes)) for j in self.read if self.columns[j].missing_codes]
        values = values.copy() if coded else values
        for j, codes in coded:
            with np.errstate(over="ignore"):
                values[np.isin(values[:, j], np.append(codes, codes.astype(np.float32))), j] = np.nan
        return values

    def encode(self, values: Floats, *, keep_missing: bool = False) -> Floats:
        """Return the points for these rows. A missing number becomes the column's fill, or NaN with `keep_missing`."""
        layout = self._layout
        points = np.empty((len(values), len(layout.source)))
        at, constant = len(layout.numbers), layout.span == 0
        numbers, span = points[:, :at], np.where(constant, 1, layout.span)
        with np.errstate(over="ignore"):
            np.subtract(values if at == values.shape[1] else values.take(layout.numbers, 1), layout.low, out=numbers)
            numbers /= span
        rows, axes, levels = _dust(values, layout)
        numbers[rows, axes] = (levels - layout.low[axes]) / span[axes]
        if constant.any():
            # Without a scale, any other value is a whole range away, in whatever unit.
            numbers[:, constant] = np.sign(numbers[:, constant])
        if not -_FARTHEST <= numbers.min(initial=0) <= numbers.max(initial=0) <= _FARTHEST:  # Or some are missing.
            np.clip(numbers, -_FARTHEST, _FARTHEST, out=numbers)
            np.copyto(numbers, np.nan if keep_missing else layout.fill, where=np.isnan(numbers))
        points[:, at : at + len(layout.flags)] = np.isnan(values[:, layout.flags]) | layout.empty
        at += len(layout.flags)
        # Both sides are turned, since a pass down one column of a wide table misses the cache at every row.
        cells, lines = values.T[[block[0] for block in layout.blocks]], np.empty((len(layout.source) - at, len(values)))
        first = 0
        for own, (j, codes, axes, width) in zip(cells, layout.blocks, strict=True):
            if self.columns[j].compact:
                _encode_compactly(own, codes, axes, lines[first : first + width])
            else:
                _encode_categories(own, codes, axes, lines[first : first + width].T)
            first += width
        points[:, at:] = lines.T
        return points

    def encode_in(self, values: Floats, columns: Sequence[int]) -> Floats:
        """Return the points in the space of these columns alone."""
        return self.encode(values)[:, np.isin(self.source, columns)]

    @cached_property
    def _layout(self) -> _Layout:
        numbers = [j for j in self.read if self.columns[j].kind == "number"]
        flags = [j for j in self.read if self.columns[j].kind != "category" and self.columns[j].has_missing]
        flags = [j for j in flags if not self.columns[j].missing_codes]  # There, gaps are known to hit any class.
        low, span, fill = (np.array([getattr(self.columns[j], f) for j in numbers]) for f in ("low", "span", "fill"))
        blocks: list[tuple[int, Floats, Integers, int]] = []
        for j, column in enumerate(self.columns):
            if column.kind == "category" and column.compact:
                codes = np.array([-1.0, *map(code, column.categories)])
                blocks.append((j, np.sort(codes), np.argsort(codes), COMPACT_AXES))
            elif column.kind == "category":
                codes = np.array([*map(code, column.categories[:_OWN_AXES]), *[-1.0] * column.has_missing])
                spare = _SHARED_AXES if len(column.categories) > _OWN_AXES else 1
                blocks.append((j, np.sort(codes), np.argsort(codes), len(codes) + spare))
        source = np.array(numbers + flags + [j for j, _, _, width in blocks for _ in range(width)], np.int64)
        fill = (fill - low) / np.where(span == 0, 1, span)
        levels = np.array(list(zip_longest(*(self.columns[j].exact_levels for j in numbers), fillvalue=np.nan)))
        empty = np.array([self.columns[j].is_empty for j in flags], bool)
        return _Layout(np.array(numbers, int), low, span, fill, np.array(flags, int), empty, blocks, source, levels)


def _dust(values: Floats, layout: _Layout) -> tuple[Integers, Integers, Floats]:
    """Return the rows and axes of the cells that are a level but for rounding, and those levels."""
    if not len(layout.levels):
        return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    axes = np.flatnonzero(~np.isnan(layout.levels[0]))
    cells, all_levels = values.take(layout.numbers[axes], axis=1), layout.levels[:, axes]
    is_off = cells == cells  # Nearly all cells are exactly a level, which is much quicker to tell.
    for levels in all_levels:
        is_off &= cells != levels
    (rows, own), off = np.nonzero(is_off), cells[is_off]
    found = np.full(len(off), np.nan)
    for levels in (line[own] for line in all_levels):
        found = np.where(is_dust(off, levels), levels, found)
    return rows[found == found], axes[own[found == found]], found[found == found]


def _is_index(key: object, n_columns: int) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool) and bool(0 <= key < n_columns)


def _encode_categories(values: Floats, codes: Floats, axes: Integers, block: Floats) -> None:
    """Give a category its own axis, or else a corner of the spare axes that its code picks."""
    values = np.where(np.isnan(values), -1.0, values)
    slots = np.minimum(np.searchsorted(codes, values), len(codes) - 1)
    own = codes[slots] == values
    block[:] = 0
    block[own, axes[slots[own]]] = np.sqrt(0.5)
    spare = block.shape[1] - len(codes)
    bits = (values[~own].astype(np.int64)[:, None] >> np.arange(spare)) & 1 if spare > 1 else 1
    block[~own, len(codes) :] = (2 * bits - 1) * np.sqrt(0.5 / spare)


def _encode_compactly(values: Floats, codes: Floats, ranks: Integers, block: Floats) -> None:
    """Spread the categories evenly over a sphere, 1 apart in the mean square. An unknown one is at its center.

    `block` has a line per axis.
    """
    height, turn = 2 * ((0.5 + ranks / _PLASTIC) % 1) - 1, 2 * np.pi * ranks / _PLASTIC**2
    ring = np.sqrt(1 - height**2)
    places = np.sqrt(0.5) * np.column_stack([height, ring * np.cos(turn), ring * np.sin(turn)])
    np.take(np.vstack([places, np.zeros(COMPACT_AXES)]).T, _slots(values, codes), axis=1, out=block, mode="clip")


def _slots(values: Floats, codes: Floats) -> Integers:
    """Return each value's place among the sorted codes, or the one past them. A missing value has the code -1."""
    values, codes = np.fmax(values, -1), np.append(codes, np.inf)
    # Codes are hashes, so their low bits find most of them without a search.
    table = np.zeros(_TABLE, np.int64)
    table[codes[:-1].astype(np.int64) & (_TABLE - 1)] = np.arange(len(codes) - 1)
    slots = table[np.minimum(values, 2.0**48).astype(np.int64) & (_TABLE - 1)]
    if len(rest := np.flatnonzero(codes[slots] != values)):
        found = np.searchsorted(codes, values[rest])
        slots[rest] = np.where(codes[found] == values[rest], found, len(codes) - 1)
    return np.asarray(slots)
