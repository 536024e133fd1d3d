"""What every file format offers: a header, and blocks of cells that know where they came from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.knowledge.limits import MAX_COLUMNS

CHUNK_CELLS = 2_000_000
CHUNK_ROWS = 200_000


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file: the columns that were asked for, by position, and each row's line."""

    cells: dict[int, pl.Series]
    lines: NDArray[np.int64]
    file: str
    unit: str = "line"

    def place(self, row: int, column: str) -> str:
        return f"{self.file}, column {column!r}, {self.unit} {self.lines[row]}"

    def stack(self, positions: Sequence[int]) -> pl.Series:
        """Put columns end to end, so that a wide table costs one call and not one per column."""
        return pl.concat([self.cells[position] for position in positions], rechunk=False)


@dataclass(frozen=True)
class Layout:
    """A file's columns, as its first rows show them."""

    names: list[str]  # blank where the file gives none
    first_line: int = 1  # of the rows below the header
    vacant: frozenset[int] = frozenset()  # no name and no value, as a trailing separator leaves
    index: frozenset[int] = frozenset()  # the row labels of a data frame
    warnings: list[str] = field(default_factory=list)


class Source(Protocol):
    """An open file of one format."""

    layout: Layout
    dtypes: list[pl.DataType]
    estimated_rows: int

    def blocks(self, positions: Sequence[int], floats: Collection[int] = ()) -> Iterator[Block]:
        """Yield the columns at `positions`, always in the same blocks of rows.

        Those in `floats` hold numbers with a decimal point, and may arrive already parsed.
        The caller may add to `floats` between blocks.
        """


def rows_per_chunk(width: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(1, width)))


def check_width(file: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Remove columns, or transpose the table if its rows and columns are swapped."
        )
