"""Passes over a file that decide how its text columns are read."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import polars as pl

from everselect.geometry.arrays import Integers
from everselect.io.column_types import MISSING, Cell, kind_of, sort_cells
from everselect.io.tables.cells import as_text, by_distinct
from everselect.io.tables.converting import Column
from everselect.io.tables.source import Kind, Source
from everselect.wording import listing

_DECIMAL = r"^-?(?:0|[1-9][0-9]*)\.[0-9]+$"
_FLOAT_DIGITS = 15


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
