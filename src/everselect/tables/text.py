"""Cells as text: one spelling for a category or a label, whichever format stored it."""

import polars as pl

BOOLEAN = r"(?i)^(?:true|false)$"
CODE = r"^0[0-9]+$"
FRACTION = r"^-?(?:0|[1-9][0-9]*)\.[0-9]+$"


def is_plain(dtype: pl.DataType) -> bool:
    """Tell whether a cell of this type is one number, time or text."""
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Object))


def as_text(cells: pl.Series) -> pl.Series:
    """Spell cells of any type as the selector spells a category. Stray spaces go, and empty cells are null."""
    if cells.dtype.is_float() or cells.dtype.is_decimal():
        numbers = cells.cast(pl.Float64).fill_nan(None)
        distinct = numbers.drop_nulls().unique()
        spelled = pl.Series([str(int(x)) if x.is_integer() else str(x) for x in distinct], dtype=pl.String)
        return numbers.replace_strict(distinct, spelled, default=None, return_dtype=pl.String).cast(pl.String)
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if cells.dtype == pl.Datetime:
        return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    if not is_plain(cells.dtype):
        return pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
    return cells.cast(pl.String).str.strip_chars().str.normalize("NFC").replace("", None)


def respell(cells: pl.Series, pattern: str | None) -> pl.Series:
    """Spell a column in which every cell matches `pattern` as its typed twin in another format is spelled."""
    if pattern == BOOLEAN:
        return cells.str.to_lowercase()
    return cells.str.replace(r"\.0+$", "") if pattern == FRACTION else cells
