"""From a text file, perhaps gzipped, to pieces of text that end with a line."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import charset_normalizer

from everselect.errors import InputError
from everselect.knowledge.limits import MAX_CELL_LENGTH, MAX_LINE_LENGTH

SAMPLE_BYTES = 1 << 20


class TextFile:
    """A file's text, with its line ends as they are stored."""

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self._path, self.name = path, name
        with self._bytes() as (stream, stored):
            sample = stream.read(SAMPLE_BYTES)
            share = stored.tell() / max(1, path.stat().st_size)
        self.encoding = encoding or _find_encoding(name, sample)
        self.estimated_lines = round(max(sample.count(b"\n"), sample.count(b"\r")) / share)

    @contextmanager
    def open(self, start: int = 1) -> Iterator[TextIO]:
        """Open the text at line `start`."""
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        try:
            with self._bytes() as (stream, _), io.TextIOWrapper(stream, encoding, "surrogateescape", "") as text:
                for _skipped in zip(range(start - 1), self.lines(text, 1), strict=False):
                    pass
                yield text
        except UnicodeError:
            raise self._undecodable(self.name) from None

    def lines(self, text: TextIO, start: int) -> Iterator[str]:
        """Yield the lines from here on, of which the first is line `start`."""
        while line := text.readline(MAX_LINE_LENGTH + 1):
            if len(line) > MAX_LINE_LENGTH:
                raise self._too_long(start)
            yield line
            start += 1

    def piece(self, text: TextIO, size: int, start: int) -> str:
        """Return the next `size` characters, which begin line `start`, and the rest of their last line."""
        piece, rest = text.read(size), text.readline(MAX_LINE_LENGTH + 1)
        if len(rest) > MAX_LINE_LENGTH:
            raise self._too_long(start + line_feeds(piece).count("\n"))
        return piece + rest

    def utf8(self, text: str, start: int) -> bytes:
        """Encode text that begins line `start`. Bytes that did not decode fail here, where their line is known."""
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line = start + line_feeds(text[: error.start]).count("\n")
            raise self._undecodable(f"{self.name}, line {line},") from None

    def _too_long(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line}: the line is too long. The limit is {MAX_LINE_LENGTH:,} characters for a line, "
            f"and {MAX_CELL_LENGTH:,} for a cell. Shorten it, or pass --format if this is no text file."
        )

    def _undecodable(self, place: str) -> InputError:
        return InputError(
            f"{place} is not valid {self.encoding} text. Name the file's encoding with --encoding, such as cp1252."
        )

    @contextmanager
    def _bytes(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """Open the content, and the stored file under it."""
        try:
            with self._path.open("rb") as stored:
                packed = stored.peek(2).startswith(b"\x1f\x8b")
                yield cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if packed else stored, stored
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is damaged or cut short ({error}). Copy or export it again.") from None


def line_feeds(text: str) -> str:
    """Spell every kind of line end as a line feed."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _find_encoding(name: str, sample: bytes) -> str:
    if len(sample) == SAMPLE_BYTES and (end := max(map(sample.rfind, b"\n\r,;\t"))) > 0:
        sample = sample[: end + end % 2]  # between characters, in UTF-8 and in either order of UTF-16
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10.0, preemptive_behaviour=False
    )
    # Nearly any bytes pass for Windows-1252, and few pass for Unicode by chance.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Pass --encoding or --format.")
    return codecs.lookup(match.encoding).name
