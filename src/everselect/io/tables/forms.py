"""Small tables that a person fills in with a spreadsheet, and sends back."""

import os
from pathlib import Path

import polars as pl

from everselect.io.tables.cells import as_text
from everselect.io.tables.table import open_table
from everselect.io.tables.workbook_writing import Choices
from everselect.io.tables.writing import TEXTS, is_formula, open_writer, output_format


def write_form(path: str | os.PathLike[str], frame: pl.DataFrame, choices: Choices | None = None) -> None:
    """Write a table in which text stays text. In CSV, an apostrophe goes before what would run as a formula."""
    if output_format(path) in ("csv", "tsv"):
        names = _escaped(pl.Series(frame.columns, dtype=pl.String)).to_list()
        if Path(path).suffix and not frame.write_csv().isascii():
            names[0] = "\ufeff" + names[0]  # Without this mark, Excel takes UTF-8 for a Windows encoding.
        columns = (cells.alias("") for cells in frame)
        frame = pl.DataFrame(dict(zip(names, (_escaped(c) if c.dtype in TEXTS else c for c in columns), strict=True)))
    with open_writer(path, choices=choices) as writer:
        writer.write(frame)


def read_form(path: str | os.PathLike[str]) -> pl.DataFrame:
    """Read a whole table as trimmed text, with null for an empty cell and without the apostrophes of `write_form`."""
    with open_table(path, kinds={}) as table:
        frame = pl.concat(table.originals(table.columns, typed=False))
    restore = unescaped if table.is_delimited else pl.Series.clone
    names = restore(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame({name: restore(as_text(cells.alias(""))) for name, cells in zip(names, frame, strict=True)})


def _escaped(cells: pl.Series) -> pl.Series:
    texts = cells.cast(pl.String)
    return ("'" + texts).zip_with(is_formula(texts.str.strip_chars_start("'")), texts)


def unescaped(texts: pl.Series) -> pl.Series:
    return texts.str.strip_prefix("'").zip_with(is_formula(texts.str.strip_chars_start("'")), texts)
