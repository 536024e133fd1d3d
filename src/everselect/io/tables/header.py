"""A table's header: finding it among a file's first rows, and matching its names to the known ones."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from everselect.errors import InputError
from everselect.io.tables.source import CHUNK_BYTES, ExpectedNames, Layout, ReadOptions, check_width
from everselect.knowledge.column_types import MISSING_WORDS, NUMBER_LIKE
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


def find_layout(
    file: str, records: Iterable[Record], options: ReadOptions, expected: ExpectedNames, row_names: bool = False
) -> Layout:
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
        where = f" from --header-line {options.header_line} on" if options.header_line else ""
        raise InputError(f"{file} is empty{where}. Check the export that made it.")
    if not options.header:
        return Layout([""] * len(head[0].cells), head[0].line)

    head = _over_row_names(head) if row_names else head
    start = 0 if options.header_line else _find_header(file, head, expected)
    header, units = head[start], _non_data_rows(head[start + 1 :])
    body = head[start + 1 + len(units) :]
    if not body:
        raise InputError(f"{file} has a header and no rows. If line {header.line} is a row, pass --no-header.")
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


def count_expected(cells: Sequence[str], expected: ExpectedNames) -> int:
    return len({*map(fold, expected.known), *map(fold, expected.named)}.intersection(map(fold, cells)))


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


def _find_header(file: str, head: list[Record], expected: ExpectedNames) -> int:
    known = {fold(name) for name in expected.known}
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
        return count_expected(cells, expected), fits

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


def fold(name: str) -> str:
    """Reduce a name to what remains when letter case and stray spaces are disregarded."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def default_name(position: int) -> str:
    return f"column_{position + 1}"


def matching(text: str, names: Collection[str], open_to: Collection[str] | None = None) -> list[str]:
    """Return the one column of that name, or else those that it matches with `*` for any letters and `?` for one.

    A pattern takes only the columns that are `open_to` it, if those are given.
    """
    alike = [text] if text in names else [name for name in names if fold(name) == fold(text)]
    if alike or not {"*", "?"}.intersection(text):
        return alike if len(alike) == 1 else []
    pattern = fold(text).replace("[", "[[]")  # Brackets hold units far more often than sets of letters.
    return [name for name in (names if open_to is None else open_to) if fnmatchcase(fold(name), pattern)]


def match_names(file: str, names: Sequence[str], wanted: Collection[str]) -> list[str]:
    """Give each column the spelling that it has in `wanted`. Exact matches are settled first."""
    present, known = set(names), set(wanted)
    found, sought = defaultdict(list), defaultdict(list)
    for name in names:
        if name not in known:
            found[fold(name)].append(name)
    for name in dict.fromkeys(wanted):
        if name not in present:
            sought[fold(name)].append(name)
    spelling = {}
    for key in filter(found.__contains__, sought):
        if len(found[key]) > 1 or len(sought[key]) > 1:
            raise InputError(
                f"{file}: it is ambiguous how {listing(found[key])} in the header matches {listing(sought[key])}. "
                "Spell the names exactly."
            )
        spelling[found[key][0]] = sought[key][0]
    return [spelling.get(name, name) for name in names]


def distinct_names(file: str, names: Sequence[str], needed: Collection[str] | None) -> list[str]:
    """Refuse a repeated name that is needed (all are, given None), and number the other repeats."""
    seen: dict[str, int] = {}
    for position, name in enumerate(names):
        if name in seen and (needed is None or name in needed):
            raise InputError(
                f"{file}: columns {seen[name] + 1} and {position + 1} are both named {name!r}. "
                "Rename one, or pass --header-line or --no-header if that line is not the header."
            )
        while name in seen:
            name = f"{name}_{position + 1}"
        seen[name] = position
    return list(seen)


def names_by_position(file: str, width: int, orders: Sequence[Sequence[str]], label: str | None) -> list[str]:
    """Name the columns of a later batch that has no header, by the first of the `orders` that is as wide."""
    numbered = [default_name(position) for position in range(width)]
    choices = [list(order) for order in orders]
    for names in choices:
        if label is not None and label not in names:
            names.insert(numbered.index(label) if label in numbered else len(names), label)
        if len(names) == width:
            return names
    if set(choices[0]) <= set(numbered):  # the first table had no header either
        return numbered
    raise InputError(
        f"{file} has {width} columns, but with --no-header it must have these {len(choices[0])} in this order: "
        f"{listing(choices[0])}. Add a header to match columns by name."
    )


def rename_by_position(
    file: str, names: Sequence[str], free: Sequence[int], orders: Sequence[Sequence[str]]
) -> list[str]:
    """Give the columns at `free` the names of the first of the `orders` that is as wide."""
    for order in orders:
        if len(order) == len(free):
            renamed = dict(zip(free, order, strict=True))
            return [renamed.get(position, name) for position, name in enumerate(names)]
    raise InputError(
        f"{file} has {len(free)} columns, but must have {len(orders[0])}: the first table had no column names, so they "
        "are matched by position. Remove the others, or name them with --label or --id."
    )
