"""From a path, or standard input, to an open file of the right format."""

import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from everselect.errors import InputError
from everselect.tables.delimited import DelimitedFile
from everselect.tables.options import ReadOptions, format_by_suffix
from everselect.tables.parquet import ParquetFiles
from everselect.tables.source import Source
from everselect.tables.workbook import Worksheet

_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}


@contextmanager
def open_source(path: str | Path, name: str, options: ReadOptions, known: Collection[str]) -> Iterator[Source]:
    """Open a file or a folder. What can be read only once, such as a pipe, is first copied to a temporary file."""
    with ExitStack() as stack:
        stored, piped = Path(path), str(path) == "-"
        if piped and sys.stdin.isatty():
            raise InputError("'-' stands for standard input, but nothing is piped in. Pipe a table, or name a file.")
        try:
            if piped or not (stored.is_file() or stored.is_dir()):
                stream = sys.stdin.buffer if piped else stack.enter_context(stored.open("rb"))
                stored = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="everselect-"))) / "input"
                with stored.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
            format = _find_format(stored, name, options)
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}. Check the path and its permissions.") from None
        if format == "parquet":
            yield ParquetFiles(stored, name)
        else:
            yield (Worksheet if format == "excel" else DelimitedFile)(stored, name, options, known)


def _find_format(path: Path, name: str, options: ReadOptions) -> str | None:
    if path.is_dir():
        return "parquet"
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError(f"{name} is empty. Check the export that made it.")
    signed = next((format for signature, format in _SIGNATURES.items() if start.startswith(signature)), None)
    return options.format or signed or format_by_suffix(path)
