"""What a user may say about a file, and the formats that are known."""

import io
from dataclasses import dataclass
from pathlib import Path

from everselect.errors import InputError

FORMATS = ("csv", "tsv", "parquet", "excel", "jsonl", "arrow", "arff")
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|"}

_SUFFIXES = {".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".parquet": "parquet", ".pq": "parquet", ".xlsx": "excel"}
_SUFFIXES |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".arff": "arff"}
_SUFFIXES |= dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow")
_SEPARATOR_NAMES = {**SEPARATORS, "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is found from the file.

    Parameters
    ----------
    encoding : str, optional
        A text encoding that Python knows.
    separator : str, optional
        One ASCII character, or ``comma``, ``semicolon``, ``tab``, ``bar`` or ``space``.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are stored as text.
    header : bool, default=True
        Whether the table starts with the names of its columns.
    header_line : int, optional
        The line on which the table starts, counted from 1. Lines above it are skipped.
    sheet : str, optional
        The name of a workbook's sheet, or its number counted from 1.
    format : {"csv", "tsv", "parquet", "excel", "jsonl", "arrow", "arff"}, optional
        The kind of file.
    query : str, optional
        The SQL that gives the table, if it is in a database.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool = True
    header_line: int | None = None
    sheet: str | None = None
    format: str | None = None
    query: str | None = None

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except LookupError:
                raise InputError(f"--encoding {self.encoding!r} is unknown. Try utf-8, utf-16 or cp1252.") from None
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise InputError(
                    f"--separator {self.separator!r} cannot be used. "
                    "Give one ASCII character other than a quote, or comma, semicolon, tab, bar or space."
                )
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.header_line is not None and self.header_line < 1:
            raise InputError(f"--header-line counts from 1, so it cannot be {self.header_line}.")
        check_format(self.format)


def check_format(format: str | None) -> None:
    if format is not None and format not in FORMATS:
        raise InputError(f"The format {format!r} is unknown. Choose one of {', '.join(FORMATS)}.")


def format_by_suffix(path: Path) -> str | None:
    """Return the format that a file's name announces, looking past ``.gz``."""
    return _SUFFIXES.get(Path(path.name.lower().removesuffix(".gz")).suffix)
