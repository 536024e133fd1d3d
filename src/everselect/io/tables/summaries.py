"""A summary as a table with one line a ball, which a person can read."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from everselect.errors import InputError
from everselect.io.tables.table import open_table
from everselect.io.tables.writing import open_writer
from everselect.knowledge.classes import Name, as_text
from everselect.knowledge.schema import LARGEST
from everselect.knowledge.summaries import Ball, Summary

_TEXTS = ["site", "state", "class", "class_type", "named"]
_MOST_ROWS = 1_000_000


def write_summary(summary: Summary, path: str | os.PathLike[str]) -> list[str]:
    """Write the table, and return the writer's warnings."""
    lines = []
    has_gaps = np.any([ball.gaps > 0 for ball in summary.balls], axis=0)
    for ball in summary.balls:
        name, named = summary.classes[ball.label]
        line: dict[str, Any] = {"class": as_text(name), "count": ball.size}
        for j, column in enumerate(summary.columns):
            if j in ball.shares:
                line[f"shares({column})"] = json.dumps(ball.shares[j], ensure_ascii=False)
            else:
                line |= {f"centre({column})": ball.centres[j], f"spread({column})": ball.spreads[j]}
            line |= {f"gaps({column})": ball.gaps[j]} if has_gaps[j] else {}
        line |= {"order": ball.order, "class_id": ball.label}
        line |= {"class_type": "text" if isinstance(name, str) else "number"}
        line |= {"named": "yes" if named else "no", "site": summary.site, "step": summary.step, "state": summary.state}
        lines.append(line | ({"n_positional": summary.n_positional} if summary.n_positional else {}))
    with open_writer(path) as writer:
        writer.write(pl.DataFrame(lines, infer_schema_length=None).fill_nan(None))
    return writer.warnings


def read_summary(path: str | os.PathLike[str]) -> Summary:
    try:
        with open_table(path) as table:
            header = table.header
        if lacking := [name for name in [*_TEXTS, "count", "class_id", "step", "order"] if name not in header]:
            raise ValueError(f"it lacks the column {lacking[0]!r}")
        with open_table(path, text=_TEXTS, label="class") as table:
            return _parse(pl.concat(table.chunks()), Path(path).name)
    except InputError:
        raise
    except (ValueError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{os.fspath(path)} is not a summary as `share` writes it: {cause}.") from None


def _parse(table: pl.DataFrame, source: str) -> Summary:
    def numbers(name: str, low: float, high: float, blank: float = np.nan) -> Any:
        cells = (
            table[name].cast(pl.Float64).fill_null(blank).to_numpy() if name in table else np.full(len(table), blank)
        )
        if ((cells < low) | (cells > high)).any():
            raise ValueError(f"{name!r} must be from {low:g} to {high:g}")
        return cells

    if empty := [name for name in _TEXTS if table[name].has_nulls()]:
        raise ValueError(f"{empty[0]!r} has an empty cell")
    if table.select("site", "step", "state").n_unique() != 1:
        raise ValueError("its lines are not all of one site and step")
    columns = [found[1] for name in table.columns if (found := re.fullmatch(r"(?s)(?:centre|shares)\((.*)\)", name))]
    if not columns or len(set(columns)) < len(columns):
        raise ValueError("each column needs either a centre or shares")
    centres = np.column_stack([numbers(f"centre({name})", -LARGEST, LARGEST) for name in columns])
    spreads = np.column_stack([numbers(f"spread({name})", 0, LARGEST) for name in columns])
    gaps = np.column_stack([numbers(f"gaps({name})", 0, 1, 0) for name in columns])
    if (alone := (np.isnan(centres) != np.isnan(spreads)).any(axis=0)).any():
        raise ValueError(f"{columns[alone.argmax()]!r} needs a centre and a spread, or neither")
    texts = {j: table[key] for j, name in enumerate(columns) if (key := f"shares({name})") in table}
    ids, steps, orders = (numbers(name, 0, 1e9, -1).astype(int).tolist() for name in ("class_id", "step", "order"))
    sizes = numbers("count", 1, _MOST_ROWS, 0).astype(int).tolist()
    if sum(sizes) > _MOST_ROWS:
        raise ValueError(f"it counts more than {_MOST_ROWS:,} rows")
    classes: dict[int, tuple[Name, bool]] = {}
    for id, (text, kind, named) in zip(ids, table.select("class", "class_type", "named").rows(), strict=True):
        name = _as_number(text) if kind == "number" else text
        if classes.setdefault(id, (name, named == "yes"))[0] != name:
            raise ValueError(f"the class_id {id} has two names")
    shares = [{j: _shares(cells[i]) for j, cells in texts.items()} for i in range(len(table))]
    balls = list(map(Ball, ids, sizes, centres, spreads, gaps, shares, orders))
    width = int(numbers("n_positional", 0, 1e6, 0)[0])
    return Summary(table["site"][0], steps[0], table["state"][0], columns, classes, balls, width, source)


def _as_number(text: str) -> Name:
    if not isinstance(number := json.loads(text.lower()), int | float) or abs(number) == np.inf:
        raise ValueError(f"the class {text!r} is no number")
    return number


def _shares(cell: object) -> dict[str, float]:
    shares = json.loads(str(cell or "{}"))
    if not isinstance(shares, dict) or not all(
        k and isinstance(s, int | float) and 0 < s <= 1 for k, s in shares.items()
    ):
        raise ValueError(f"{cell!r} gives no shares of categories")
    return {text: float(share) for text, share in shares.items()}
