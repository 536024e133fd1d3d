"""Finding what separates the cells of a text file."""

import re
from itertools import islice

import clevercsv

from everselect.errors import InputError
from everselect.knowledge.column_types import MISSING_WORDS, NUMBER
from everselect.tables.options import SEPARATORS
from everselect.tables.source import check_width

_NONE = "\x1f"  # stands in for the separator of a file with one column
_SAMPLE_LINES = 50
_SAMPLE_CHARACTERS = 20_000
_QUOTED = "quoted"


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
