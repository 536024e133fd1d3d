"""ARFF, the format of Weka and OpenML."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import arff

from everselect.errors import InputError
from everselect.io.column_types import TIMESTAMP
from everselect.io.names import distinct_names
from everselect.io.tables.columnar import TypedParts
from everselect.io.tables.decoding import TextFile
from everselect.io.tables.records import copy_rows

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"""(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)""")
_COMMENT = re.compile(rf"({_QUOTED})|\s%.*")
_WEIGHT = re.compile(r"(?<=\S)[\s,]*\{\s*[\d.eE+-]+\s*\}$")
_GAP = re.compile(rf"({_QUOTED}|\s*,\s*)|\s+")
_JAVA_DATES = {"yy": "%y", "y": "%Y", "MMM": "%b", "MMMM": "%B", "M": "%m", "d": "%d", "D": "%j", "EEEE": "%A"}
_JAVA_DATES |= {"E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "Z": "%z", "X": "%z"}


def read_arff(file: TextFile, folder: Path) -> TypedParts:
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
        table = copy_rows(rows, folder, file.name, "line", categories=nominal)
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
