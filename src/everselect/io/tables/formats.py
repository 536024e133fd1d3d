"""Finding a table's format, and opening it with that format's reader."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from everselect.addresses import is_url
from everselect.errors import InputError
from everselect.io.tables.arff import read_arff
from everselect.io.tables.columnar import read_arrow
from everselect.io.tables.decoding import TextFile
from everselect.io.tables.delimited import DelimitedFile
from everselect.io.tables.parquet import ParquetFiles
from everselect.io.tables.records import read_json_lines
from everselect.io.tables.source import Request, Source, format_by_suffix

_SIGNATURES = {
    rb"PAR1\x15": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"ARROW1\0|\xff\xff\xff\xff": "arrow",
    rb"\x89HDF\r\n": "h5ad",
    rb"SQLite format 3\0": "sqlite",
    rb'\{\s*"[^"\n]*"\s*:': "jsonl",
    rb"(?i)(?:%[^\n]*\n|\s)*@relation\s": "arff",
}


@contextmanager
def open_source(path: str, name: str, request: Request) -> Iterator[Source]:
    """Open a table. What can be read only once, such as a pipe, is first copied to a temporary file."""
    with ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="everselect-")))

        stored, piped, decimal = Path(path), path == "-", request.decimal or "."
        if piped and sys.stdin.isatty():
            raise InputError("'-' stands for standard input, but nothing is piped in. Pipe a table, or name a file.")
        try:
            if not is_url(path) and (piped or not (stored.is_file() or stored.is_dir())):
                stream = sys.stdin.buffer if piped else stack.enter_context(stored.open("rb"))
                with (stored := scratch() / "input").open("wb") as file:
                    shutil.copyfileobj(stream, file)
            format = "url" if is_url(path) else _find_format(stored, name, request)
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}. Check the path and its permissions.") from None

        if format in ("url", "sqlite"):
            from everselect.io.tables.database import read_query

            address = getattr(path, "url", path) if format == "url" else stored
            yield read_query(address, name, request.query, scratch(), decimal)
        elif request.query is not None:
            raise InputError(f"--query needs a database, such as sqlite:///plant.db, but {name} is none.")
        elif format == "excel":
            from everselect.io.tables.workbook import read_workbook

            yield read_workbook(stored, name, request)
        elif format == "h5ad":
            from everselect.io.tables.annotated import open_annotated

            yield stack.enter_context(open_annotated(stored, name))
        elif format in ("parquet", "arrow"):
            yield (ParquetFiles if format == "parquet" else read_arrow)(stored, name, decimal)
        elif format in ("jsonl", "arff"):
            text = TextFile(stored, name, request.encoding)
            yield read_arff(text, scratch()) if format == "arff" else read_json_lines(text, scratch(), decimal)
        else:
            yield DelimitedFile(TextFile(stored, name, request.encoding), request)


def _find_format(path: Path, name: str, request: Request) -> str | None:
    if path.is_dir():
        return "parquet"
    with path.open("rb") as file:
        start = file.read(1 << 14)
    if not start:
        raise InputError(f"{name} is empty. Check the export that made it.")
    signed = next((format for signature, format in _SIGNATURES.items() if re.match(signature, start)), None)
    return request.format or signed or format_by_suffix(path)
