"""Which departures of the authors' code from the paper's text decide whether CFS keeps kNN's accuracy on small sets.

Run `python -m benchmarks.departures DATA OUT`. It adds to the stored results of `everselect paper -o OUT`.
"""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from everselect.paper.algorithm import VARIANTS, Departures
from everselect.paper.datasets import PAPER_DATASETS
from everselect.paper.reproduction.contenders import built_in_contenders
from everselect.paper.reproduction.protocols import FULL, SMALL_SET, plan_trials
from everselect.paper.reproduction.run import load_datasets
from everselect.paper.reproduction.study import ResultStore, Study
from everselect.paper.reproduction.tables import Claim, Result, published_score


def ladder():
    """From the text to the released code, one more departure at each step."""
    names = {departures: name for name, departures in VARIANTS.items()}
    for n, step in enumerate(["The text", *(f"and `{field}`" for field in Departures._fields)]):
        departures = Departures(*[True] * n)
        yield step, departures, names.get(departures, repr(departures))


def compare(name, dataset, departures, revision, store):
    """Return each method's cells on one data set, with the share of the columns that each selects."""
    study = Study(name, plan_trials(*dataset, "paper", FULL, 0), FULL, store, 0)
    contenders = built_in_contenders(FULL, departures)
    for method in ("hnrs", "gbnrs"):
        columns = contenders["all"].columns + replace(contenders[method], revision=revision).columns
        cells = {column.title: study.classify(column, "kNN") for column in columns}
        line = [Result(cell.accuracy, cell.sizes, published_score("kNN", name, title)) for title, cell in cells.items()]
        claim = Claim.of("paper", "kNN", list(cells), {name: line})
        yield [(cell.ours, r.sizes[0] / dataset.X.width) for cell, r in zip(claim.cells, line[1:], strict=True)]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data, output):
    """Print, per step and method, the cells that keep accuracy, the mean gain in points, and the columns kept."""
    datasets = load_datasets(PAPER_DATASETS, data, lambda message: click.echo(message, err=True))
    datasets = {name: dataset for name, dataset in datasets.items() if len(dataset.y) < SMALL_SET}
    click.echo(
        "| Follows | Cells | With every column | HNRS cells | points | columns | GBNRS cells | points | columns |"
    )
    click.echo("|---|" + "---:|" * 8)
    with closing(ResultStore(output / "results.sqlite")) as store:
        for step, *variant in ladder():
            cells = np.hstack([list(compare(name, dataset, *variant, store)) for name, dataset in datasets.items()])
            gains, shares = cells[..., 0], cells[..., 1]
            parts = [f"{sum(g >= 0)} | {g.mean():+.2f} | {s.mean():.0%}" for g, s in zip(gains, shares, strict=True)]
            click.echo(f"| {step} | {np.sum(gains >= 0)} | {np.sum(shares == 1)} | {' | '.join(parts)} |")


if __name__ == "__main__":
    main()
