"""A user's table, from a path, a URL or standard input, as typed chunks that can be read again and again."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path

import polars as pl

from everselect.addresses import is_url, shown
from everselect.errors import InputError
from everselect.io.tables import inference
from everselect.io.tables.arff import read_arff
from everselect.io.tables.cells import Column, Kind, NumberFormat, as_text, convert, is_plain
from everselect.io.tables.columnar import read_arrow
from everselect.io.tables.decoding import TextFile
from everselect.io.tables.delimited import DelimitedFile
from everselect.io.tables.fingerprint import Fingerprint, Format1Fingerprint
from everselect.io.tables.header import (
    default_name,
    distinct_names,
    fold,
    match_names,
    matching,
    names_by_position,
    rename_by_position,
)
from everselect.io.tables.parquet import ParquetFiles
from everselect.io.tables.records import read_json_lines
from everselect.io.tables.source import Block, ExpectedNames, ReadOptions, Source, check_lengths, format_by_suffix
from everselect.knowledge.column_types import FRACTION
from everselect.wording import listing

Kinds = Mapping[str, Kind | None]

_TOTALS = {"total", "totals", "sum", "grand total"}
_SIGNATURES = {
    rb"PAR1\x15": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"ARROW1\0|\xff\xff\xff\xff": "arrow",
    rb"SQLite format 3\0": "sqlite",
    rb'\{\s*"[^"\n]*"\s*:': "jsonl",
    rb"(?i)(?:%[^\n]*\n|\s)*@relation\s": "arff",
}


@contextmanager
def open_table(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    kinds: Kinds | None = None,
    label: str | None = None,
    text: Collection[str] = (),
    unread: Collection[str] = (),
    only: Collection[str] | None = None,
    orders: Sequence[Sequence[str]] = (),
    named: bool = True,
    added: Collection[str] = (),
) -> Iterator["Table"]:
    """Open a file, a folder of Parquet files, a database's URL, or ``-`` for standard input.

    Parameters
    ----------
    path : path-like
        What to read.
    options : ReadOptions, optional
        What the user said about the file.
    kinds : mapping of str to {"number", "category", "time", "infer", None}, optional
        For a later batch, the first table's columns in their order, with None for one that is not read and
        "infer" for one that has held no value. Without it the table is a first one, and all kinds are inferred.
    label : str, optional
        The column of class labels, which is read as text. It must be present.
    text : collection of str
        Columns to read as text, unless `kinds` has a kind for them. They must be present.
    unread : collection of str
        Columns of a first table that are passed on as they are stored, unchecked. They must be present.
    only : collection of str, optional
        The columns that the chunks need, besides `label` and `text`. Others are neither parsed nor checked.
    orders : sequence of sequences of str
        Shorter lists of columns than `kinds` that a table may have when it is matched by position.
    named : bool, default=True
        If false, the names in `kinds` are made up, and a header that has none of them is matched by position.
    added : collection of str
        Columns of a later batch that are read from now on. Like `text` and `unread`, they may be given as patterns.

    Yields
    ------
    Table
    """
    options = options or ReadOptions()
    name = "standard input" if os.fspath(path) == "-" else shown(os.fspath(path))
    expected = ExpectedNames(kinds or (), [*text, *unread, *([] if label is None else [label])])
    with open_source(os.fspath(path), name, options, expected) as source:
        yield Table(name, source, options, kinds, label, text, unread, only, orders, named, added)


class Table:
    """An open table, made by `open_table`.

    Attributes
    ----------
    name : str
        The path as it was given, or ``standard input``.
    columns : list of str
        The columns of the chunks in the file's order, spelled as they are known.
    label : str or None
        The label column, as the chunks spell it.
    estimated_rows : int
        The number of rows, which for CSV is an estimate until a pass has ended.
    warnings : list of str
        What the user should know about how the file was read. The first pass may add to it.
    """

    def __init__(
        self,
        name: str,
        source: Source,
        options: ReadOptions,
        kinds: Kinds | None,
        label: str | None,
        text: Collection[str],
        unread: Collection[str],
        only: Collection[str] | None,
        orders: Sequence[Sequence[str]],
        named: bool,
        added: Collection[str] = (),
    ) -> None:
        self.name, self._source = name, source
        self.estimated_rows = source.estimated_rows
        self.warnings = list(source.layout.warnings)
        self._number_format = NumberFormat(
            options.decimal, isinstance(source, DelimitedFile) and source.separator == ";"
        )
        self._fingerprint: str | None = None
        self._exact_types: dict[frozenset[int], dict[int, pl.DataType]] = {}
        self._whole = only is None

        asked = [*text, *([] if label is None else [label])]
        self._all = self._name_columns(options, kinds, label, [*asked, *added], [list(kinds or ()), *orders], named)
        self._positions = {column.name: position for position, column in self._all.items()}
        self.label = None if label is None else self.resolve(label)
        as_categories = set(self.expand(asked))
        passed_on = set(self.expand(unread)).difference(as_categories)
        for name in self.expand(added):
            self._all[self._positions[name]].kind = self._all[self._positions[name]].kind or "infer"
        needed = None if only is None else as_categories.union(only)
        self._read = {p: column for p, column in self._all.items() if needed is None or column.name in needed}
        for position, column in list(self._read.items()):
            if column.name in passed_on:
                continue
            if column.name == self.label or (column.kind in (None, "infer") and column.name in as_categories):
                column.kind = "category"
            if column.kind is None and position in source.layout.index and column.name not in (kinds or ()):
                self._leave_out(position, "has no name and is taken for the row labels of a data frame", kinds)
            elif kinds is None and column.kind is None and not is_plain(source.dtypes[position]):
                self._leave_out(position, "holds neither numbers, text nor times", kinds)
            elif kinds is None and column.kind is None:
                column.kind = "infer"
        self.columns = [column.name for column in self._read.values()]
        self._check_readable(position for position, column in self._read.items() if column.kind)
        self._infer()

    def resolve(self, name: str) -> str:
        """Return the table's spelling of a column that the user named, or refuse a name that it lacks."""
        if name in self._positions:
            return name
        alike = [column for column in self._positions if fold(column) == fold(name)]
        if len(alike) != 1:
            raise InputError(
                f"{self.name} has no column {name!r}. Name one of {listing(alike or list(self._positions), 20)}, "
                "or pass --separator, --header-line, --no-header or --sheet if the table was misread."
            )
        return alike[0]

    def expand(self, patterns: Iterable[str]) -> list[str]:
        """Resolve names, and patterns such as ``s1_*``, which never take the label."""
        others = [name for name in self._positions if name != self.label]
        found = (matching(text, self._positions, others) or [self.resolve(text)] for text in patterns)
        return list(dict.fromkeys(name for names in found for name in names))

    @property
    def header(self) -> list[str]:
        """All columns, read or not."""
        return list(self._positions)

    def chunks(self, *, times: bool = True) -> Iterator[pl.DataFrame]:
        """Yield the rows from the start: numbers as Float64 or Int64, categories as String, missing values as null.

        Without `times`, timestamps that are stored as text are left empty, which saves parsing them.
        """
        return self._pass(Fingerprint if self._fingerprint is None and self._whole else None, times)

    @property
    def has_fingerprint(self) -> bool:
        return self._fingerprint is not None

    def fingerprint(self) -> str:
        """Return a digest of the content. It costs a pass, unless `chunks` has made one over all columns."""
        if self._fingerprint is None:
            for _ in self._pass(Fingerprint, times=False):
                pass
        assert self._fingerprint is not None
        return self._fingerprint

    def format_1_fingerprint(self) -> str:
        """Return the digest that a knowledge base of format 1 holds. It costs a pass."""
        twin = copy(self)
        for _ in twin._pass(Format1Fingerprint, times=False):
            pass
        return str(twin._fingerprint)

    @property
    def is_delimited(self) -> bool:
        return isinstance(self._source, DelimitedFile)

    @property
    def is_splittable(self) -> bool:
        """Whether other processes can read pieces of the table, as they can of Parquet files that stay on disk."""
        return isinstance(self._source, ParquetFiles) and (Path(self.name).is_dir() or Path(self.name).is_file())

    def split_rows(self) -> list["Table"]:
        """Return consecutive pieces that are read as the whole is. Their `estimated_rows` are exact."""
        assert isinstance(self._source, ParquetFiles)
        pieces = []
        for source in self._source.split():
            pieces.append(piece := copy(self))
            piece._source, piece.estimated_rows, piece._whole = source, source.estimated_rows, False
            piece._fingerprint = None
        return pieces

    def exact_types(self, columns: Sequence[str]) -> dict[int, pl.DataType]:
        """Find, once for this table and the pieces split off later, the number types that `originals` gives to text."""
        spelled = self._stored_as_text({p: self._all[p] for p in (self._positions[self.resolve(c)] for c in columns)})
        if (key := frozenset(spelled)) not in self._exact_types:
            self._exact_types[key] = inference.find_exact_types(self._source, spelled)
        return self._exact_types[key]

    def originals(self, columns: Sequence[str], *, typed: bool) -> Iterator[pl.DataFrame]:
        """Yield columns with the user's own values, in chunks of the same rows as `chunks`.

        Parameters
        ----------
        columns : sequence of str
            Any of the file's columns, in the order wanted.
        typed : bool
            Whether the output has types, as `TableWriter.typed` tells. If so, text that a number type holds
            exactly becomes numbers, which takes one more pass. If not, numbers keep their digits.
        """
        chosen = {p: self._all[p] for p in (self._positions[self.resolve(column)] for column in columns)}
        self._check_readable(chosen)
        spelled = self._stored_as_text(chosen)
        numbers = {position: column for position, column in spelled.items() if column.kind == "number"}
        types = dict.fromkeys(numbers, pl.Float64()) | self.exact_types(columns) if typed else {}
        for block in self._blocks(list(chosen), verbatim=True):
            convert(block, numbers, self._number_format)  # refuses stray words
            cells = dict(block.cells)
            for position in numbers:
                cells[position] = self._number_format.plain(cells[position])
            for position, dtype in types.items():
                cells[position] = as_text(cells[position]).cast(dtype)
            yield pl.DataFrame({column.name: cells[position] for position, column in chosen.items()})

    def _name_columns(
        self,
        options: ReadOptions,
        kinds: Kinds | None,
        label: str | None,
        asked: list[str],
        orders: list[Sequence[str]],
        named: bool,
    ) -> dict[int, Column]:
        layout = self._source.layout
        names = [name or default_name(position) for position, name in enumerate(layout.names)]
        if kinds is not None and not options.header and not any(layout.names):
            names = names_by_position(self.name, len(names), orders, label)
        elif not named and not {*map(fold, names)}.intersection(orders[0]):
            aside, unused = {*map(fold, asked)}, layout.empty | layout.index
            free = [p for p, name in enumerate(names) if p not in unused and fold(name) not in aside]
            names = rename_by_position(self.name, names, free, orders)
        names = match_names(self.name, names, kinds or ())
        names = distinct_names(self.name, names, None if kinds is None else {*asked, *filter(kinds.get, kinds)})
        return {p: Column(name, (kinds or {}).get(name)) for p, name in enumerate(names) if p not in layout.empty}

    def _leave_out(self, position: int, reason: str, kinds: Kinds | None) -> None:
        column = self._read.pop(position)
        if kinds is None:
            self.warnings.append(f"{self.name}: {column.name!r} {reason}, so it is left out.")

    def _check_readable(self, positions: Iterable[int]) -> None:
        for position in filter(self._source.layout.faults.__contains__, positions):
            raise InputError(f"{self.name}, column {self._all[position].name!r}{self._source.layout.faults[position]}")

    def _stored_as_text(self, columns: Mapping[int, Column]) -> dict[int, Column]:
        return {position: column for position, column in columns.items() if self._source.dtypes[position] == pl.String}

    def _infer(self) -> None:
        """Settle all that must hold for a whole column before its first chunk is given out."""
        source, spelled = self._source, self._stored_as_text(self._read)
        for position, column in self._read.items():
            dtype = source.dtypes[position]
            if dtype.is_temporal() and column.kind in ("number", "infer"):
                column.kind = "time"
            elif column.kind == "infer" and position not in spelled:
                column.kind = "number" if dtype.is_numeric() or dtype == pl.Null else "category"
                column.integers = dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128)

        def of_kind(kind: Kind) -> dict[int, Column]:
            return {position: column for position, column in spelled.items() if column.kind == kind}

        inference.find_timestamps(source, of_kind("number"))
        inferred = of_kind("infer")
        self.warnings += inference.infer_kinds(self.name, source, inferred, self._number_format)
        inference.find_spellings(source, of_kind("category"))
        self.warnings += inference.find_date_orders(self.name, source, of_kind("time"))

    def _content(self) -> dict[int, str]:
        return {p: column.name for p, column in self._all.items() if p not in self._source.layout.index}

    def _pass(self, fingerprint: type[Fingerprint | Format1Fingerprint] | None, times: bool) -> Iterator[pl.DataFrame]:
        content = self._content() if fingerprint else {}
        digest = fingerprint(content, self._number_format) if fingerprint else None
        floats = {p for p, column in self._read.items() if column.kind == "number" and not column.integers}
        for block in self._blocks(list({**self._read, **content}), floats):
            check_lengths(block, {p: column.name for p, column in self._read.items() if column.kind})
            cells = convert(block, self._read, self._number_format, times)
            if digest:
                digest.add(block.cells | {position: cells[position] for position in floats})
            self._note_respelled_labels(block, cells)
            yield pl.DataFrame({column.name: cells[position] for position, column in self._read.items()})
        if digest:
            self._fingerprint = digest.text()

    def _blocks(self, positions: list[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        empty, rows = self._source.layout.empty, 0
        parsed = set(floats if self._number_format.mark == "." else ())
        for block in self._source.blocks(list(dict.fromkeys([*positions, *empty, 0])), parsed, verbatim):
            for position in (p for p in empty if block.cells[p].null_count() < len(block.lines)):
                for row in as_text(block.cells[position]).is_not_null().arg_true().head(1):
                    line = int(block.lines[row])
                    cell = block.address(line, position) if block.address else f"cell {position + 1}"
                    raise InputError(
                        f"{block.file}, line {line}: {cell} has a value, "
                        "but its column has no name. Name the column, or empty the cell."
                    )
            rows += len(block.lines)
            corner, line = block.cells[0].tail(1), int(block.lines[-1])
            yield replace(block, cells={position: block.cells[position] for position in positions})
            if self._number_format.mark == ".":  # now that it is known, the source may parse the numbers itself
                parsed.update(floats)
        if not rows:
            raise InputError(f"{self.name} has no rows. Check the export that made it.")
        self.estimated_rows = rows
        if corner.dtype == pl.String and fold(corner[0] or "").rstrip(":") in _TOTALS:
            self._warn(f"{self.name}, line {line}: this looks like a row of totals. If it is one, remove it.")

    def _note_respelled_labels(self, block: Block, cells: Mapping[int, pl.Series]) -> None:
        if self.label is None:
            return
        position = self._positions[self.label]
        if self._read[position].spelling == FRACTION and (as_text(block.cells[position]) != cells[position]).any():
            self._warn(f"{self.name}: all labels in {self.label!r} are decimals, so one such as 1.0 is read as 1.")

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


@contextmanager
def open_source(path: str, name: str, options: ReadOptions, expected: ExpectedNames) -> Iterator[Source]:
    """Open a table. What can be read only once, such as a pipe, is first copied to a temporary file."""
    with ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="everselect-")))

        stored, piped, decimal = Path(path), path == "-", options.decimal or "."
        if piped and sys.stdin.isatty():
            raise InputError("'-' stands for standard input, but nothing is piped in. Pipe a table, or name a file.")
        try:
            if not is_url(path) and (piped or not (stored.is_file() or stored.is_dir())):
                stream = sys.stdin.buffer if piped else stack.enter_context(stored.open("rb"))
                with (stored := scratch() / "input").open("wb") as file:
                    shutil.copyfileobj(stream, file)
            format = "url" if is_url(path) else _find_format(stored, name, options)
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}. Check the path and its permissions.") from None

        if format in ("url", "sqlite"):
            from everselect.io.tables.database import read_query

            address = getattr(path, "url", path) if format == "url" else stored
            yield read_query(address, name, options.query, scratch(), decimal)
        elif options.query is not None:
            raise InputError(f"--query needs a database, such as sqlite:///plant.db, but {name} is none.")
        elif format == "excel":
            from everselect.io.tables.workbook import read_workbook

            yield read_workbook(stored, name, options, expected)
        elif format in ("parquet", "arrow"):
            yield (ParquetFiles if format == "parquet" else read_arrow)(stored, name, decimal)
        elif format in ("jsonl", "arff"):
            text = TextFile(stored, name, options.encoding)
            yield read_arff(text, scratch()) if format == "arff" else read_json_lines(text, scratch(), decimal)
        else:
            yield DelimitedFile(TextFile(stored, name, options.encoding), options, expected)


def _find_format(path: Path, name: str, options: ReadOptions) -> str | None:
    if path.is_dir():
        return "parquet"
    with path.open("rb") as file:
        start = file.read(1 << 14)
    if not start:
        raise InputError(f"{name} is empty. Check the export that made it.")
    signed = next((format for signature, format in _SIGNATURES.items() if re.match(signature, start)), None)
    return options.format or signed or format_by_suffix(path)
