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
from everselect.io.tables.source import ReadOptions
from everselect.io.tables.table import open_table
from everselect.io.tables.writing import open_writer
from everselect.knowledge.classes import Name, as_text
from everselect.knowledge.schema import LARGEST
from everselect.knowledge.summaries import Ball, Summary

_TEXTS = ["site", "state", "class", "class_type", "named"]
_MOST_ROWS = 1_000_000
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_PLAIN = re.compile(rf"(?i)(?!(?:true|false|na|nan|null|none|(?:{_MONTH})[a-z]*[ -]?\d.*)$)[a-z](?:[\w -]*\w)?")


def write_summary(summary: Summary, path: str | os.PathLike[str]) -> list[str]:
    """Write the table, and return the writer's warnings."""
    balls, n = summary.balls, len(summary.balls)
    names, named = zip(*(summary.classes[ball.label] for ball in balls), strict=True)
    texts, types = zip(*map(_spelled, names), strict=True)
    table: dict[str, Any] = {"class": texts, "count": [ball.size for ball in balls]}
    centres, spreads, gaps = np.array([ball[2:5] for ball in balls]).transpose(1, 2, 0).copy()
    for j, column in enumerate(summary.columns):
        if j in balls[0].shares:
            table[f"shares({column})"] = [json.dumps(ball.shares[j], ensure_ascii=False) for ball in balls]
        else:
            table[f"centre({column})"], table[f"spread({column})"] = centres[j], spreads[j]
        if gaps[j].any():
            table[f"gaps({column})"] = gaps[j]
        if j in summary.missing_codes:
            table[f"missing({column})"] = [json.dumps(summary.missing_codes[j])] * n
    ids = [ball.label for ball in balls]
    table |= {"order": [ball.order for ball in balls], "class_id": ids, "class_type": types}
    table |= {"named": ["yes" if given else "no" for given in named]}
    table |= {"site": [summary.site] * n, "step": [summary.step] * n, "state": [summary.state] * n}
    # It may be long, so only each class's first line has it.
    table["history"] = [summary.history if i == 0 or ids[i] != ids[i - 1] else None for i in range(n)]
    table |= {"n_positional": [summary.n_positional] * n} if summary.n_positional else {}
    with open_writer(path) as writer:
        writer.write(pl.DataFrame(table, nan_to_null=True))
    return writer.warnings


def _spelled(name: Name) -> tuple[str, str]:
    """Return a class's name and its type. Quotes keep a spreadsheet from making a number, date or formula of a text."""
    if not isinstance(name, str):
        return as_text(name), "number"
    return (name, "text") if _PLAIN.fullmatch(name) else (json.dumps(name, ensure_ascii=False), "quoted")


def read_summary(path: str | os.PathLike[str], encoding: str | None = None) -> Summary:
    """Read what `write_summary` wrote, also after a spreadsheet has saved it again."""
    options = ReadOptions(encoding)
    try:
        with open_table(path, options, kinds={}) as table:
            header = table.header
        if lacking := [name for name in [*_TEXTS, "count", "class_id", "step", "order"] if name not in header]:
            raise ValueError(f"it lacks the column {lacking[0]!r}")
        with open_table(path, options, text=_TEXTS, label="class") as table:
            return _parse(pl.concat(table.chunks()), Path(path).name)
    except InputError:
        raise
    except (ValueError, RecursionError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{os.fspath(path)} is not a summary as `share` writes it: {cause}.") from None


def _parse(table: pl.DataFrame, source: str) -> Summary:
    cells = table.to_dict()

    def numbers(names: list[str], low: float, high: float, blank: float = np.nan) -> Any:
        found, places = np.full((len(names), len(table)), np.nan), [i for i, name in enumerate(names) if name in cells]
        found[places] = table[[names[i] for i in places]].cast(pl.Float64).to_numpy().T if places else 0
        found[np.isnan(found)] = blank
        if (beyond := ((found < low) | (found > high)).any(axis=1)).any():
            raise ValueError(f"{names[beyond.argmax()]!r} must be from {low:g} to {high:g}")
        return found

    if empty := [name for name in _TEXTS if table[name].has_nulls()]:
        raise ValueError(f"{empty[0]!r} has an empty cell")
    if table.select("site", "step", "state").n_unique() != 1:
        raise ValueError("its lines are not all of one site and step")
    columns = [found[1] for name in cells if (found := re.fullmatch(r"(?s)(?:centre|shares)\((.*)\)", name))]
    if not columns or len(set(columns)) < len(columns):
        raise ValueError("each column needs either a centre or shares")
    centres = numbers([f"centre({name})" for name in columns], -LARGEST, LARGEST).T
    spreads = numbers([f"spread({name})" for name in columns], 0, LARGEST).T
    gaps = numbers([f"gaps({name})" for name in columns], 0, 1, 0).T
    if (alone := (np.isnan(centres) != np.isnan(spreads)).any(axis=0)).any():
        raise ValueError(f"{columns[alone.argmax()]!r} needs a centre and a spread, or neither")
    texts, codes = (
        {j: cells[key] for j, name in enumerate(columns) if (key := f"{figure}({name})") in cells}
        for figure in ("shares", "missing")
    )
    ids, steps, orders = numbers(["class_id", "step", "order"], 0, 1e9, -1).astype(int).tolist()
    (sizes,) = numbers(["count"], 1, _MOST_ROWS, 0).astype(int).tolist()
    if sum(sizes) > _MOST_ROWS:
        raise ValueError(f"it counts more than {_MOST_ROWS:,} rows")
    classes: dict[int, tuple[Name, bool]] = {}
    for id, (text, kind, named) in zip(ids, table.select("class", "class_type", "named").rows(), strict=True):
        if (named := named.strip().lower()) not in ("yes", "no"):
            raise ValueError(f"'named' must be yes or no, but is {named!r}")
        name = _as_name(text, kind.strip().lower())
        if classes.setdefault(id, (name, named == "yes"))[0] != name:
            raise ValueError(f"the class_id {id} has two names")
    shares = [{j: _shares(own[i]) for j, own in texts.items()} for i in range(len(table))]
    return Summary(
        table["site"][0],
        steps[0],
        table["state"][0],
        next(filter(None, cells.get("history", ())), ""),
        columns,
        {j: _codes(own[0]) for j, own in codes.items()},
        classes,
        list(map(Ball, ids, sizes, centres, spreads, gaps, shares, orders)),
        int(numbers(["n_positional"], 0, 1e6, 0)[0, 0]),
        source,
    )


def _as_name(text: str, kind: str) -> Name:
    if kind != "number":
        return str(json.loads(text)) if kind == "quoted" and text.startswith('"') else text
    if not isinstance(number := json.loads(text.lower().replace(",", ".")), int | float) or not abs(number) < np.inf:
        raise ValueError(f"the class {text!r} is no number")
    return number


def _codes(cell: object) -> tuple[float, ...]:
    codes = json.loads(str(cell or "[]"))
    if not isinstance(codes, list) or not all(
        isinstance(c, int | float) and abs(c) <= np.finfo(float).max for c in codes
    ):
        raise ValueError(f"{cell!r} is no list of numbers")
    return tuple(map(float, codes))


def _shares(cell: object) -> dict[str, float]:
    shares = json.loads(str(cell or "{}"))
    if not isinstance(shares, dict) or not all(
        k and isinstance(s, int | float) and 0 < s <= 1 for k, s in shares.items()
    ):
        raise ValueError(f"{cell!r} gives no shares of categories")
    return {text: float(share) for text, share in shares.items()}
