"""Formats whose rows come as Python values: JSON Lines and ARFF, and the copy that a query's rows share with them."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import arff
import numpy as np
import polars as pl

from everselect.errors import InputError
from everselect.io.tables.columnar import common_type, typed_layout, widen
from everselect.io.tables.decoding import TextFile
from everselect.io.tables.header import distinct_names
from everselect.io.tables.source import CHUNK_BYTES, Block, check_width, rows_per_chunk
from everselect.knowledge.column_types import TIMESTAMP

Row = tuple[int, Mapping[str, Any]]  # its line or number, and its cells by name

_TYPES: dict[frozenset[type], Any] = {
    frozenset(): pl.Null,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({str}): pl.String,
    frozenset({bytes}): pl.Binary,
    frozenset({date}): pl.Date,
    frozenset({timedelta}): pl.Duration("us"),
}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"""(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)""")
_COMMENT = re.compile(rf"({_QUOTED})|\s%.*")
_WEIGHT = re.compile(r"(?<=\S)[\s,]*\{\s*[\d.eE+-]+\s*\}$")
_GAP = re.compile(rf"({_QUOTED}|\s*,\s*)|\s+")
_JAVA_DATES = {"yy": "%y", "y": "%Y", "MMM": "%b", "MMMM": "%B", "M": "%m", "d": "%d", "D": "%j", "EEEE": "%A"}
_JAVA_DATES |= {"E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z"}


class Snapshot:
    """A copy of the rows, so that every pass sees the same ones in the same order.

    A column whose values have several types is text, and is then typed as a CSV file's is.
    """

    def __init__(
        self,
        rows: Iterable[Row],
        folder: Path,
        name: str,
        unit: str,
        decimal: str = ".",
        categories: Collection[str] = (),
    ) -> None:
        self._name, self._unit, self._decimal = name, unit, decimal
        self._parts: list[Path] = []
        self.estimated_rows = 0
        found: dict[str, set[pl.DataType]] = {}
        for batch in _batches(rows):
            columns = {key: _series([cells.get(key) for _, cells in batch], decimal) for key in self._keys(batch)}
            for key, cells in columns.items():
                found.setdefault(key, set()).add(cells.dtype)
            check_width(name, len(found))
            places = {key: str(position) for position, key in enumerate(found)}
            stored = {places[key]: cells for key, cells in columns.items()}
            self._parts.append(folder / f"{len(self._parts)}.arrow")
            pl.DataFrame(stored | {"line": [line for line, _ in batch]}).write_ipc(self._parts[-1], compression="lz4")
            self.estimated_rows += len(batch)
        if not found:
            raise InputError(f"{name} has no rows. Check the export or the query that made it.")
        dtypes: dict[str, pl.DataType] = {}
        for position, (key, types) in enumerate(found.items()):
            common = pl.Binary() if pl.Binary() in types else common_type(types, self._stored(position))
            dtypes[key] = pl.Categorical() if key in categories else common or pl.String()
        self.dtypes, self.layout = list(dtypes.values()), typed_layout(dtypes, {}, spelled=dtypes)

    def _stored(self, position: int) -> Iterator[pl.Series]:
        for part in self._parts:
            if str(position) in pl.read_ipc_schema(part):
                yield pl.read_ipc(part, columns=[str(position)]).to_series()

    def _keys(self, batch: list[Row]) -> Iterable[str]:
        keys: dict[str, Any] = {}
        for _, cells in batch:
            keys.update(cells)
        check_width(self._name, len(keys))
        return keys

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        for part in self._parts:
            stored = pl.read_ipc(part.read_bytes())
            absent = pl.Series(dtype=pl.Null).clear(stored.height)
            cells = {
                p: widen(stored.get_column(str(p), default=absent), self.dtypes[p], self._decimal) for p in positions
            }
            yield Block(cells, np.asarray(stored["line"]), self._name, self._unit)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(len(cell) for cell in row[1].values() if type(cell) in (str, bytes))
        # A cell costs four times as much memory here as in polars.
        if size > CHUNK_BYTES or 4 * len(batch) >= rows_per_chunk(len(row[1])):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _series(values: list[Any], decimal: str) -> pl.Series:
    types = frozenset(map(type, values)) - {type(None)}
    if types & {dict, list, memoryview}:  # Like bytes, these are no column to select from.
        return pl.Series([None if v is None else json.dumps(v, default=str).encode() for v in values], dtype=pl.Binary)
    if types == {datetime} and len({value.tzinfo is None for value in values if value}) == 1:
        return pl.Series([value.astimezone(UTC) if value and value.tzinfo else value for value in values])
    if types == {time} and not any(value.tzinfo for value in values if value):
        return pl.Series(values, dtype=pl.Time)
    limit = 2**53 if float in types else 2**63
    if types in _TYPES and not (int in types and any(type(v) is int and abs(v) >= limit for v in values)):
        if str in types:  # JSON can spell half of a character.
            values = [value and value.encode(errors="replace").decode() for value in values]
        return pl.Series(values, dtype=_TYPES[types], strict=False)
    return pl.Series([None if value is None else _spell(value, decimal) for value in values], dtype=pl.String)


def _spell(value: Any, decimal: str) -> str:
    """Spell a value among others' types as a column of its own type would be, and with the text's decimal mark."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).replace(".", decimal)
    return str(value).encode(errors="replace").decode()


def read_json_lines(file: TextFile, folder: Path, decimal: str) -> Snapshot:
    def rows() -> Iterator[Row]:
        with file.open() as text:
            for number, line in enumerate(file.lines(text, 1), 1):
                if not line.strip():
                    continue
                try:
                    cells = json.loads(file.utf8(line, number))
                except (json.JSONDecodeError, RecursionError) as error:
                    cells, cause = None, getattr(error, "msg", "it is nested too deeply")
                else:
                    cause = "it is another kind of value"
                if not isinstance(cells, dict):
                    raise InputError(
                        f"{file.name}, line {number}: this is no JSON object ({cause}). "
                        'JSON Lines has one object on each line, such as {"flow": 1.5}.'
                    )
                yield number, cells

    return Snapshot(rows(), folder, file.name, "line", decimal)


def read_arff(file: TextFile, folder: Path) -> Snapshot:
    """Read what Weka reads. liac-arff knows no dates, tabs or weights, so each line is first put in its terms."""
    number, weighted = 0, False
    dates: list[str | None] = []  # for each attribute, the pattern of its dates if it declares one
    faults: dict[int, str] = {}

    def lines() -> Iterator[str]:
        nonlocal number, weighted
        with file.open() as text:
            for number, line in enumerate(file.lines(text, 1), 1):
                line = _COMMENT.sub(r"\1", file.utf8(line, number).decode().strip()).strip()
                if found := _ATTRIBUTE.match(line):
                    name, (kind, *pattern) = found[1], found[2].split(None, 1) or [""]
                    dates.append(_date_pattern(*pattern) if kind.lower() == "date" and pattern else None)
                    # To Weka an integer is any number, and liac-arff would cut its decimals off.
                    yield f"@attribute {name} " + {"date": "string", "integer": "real"}.get(kind.lower(), found[2])
                elif line.startswith(("@", "%")):
                    yield line.replace("\t", " ")
                else:
                    row = _WEIGHT.sub("", line) if line.endswith("}") else line
                    weighted |= row != line
                    is_spaced = not row.startswith("{") and (" " in row or "\t" in row)
                    yield _GAP.sub(lambda found: found[1] or ",", row) if is_spaced else row

    def with_dates(cells: list[Any]) -> list[Any]:
        for position, pattern in enumerate(dates if any(dates) else ()):
            if pattern and (cell := cells[position]):
                try:
                    cells[position] = datetime.strptime(cell, pattern)
                except (ValueError, re.error):
                    if not re.match(TIMESTAMP, cell):
                        fault = f", line {number}: {cell!r} does not fit the date format. Write it as 2024-01-31."
                        faults.setdefault(position, fault)
        return cells

    try:
        content = arff.load(lines(), return_type=arff.DENSE_GEN)
        names = distinct_names(file.name, [name for name, _ in content["attributes"]], None)
        nominal = {name for name, levels in content["attributes"] if isinstance(levels, list)}
        rows = ((number, dict(zip(names, with_dates(cells), strict=True))) for cells in content["data"])
        table = Snapshot(rows, folder, file.name, "line", categories=nominal)
    except arff.ArffException as error:
        # Its own message fails on a line that has a percent sign.
        cause = re.sub("(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
        raise InputError(
            f"{file.name} cannot be read as ARFF: {cause} in line {number}. Mend that line, or pass --format."
        ) from None
    table.layout.faults.update(faults)
    if weighted:
        table.layout.warnings.append(f"{file.name}: the weights of its rows are not used, so each row counts once.")
    return table


def _date_pattern(java: str) -> str:
    """Translate a pattern of Java's SimpleDateFormat for `strptime`."""
    java = java[1:-1].replace("\\'", "'") if java[0] in "'\"" else java
    return re.sub(
        r"'([^']*)'|([A-Za-z])\2*",
        lambda found: found[1] or _JAVA_DATES.get(found[0]) or _JAVA_DATES.get(found[2], found[0]),
        java,
    )
