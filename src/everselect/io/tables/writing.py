"""Writing a table in chunks, so that a file is either complete or untouched."""

import gzip
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from everselect.atomic import replacing
from everselect.errors import InputError
from everselect.io.column_types import NUMBER
from everselect.io.tables.cells import as_text, is_plain, seconds
from everselect.io.tables.source import format_by_suffix
from everselect.io.tables.workbook_writing import Choices, workbook_writer
from everselect.wording import listing

FORMULA = r"^[=+@\t\r-]."  # what a spreadsheet runs, if it is not a number

Write = Callable[[pl.DataFrame], None]


@dataclass(frozen=True)
class TableWriter:
    """An output table, made by `open_writer`.

    Attributes
    ----------
    write : callable
        Appends a polars DataFrame. Every chunk has the columns of the first.
    typed : bool
        Whether the format tells numbers from text.
    warnings : list of str
        What the user should know about what has been written.
    """

    write: Write
    typed: bool
    warnings: list[str]


def output_format(path: str | os.PathLike[str]) -> str:
    """Return the format in which `open_writer` would write, or refuse the name."""
    target = Path(path)
    format = format_by_suffix(target) if target.suffix else "csv"
    if format in (None, "arff", "h5ad") or (target.suffix.lower() == ".gz" and format not in ("csv", "tsv", "jsonl")):
        raise InputError(
            f"{os.fspath(path)}: end the name in .csv, .tsv or .jsonl, each perhaps with .gz, "
            "or in .parquet, .arrow or .xlsx, to choose a format."
            + " Only `transform` of an .h5ad file writes one."
            * (format == "h5ad")
        )
    return str(format)


@contextmanager
def open_writer(path: str | os.PathLike[str], choices: Choices | None = None) -> Iterator[TableWriter]:
    """Open a file for writing, or ``-`` for standard output. The file appears when the block ends without an error.

    The name decides the format, and one without an extension gets CSV. Only a workbook offers the `choices`.
    """
    name, target, format = os.fspath(path), Path(path), output_format(path)
    warnings: list[str] = []
    packed = target.suffix.lower() == ".gz"
    try:
        with ExitStack() as stack:
            file = sys.stdout.buffer if name == "-" else stack.enter_context(replacing(target))
            if packed:
                file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
            if format in ("csv", "tsv"):
                write = _flattening(_delimited(file, name, "\t" if format == "tsv" else ",", warnings))
            elif format == "jsonl":
                write = _flattening(lambda frame: file.write(frame.write_ndjson().encode()), keep_nested=True)
            elif format == "excel":
                write = _flattening(stack.enter_context(workbook_writer(file, name, choices)))
            else:
                write = stack.enter_context(_columnar(file, format))
            yield TableWriter(write, typed=format not in ("csv", "tsv"), warnings=warnings)
        if name == "-":
            sys.stdout.buffer.flush()
    except BrokenPipeError:  # the reader has seen enough, which is no fault of the input
        raise
    except OSError as error:
        raise InputError(
            f"{name} cannot be written: {error.strerror or error}. Check the folder, its permissions and free space."
        ) from None


def _flattening(write: Callable[[pl.DataFrame], object], keep_nested: bool = False) -> Write:
    """Spell out the columns that only Parquet and Arrow can hold. A duration becomes its seconds."""

    def flattened(cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.Duration:
            return seconds(cells)
        is_kept = keep_nested and cells.dtype.is_nested() and "Binary" not in str(cells.dtype)
        return cells if is_plain(cells.dtype) or is_kept else as_text(cells)

    def write_flat(frame: pl.DataFrame) -> None:
        write(pl.DataFrame({cells.name: flattened(cells.alias("")) for cells in frame}))

    return write_flat


def is_formula(texts: pl.Series) -> pl.Series:
    """Tell the texts that a spreadsheet would run, if it found them in a CSV file."""
    return (texts.str.contains(FORMULA) & ~texts.str.contains("|".join(NUMBER.values()))).fill_null(False)


def _delimited(file: BinaryIO, name: str, separator: str, warnings: list[str]) -> Write:
    started, watching = False, name != "-"

    def write(frame: pl.DataFrame) -> None:
        nonlocal started, watching
        texts = (c.alias("").cast(pl.String) for c in frame if c.dtype in (pl.String, pl.Categorical, pl.Enum))
        for cells in chain([pl.Series(frame.columns, dtype=pl.String)], texts) if watching else ():
            if (formulas := is_formula(cells)).any():
                warnings.append(
                    f"{name} holds {listing(cells.filter(formulas)[:1])}, which a spreadsheet would run as a formula. "
                    "For a spreadsheet, write an .xlsx file."
                )
                watching = False
                break
        # With one column, a missing value would be an empty line, which readers skip.
        missing = '""' if frame.width == 1 else ""
        file.write(frame.write_csv(separator=separator, include_header=not started, null_value=missing).encode())
        started = True

    return write


@contextmanager
def _columnar(file: BinaryIO, format: str) -> Iterator[Write]:
    with ExitStack() as stack:
        writer = schema = None

        def write(frame: pl.DataFrame) -> None:
            nonlocal writer, schema
            # An Arrow file cannot change its dictionary between batches.
            rows = (frame.cast({pl.Categorical: pl.String}) if format == "arrow" else frame).to_arrow()
            if writer is None:
                schema = rows.schema
                opened = (
                    pa.ipc.new_file(file, schema)
                    if format == "arrow"
                    else pq.ParquetWriter(file, schema, compression="zstd")
                )
                writer = stack.enter_context(opened)
            writer.write_table(rows.cast(schema))

        yield write
        if writer is None:
            write(pl.DataFrame())
