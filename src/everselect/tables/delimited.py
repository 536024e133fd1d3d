"""CSV and TSV files, read in blocks of lines."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, cast

import charset_normalizer
import clevercsv
import numpy as np
import polars as pl
from numpy.typing import NDArray

from everselect.errors import InputError
from everselect.tables.header import Record, find_layout
from everselect.tables.options import SEPARATORS, ReadOptions
from everselect.tables.source import Block, check_width, rows_per_chunk

_SAMPLE_BYTES = 1 << 20
_BLOCK_CHARACTERS = 16 << 20
_SEPARATOR_SAMPLE_LINES = 50
_SEPARATOR_SAMPLE_CHARACTERS = 20_000
_NO_SEPARATOR = "\x1f"  # stands in for the separator of a file with one column


class DelimitedFile:
    """A text file, perhaps gzipped. Every cell is text until a column is asked for as floats."""

    def __init__(self, path: Path, name: str, options: ReadOptions, known: Collection[str]) -> None:
        self._path, self._name = path, name
        with self._bytes() as (stream, stored):
            sample = stream.read(_SAMPLE_BYTES)
            share = stored.tell() / max(1, path.stat().st_size)
        self._encoding = options.encoding or _find_encoding(name, sample)

        start = options.header_line or 1
        with self._text(start) as text:
            lines = text.readlines(_SAMPLE_BYTES)
            self._encode(lines, start)
            self.separator = options.separator or ("\t" if options.format == "tsv" else _find_separator(name, lines))
            joined = "".join(lines)
            self._padded = joined.count(self.separator + " ") > 0.9 * joined.count(self.separator)
            records = (record for record in self._records(chain(lines, text), start) if record.filled)
            self.layout = find_layout(name, records, options, known)
        if any("\0" in column for column in self.layout.names):
            raise InputError(f"{name} is not text in {self._encoding}. Pass --encoding or --format to say what it is.")

        self._width = len(self.layout.names)
        self._block_size = min(_BLOCK_CHARACTERS, rows_per_chunk(self._width) * len(joined) // len(lines))
        self.dtypes: list[pl.DataType] = [pl.String()] * self._width
        sampled_rows = max(sample.count(b"\n"), sample.count(b"\r"))
        self.estimated_rows = max(1, round(sampled_rows / share) - self.layout.first_line + 1)

    def blocks(self, positions: Sequence[int], floats: Collection[int] = ()) -> Iterator[Block]:
        line = self.layout.first_line
        with self._text(line) as text:
            while lines := text.readlines(self._block_size):
                counts = self._count_cells(lines, data := self._encode(lines, line))
                if counts is None:
                    line = yield from self._irregular_blocks(chain(lines, text), line, line + len(lines), positions)
                    continue
                numbers = np.arange(line, line + len(lines))
                line += len(lines)
                blank = " \t\n\xa0" + (self.separator + '"' if self._width > 1 else "")  # a lone "" is a gap
                empty = [i for i, row in enumerate(lines) if row[0] in blank and not row.strip(blank)]
                if empty:
                    counts, numbers = np.delete(counts, empty), np.delete(numbers, empty)
                    data = "".join(row for row in lines if row.strip(blank)).encode()
                for row in np.flatnonzero(counts != self._width)[:1]:
                    raise self._ragged(numbers[row], counts[row])
                del lines
                if len(numbers):
                    try:
                        cells = self._parse(data, positions, floats)
                    except pl.exceptions.ComputeError:  # a gap word, or a stray one that the caller will name
                        floats = ()
                        cells = self._parse(data, positions, ())
                    del data
                    yield Block(cells, numbers, self._name)

    def _count_cells(self, lines: list[str], data: bytes) -> NDArray[np.int64] | None:
        """Count each line's cells, since polars pads short rows. None unless every line is one well-quoted row."""
        if b'"' not in data:
            return np.array([line.count(self.separator) + 1 for line in lines])
        separator = f"\\x{ord(self.separator):02x}"
        cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        rows = pl.Series(lines)
        if not rows.str.contains(f"^{cell}(?:{separator}{cell})*\n?$").all():
            return None
        counts = rows.str.replace_all('"[^"]*"', "").str.count_matches(self.separator, literal=True)
        return counts.to_numpy().astype(np.int64) + 1

    def _parse(self, data: bytes, positions: Sequence[int], floats: Collection[int]) -> dict[int, pl.Series]:
        schema = {str(position): pl.Float64 if position in floats else pl.String for position in range(self._width)}
        scan = pl.scan_csv(data, has_header=False, separator=self.separator, schema=schema)
        frame = scan.select(map(str, positions)).collect()
        if self._padded:
            frame = frame.with_columns(pl.col(pl.String).str.strip_chars_start(" "))
        return dict(zip(positions, frame.get_columns(), strict=True))

    def _irregular_blocks(
        self, lines: Iterable[str], start: int, stop: int, positions: Sequence[int]
    ) -> Generator[Block, None, int]:
        """Read rows with line breaks or stray quotes in their cells, up to the row that reaches line `stop`."""
        rows: list[Record] = []
        for record in self._records(lines, start):
            text = "".join(record.cells).strip()
            if text or (self._width == 1 and record.cells == [""]):
                self._encode([text], record.line)
                if len(record.cells) != self._width:
                    raise self._ragged(record.line, len(record.cells))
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
            raise InputError(
                f"{self._name}, line {line}: a quoted cell does not end where it should ({error}). "
                "Close the quote and double any quote inside it, or pass --separator if that is wrong."
            ) from None

    def _ragged(self, line: int, count: int) -> InputError:
        return InputError(
            f"{self._name}, line {line}: too {'few' if count < self._width else 'many'} cells, "
            f"{count} where the table has {self._width}. "
            "Mend that line, or pass --separator or --header-line if the table was misread."
        )

    def _encode(self, lines: list[str], start: int) -> bytes:
        """Join lines as UTF-8. Bytes that did not decode fail here, where their line is known."""
        try:
            return "".join(lines).encode()
        except UnicodeEncodeError as error:
            line = start + error.object.count("\n", 0, error.start)
            raise self._undecodable(f"{self._name}, line {line},") from None

    def _undecodable(self, place: str) -> InputError:
        return InputError(
            f"{place} is not valid {self._encoding} text. Name the file's encoding with --encoding, such as cp1252."
        )

    @contextmanager
    def _bytes(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """Open the content, and the stored file under it."""
        try:
            with self._path.open("rb") as stored:
                packed = stored.peek(2).startswith(b"\x1f\x8b")
                yield cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if packed else stored, stored
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self._name} is damaged or cut short ({error}). Copy or export it again.") from None

    @contextmanager
    def _text(self, start: int) -> Iterator[io.TextIOWrapper]:
        """Open the text at line `start`, with every kind of line end read as a line feed."""
        encoding = "utf-8-sig" if codecs.lookup(self._encoding).name == "utf-8" else self._encoding
        try:
            with self._bytes() as (stream, _), io.TextIOWrapper(stream, encoding, "surrogateescape") as text:
                for _skipped in islice(text, start - 1):
                    pass
                yield text
        except UnicodeError:
            raise self._undecodable(self._name) from None


def _find_encoding(name: str, sample: bytes) -> str:
    if len(sample) == _SAMPLE_BYTES and (end := max(map(sample.rfind, b"\n\r,;\t"))) > 0:
        sample = sample[: end + end % 2]  # between characters, in UTF-8 and in either order of UTF-16
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10.0, preemptive_behaviour=False
    )
    # Nearly any bytes pass for Windows-1252, and few pass for Unicode by chance.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Pass --encoding or --format.")
    return codecs.lookup(match.encoding).name


def _find_separator(name: str, lines: list[str]) -> str:
    lines = list(islice(filter(str.strip, lines), _SEPARATOR_SAMPLE_LINES))
    if not lines:
        return _NO_SEPARATOR
    check_width(name, max(map(lines[0].count, SEPARATORS.values())) + 1)
    while len(lines) > 5 and sum(map(len, lines)) > _SEPARATOR_SAMPLE_CHARACTERS:
        lines.pop()
    # Cells that are quoted say nothing about the separator, and the sample may end inside one.
    sample = re.sub(r'(?<![^,;\t|\n ])"(?:[^"]|"")*+(?:"|\Z)', "text", "".join(lines).replace("\0", ""))
    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS.values()))
    if dialect is None or (not dialect.delimiter and set(sample.partition("\n")[0]) & set(SEPARATORS.values())):
        raise InputError(f"{name}: the separator is ambiguous. Name it with --separator, such as --separator ';'.")
    return str(dialect.delimiter or _NO_SEPARATOR)
