"""Finding a table's header among a file's first rows, past any title and above any units."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from everselect.errors import InputError, NoRowsError
from everselect.io.column_types import MISSING_WORDS, NUMBER_LIKE
from everselect.io.names import fold
from everselect.io.tables.source import CHUNK_BYTES, Layout, Request, check_width
from everselect.wording import listing

_HEAD_ROWS = 200
_HEAD_CELLS = 100_000
_MAX_NON_DATA_ROWS = 4  # a title, the header, and two rows such as a logger's units and its kind of average
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*")
_NUMBER_LIKE = re.compile(NUMBER_LIKE)


class Record(NamedTuple):
    """A row of text with its first and last line, which differ when a cell holds a line break."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [position for position, cell in enumerate(self.cells) if cell.strip()]


def find_layout(file: str, records: Iterable[Record], request: Request, row_names: bool = False) -> Layout:
    """Find where the table starts among `records`, the rows that are not empty from ``--header-line`` on.

    With `row_names`, the header may lack a cell for the first column.
    """
    head, size = [], 0
    for record in records:
        check_width(file, len(record.cells))
        head.append(record)
        size += sum(map(len, record.cells))
        if len(head) >= min(_HEAD_ROWS, 10 if size > CHUNK_BYTES else max(10, _HEAD_CELLS // len(record.cells))):
            break
    if not head:
        where = f" from --header-line {request.header_line} on" if request.header_line else ""
        raise InputError(f"{file} is empty{where}. Check the export that made it.")
    if not request.header:
        return Layout([""] * len(head[0].cells), head[0].line)

    head = _over_row_names(head) if row_names else head
    start = 0 if request.header_line else _find_header(file, head, request)
    header, units = head[start], _non_data_rows(head[start + 1 :])
    body = head[start + 1 + len(units) :]
    if not body:
        raise NoRowsError(f"{file} has a header and no rows. If line {header.line} is a row, pass --no-header.")
    names = [cell.strip() for cell in header.cells]
    unnamed = {position for position, name in enumerate(names) if not name}
    empty = unnamed.difference(*(record.filled for record in body)) if unnamed else set()
    warnings = [
        f"{file}: line {row.line} is taken for units, and skipped: {listing((row.cells[p] for p in row.filled), 4)}."
        for row in units
    ]
    if start:
        warnings.append(
            f"{file}: line {header.line} is read as the header, and the text above it is skipped. "
            "Pass --header-line to choose another line."
        )
    first_line = [header, *units][-1].last_line + 1
    return Layout(names, first_line, frozenset(empty), frozenset({0} & unnamed - empty), warnings)


def _over_row_names(head: list[Record]) -> list[Record]:
    """Give a header that is one cell short an empty first cell, if the rows below start with names of their own."""
    width = len(head[-1].cells)
    body = list(takewhile(lambda record: len(record.cells) == width, reversed(head)))
    start = len(head) - len(body) - 1
    if start < 0 or len(head[start].cells) != width - 1 or not any(record.cells[-1].strip() for record in body):
        return head
    is_row = body[-1].cells[0].isdecimal() or (width > 2 and any(map(_NUMBER.fullmatch, body[-1].cells)))
    if not is_row or len({record.cells[0] for record in body}) < len(body):
        return head
    return [*head[:start], head[start]._replace(cells=["", *head[start].cells]), *head[start + 1 :]]


def _find_header(file: str, head: list[Record], request: Request) -> int:
    known = {fold(name) for name in request.kinds or ()}
    for start, record in enumerate(head if known else ()):
        if 2 * len(known.intersection(map(fold, record.cells))) > len(known):
            return start

    # A title or a note is short: it fills few cells, and ends before the table's usual last column.
    filled = [record.filled for record in head]
    extents = Counter(positions[-1] for positions in filled)
    last = max(extents, key=lambda extent: (extents[extent], extent))
    start = next(i for i, row in enumerate(filled) if row[-1] >= last or len(row) > max(2, (last + 1) // 2))

    # One that is as wide as the table gives way to a row that has the expected names, or that reads less like prose.
    def merit(i: int) -> tuple[int, bool]:
        cells = head[i].cells
        fits = len(cells) == len(head[-1].cells) and not any(cell.startswith(" ") for cell in cells[1:])
        fits &= ", " not in cells[0] or len(cells) > 1
        return request.count_expected(cells), fits

    start = max(range(start, start + 1 + len(_non_data_rows(head[start + 1 :]))), key=merit)
    if start + 1 < len(head) and _looks_like_data(head[start].cells, head[start + 1].cells, known):
        line = head[start].line
        raise InputError(
            f"{file}, line {line}: the header was expected, but {listing(head[start].cells, 4)} looks like a row. "
            f"Pass --no-header if the file has none, --header-line with the header's line ({line} if this is it), "
            "or --separator if the cells were split wrongly."
        )
    return start


def _non_data_rows(rows: list[Record]) -> list[Record]:
    """Return the first rows if they are no data: they have words where the rest has numbers, and nothing like it."""
    top = list(takewhile(lambda row: not any(map(_is_number, row.cells)), rows[:_MAX_NON_DATA_ROWS]))
    if not top or len(top) in (len(rows), _MAX_NON_DATA_ROWS):
        return []
    columns = [set(map(str.strip, cells)) for cells in zip(*(row.cells for row in rows[len(top) :]), strict=False)]
    numeric = [2 * sum(map(_is_number, cells)) > sum(map(_is_filled, cells)) for cells in columns]

    def is_caption(row: Record) -> bool:
        cells = [(p, cell.strip()) for p, cell in enumerate(row.cells[: len(columns)]) if _is_filled(cell)]
        like_data = (cell in columns[p] or (cell[0].isdigit() and not numeric[p]) for p, cell in cells)
        return any(numeric[p] for p, _ in cells) and not any(like_data)

    return list(takewhile(is_caption, top))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER_LIKE.match(cell.strip()))


def _is_filled(cell: str) -> bool:
    return cell.strip().lower() not in MISSING_WORDS


def _looks_like_data(header: list[str], row: list[str], known: set[str]) -> bool:
    numbers = [cell.strip() for cell in header if _NUMBER.fullmatch(cell) and fold(cell) not in known]
    numbered = numbers == [str(number) for number in range(len(numbers))] and len(numbers) > 1  # as pandas does
    return not numbered and 2 * len(numbers) > sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > 0
