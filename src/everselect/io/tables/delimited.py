"""CSV and TSV files: finding their separator, and reading them in blocks of lines."""

import csv
import io
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

import clevercsv
import numpy as np
import polars as pl
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.io.column_types import MISSING_WORDS, NUMBER
from everselect.io.tables.decoding import SAMPLE_BYTES, TextFile, line_feeds
from everselect.io.tables.header import Record, find_layout
from everselect.io.tables.source import CHUNK_BYTES, SEPARATORS, Block, Request, check_width, rows_per_chunk, too_long
from everselect.knowledge.limits import MAX_CELL_LENGTH

_NONE = "\x1f"  # stands in for the separator of a file with one column
_SAMPLE_LINES = 50
_SAMPLE_CHARACTERS = 20_000
_QUOTED = "quoted"
_END = "\x1e"


class DelimitedFile:
    """A text file in which every cell is text, until a column is asked for as floats.

    polars parses the blocks in which each line is one well-quoted row. The others go to Python's slower `csv`, since
    polars and pyarrow let a quote that is never closed swallow rows in silence.
    """

    def __init__(self, file: TextFile, request: Request) -> None:
        self._file, self._name = file, file.name
        csv.field_size_limit(max(MAX_CELL_LENGTH, csv.field_size_limit()))
        start = request.header_line or 1
        with file.open(start) as text:
            sample = line_feeds(file.piece(text, SAMPLE_BYTES, start))
            file.utf8(sample, start)
            lines = io.StringIO(sample).readlines()
            self.separator = request.separator or (
                "\t" if request.format == "tsv" else find_separator(file.name, lines)
            )
            self._padded = sample.count(self.separator + " ") > 0.9 * sample.count(self.separator)
            records = self._records(chain(lines, file.lines(text, start + len(lines))), start)
            # R quotes its row names, unless it separates by spaces or tabs.
            row_names = self.separator in " \t" or all(line.startswith('"') for line in lines[1:10])
            self.layout = find_layout(file.name, (r for r in records if r.filled), request, row_names)
        if any("\0" in column for column in self.layout.names):
            raise InputError(
                f"{file.name} is not text in {file.encoding}. Pass --encoding or --format to say what it is."
            )

        self._width = len(self.layout.names)
        self._block_size = min(CHUNK_BYTES, rows_per_chunk(self._width) * len(sample) // len(lines))
        self.dtypes: list[pl.DataType] = [pl.String()] * self._width
        self.estimated_rows = max(1, file.estimated_lines - self.layout.first_line + 1)

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        line = self.layout.first_line
        with self._file.open(line) as text:
            while piece := self._file.piece(text, self._block_size, line):
                rows = line_feeds(piece if piece[-1] in "\r\n" else piece + "\n")
                data = self._file.utf8(rows, line)
                stop = line + data.count(b"\n")
                if block := self._regular_block(data, np.arange(line, stop), positions, floats):
                    del data, rows, piece
                    line = stop
                    yield block
                else:
                    lines = chain(io.StringIO(piece, ""), self._file.lines(text, stop))
                    line = yield from self._irregular_blocks(lines, line, stop, positions, verbatim)

    def _regular_block(
        self, data: bytes, lines: NDArray[np.int64], positions: Sequence[int], floats: Collection[int]
    ) -> Block | None:
        """Parse lines with polars. Return None unless each is empty, or one well-quoted row of the table's width."""
        separator = f"\\x{ord(self.separator):02x}"
        well_quoted = f'^(?:(?:"(?:[^"\\n]|"")*"|[^"\\n{separator}]*)[\\n{separator}])*$'
        if b'"' in data and not pl.Series([data.decode()]).str.contains(well_quoted).item():
            return None
        blank = " \t\xa0" + (self.separator + '"' if self._width > 1 else "")  # A lone "" is a missing value.
        if re.search(b"\n[%s]*\n" % re.escape(blank.encode()), b"\n" + data):
            rows = data.decode().split("\n")
            filled = [row for row, cells in enumerate(rows) if cells.strip(blank)]
            data, lines = "".join(rows[row] + "\n" for row in filled).encode(), lines[filled]

        # polars pads a short row in silence. So each gets one more cell, which must arrive in the last column.
        data = data.replace(b"\n", f"{self.separator}{_END}\n".encode())
        for parsed in (floats, ()):  # Parsing floats at once is faster, but fails at a word such as NA.
            schema = {str(p): pl.Float64 if p in parsed else pl.String for p in range(self._width + 1)}
            with suppress(pl.exceptions.PolarsError):
                scan = pl.scan_csv(data, has_header=False, separator=self.separator, schema=schema)
                frame = scan.select(pl.nth(*positions, self._width)).collect()
                break
        else:
            return None
        if not data or not frame.drop_in_place(str(self._width)).eq_missing(_END).all():
            return None
        if self._padded:
            frame = frame.with_columns(pl.col(pl.String).str.strip_chars_start(" "))
        return Block(dict(zip(positions, frame.get_columns(), strict=True)), lines, self._name)

    def _irregular_blocks(
        self, lines: Iterable[str], start: int, stop: int, positions: Sequence[int], verbatim: bool
    ) -> Generator[Block, None, int]:
        """Read rows with line breaks or stray quotes in their cells, up to the row that reaches line `stop`."""
        rows: list[Record] = []
        for record in self._records(lines if verbatim else map(line_feeds, lines), start):
            text = "".join(record.cells).strip()
            if text or (self._width == 1 and record.cells == [""]):
                self._file.utf8(text, record.line)
                if len(record.cells) != self._width:
                    raise InputError(
                        f"{self._name}, line {record.line}: too {'few' if len(record.cells) < self._width else 'many'} "
                        f"cells, {len(record.cells)} where the table has {self._width}. "
                        "Mend that line, or pass --separator or --header-line if the table was misread."
                    )
                rows.append(record)
            done = record.last_line + 1 >= stop
            # A cell costs four times as much memory here as in polars.
            if rows and (done or 4 * len(rows) >= rows_per_chunk(self._width)):
                cells = {p: pl.Series([row.cells[p] or None for row in rows], dtype=pl.String) for p in positions}
                yield Block(cells, np.array([row.line for row in rows]), self._name)
                rows = []
            if done:
                break
        return record.last_line + 1

    def _records(self, lines: Iterable[str], start: int) -> Iterator[Record]:
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=self._padded, strict=True)
        line = start
        try:
            for cells in reader:
                yield Record(line, start + reader.line_num - 1, cells)
                line = start + reader.line_num
        except csv.Error as error:
            if "field limit" in str(error):
                runs_on = start + reader.line_num - 1 > line
                raise too_long(f"{self._name}, line {line}", ", or close its quote" * runs_on) from None
            raise InputError(
                f"{self._name}, line {line}: a quoted cell does not end where it should ({error}). "
                "Close the quote and double any quote inside it, or pass --separator if that is wrong."
            ) from None


def find_separator(name: str, lines: list[str]) -> str:
    lines = list(islice(filter(str.strip, lines), _SAMPLE_LINES))
    if not lines:
        return _NONE
    check_width(name, max(map(lines[0].count, SEPARATORS.values())) + 1)
    while len(lines) > 5 and sum(map(len, lines)) > _SAMPLE_CHARACTERS:
        lines.pop()
    # Cells that are quoted say nothing about the separator, and the sample may end inside one.
    sample = re.sub(r'(?<![^,;\t|\n ])"(?:[^"]|"")*+(?:"|\Z)', _QUOTED, "".join(lines).replace("\0", ""))
    sample = re.sub(r"([^,;\t|\n]{200})[^,;\t|\n]+", r"\1", sample)  # nor does the rest of a long one
    rows = sample.strip("\n").split("\n")
    if _are_decimal_commas(rows):
        return _NONE
    if _are_spaced(rows):
        return " "
    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS.values()))
    if dialect is None or (not dialect.delimiter and set(rows[0]) & set(SEPARATORS.values())):
        raise InputError(f"{name}: the separator is ambiguous. Name it with --separator, such as --separator ';'.")
    return str(dialect.delimiter or _NONE)


def _are_decimal_commas(rows: list[str]) -> bool:
    """Tell one column of numbers such as ``1,5`` by the header above it, which has no separator."""
    words = [i for i, row in enumerate(rows) if not (_is_number(row) or row.strip().lower() in MISSING_WORDS)]
    header = max(words, default=len(rows))
    return header < min(5, len(rows) - 1) and not set(rows[header]) & set(SEPARATORS.values())


def _are_spaced(rows: list[str]) -> bool:
    """Tell R's ``write.table``: rows of equal length with numbers or quoted cells, and perhaps row names."""
    header, *body = (row.split(" ") for row in rows)
    if not body or len(header) < 2 or {*map(len, body)} not in ({len(header)}, {len(header) + 1}):
        return False
    if re.search(r"[;\t|]|(?<!\d),|,(?!\d)", "\n".join(rows)):
        return False
    has_numbers = all(any(map(_is_number, row)) for row in body)
    return set(header) == {_QUOTED} or (has_numbers and any(sum(map(_is_number, row)) > 1 for row in body))


def _is_number(cell: str) -> bool:
    return any(re.match(pattern, cell.strip()) for pattern in NUMBER.values())
