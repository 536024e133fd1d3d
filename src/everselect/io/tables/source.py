"""What every file format offers: a header, and blocks of cells that know where they came from."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.knowledge.limits import MAX_CELL_LENGTH, MAX_COLUMNS

CHUNK_CELLS = 2_000_000
CHUNK_ROWS = 200_000
CHUNK_BYTES = 16 << 20  # of text


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file: the columns that were asked for, by position, and each row's line."""

    cells: dict[int, pl.Series]
    lines: NDArray[np.int64]
    file: str
    unit: str = "line"
    address: Callable[[int, int], str] | None = None  # of a sheet's cell, by its line and position

    def place(self, row: int, position: int, column: str) -> str:
        line = int(self.lines[row])
        cell = f" ({self.address(line, position)})" if self.address else ""
        return f"{self.file}, column {column!r}, {self.unit} {line}{cell}"

    def stack(self, positions: Sequence[int]) -> pl.Series:
        """Put columns end to end, so that a wide table costs one call and not one per column."""
        return pl.concat([self.cells[position] for position in positions], rechunk=False)


@dataclass(frozen=True)
class Layout:
    """A file's columns, as its first rows show them."""

    names: list[str]  # blank where the file gives none
    first_line: int = 1  # of the rows below the header
    empty: frozenset[int] = frozenset()  # no name and no value, as a trailing separator leaves
    index: frozenset[int] = frozenset()  # the row labels of a data frame
    warnings: list[str] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)  # why a column is refused, if it is ever read
    declared_text: frozenset[int] = frozenset()  # text by the file's own word, in a format that has number types


@dataclass(frozen=True)
class ExpectedNames:
    """Names that help to find the table in a file: the first table's columns, and those that the user named."""

    known: Collection[str] = ()
    named: Collection[str] = ()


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
    return max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(1, width), int(CHUNK_BYTES / max(1, text_per_row))))


def check_width(file: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Remove columns, or transpose the table if its rows and columns are swapped."
        )


def too_long(place: str, hint: str = "") -> InputError:
    return InputError(
        f"{place}: a cell has more than {MAX_CELL_LENGTH:,} characters, which is the limit. Shorten it{hint}."
    )


def check_lengths(block: Block, names: Mapping[int, str]) -> None:
    for position, name in names.items():
        cells = block.cells[position]
        if cells.dtype == pl.String and (cells.str.len_bytes() > MAX_CELL_LENGTH).any():
            for row in (cells.str.len_chars() > MAX_CELL_LENGTH).arg_true().head(1):
                raise too_long(block.place(row, position, name), ", or leave the column out with --ignore")
