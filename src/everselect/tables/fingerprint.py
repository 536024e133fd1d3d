"""A digest of a table's content that does not depend on how the table was saved."""

import hashlib
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from everselect.knowledge.column_types import BOOLEAN, CODE
from everselect.tables.names import fold
from everselect.tables.numbers import Notation
from everselect.tables.text import as_text


class Fingerprint:
    """SHA-256 of each column's numbers and of its words, so neither chunks nor the columns' order matter.

    A cell counts as a number wherever it reads as one, whatever kind its column was given.
    """

    def __init__(self, names: Mapping[int, str], notation: Notation) -> None:
        self._names, self._notation = names, notation
        self._digests = {position: (hashlib.sha256(), hashlib.sha256()) for position in names}

    def add(self, columns: Mapping[int, pl.Series]) -> None:
        for position, (numbers, words) in self._digests.items():
            cells = columns[position]
            if cells.dtype.is_numeric():
                values = cells.cast(pl.Float64).to_numpy() + 0.0  # the sum turns -0.0 into 0.0
            else:
                cells = as_text(cells)
                parsed, strays = self._notation.parse(cells)
                values = parsed.to_numpy() + 0.0
                spelled = np.union1d(strays.to_numpy(), cells.str.contains(CODE).arg_true().to_numpy())
                values[spelled] = np.inf
                text = cells.gather(spelled)
                text = text.str.to_lowercase().zip_with(text.str.contains(BOOLEAN), text)
                words.update((text + "\0").str.join("").item().encode())
            values[np.isnan(values)] = np.nan  # NaN has many bit patterns
            numbers.update(values.astype("<f8", copy=False).data)

    def columns(self) -> list[bytes]:
        return [
            hashlib.sha256(fold(self._names[position]).encode() + numbers.digest() + words.digest()).digest()
            for position, (numbers, words) in self._digests.items()
        ]


def combine(columns: Iterable[bytes]) -> str:
    """Return a table's fingerprint from the digests of its columns."""
    return hashlib.sha256(b"".join(sorted(columns))).hexdigest()
