"""What every file format takes and offers: the user's options, a header, and blocks of cells that know their place."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.io.names import fold
from everselect.knowledge.limits import MAX_CELL_LENGTH, MAX_COLUMNS

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|"}

CHUNK_CELLS = 2_000_000
CHUNK_ROWS = 200_000
CHUNK_BYTES = 16 << 20  # of text
_FEWEST_ROWS = 100  # Each column of a chunk has a fixed cost, which a very wide table pays too often otherwise.

_SUFFIXES = {".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".parquet": "parquet", ".pq": "parquet", ".xlsx": "excel"}
_SUFFIXES |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".arff": "arff", ".h5ad": "h5ad"}
_SUFFIXES |= dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow")
_SEPARATOR_NAMES = {**SEPARATORS, "\\t": "\t", "space": " "}

Kind = Literal["number", "category", "time", "infer"]
Lines = range | NDArray[np.int64]


@dataclass(frozen=True)
class Request:
    """How to read a table, and what is wanted of it."""

    # As the command's flags of these names say. Whatever is None is found from the file.
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None  # the mark of numbers that are stored as text
    header: bool = True
    header_line: int | None = None  # counted from 1
    sheet: str | None = None  # a name, or a number counted from 1
    format: str | None = None
    query: str | None = None

    # For a later batch, the first table's columns in order: None if one is not read, "infer" if it held no value.
    kinds: Mapping[str, Kind | None] | None = None
    named: bool = True  # If false, those names are made up, and a header that has none of them goes by position.
    orders: Sequence[Sequence[str]] = ()  # shorter lists of columns that a table may have when it goes by position
    only: Collection[str] | None = None  # Columns besides these, `label` and `text` are neither parsed nor checked.

    # The table must have these columns. All but the label may be patterns.
    label: str | None = None  # read as text
    text: Collection[str] = ()  # read as text, unless `kinds` has a kind for them
    unread: Collection[str] = ()  # of a first table, passed on as they are stored, unchecked
    added: Collection[str] = ()  # read although `kinds` or the format leaves them out

    @property
    def categories(self) -> list[str]:
        return [*self.text, *([] if self.label is None else [self.label])]

    def count_expected(self, cells: Sequence[str]) -> int:
        """Count the cells that name a known column, or one that the user named. That helps to find the header."""
        return len({*map(fold, [*(self.kinds or ()), *self.categories, *self.unread])}.intersection(map(fold, cells)))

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
        formats = dict.fromkeys(_SUFFIXES.values())
        if self.format not in (None, *formats):
            raise InputError(f"The format {self.format!r} is unknown. Choose one of {', '.join(formats)}.")


def format_by_suffix(path: Path) -> str | None:
    """Return the format that a file's name announces, looking past ``.gz``."""
    return _SUFFIXES.get(Path(path.name.lower().removesuffix(".gz")).suffix)


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file: the columns that were asked for, by position, and each row's line."""

    cells: dict[int, pl.Series]
    lines: Lines
    file: str
    unit: str = "line"
    address: Callable[[int, int], str] | None = None  # of a sheet's cell, by its line and position

    def place(self, row: int, position: int, column: str) -> str:
        line = int(self.lines[row])
        cell = f" ({self.address(line, position)})" if self.address else ""
        return f"{self.file}, column {column!r}, {self.unit} {line}{cell}"


@dataclass(frozen=True)
class Layout:
    """A file's columns, as its first rows show them."""

    names: list[str]  # blank where the file gives none
    first_line: int = 1  # of the rows below the header
    empty: frozenset[int] = frozenset()  # no name and no value, as a trailing separator leaves
    index: frozenset[int] = frozenset()  # the row labels of a data frame
    warnings: list[str] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)  # why a column is refused, if it is ever read
    annotations: frozenset[int] = frozenset()  # about the rows, and read only if the user names them


class Source(Protocol):
    """An open file of one format."""

    layout: Layout
    dtypes: list[pl.DataType]
    estimated_rows: int

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        """Yield the columns at `positions`, always in the same blocks of rows.

        Those in `floats` hold numbers with a decimal point, and may arrive already parsed.
        The caller may add to `floats` between blocks. With `verbatim`, line ends inside cells stay as they are.
        """


def rows_per_chunk(width: int, text_per_row: float = 0) -> int:
    by_cells = max(_FEWEST_ROWS, CHUNK_CELLS // max(1, width))
    return max(1, min(CHUNK_ROWS, by_cells, int(CHUNK_BYTES / max(1, text_per_row))))


def check_width(file: str, width: int) -> None:
    """Spare the work on a file that is far too wide. The selector has the exact limit, and a summary is wider."""
    if width > 5 * MAX_COLUMNS:
        raise InputError(
            f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Remove columns, or transpose the table if its rows and columns are swapped."
        )


def too_long(place: str, hint: str = "") -> InputError:
    return InputError(
        f"{place}: a cell has more than {MAX_CELL_LENGTH:,} characters, which is the limit. Shorten it{hint}."
    )
