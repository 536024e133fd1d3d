"""Writing a table in chunks, so that a file is either complete or untouched."""

import gzip
import math
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

import polars as pl
import pyarrow.parquet as pq
import xlsxwriter

from everselect.errors import InputError
from everselect.tables.options import check_format, format_by_suffix
from everselect.tables.text import as_text, is_plain

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CHARACTERS = 32_767
_EXCEL_INTEGERS = 10**15  # Excel keeps 15 digits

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
    """

    write: Write
    typed: bool


@contextmanager
def open_writer(path: str | os.PathLike[str], format: str | None = None) -> Iterator[TableWriter]:
    """Open a file for writing, or ``-`` for standard output. The file appears when the block ends without an error.

    Parameters
    ----------
    path : path-like
        Where to write. A name that ends in ``.gz`` is gzipped.
    format : {"csv", "tsv", "parquet", "excel"}, optional
        By default the name decides, and a name without an extension gets CSV.

    Yields
    ------
    TableWriter
    """
    check_format(format)
    name, target = os.fspath(path), Path(path)
    format = format or (format_by_suffix(target) if target.suffix else "csv")
    packed = target.suffix.lower() == ".gz"
    typed = format in ("parquet", "excel")
    if format is None or (packed and typed):
        raise InputError(f"{name}: end the name in .csv, .tsv, .csv.gz, .tsv.gz, .parquet or .xlsx to choose a format.")
    try:
        with ExitStack() as stack:
            file = sys.stdout.buffer if name == "-" else stack.enter_context(_replacing(target))
            if packed:
                file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
            if typed:
                write = stack.enter_context(_parquet(file) if format == "parquet" else _workbook(file, name))
            else:
                write = _delimited(file, "\t" if format == "tsv" else ",")
            yield TableWriter(write, typed)
        if name == "-":
            sys.stdout.buffer.flush()
    except BrokenPipeError:  # the reader has seen enough, which is no fault of the input
        raise
    except OSError as error:
        raise InputError(
            f"{name} cannot be written: {error.strerror or error}. Check the folder, its permissions and free space."
        ) from None


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not target.is_file():  # a pipe or a device must not be renamed over
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".everselect-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """Spell out the columns that only Parquet can hold."""
    odd = {dtype for dtype in frame.dtypes if not is_plain(dtype) or dtype == pl.Duration}
    return pl.DataFrame({c.name: as_text(c.alias("")) if c.dtype in odd else c for c in frame}) if odd else frame


def _delimited(file: BinaryIO, separator: str) -> Write:
    started = False

    def write(frame: pl.DataFrame) -> None:
        nonlocal started
        # With one column, a gap would be an empty line, which readers skip.
        gap = '""' if frame.width == 1 else ""
        file.write(
            _flattened(frame).write_csv(separator=separator, include_header=not started, null_value=gap).encode()
        )
        started = True

    return write


@contextmanager
def _parquet(file: BinaryIO) -> Iterator[Write]:
    with ExitStack() as stack:
        writer = None

        def write(frame: pl.DataFrame) -> None:
            nonlocal writer
            rows = frame.to_arrow()
            writer = writer or stack.enter_context(pq.ParquetWriter(file, rows.schema, compression="zstd"))
            writer.write_table(rows.cast(writer.schema))

        yield write
        if writer is None:
            write(pl.DataFrame())


@contextmanager
def _workbook(file: BinaryIO, name: str) -> Iterator[Write]:
    with tempfile.TemporaryDirectory(prefix="everselect-") as scratch:
        path = Path(scratch) / "table.xlsx"
        settings = {"constant_memory": True, "tmpdir": scratch, "remove_timezone": True, "use_zip64": True}
        book = xlsxwriter.Workbook(path, settings)
        sheet = book.add_worksheet()
        layouts = {"date": "yyyy-mm-dd", "datetime": "yyyy-mm-dd hh:mm:ss", "time": "hh:mm:ss"}
        styles = {kind: book.add_format({"num_format": layout}) for kind, layout in layouts.items()}
        written = 0

        def refuse(limit: str) -> InputError:
            return InputError(f"{name}: Excel holds at most {limit}. Write a .csv or .parquet file instead.")

        def write_cell(column: int, value: Any) -> None:
            # Each type has its own call, since the general one turns text into formulas and links.
            if isinstance(value, str):
                if len(value) > EXCEL_CHARACTERS:
                    raise refuse(f"{EXCEL_CHARACTERS:,} characters in a cell")
                if value.startswith("<r>") and value.endswith("</r>"):  # XlsxWriter would take it for its own markup
                    sheet.write_rich_string(written, column, value[:1], value[1:2], value[2:])
                else:
                    sheet.write_string(written, column, value)
            elif isinstance(value, bool):
                sheet.write_boolean(written, column, value)
            elif style := styles.get(type(value).__name__):
                sheet.write_datetime(written, column, value, style)
            elif math.isinf(value) or (not isinstance(value, float) and abs(value) >= _EXCEL_INTEGERS):
                sheet.write_string(written, column, str(value))
            elif not math.isnan(value):
                sheet.write_number(written, column, value)

        def write(frame: pl.DataFrame) -> None:
            nonlocal written
            if max(1, written) + frame.height > EXCEL_ROWS:
                raise refuse(f"{EXCEL_ROWS - 1:,} rows below the header")
            if frame.width > EXCEL_COLUMNS:
                raise refuse(f"{EXCEL_COLUMNS:,} columns")
            for row in chain([] if written else [frame.columns], _flattened(frame).iter_rows()):
                for column, value in enumerate(row):
                    if value is not None:
                        write_cell(column, value)
                written += 1

        try:
            yield write
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise OSError(str(error)) from None
        finally:
            sheet.row_data_fh.close()
        with path.open("rb") as finished:
            shutil.copyfileobj(finished, file)
