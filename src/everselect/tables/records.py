"""JSON Lines and ARFF, the text formats whose rows have types."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import arff

from everselect.errors import InputError
from everselect.tables.decoding import TextFile
from everselect.tables.names import distinct_names
from everselect.tables.snapshot import Row, Snapshot

# liac-arff knows no dates, and cuts the decimals off an `integer`, which to Weka is any number.
_ATTRIBUTE = re.compile(r"""(?i)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(date\b.*|integer\s*)$""")


def read_json_lines(file: TextFile, folder: Path) -> Snapshot:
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

    return Snapshot(rows(), folder, file.name, "line")


def read_arff(file: TextFile, folder: Path) -> Snapshot:
    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        with file.open() as text:
            for number, line in enumerate(file.lines(text, 1), 1):
                file.utf8(line, number)
                yield _ATTRIBUTE.sub(
                    lambda found: found[1] + ("string" if found[2][0] in "dD" else "real"), line.strip()
                )

    try:
        content = arff.load(lines(), return_type=arff.DENSE_GEN)
        names = distinct_names(file.name, [name for name, _ in content["attributes"]], None)
        nominal = {name for name, levels in content["attributes"] if isinstance(levels, list)}
        rows = ((number, dict(zip(names, cells, strict=True))) for cells in content["data"])
        return Snapshot(rows, folder, file.name, "line", nominal)
    except arff.ArffException as error:
        # Its own message fails on a line that has a percent sign.
        cause = re.sub("(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
        raise InputError(
            f"{file.name} cannot be read as ARFF: {cause} in line {number}. Mend that line, or pass --format."
        ) from None
