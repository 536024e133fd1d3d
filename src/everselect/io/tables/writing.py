"""Writing a table in chunks, so that a file is either complete or untouched."""

import gzip
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from everselect.atomic import replacing
from everselect.errors import InputError
from everselect.io.tables.cells import as_text, is_plain
from everselect.io.tables.source import check_format, format_by_suffix
from everselect.knowledge.column_types import NUMBER
from everselect.wording import listing

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CHARACTERS = 32_767
_EXCEL_DIGITS = 15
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


def output_format(path: str | os.PathLike[str], format: str | None = None) -> str:
    """Return the format in which `open_writer` would write, or refuse the name."""
    check_format(format)
    target = Path(path)
    format = format or (format_by_suffix(target) if target.suffix else "csv")
    if format in (None, "arff") or (target.suffix.lower() == ".gz" and format not in ("csv", "tsv", "jsonl")):
        raise InputError(
            f"{os.fspath(path)}: end the name in .csv, .tsv or .jsonl, each perhaps with .gz, "
            "or in .parquet, .arrow or .xlsx, to choose a format."
        )
    return str(format)


@contextmanager
def open_writer(path: str | os.PathLike[str], format: str | None = None) -> Iterator[TableWriter]:
    """Open a file for writing, or ``-`` for standard output. The file appears when the block ends without an error.

    Parameters
    ----------
    path : path-like
        Where to write. A name that ends in ``.gz`` is gzipped.
    format : {"csv", "tsv", "parquet", "excel", "jsonl", "arrow"}, optional
        By default the name decides, and a name without an extension gets CSV.

    Yields
    ------
    TableWriter
    """
    name, target, format = os.fspath(path), Path(path), output_format(path, format)
    warnings: list[str] = []
    packed = target.suffix.lower() == ".gz"
    try:
        with ExitStack() as stack:
            file = sys.stdout.buffer if name == "-" else stack.enter_context(replacing(target))
            if packed:
                file = cast(BinaryIO, stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0)))
            if format in ("csv", "tsv"):
                write = _delimited(file, name, "\t" if format == "tsv" else ",", warnings)
            elif format == "jsonl":
                write = _json_lines(file)
            else:
                write = stack.enter_context(_workbook(file, name) if format == "excel" else _columnar(file, format))
            yield TableWriter(write, typed=format not in ("csv", "tsv"), warnings=warnings)
        if name == "-":
            sys.stdout.buffer.flush()
    except BrokenPipeError:  # the reader has seen enough, which is no fault of the input
        raise
    except OSError as error:
        raise InputError(
            f"{name} cannot be written: {error.strerror or error}. Check the folder, its permissions and free space."
        ) from None


def _flattened(frame: pl.DataFrame, keep_nested: bool = False) -> pl.DataFrame:
    """Spell out the columns that only Parquet and Arrow can hold."""

    def spell(cells: pl.Series) -> pl.Series:
        if isinstance(cells.dtype, pl.Duration):  # In seconds, as the selector counts it, so that it can be read again.
            per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[cells.dtype.time_unit]
            return pl.Series(cells.to_physical().to_numpy() / per_second, nan_to_null=True)
        if cells.dtype != pl.Binary:
            return as_text(cells)
        return pl.Series([(cell and cell.decode(errors="backslashreplace")) or None for cell in cells], dtype=pl.String)

    odd = {dtype for dtype in frame.dtypes if not is_plain(dtype) or dtype == pl.Duration}
    odd -= {dtype for dtype in odd if keep_nested and dtype.is_nested() and "Binary" not in str(dtype)}
    return pl.DataFrame({c.name: spell(c.alias("")) if c.dtype in odd else c for c in frame}) if odd else frame


def is_formula(texts: pl.Series) -> pl.Series:
    """Tell the texts that a spreadsheet would run, if it found them in a CSV file."""
    return (texts.str.contains(FORMULA) & ~texts.str.contains("|".join(NUMBER.values()))).fill_null(False)


def _delimited(file: BinaryIO, name: str, separator: str, warnings: list[str]) -> Write:
    started, watching = False, name != "-"

    def write(frame: pl.DataFrame) -> None:
        nonlocal started, watching
        frame = _flattened(frame)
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


def _json_lines(file: BinaryIO) -> Write:
    def write(frame: pl.DataFrame) -> None:
        file.write(_flattened(frame, keep_nested=True).write_ndjson().encode())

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


class _Unrounded(float):
    """XlsxWriter spells a float with 16 digits, and some need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def _is_too_long(number: int | Decimal) -> bool:
    return abs(number) >= 10**_EXCEL_DIGITS or Decimal(f"{float(number):.{_EXCEL_DIGITS}g}") != number


def _beyond_excel(cells: pl.Series) -> bool:
    """Tell times that Excel would change: it has no zones, nothing before March 1900, and only milliseconds."""
    if cells.dtype not in (pl.Date, pl.Datetime, pl.Time):
        return False
    early = cells.dtype != pl.Time and (cells.dt.year() <= 1900).any()
    fine = cells.dtype != pl.Date and (cells.dt.nanosecond() % 1_000_000 != 0).any()
    return bool(getattr(cells.dtype, "time_zone", None) or early or fine)


@contextmanager
def _workbook(file: BinaryIO, name: str) -> Iterator[Write]:
    with tempfile.TemporaryDirectory(prefix="everselect-") as scratch:
        path = Path(scratch) / "table.xlsx"
        settings = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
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
            elif math.isinf(value) or (not isinstance(value, float) and _is_too_long(value)):
                sheet.write_string(written, column, f"{value:f}" if isinstance(value, Decimal) else str(value))
            elif not math.isnan(value):
                sheet.write_number(written, column, _Unrounded(value))

        def write(frame: pl.DataFrame) -> None:
            nonlocal written
            if max(1, written) + frame.height > EXCEL_ROWS:
                raise refuse(f"{EXCEL_ROWS - 1:,} rows below the header")
            if frame.width > EXCEL_COLUMNS:
                raise refuse(f"{EXCEL_COLUMNS:,} columns")
            columns = (cells.alias("") for cells in _flattened(frame))
            values = [cells.dt.to_string("iso") if _beyond_excel(cells) else cells for cells in columns]
            for row in chain([] if written else [frame.columns], zip(*values, strict=True)):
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
