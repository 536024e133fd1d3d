"""Lay out Tables III to VI with the paper's own figures, and write them as CSV, Markdown and LaTeX."""

from __future__ import annotations

import csv
import re
from functools import cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.paper.reproduction.contenders import ALL_FEATURES


class Result(NamedTuple):
    """One method on one data set: scores and subset sizes per fold, and the paper's score."""

    scores: list[float]
    sizes: list[int]
    published: float | None


def compare_with_all(titles: list[str], results: dict[str, list[Result]]) -> dict[str, Any]:
    """Test the paper's claim that CFS keeps the accuracy of all features, in the cells that both tables have.

    A cell has its gain on all features in our table and in the paper's, as the tables round them.
    """
    cells: list[dict[str, Any]] = []
    for dataset, line in results.items():
        whole = dict(zip(titles, line, strict=True)).get(ALL_FEATURES)
        for title, result in zip(titles, line, strict=True):
            if title.startswith("CFS-") and whole and whole.published and result.published:
                ours, all_ours = (float(f"{np.mean(r.scores):.2f}") for r in (result, whole))
                gains = {"ours": round(ours - all_ours, 2), "published": round(result.published - whole.published, 2)}
                cells.append({"dataset": dataset, "method": title, **gains, "selects_all": result.sizes == whole.sizes})
    kept, as_published = (sum(cell[table] >= 0 for cell in cells) for table in ("ours", "published"))
    return {"cells": cells, "kept": kept, "kept_as_published": as_published}


class Row(NamedTuple):
    """A value and a spread for each column, or NaN. In a `ranked` row, the highest value is the best."""

    dataset: str
    figure: str
    values: Floats
    spreads: Floats
    decimals: int = 2
    ranked: bool = False

    @property
    def numbers(self) -> list[list[str]]:
        pairs = zip(self.values, self.spreads, strict=True)
        return [["" if np.isnan(part) else f"{part:.{self.decimals}f}" for part in pair] for pair in pairs]

    @property
    def best(self) -> list[bool]:
        """Values that round alike tie."""
        return [self.ranked and value == f"{np.fmax.reduce(self.values):.2f}" for value, _ in self.numbers]

    def texts(self, plus_minus: str, bold: str) -> list[str]:
        texts = (plus_minus.join(filter(None, pair)) or "-" for pair in self.numbers)
        return [bold.format(text) if best else text for text, best in zip(texts, self.best, strict=True)]


class Table(NamedTuple):
    title: str
    protocol: str
    budget: str
    notes: list[str]
    columns: list[str]
    rows: list[Row]


def published_score(judge: str, dataset: str, column: str) -> float | None:
    """The paper's figure for a classifier or detector, if it has one."""
    figure = _published().get((judge, dataset), {}).get(column)
    return float(figure) if figure else None


@cache
def _published() -> dict[tuple[str, str], dict[str, str]]:
    lines = files("everselect.paper.reproduction").joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    return {(row["judge"], row["dataset"]): row for row in csv.DictReader(lines)}


def lay_out(results: dict[str, list[Result]], *, ranked: bool) -> list[Row]:
    """Per data set our scores, the paper's and the subset sizes; then Ave., and Opt. if the columns compete."""
    groups = []
    for dataset, line in results.items():
        means, spreads = np.array([(np.mean(r.scores), np.std(r.scores)) if r.scores else [np.nan] * 2 for r in line]).T
        none = np.full(len(line), np.nan)
        ours = Row(dataset, "ours", means, spreads, ranked=ranked)
        theirs = Row(dataset, "paper", np.array([r.published for r in line], float), none, ranked=ranked)
        groups.append((ours, theirs, Row(dataset, "features", np.array([np.mean(r.sizes) for r in line]), none, 1)))
    rows, counts = [row for group in groups for row in group], []
    for alike in zip(*groups, strict=True):
        # A gap leaves no mean, since one over fewer data sets could not be compared with its neighbours.
        values, spreads = (np.array([getattr(row, part) for row in alike]).T.copy() for part in ("values", "spreads"))
        rows.append(alike[0]._replace(dataset="Ave.", values=values.mean(axis=1), spreads=spreads.mean(axis=1)))
        if alike[0].ranked:
            wins = np.where(np.isnan(values).all(axis=1), np.nan, np.sum([row.best for row in alike], axis=0))
            counts.append(Row("Opt.", alike[0].figure, wins, none, decimals=0))
    return [row for row in rows + counts if row.figure == "ours" or not np.isnan(row.values).all()]


def write_table(table: Table, stem: Path) -> list[Path]:
    """Write the table in all three formats, and return the files."""
    paths = [stem.with_suffix(suffix) for suffix in (".csv", ".md", ".tex")]
    titles = [title for column in table.columns for title in (column, f"{column} sd")]
    rows = ([table.protocol, row.dataset, row.figure, *chain(*row.numbers), table.budget] for row in table.rows)
    with paths[0].open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["protocol", "dataset", "figure", *titles, "budget"], *rows])
    paths[1].write_text(_markdown(table), encoding="utf-8")
    paths[2].write_text(_latex(table), encoding="utf-8")
    return paths


def _labels(table: Table) -> list[list[str]]:
    """The first two cells of the header and of each row, naming a data set only once."""
    above = [None, *(row.dataset for row in table.rows)]
    pairs = zip(table.rows, above, strict=False)
    return [["Data set", ""], *([row.dataset if row.dataset != name else "", row.figure] for row, name in pairs)]


def _escape(text: str, specials: str) -> str:
    # Users' names for data sets and selectors are words, so the underscore is all that they can add.
    return re.sub(f"[{specials}]", r"\\\g<0>", text)


def _markdown(table: Table) -> str:
    body = [table.columns, *(row.texts(" ± ", "**{}**") for row in table.rows)]
    lines = [f"| {' | '.join(labels + cells)} |" for labels, cells in zip(_labels(table), body, strict=True)]
    lines.insert(1, "| --- | --- |" + " ---: |" * len(table.columns))
    return _escape("\n\n".join([f"# {table.title}", *table.notes, table.budget, "\n".join(lines)]) + "\n", "_")


def _latex(table: Table) -> str:
    header = [r"\shortstack{" + column.replace(": ", r"\\").replace(" (", r"\\(") + "}" for column in table.columns]
    body = [header, *(row.texts(r"$\pm$", r"\textbf{{{}}}") for row in table.rows)]
    lines = [
        (r"\hline " if labels[0] else "") + " & ".join(labels + cells) + r" \\"
        for labels, cells in zip(_labels(table), body, strict=True)
    ]
    caption = " ".join([f"{table.title}.", *table.notes, table.budget]).replace("±", r"$\pm$")
    text = [
        r"\begin{table*}",
        rf"\caption{{{caption}}}",
        r"\resizebox{\textwidth}{!}{\begin{tabular}{ll" + "r" * len(table.columns) + "}",
        *lines,
        r"\hline \end{tabular}}",
        r"\end{table*}",
    ]
    return "% Needs \\usepackage{graphicx}.\n" + _escape("\n".join(text) + "\n", "_%")
