"""A user's table, from a path, a URL or standard input, as typed chunks that can be read again and again."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from everselect.addresses import shown
from everselect.errors import InputError, NoRowsError
from everselect.io.column_types import NumberFormat
from everselect.io.names import by_position, default_name, distinct_names, expanded, fold, match_names, matching
from everselect.io.tables.cells import as_text, is_plain
from everselect.io.tables.converting import Column, convert, find_exact_types, infer, plain_numbers, read_numbers
from everselect.io.tables.delimited import DelimitedFile
from everselect.io.tables.formats import open_source
from everselect.io.tables.parquet import ParquetFiles
from everselect.io.tables.source import Block, Layout, Request, Source
from everselect.wording import listing

if TYPE_CHECKING:
    from everselect.io.tables.annotated import AnnotatedFile


@contextmanager
def open_table(path: str | os.PathLike[str], **wanted: Any) -> Iterator["Table"]:
    """Open a file, a folder of Parquet files, a database's URL, or ``-``. `wanted` are the fields of a `Request`."""
    name, request = "standard input" if os.fspath(path) == "-" else shown(os.fspath(path)), Request(**wanted)
    with open_source(os.fspath(path), name, request) as source:
        yield Table(name, source, request)


def _column_names(file: str, layout: Layout, request: Request) -> list[str]:
    """Name the file's columns as they are known: by the header, or else by position."""
    kinds, label, asked = request.kinds, request.label, [*request.categories, *request.added]
    known, names = list(kinds or ()), [cell or default_name(position) for position, cell in enumerate(layout.names)]
    if kinds is not None and not request.header and not any(layout.names):
        aside = set()
        if label is not None and label not in known:  # It is the last column, unless it is named by its number.
            aside = {names.index(label) if label in names else len(names) - 1}
        labelled = [str(label) if p in aside else cell for p, cell in enumerate(names)]
        names = by_position(file, labelled, aside, [known, *request.orders])
    elif not request.named and {*map(fold, names)}.isdisjoint(known):
        aside = {p for p, cell in enumerate(names) if fold(cell) in map(fold, asked)}
        names = by_position(file, names, aside | layout.empty | layout.index, [known, *request.orders])
    needed = None if kinds is None else {*asked, *filter(kinds.get, kinds)}
    return distinct_names(file, match_names(file, names, known), needed)


class Table:
    """An open table, made by `open_table`."""

    def __init__(self, name: str, source: Source, request: Request) -> None:
        self.name, self._source = name, source  # The name is the path as it was given, or `standard input`.
        self.estimated_rows = source.estimated_rows  # exact once a pass has ended
        self.warnings = list(source.layout.warnings)  # about how the file was read
        self.is_delimited = isinstance(source, DelimitedFile)
        # An .h5ad file's matrix is read far faster whole than as thousands of columns.
        self.annotated = cast("AnnotatedFile", source) if source.layout.annotations else None
        self._number_format = NumberFormat(request.decimal, getattr(source, "separator", None) == ";")
        names = _column_names(name, source.layout, request)
        self._all = {p: Column(column) for p, column in enumerate(names) if p not in source.layout.empty}
        self._positions = {column.name: position for position, column in self._all.items()}
        self.label = None if request.label is None else self.resolve(request.label)
        self._read = dict(self._choose(request))
        self._check_readable(position for position, column in self._read.items() if column.kind)
        if codes := infer(source, self._read):
            self.warnings.append(f"{name}: numbers with leading zeros are codes, so {listing(codes)} is read as text.")

    def resolve(self, name: str) -> str:
        """Return the table's spelling of a column that the user named, or refuse a name that it lacks."""
        if not (alike := matching(name, self._positions, open_to=())):
            raise InputError(
                f"{self.name} has no column {name!r}. Name one of {listing(self._positions, 20)}, "
                "or pass --separator, --header-line, --no-header or --sheet if the table was misread."
            )
        return alike[0]

    def expand(self, patterns: Iterable[str]) -> list[str]:
        """Resolve names, and patterns such as ``s1_*``, which never take the label."""
        others = [name for name in self._positions if name != self.label]
        return list(map(self.resolve, expanded(patterns, self._positions, others)))

    @property
    def columns(self) -> list[str]:
        """The columns of the chunks in the file's order, spelled as they are known."""
        return [column.name for column in self._read.values()]

    @property
    def header(self) -> list[str]:
        """All columns, read or not."""
        return list(self._positions)

    def chunks(self, among: Collection[str | None] | None = None) -> Iterator[pl.DataFrame]:
        """Yield the rows from the start: numbers as Float64, categories as String, and gaps and times as null."""
        read = {p: column for p, column in self._read.items() if among is None or column.name in among}
        floats = [position for position, column in read.items() if column.kind == "number"]
        return (convert(block, read, self._number_format) for block in self._blocks(read, floats))

    def whole_column(self, column: str) -> pl.Series:
        """Return all of a column of numbers or times exactly, for ordering the rows by it."""
        from everselect.io.tables.times import read_times

        cells = pl.concat(self.originals([column], typed=True)).to_series()
        if cells.dtype != pl.String:
            return cells
        return read_times(as_text(cells.alias("")), f"{self.name}, column {column!r}").alias(column)

    def split_rows(self) -> list["Table"]:
        """Return consecutive pieces that other processes can read as the whole is. Their `estimated_rows` are exact."""
        if not isinstance(self._source, ParquetFiles) or not (Path(self.name).is_dir() or Path(self.name).is_file()):
            raise InputError(f"--scheduler needs a folder of Parquet files, but {self.name} is none. Convert it.")
        pieces = []
        for source in self._source.split():
            pieces.append(piece := copy(self))
            piece._source, piece.estimated_rows = source, source.estimated_rows
        return pieces

    def originals(self, columns: Sequence[str], *, typed: bool) -> Iterator[pl.DataFrame]:
        """Yield any of the file's columns with the user's own values, in chunks of the same rows as `chunks`.

        For an output that is `typed`, text that a number type holds exactly becomes numbers, which takes one more
        pass. For any other, numbers keep their digits.
        """
        chosen = {p: self._all[p] for p in (self._positions[self.resolve(column)] for column in columns)}
        self._check_readable(chosen)
        texts = {p: column for p, column in chosen.items() if self._source.dtypes[p] == pl.String}
        numbers = {position: column for position, column in texts.items() if column.kind == "number"}
        types = dict.fromkeys(numbers, pl.Float64()) | find_exact_types(self._source, texts) if typed else {}
        for block in self._blocks(chosen, verbatim=True):
            read_numbers(block, numbers, self._number_format)  # refuses stray words
            cells = block.cells | {p: plain_numbers(block.cells[p], self._number_format) for p in numbers}
            cells |= {position: as_text(cells[position]).cast(dtype) for position, dtype in types.items()}
            yield pl.DataFrame({column.name: cells[position] for position, column in chosen.items()})

    def _choose(self, request: Request) -> Iterator[tuple[int, Column]]:
        """Yield the columns that the chunks have, with the kinds that are known before any cell is read."""
        categories, unread, added = (set(self.expand(c)) for c in (request.categories, request.unread, request.added))
        kinds, is_first, layout = request.kinds or {}, request.kinds is None, self._source.layout
        needed = self._positions if request.only is None else {*categories, *request.only}
        for position, column in self._all.items():
            name = column.name
            column.kind = kinds.get(name) or ("infer" if name in added else None)
            if name == self.label or (name in categories and column.kind in (None, "infer")):
                column.kind = "category"
            is_unclaimed = column.kind is None and name not in unread and name not in kinds
            if is_unclaimed and (position in layout.annotations or position in layout.index):
                if is_first and position in layout.index:
                    self.warnings.append(f"{self.name}: {name!r} is taken for a data frame's index, so it is left out.")
            elif is_unclaimed and is_first and not is_plain(self._source.dtypes[position]):
                self.warnings.append(f"{self.name}: {name!r} holds neither numbers, text nor times, so it is left out.")
            elif name in needed:
                column.kind = "infer" if is_unclaimed and is_first else column.kind
                yield position, column

    def _check_readable(self, positions: Iterable[int]) -> None:
        for position in filter(self._source.layout.faults.__contains__, positions):
            raise InputError(f"{self.name}, column {self._all[position].name!r}{self._source.layout.faults[position]}")

    def _blocks(
        self, positions: Collection[int], floats: Collection[int] = (), verbatim: bool = False
    ) -> Iterator[Block]:
        empty, n_rows = self._source.layout.empty, 0
        parsed = set(floats if self._number_format.mark == "." else ())
        for block in self._source.blocks([*positions, *empty] or [0], parsed, verbatim):
            for position in empty:
                for row in as_text(block.cells[position]).is_not_null().arg_true().head(1):
                    line = int(block.lines[row])
                    cell = block.address(line, position) if block.address else f"cell {position + 1}"
                    raise InputError(
                        f"{block.file}, line {line}: {cell} has a value, "
                        "but its column has no name. Name the column, or empty the cell."
                    )
            n_rows += len(block.lines)
            yield block
            if self._number_format.mark == ".":  # Now that it is known, the source may parse the numbers itself.
                parsed.update(floats)
        if not n_rows:
            raise NoRowsError(f"{self.name} has no rows. Check the export that made it.")
        self.estimated_rows = n_rows
