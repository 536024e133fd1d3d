"""A digest of a table's content that does not depend on how the table was saved."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from everselect.geometry.arrays import Array, Floats, Integers
from everselect.io.tables.cells import NumberFormat, as_text, by_distinct
from everselect.io.tables.header import fold
from everselect.knowledge.column_types import BOOLEAN, CODE


class Fingerprint:
    """The sum of the rows' hashes, so that the order of neither rows nor columns matters, and pieces add up."""

    def __init__(self, names: Mapping[int, str], number_format: NumberFormat) -> None:
        digests = {position: hashlib.sha256(fold(name).encode()).digest() for position, name in names.items()}
        self._keys = {position: np.uint64(int.from_bytes(digest[:8])) for position, digest in digests.items()}
        self._number_format, self._n_rows, self._total = number_format, 0, 0

    def add(self, columns: Mapping[int, pl.Series]) -> None:
        rows = np.zeros(len(next(iter(columns.values()))), np.uint64)
        for position, key in self._keys.items():
            if (cells := columns[position]).dtype == pl.String:  # Text is dear to hash, and mostly repeats.
                rows += by_distinct(cells.fill_null(""), partial(self._hashes, key=key)).to_numpy()
            else:
                rows += self._hashes(cells, key).to_numpy()
        self._n_rows += len(rows)
        self._total += int(_mixed(rows).sum())

    def _hashes(self, column: pl.Series, key: np.uint64) -> pl.Series:
        numbers, spelled, words, lengths = _content(column, self._number_format)
        cells = numbers.view(np.uint64)
        if len(spelled):
            starts = np.cumsum(lengths) - lengths
            letters = np.frombuffer(words, np.uint8) + 256 * (np.arange(len(words)) - np.repeat(starts, lengths))
            cells[spelled] = np.add.reduceat(_mixed(letters.view(np.uint64) + key), starts)
        return pl.Series(_mixed(cells + key))

    def text(self) -> str:
        return combine([f"{self._n_rows}:{self._total:x}"])


class Format1Fingerprint:
    """What files of format 1 hold: SHA-256 of each column's numbers and of its words, in the order of the rows."""

    def __init__(self, names: Mapping[int, str], number_format: NumberFormat) -> None:
        self._names, self._number_format = names, number_format
        self._digests = {position: (hashlib.sha256(), hashlib.sha256()) for position in names}

    def add(self, columns: Mapping[int, pl.Series]) -> None:
        for position, (numbers, words) in self._digests.items():
            content = _content(columns[position], self._number_format)
            words.update(content.words)
            numbers.update(content.numbers.astype("<f8", copy=False).data)

    def text(self) -> str:
        columns = (
            hashlib.sha256(fold(self._names[position]).encode() + numbers.digest() + words.digest()).digest()
            for position, (numbers, words) in self._digests.items()
        )
        return hashlib.sha256(b"".join(sorted(columns))).hexdigest()


def combine(pieces: Iterable[str]) -> str:
    """Return a table's fingerprint from those of its pieces."""
    counts, totals = zip(*(piece.split(":") for piece in pieces), strict=True)
    return f"{sum(map(int, counts))}:{sum(int(total, 16) for total in totals) % 2**64:016x}"


def row_count(fingerprint: str) -> int:
    return int(fingerprint.partition(":")[0])


class _Content(NamedTuple):
    """A column's numbers, which are infinite in the rows that are `spelled`, and those rows' words, each ended by 0."""

    numbers: Floats
    spelled: Integers
    words: bytes
    lengths: Integers


def _content(cells: pl.Series, number_format: NumberFormat) -> _Content:
    """A cell counts as a number wherever it reads as one, whatever kind its column was given."""
    spelled, words, lengths = np.empty(0, np.int64), b"", np.empty(0, np.int64)
    if cells.dtype.is_numeric():
        numbers = cells.cast(pl.Float64).to_numpy() + 0.0  # the sum turns -0.0 into 0.0
    else:
        cells = as_text(cells)
        parsed, strays = number_format.parse(cells)
        numbers = parsed.to_numpy() + 0.0
        spelled = np.union1d(strays.to_numpy(), cells.str.contains(CODE).arg_true().to_numpy())
        numbers[spelled] = np.inf
        text = cells.gather(spelled)
        text = text.str.to_lowercase().zip_with(text.str.contains(BOOLEAN), text) + "\0"
        words, lengths = text.str.join("").item().encode(), text.str.len_bytes().cast(pl.Int64).to_numpy()
    numbers[np.isnan(numbers)] = np.nan  # NaN has many bit patterns
    return _Content(numbers, spelled, words, lengths)


def _mixed(bits: Array) -> Array:
    """Scramble 64-bit words in place, so that sums of them do not cancel."""
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(32)
    return bits
