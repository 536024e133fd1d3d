"""Writing a table in chunks, so that a file is either complete or untouched."""

import gzip
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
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
from everselect.wording import listing, visible

TEXTS = (pl.String, pl.Categorical, pl.Enum)


def output_format(path: str | os.PathLike[str]) -> str:
    """Return the format in which `open_writer` would write, or refuse the name."""
    target = Path(path)
    format = format_by_suffix(target) if target.suffix else "csv"
    if format in (None, "arff", "h5ad") or (target.suffix.lower() == ".gz" and format not in ("csv", "tsv", "jsonl")):
        raise InputError(
            f"{os.fspath(path)}: end the name in .csv, .tsv or .jsonl, each perhaps with .gz, "
            "or in .parquet, .arrow or .xlsx, to choose a format. Only `transform` of an .h5ad file writes .h5ad."
        )
    return str(format)


@contextmanager
def open_writer(path: str | os.PathLike[str], choices: Choices | None = None) -> Iterator["TableWriter"]:
    """Open a file for writing, or ``-`` for standard output. The file appears when the block ends without an error.

    The name decides the format, and one without an extension gets CSV. Only a workbook offers the `choices`.
    """
    name = os.fspath(path)
    try:
        with ExitStack() as stack:
            yield TableWriter(name, choices, stack)
        if name == "-":
            sys.stdout.buffer.flush()
    except BrokenPipeError:  # the reader has seen enough, which is no fault of the input
        raise
    except OSError as error:
        raise InputError(
            f"{name} cannot be written: {error.strerror or error}. Check the folder, its permissions and free space."
        ) from None


class TableWriter:
    """An output table, made by `open_writer`. It is finished when the `stack` is closed."""

    def __init__(self, name: str, choices: Choices | None, stack: ExitStack) -> None:
        self._name, self._format, self._stack = name, output_format(name), stack
        self.typed = self._format not in ("csv", "tsv")  # whether the format tells numbers from text
        self.warnings: list[str] = []
        self._started = False
        self._file = sys.stdout.buffer if name == "-" else stack.enter_context(replacing(name))
        if name.lower().endswith(".gz"):
            self._file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, self._file, mtime=0)))
        if self._format == "excel":
            self._write_sheet = stack.enter_context(workbook_writer(self._file, name, choices))

    def write(self, frame: pl.DataFrame) -> None:
        """Append rows. Every chunk has the columns of the first."""
        if self._format in ("parquet", "arrow"):
            self._write_columnar(frame)
        elif self._format == "excel":
            self._write_sheet(_flattened(frame))
        elif self._format == "jsonl":
            self._file.write(_flattened(frame, keep_nested=True).write_ndjson().encode())
        else:
            self._write_delimited(_flattened(frame))
        self._started = True

    def _write_columnar(self, frame: pl.DataFrame) -> None:
        is_arrow = self._format == "arrow"  # Such a file cannot change its dictionary between batches.
        rows = (frame.cast({pl.Categorical: pl.String}) if is_arrow else frame).to_arrow()
        if not self._started:
            new_file = pa.ipc.new_file if is_arrow else partial(pq.ParquetWriter, compression="zstd")
            self._schema, self._columnar = rows.schema, self._stack.enter_context(new_file(self._file, rows.schema))
        self._columnar.write_table(rows.cast(self._schema))

    def _write_delimited(self, frame: pl.DataFrame) -> None:
        if self._name == "-" and sys.stdout.isatty():
            frame = frame.with_columns(pl.col(*TEXTS).cast(pl.String).map_elements(visible, pl.String)).rename(visible)
        if self._name != "-" and not self.warnings:
            columns = (cells.alias("").cast(pl.String) for cells in frame if cells.dtype in TEXTS)
            texts = pl.concat([pl.Series(frame.columns, dtype=pl.String), *columns])
            self.warnings += [
                f"{self._name} holds {listing([formula])}, which a spreadsheet would run as a formula. "
                "For a spreadsheet, write an .xlsx file."
                for formula in texts.filter(is_formula(texts)).head(1)
            ]
        separator = "\t" if self._format == "tsv" else ","
        missing = '""' if frame.width == 1 else ""  # It would be an empty line, which readers skip.
        text = frame.write_csv(separator=separator, include_header=not self._started, null_value=missing)
        self._file.write(text.encode())


def _flattened(frame: pl.DataFrame, keep_nested: bool = False) -> pl.DataFrame:
    """Spell out the columns that only Parquet and Arrow can hold. A duration becomes its seconds."""

    def flat(cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.Duration:
            return seconds(cells)
        is_kept = keep_nested and cells.dtype.is_nested() and "Binary" not in str(cells.dtype)
        return cells if is_plain(cells.dtype) or is_kept else as_text(cells)

    if all(is_plain(dtype) and dtype != pl.Duration for dtype in set(frame.dtypes)):
        return frame
    return pl.DataFrame({cells.name: flat(cells.alias("")) for cells in frame})


def is_formula(texts: pl.Series) -> pl.Series:
    """Tell the texts that a spreadsheet would run, if it found them in a CSV file."""
    return (texts.str.contains(r"^[=+@\t\r-].") & ~texts.str.contains("|".join(NUMBER.values()))).fill_null(False)
