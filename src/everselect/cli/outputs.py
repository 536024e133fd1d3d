"""Tables that a command writes: where they may go, and how results per row join the user's id columns."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from everselect.cli.console import warn
from everselect.errors import InputError
from everselect.wording import visible

if TYPE_CHECKING:
    import polars as pl

    from everselect.geometry.arrays import Integers
    from everselect.io.tables import TableWriter
    from everselect.knowledge.classes import Classes


def check_output(output: str | Path | None, inputs: Iterable[str | Path], *, as_json: bool = False) -> None:
    """Refuse an output that would replace, or become part of, something that the command reads."""
    if output == "-" and as_json:
        raise click.UsageError("--json and '-o -' would both write to standard output. Give -o a file.")
    if output is None or output == "-":
        return
    target = Path(os.path.realpath(output))
    for given in (Path(path) for path in inputs if path != "-"):
        if given.is_file() and target.is_file() and given.samefile(target):
            raise InputError(f"Writing {output} would overwrite {given}, which this command reads. Give another name.")
        if given.is_dir() and target.suffix in (".parquet", ".pq") and target.is_relative_to(given.resolve()):
            raise InputError(f"{output} would become part of the table in {given}. Write it to another folder.")


def check_table_output(output: str | None, ids: Collection[str] = ()) -> None:
    """Refuse, before any work and in a dry run too, a table that could not be written."""
    from everselect.io.tables.writing import output_format

    if output is None and ids:
        warn("--id copies a column to the output, but without -o none is written.")
    if output is not None:
        output_format(output)
        if not Path(output).resolve().parent.is_dir():
            raise InputError(f"{output} cannot be written: there is no such folder. Make it, or give another path.")


@contextmanager
def open_output(output: str) -> Iterator[TableWriter]:
    """Open the table of `-o`. On a terminal, and only there, its text is made visible."""
    import polars as pl

    from everselect.io.tables import open_writer

    with open_writer(output) as writer:

        def write_visible(rows: pl.DataFrame) -> None:
            texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String).map_elements(visible, pl.String)
            writer.write(rows.with_columns(texts).rename(visible))

        yield replace(writer, write=write_visible) if output == "-" and sys.stdout.isatty() else writer
    for message in writer.warnings:
        warn(message)


def class_column(classes: Classes, ids: Integers) -> pl.Series:
    """Spell out class ids. The column is text whatever the names are, so that a renaming never changes its type."""
    import numpy as np
    import polars as pl

    from everselect.knowledge.classes import as_text

    distinct, places = np.unique(ids, return_inverse=True)
    names = [as_text(classes[id].name if id in classes else classes.unknown_name) for id in distinct.tolist()]
    return pl.Series(names, dtype=pl.String).gather(places)


def beside(carried: pl.DataFrame | None, results: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Put results after the user's columns. One of those that has a result's name gets `_input` added to its own."""
    import polars as pl

    columns: dict[str, pl.Series] = {}
    for cells in () if carried is None else carried:
        name = cells.name
        while name in results or name in columns:
            name += "_input"
        columns[name] = cells
    return pl.DataFrame({**columns, **results})
