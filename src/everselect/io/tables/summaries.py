"""A summary as a table with one line a ball, which a person can read."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from everselect.addresses import shown
from everselect.errors import InputError
from everselect.geometry.arrays import Array, Floats
from everselect.io.tables.formats import open_source
from everselect.io.tables.source import Request
from everselect.io.tables.writing import open_writer
from everselect.knowledge.classes import Name, as_text
from everselect.knowledge.scales import LARGEST
from everselect.knowledge.summaries import TAILS, Ball, Summary

_REQUIRED = ["site", "state", "class", "class_type", "named", "count", "class_id", "step", "order"]
_MOST_ROWS = 1_000_000
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_PLAIN = re.compile(rf"(?i)(?!(?:true|false|na|nan|null|none|(?:{_MONTH})[a-z]*[ -]?\d.*)$)[^\W\d](?:[\w -]*\w)?")


def write_summary(summary: Summary, path: str | os.PathLike[str]) -> list[str]:
    """Write the table, and return the writer's warnings."""
    balls, n = summary.balls, len(summary.balls)
    ids = [ball.label for ball in balls]
    texts, types = zip(*(_spelled(summary.classes[id][0]) for id in ids), strict=True)
    figures: dict[str, Any] = {"class": texts, "count": [ball.size for ball in balls]}
    centres, spreads, gaps = np.array([ball[2:5] for ball in balls]).transpose(1, 2, 0).copy()
    for j, column in enumerate(summary.columns):
        if j in balls[0].shares:
            figures[f"shares({column})"] = [json.dumps(ball.shares[j], ensure_ascii=False) for ball in balls]
        else:
            figures[f"centre({column})"], figures[f"spread({column})"] = centres[j], spreads[j]
        if gaps[j].any():
            figures[f"gaps({column})"] = gaps[j]
        if j in summary.missing_codes:
            figures[f"missing({column})"] = [json.dumps(summary.missing_codes[j])] * n
    figures |= {"order": [ball.order for ball in balls], "class_id": ids, "class_type": types}
    figures["tails"] = [summary.tails] * n
    figures["named"] = ["yes" if summary.classes[id][1] else "no" for id in ids]
    figures |= {"site": [summary.site] * n, "step": [summary.step] * n, "state": [summary.state] * n}
    # It may be long, so only each class's first ball has it.
    figures["history"] = [summary.history if i == 0 or ids[i] != ids[i - 1] else None for i in range(n)]
    figures |= {"n_positional": [summary.n_positional] * n} if summary.n_positional else {}
    with open_writer(path) as writer:
        writer.write(pl.DataFrame(figures, nan_to_null=True))
    return writer.warnings


def _spelled(name: Name) -> tuple[str, str]:
    """Return a class's name and its type. Quotes keep a spreadsheet from making a number, date or formula of a text."""
    if not isinstance(name, str):
        return as_text(name), "number"
    return (name, "text") if _PLAIN.fullmatch(name) else (json.dumps(name, ensure_ascii=False), "quoted")


def read_summary(path: str | os.PathLike[str], encoding: str | None = None) -> Summary:
    """Read what `write_summary` wrote, also after a spreadsheet has saved it again."""
    name, separator = shown(os.fspath(path)), None
    if Path(path).is_file() and os.access(path, os.R_OK):
        with Path(path).open("rb") as file:  # Guessing the separator of very long lines takes longer than reading them.
            separator = "," if file.read(12) == b"class,count," else None
    request = Request(encoding, separator, kinds=dict.fromkeys(_REQUIRED))
    with open_source(os.fspath(path), name, request) as source:
        header, parts = source.layout.names, []
        if lacking := [key for key in _REQUIRED if key not in header]:
            raise InputError(f"{name} is not a summary as `share` writes it: it lacks the column {lacking[0]!r}.")
        for block in source.blocks(range(len(header)), verbatim=True):
            texts = pl.concat([cells.cast(pl.String) for cells in block.cells.values()]).replace("", None)
            parts.append(texts.to_numpy().reshape(len(header), -1))
    try:
        cells = np.hstack([np.empty((len(header), 0)), *parts])
        return _parse(dict(zip(header, cells, strict=True)), Path(path).name)
    except (ValueError, RecursionError, OverflowError) as error:
        raise InputError(f"{name} is not a summary as `share` writes it: {str(error)[:200]}.") from None


def _parse(figures: dict[str, Array], source: str) -> Summary:
    """`figures` has a text or None for each ball."""
    if empty := [name for name in _REQUIRED if not all(figures[name])]:
        raise ValueError(f"{empty[0]!r} has an empty cell")
    if len(set(zip(figures["site"], figures["step"], figures["state"], strict=True))) != 1:
        raise ValueError("its lines are not all of one site and step")
    columns = [found[1] for name in figures if (found := re.fullmatch(r"(?s)(?:centre|shares)\((.*)\)", name))]
    if not columns or len(set(columns)) < len(columns):
        raise ValueError("each column needs either a centre or shares")
    centres = _numbers(figures, [f"centre({name})" for name in columns], -LARGEST, LARGEST).T
    spreads = _numbers(figures, [f"spread({name})" for name in columns], 0, LARGEST).T
    gaps = np.nan_to_num(_numbers(figures, [f"gaps({name})" for name in columns], 0, 1)).T
    if (alone := (np.isnan(centres) != np.isnan(spreads)).any(axis=0)).any():
        raise ValueError(f"{columns[alone.argmax()]!r} needs a centre and a spread, or neither")
    texts, codes = (
        {j: figures[key] for j, name in enumerate(columns) if (key := f"{kind}({name})") in figures}
        for kind in ("shares", "missing")
    )
    whole = np.nan_to_num(_numbers(figures, ["class_id", "step", "order", "n_positional"], 0, _MOST_ROWS))
    ids, steps, orders, widths = whole.astype(int).tolist()
    sizes = _numbers(figures, ["count"], 1, _MOST_ROWS)[0].astype(int).tolist()
    if sum(sizes) > _MOST_ROWS:
        raise ValueError(f"it counts more than {_MOST_ROWS:,} rows")
    classes: dict[int, tuple[Name, bool]] = {}
    for id, text, kind, named in zip(ids, figures["class"], figures["class_type"], figures["named"], strict=True):
        if (named := named.strip().lower()) not in ("yes", "no"):
            raise ValueError(f"'named' must be yes or no, but is {named!r}")
        name = _as_name(text, kind.strip().lower())
        if classes.setdefault(id, (name, named == "yes"))[0] != name:
            raise ValueError(f"the class_id {id} has two names")
    shares = [{j: _shares(own[i]) for j, own in texts.items()} for i in range(len(ids))]
    balls = list(map(Ball, ids, sizes, centres, spreads, gaps, shares, orders))
    origin = figures["site"][0], steps[0], figures["state"][0], next(filter(None, figures.get("history", ())), "")
    tails = float(np.nan_to_num(_numbers(figures, ["tails"], 0, 2)[0, 0], nan=TAILS[0]))
    missing_codes = {j: _codes(own[0]) for j, own in codes.items()}
    return Summary(*origin, columns, missing_codes, classes, balls, widths[0], tails, source)


def _numbers(figures: dict[str, Array], names: list[str], low: float, high: float) -> Floats:
    """Return a line for each name, with NaN for what is empty or absent."""
    numbers = np.full((len(names), len(figures["class"])), np.nan)
    if present := [i for i, name in enumerate(names) if name in figures]:
        texts = pl.Series(np.concatenate([figures[names[i]] for i in present]).tolist(), dtype=pl.String)
        read = texts.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        if len(wrong := (texts.is_not_null() & ~read.is_between(low, high).fill_null(False)).arg_true()):
            name = names[present[wrong[0] // numbers.shape[1]]]
            raise ValueError(f"{name!r} must be a number from {low:g} to {high:g}, but has {texts[wrong[0]]!r}")
        numbers[present] = read.to_numpy().reshape(len(present), -1)
    return numbers


def _as_name(text: str, kind: str) -> Name:
    if kind != "number":
        return str(json.loads(text)) if kind == "quoted" and text.startswith('"') else text
    if not isinstance(number := json.loads(text.lower().replace(",", ".")), int | float) or not abs(number) < np.inf:
        raise ValueError(f"the class {text!r} is no number")
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _codes(cell: str | None) -> tuple[float, ...]:
    if not isinstance(codes := json.loads(cell or "[]"), list) or not all(isinstance(c, int | float) for c in codes):
        raise ValueError(f"{cell!r} is no list of numbers")
    return tuple(float(c) for c in codes if abs(c) < np.inf)


def _shares(cell: str | None) -> dict[str, float]:
    shares = json.loads(cell or "{}")
    if not isinstance(shares, dict) or not all(
        k and isinstance(s, int | float) and 0 < s <= 1 for k, s in shares.items()
    ):
        raise ValueError(f"{cell!r} gives no shares of categories")
    return {text: float(share) for text, share in shares.items()}
