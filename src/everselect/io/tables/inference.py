"""Passes over a file that decide how its text columns are read."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import polars as pl

from everselect.geometry.arrays import Integers
from everselect.io.column_types import MISSING, Cell, kind_of, sort_cells
from everselect.io.tables.cells import as_text, by_distinct
from everselect.io.tables.converting import Column, Kind
from everselect.io.tables.source import Source
from everselect.wording import listing

_BOOLEAN = r"(?i)^(?:true|false)$"
_DECIMAL = r"^-?(?:0|[1-9][0-9]*)\.[0-9]+$"
_FLOAT_DIGITS = 15

Test = Callable[[pl.Series], bool]


def infer_kinds(source: Source, columns: Mapping[int, Column]) -> list[str]:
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


def find_spellings(source: Source, columns: Mapping[int, Column]) -> None:
    """Find the category columns that are all booleans or all decimals."""
    passed = _passing(source, dict.fromkeys(columns, (_are_booleans, _are_decimals)))
    for position, tests in passed.items():
        columns[position].all_booleans, columns[position].all_decimals = _are_booleans in tests, _are_decimals in tests


def find_exact_types(source: Source, columns: Mapping[int, Column]) -> dict[int, pl.DataType]:
    """Find the text columns that a number type holds without changing a value."""
    tests: dict[Kind | None, list[Test]] = {"number": [_are_integers_or_gaps], "category": [_are_integers]}
    passed = _passing(source, {p: tests.get(c.kind, [_are_integers, _are_floats]) for p, c in columns.items()})
    return {position: pl.Float64() if found == [_are_floats] else pl.Int64() for position, found in passed.items()}


def _passing(source: Source, tests: Mapping[int, Collection[Test]]) -> dict[int, list[Test]]:
    """Return the tests that all cells of each column pass, if any. The first block mostly ends the pass."""
    passed = {position: list(own) for position, own in tests.items()}
    for block in source.blocks(list(tests)) if tests else ():
        for position in passed:
            texts = as_text(block.cells[position].unique()).drop_nulls()
            passed[position] = [test for test in passed[position] if test(texts)]
        if not (passed := {position: own for position, own in passed.items() if own}):
            break
    return passed


def _are_booleans(texts: pl.Series) -> bool:
    return texts.str.contains(_BOOLEAN).all()


def _are_decimals(texts: pl.Series) -> bool:
    return texts.str.contains(_DECIMAL).all()


def _survive(texts: pl.Series, dtype: type[pl.DataType]) -> pl.Series:
    return texts.cast(dtype, strict=False).cast(pl.String).eq_missing(texts)


def _are_integers(texts: pl.Series) -> bool:
    return _survive(texts, pl.Int64).all()


def _are_integers_or_gaps(texts: pl.Series) -> bool:
    return (_survive(texts, pl.Int64) | texts.str.contains(MISSING)).all()


def _are_floats(texts: pl.Series) -> bool:
    is_short = (texts.str.len_bytes() <= _FLOAT_DIGITS) & (texts.str.contains(_DECIMAL) | _survive(texts, pl.Int64))
    return (is_short | (texts.str.contains(_DECIMAL) & _survive(texts, pl.Float64))).all()
