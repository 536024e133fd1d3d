"""Lay out Tables III to VI with the paper's own figures, and write them as CSV, Markdown and LaTeX."""

import csv
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from everselect.geometry.arrays import Floats
from everselect.paper.reproduction.contenders import ALL_FEATURES
from everselect.paper.reproduction.study import Cell

Line = dict[str, tuple[Cell, float | None]]
"""A data set's cells by their columns' titles, each with the paper's score."""


def compare_with_all(lines: dict[str, Line]) -> dict[str, Any]:
    """Test the paper's claim that CFS keeps the accuracy of all features, in the cells that both tables have.

    A cell has its gain on all features in our table and in the paper's, as the tables round them.
    """
    cells: list[dict[str, Any]] = []
    for dataset, line in lines.items():
        whole, whole_published = line.get(ALL_FEATURES, (None, None))
        for title, (cell, published) in line.items():
            if title.startswith("CFS-") and whole and whole_published and published:
                ours, all_ours = (float(f"{np.mean(own.scores):.2f}") for own in (cell, whole))
                gains = {"ours": round(ours - all_ours, 2), "published": round(published - whole_published, 2)}
                cells.append({"dataset": dataset, "method": title, **gains, "selects_all": cell.sizes == whole.sizes})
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


def published_score(judge: str, dataset: str, column: str) -> float | None:
    """The paper's figure for a classifier or detector, if it has one."""
    return float(_published().get((judge, dataset), {}).get(column) or 0) or None


@cache
def _published() -> dict[tuple[str, str], dict[str, str]]:
    lines = files("everselect.paper.reproduction").joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    return {(row["judge"], row["dataset"]): row for row in csv.DictReader(lines)}


def lay_out(lines: dict[str, Line], *, ranked: bool) -> list[Row]:
    """Per data set our scores, the paper's and the subset sizes; then Ave., and Opt. if the columns compete."""
    groups = []
    for dataset, line in lines.items():
        cells, published = zip(*line.values(), strict=True)
        means, spreads = np.array(
            [(np.mean(c.scores), np.std(c.scores)) if c.scores else [np.nan] * 2 for c in cells]
        ).T
        none = np.full(len(line), np.nan)
        ours = Row(dataset, "ours", means, spreads, ranked=ranked)
        theirs = Row(dataset, "paper", np.array(published, float), none, ranked=ranked)
        groups.append((ours, theirs, Row(dataset, "features", np.array([np.mean(c.sizes) for c in cells]), none, 1)))
    rows, counts = [row for group in groups for row in group], []
    for alike in zip(*groups, strict=True):
        # A gap leaves no mean, since one over fewer data sets could not be compared with its neighbours.
        values, spreads = (np.array([getattr(row, part) for row in alike]).T.copy() for part in ("values", "spreads"))
        rows.append(alike[0]._replace(dataset="Ave.", values=values.mean(axis=1), spreads=spreads.mean(axis=1)))
        if alike[0].ranked:
            wins = np.where(np.isnan(values).all(axis=1), np.nan, np.sum([row.best for row in alike], axis=0))
            counts.append(Row("Opt.", alike[0].figure, wins, none, decimals=0))
    return [row for row in rows + counts if row.figure == "ours" or not np.isnan(row.values).all()]


def write_table(
    stem: Path, title: str, notes: list[str], protocol: str, budget: str, lines: dict[str, Line], ranked: bool
) -> list[Path]:
    """Write the table in all three formats, and return the files."""
    columns, rows = list(next(iter(lines.values()))), lay_out(lines, ranked=ranked)
    paths = [stem.with_suffix(suffix) for suffix in (".csv", ".md", ".tex")]
    with paths[0].open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["protocol", "dataset", "figure", *chain(*((c, f"{c} sd") for c in columns)), "budget"])
        writer.writerows([protocol, row.dataset, row.figure, *chain(*row.numbers), budget] for row in rows)
    for path, spelled in zip(paths[1:], (_markdown, _latex), strict=True):
        # Users' names for data sets and selectors are words, so the underscore is all that they can add.
        path.write_text(spelled(title, [*notes, budget], columns, rows).replace("_", r"\_") + "\n", encoding="utf-8")
    return paths


def _grid(columns: list[str], rows: list[Row], plus_minus: str, bold: str) -> Iterator[list[str]]:
    """Yield the cells of the header and of each row, naming a data set only once."""
    yield ["Data set", "", *columns]
    for dataset, group in groupby(rows, lambda row: row.dataset):
        for i, row in enumerate(group):
            texts = zip((plus_minus.join(filter(None, pair)) or "-" for pair in row.numbers), row.best, strict=True)
            yield ["" if i else dataset, row.figure, *(bold.format(text) if best else text for text, best in texts)]


def _markdown(title: str, notes: list[str], columns: list[str], rows: list[Row]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in _grid(columns, rows, " ± ", "**{}**")]
    lines.insert(1, "| --- | --- |" + " ---: |" * len(columns))
    return "\n\n".join([f"# {title}", *notes, "\n".join(lines)])


def _latex(title: str, notes: list[str], columns: list[str], rows: list[Row]) -> str:
    header = [r"\shortstack{" + column.replace(": ", r"\\").replace(" (", r"\\(") + "}" for column in columns]
    grid = _grid(header, rows, r"$\pm$", r"\textbf{{{}}}")
    text = [
        r"\begin{table*}",
        r"\caption{" + " ".join([f"{title}.", *notes]).replace("±", r"$\pm$") + "}",
        r"\resizebox{\textwidth}{!}{\begin{tabular}{ll" + "r" * len(columns) + "}",
        *((r"\hline " if cells[0] else "") + " & ".join(cells) + r" \\" for cells in grid),
        r"\hline \end{tabular}}",
        r"\end{table*}",
    ]
    return "% Needs \\usepackage{graphicx}.\n" + "\n".join(text).replace("%", r"\%")
