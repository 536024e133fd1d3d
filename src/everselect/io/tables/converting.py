"""Typing a file's columns: passes that find their kinds, and giving each block the types of those kinds."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from everselect.errors import InputError
from everselect.geometry.arrays import Integers
from everselect.io.column_types import MISSING, Cell, NumberFormat, kind_of, sort_cells
from everselect.io.tables.cells import as_text, by_distinct, seconds
from everselect.io.tables.source import Block, Kind, Source, too_long
from everselect.knowledge.limits import MAX_CELL_LENGTH
from everselect.wording import listing

_SETTLING_CELLS = 10_000
_DECIMAL = r"^-?(?:0|[1-9][0-9]*)\.[0-9]+$"
_FLOAT_DIGITS = 15


@dataclass
class Column:
    """How one column of a file is read. Without a kind, it is passed on as it is stored."""

    name: str
    kind: Kind | None = None
    forms: Collection[str] = ()  # that all cells of a category have, so that it is spelled as in a typed format
    hint: str = ""  # ends the refusal of a word among its numbers


def convert(block: Block, columns: Mapping[int, Column], number_format: NumberFormat) -> pl.DataFrame:
    """Return numbers as Float64 and categories as String. Times are never selected from, so they are left empty."""
    numbers = read_numbers(block, {p: c for p, c in columns.items() if c.kind == "number"}, number_format)
    converted = {}
    for position, column in columns.items():
        cells = numbers.get(position, block.cells[position])
        if column.kind == "time":
            cells = pl.Series(dtype=pl.Datetime).clear(len(cells))
        elif column.kind == "category":
            cells = as_text(cells)
            for row in (cells.str.len_chars() > MAX_CELL_LENGTH).arg_true().head(1):
                raise too_long(block.place(row, position, column.name), ", or leave the column out with --ignore")
            if "boolean" in column.forms:
                cells = cells.str.to_lowercase()
            elif "decimal" in column.forms:
                cells = cells.str.replace(r"\.0+$", "")
        converted[column.name] = cells
    return pl.DataFrame(converted)


def read_numbers(block: Block, columns: Mapping[int, Column], number_format: NumberFormat) -> dict[int, pl.Series]:
    """Read columns as Float64, and refuse the first cell that is neither a finite number nor a gap."""
    height = len(block.lines)
    stored: dict[pl.DataType, dict[int, pl.Series]] = {}  # Those of one type are read end to end, in one go.
    for position in columns:
        cells = block.cells[position]
        stored.setdefault(cells.dtype, {})[position] = cells

    numbers: dict[int, pl.Series] = {}
    for dtype, alike in stored.items():
        cells = pl.concat(alike.values(), rechunk=False)
        strays: Integers = np.empty(0, np.int64)
        if dtype.is_numeric() or dtype == pl.Duration:
            values = cells.cast(pl.Float64) if dtype.is_numeric() else seconds(cells)
        else:
            cells = cells if dtype == pl.String else as_text(cells)
            values, strays = _parse(cells, number_format)
        if not math.isfinite(values.sum()):  # One quick look clears most blocks of both NaN and infinity.
            strays, values = np.union1d(strays, values.is_infinite().arg_true()), values.fill_nan(None)
        if len(strays):
            first = int(strays[(strays % height).argmin()])
            position = list(alike)[first // height]
            fault = _fault(str(cells[first]).strip(), values[first], number_format, columns[position].hint)
            raise InputError(f"{block.place(first % height, position, columns[position].name)}: {fault}")
        numbers |= {position: values.slice(i * height, height) for i, position in enumerate(alike)}
    return numbers


def _parse(texts: pl.Series, number_format: NumberFormat) -> tuple[pl.Series, Integers]:
    """Return the numbers, and where there are strays. polars casts the ordinary ones, and leaves few for patterns."""
    if number_format.mark is None:
        marked = texts.filter(texts.str.contains_any([".", ","]))
        for start in range(0, len(marked), _SETTLING_CELLS):
            number_format.settle(marked.slice(start, _SETTLING_CELLS).to_arrow())
            if number_format.mark:
                break
    # A point must fail the cast unless it is known to be the decimal mark.
    swapped = {".": "!", ",": "." if number_format.mark else "!"}
    ordinary = texts if number_format.mark == "." else texts.str.replace_many(swapped)
    values = ordinary.cast(pl.Float64, strict=False).rechunk()
    rest = (values.is_null() & texts.is_not_null()).arg_true()

    def read(unusual: pl.Series) -> pl.Series:
        numbers, is_stray = number_format.read(unusual.to_arrow())
        return pl.Series(numbers).set(pl.Series(is_stray), None)

    if not len(rest):
        return values, np.empty(0, np.int64)
    mended = by_distinct(texts.gather(rest), read)
    return values.scatter(rest, mended), rest.filter(mended.is_null()).to_numpy().astype(np.int64)


def plain_numbers(texts: pl.Series, number_format: NumberFormat) -> pl.Series:
    """Spell numbers with their own digits, a decimal point and no thousands marks, and gaps as null."""
    ordinary = r"^-?[0-9]+(?:\.[0-9]+)?$" if number_format.mark == "." else "^-?[0-9]+$"
    unusual = (~texts.str.contains(ordinary)).arg_true()
    return texts.clone().scatter(unusual, pl.Series(number_format.plain(texts.gather(unusual).to_arrow())))


def _fault(text: str, value: float | None, number_format: NumberFormat, hint: str) -> str:
    if value is not None:
        return "the value is infinite. Put a finite number there, or empty the cell."
    if re.fullmatch(r"[-+\d\s]*[.,][\d.,]+", text):
        return f"{number_format.fault(text)}. Name the decimal mark with --decimal '.' or --decimal ','.{hint}"
    return f"{number_format.fault(text)}. Mend the cell, or empty it to leave the value missing.{hint}"


def infer(source: Source, columns: Mapping[int, Column]) -> list[str]:
    """Settle all that must hold for a whole column before its first chunk is given out. Name those that hold codes."""
    texts = {position: column for position, column in columns.items() if source.dtypes[position] == pl.String}
    for position, column in columns.items():
        if column.kind == "infer" and (dtype := source.dtypes[position]) != pl.String:
            is_number = dtype.is_numeric() or dtype in (pl.Null, pl.Duration)
            column.kind = "number" if is_number else "time" if dtype.is_temporal() else "category"
    codes = _infer_kinds(source, {p: column for p, column in texts.items() if column.kind == "infer"})
    categories = {p: ("boolean", "decimal") for p, column in texts.items() if column.kind == "category"}
    for position, forms in _common_forms(source, categories).items():
        columns[position].forms = forms
    return codes


def _infer_kinds(source: Source, columns: Mapping[int, Column]) -> list[str]:
    """Set the kind of text columns from all of their cells. Return the names of those that hold codes."""
    counts = np.zeros((len(columns), len(Cell)), np.int64)
    for block in source.blocks(list(columns)) if columns else ():
        sorts = _sort(pl.concat(block.cells.values(), rechunk=True)).reshape(len(columns), -1)
        counts += np.column_stack([(sorts == sort).sum(axis=1) for sort in Cell])
    kinds = dict(zip((column.name for column in columns.values()), map(kind_of, counts), strict=True))
    n_words = dict(zip(kinds, counts[:, Cell.TIME] + counts[:, Cell.WORD], strict=True))
    mixed = [name for name, kind in kinds.items() if kind == "number" and n_words[name]]
    others = f" Words stand among numbers in {listing(mixed)}." if mixed[1:] else ""
    for column in columns.values():
        kind = kinds[column.name]
        column.kind = "category" if kind == "code" else kind
        column.hint = f" If the column holds categories, pass --categorical {column.name!r}.{others}"
    return [name for name, kind in kinds.items() if kind == "code"]


def _sort(texts: pl.Series) -> Integers:
    """polars casts the ordinary numbers, so that only the other cells meet the patterns, and each of them once."""
    is_number = texts.cast(pl.Float64, strict=False).is_not_nan().fill_null(False)
    is_integer = texts.cast(pl.Int64, strict=False).is_not_null()
    sorts = np.select([is_integer.to_numpy(), is_number.to_numpy()], [Cell.INTEGER, Cell.NUMBER], Cell.MISSING)
    may_be_code = is_integer & texts.str.starts_with("0") & (texts.str.len_bytes() > 1)
    rest = ((~is_number | may_be_code) & texts.is_not_null()).arg_true()
    if len(rest):
        sorts[rest.to_numpy()] = by_distinct(texts.gather(rest), lambda some: pl.Series(sort_cells(some.to_arrow())))
    return sorts


def find_exact_types(source: Source, columns: Mapping[int, Column]) -> dict[int, pl.DataType]:
    """Find the text columns that a number type holds without changing a value."""
    by_kind: dict[Kind | None, list[str]] = {"number": ["integer or gap"], "category": ["integer"]}
    found = _common_forms(source, {p: by_kind.get(c.kind, ["integer", "float"]) for p, c in columns.items()})
    return {position: pl.Float64() if forms == ["float"] else pl.Int64() for position, forms in found.items()}


def _common_forms(source: Source, candidates: Mapping[int, Collection[str]]) -> dict[int, list[str]]:
    """Return those of each column's `_FORMS` that all its cells have, if any. The first block mostly ends the pass."""
    found = {position: list(forms) for position, forms in candidates.items()}
    for block in source.blocks(list(found)) if found else ():
        for position in found:
            texts = as_text(block.cells[position].unique()).drop_nulls()
            found[position] = [form for form in found[position] if _FORMS[form](texts).all()]
        if not (found := {position: forms for position, forms in found.items() if forms}):
            break
    return found


def _survive(texts: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
    return texts.cast(dtype, strict=False).cast(pl.String).eq_missing(texts)


def _are_floats(texts: pl.Series) -> pl.Series:
    is_short = (texts.str.len_bytes() <= _FLOAT_DIGITS) & (texts.str.contains(_DECIMAL) | _survive(texts, pl.Int64))
    return is_short | (texts.str.contains(_DECIMAL) & _survive(texts, pl.Float64))


_FORMS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "boolean": lambda texts: texts.str.contains(r"(?i)^(?:true|false)$"),
    "decimal": lambda texts: texts.str.contains(_DECIMAL),
    "integer": lambda texts: _survive(texts, pl.Int64),
    "integer or gap": lambda texts: _survive(texts, pl.Int64) | texts.str.contains(MISSING),
    "float": _are_floats,
}
