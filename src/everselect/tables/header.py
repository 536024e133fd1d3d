"""Finding the header among a file's first rows, and matching its names to the known ones."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from everselect.errors import InputError
from everselect.tables.options import ReadOptions
from everselect.tables.source import Layout, check_width
from everselect.wording import listing

_HEAD_ROWS = 200
_HEAD_CELLS = 100_000
_NUMBER = re.compile(r"\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*")


class Record(NamedTuple):
    """A row of text with its first and last line, which differ when a cell holds a line break."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [position for position, cell in enumerate(self.cells) if cell.strip()]


def fold(name: str) -> str:
    """Reduce a name to what remains when letter case and stray spaces are disregarded."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def default_name(position: int) -> str:
    return f"column_{position + 1}"


def find_layout(file: str, records: Iterable[Record], options: ReadOptions, known: Collection[str]) -> Layout:
    """Find where the table starts among `records`, the rows that are not empty from ``--header-line`` on."""
    head: list[Record] = []
    for record in records:
        check_width(file, len(record.cells))
        head.append(record)
        if len(head) >= min(_HEAD_ROWS, max(10, _HEAD_CELLS // len(record.cells))):
            break
    if not head:
        where = f" from --header-line {options.header_line} on" if options.header_line else ""
        raise InputError(f"{file} is empty{where}. Check the export that made it.")
    if not options.header:
        return Layout([""] * len(head[0].cells), head[0].line)

    start = 0 if options.header_line else _find_header(file, head, {fold(name) for name in known})
    header, body = head[start], head[start + 1 :]
    if not body:
        raise InputError(f"{file} has a header and no rows. If line {header.line} is a row, pass --no-header.")
    names = [cell.strip() for cell in header.cells]
    unnamed = {position for position, name in enumerate(names) if not name}
    vacant = unnamed.difference(*(record.filled for record in body)) if unnamed else set()
    warnings = []
    if start:
        warnings.append(
            f"{file}: line {header.line} is read as the header, and the text above it is skipped. "
            "Pass --header-line to choose another line."
        )
    return Layout(names, header.last_line + 1, frozenset(vacant), frozenset({0} & unnamed - vacant), warnings)


def _find_header(file: str, head: list[Record], known: set[str]) -> int:
    if known:
        for start, record in enumerate(head):
            if 2 * len(known.intersection(map(fold, record.cells))) > len(known):
                return start

    # A title or a note is short: it fills few cells, and ends before the table's usual last column.
    filled = [record.filled for record in head]
    extents = Counter(positions[-1] for positions in filled)
    last = max(extents, key=lambda extent: (extents[extent], extent))
    start = next(i for i, row in enumerate(filled) if row[-1] >= last or len(row) > max(2, (last + 1) // 2))
    if start + 1 < len(head) and _looks_like_data(head[start].cells, head[start + 1].cells, known):
        line = head[start].line
        raise InputError(
            f"{file}, line {line}: the header was expected, but {listing(head[start].cells, 4)} looks like a row. "
            f"Pass --no-header if the file has none, --header-line with the header's line ({line} if this is it), "
            "or --separator if the cells were split wrongly."
        )
    return start


def _looks_like_data(header: list[str], row: list[str], known: set[str]) -> bool:
    numbers = [cell.strip() for cell in header if _NUMBER.fullmatch(cell) and fold(cell) not in known]
    numbered = numbers == [str(number) for number in range(len(numbers))] and len(numbers) > 1  # as pandas does
    return not numbered and 2 * len(numbers) > sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > 0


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
