"""Which departures of the authors' code from the paper's text decide whether CFS keeps kNN's accuracy.

Run `python -m benchmarks.departures DATA OUT`. It adds to the stored results of `everselect paper -o OUT`.
"""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from everselect.experiments.datasets import PAPER_DATASETS
from everselect.paper.algorithm import VARIANTS, Departures
from everselect.paper.reproduction.contenders import built_in_contenders
from everselect.paper.reproduction.protocols import FULL, SMALL_SET, THIN, plan_trials
from everselect.paper.reproduction.run import load_datasets
from everselect.paper.reproduction.study import ResultStore, Study


def grids(datasets, departures, store):
    """Yield, per cell, its method and for each setting the points gained on all features and the share of columns."""
    revision = {known: name for name, known in VARIANTS.items()}.get(departures, repr(departures))
    for name, dataset in datasets.items():
        budget = FULL if len(dataset[1]) < SMALL_SET else THIN
        study = Study(name, plan_trials(*dataset, "paper", budget, 0), budget, store, 0)
        contenders = built_in_contenders(budget, departures)
        whole, width = score(study, *contenders["all"].columns)
        for method in ("hnrs", "gbnrs"):
            for contender in contenders[method].columns:
                singles = (replace(contender, grid=(setting,), revision=revision) for setting in contender.grid)
                scores = (score(study, single) for single in singles)
                yield method, [(accuracy - whole, size / width) for accuracy, size in scores]


def score(study, column):
    cell = study.classify(column, "kNN")
    return float(f"{np.mean(cell.scores):.2f}"), cell.sizes[0]


def line(title, cells):
    parts = []
    for method in ("hnrs", "gbnrs"):
        own = [grid for name, grid in cells if name == method]
        gains, shares = np.transpose([max(grid, key=lambda pair: (pair[0], -pair[1])) for grid in own])
        with_fewer = sum(any(gain >= 0 and share < 1 for gain, share in grid) for grid in own)
        parts.append(f"{sum(gains >= 0)} | {with_fewer} | {gains.mean():+.2f} | {shares.mean():.0%}")
    return f"| {title} | {' | '.join(parts)} |"


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("output", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data, output):
    """Print the cells that keep accuracy, those that do with fewer than all columns, the mean gain and the size."""
    datasets = load_datasets(PAPER_DATASETS, data, lambda message: click.echo(message, err=True))
    small = {name: dataset for name, dataset in datasets.items() if len(dataset[1]) < SMALL_SET}
    click.echo("| Follows | HNRS: kept | with fewer | points | columns | GBNRS: kept | with fewer | points | columns |")
    click.echo("|---|" + "---:|" * 8)
    with closing(ResultStore(output / "results.sqlite")) as store:
        for name, departures in VARIANTS.items():
            click.echo(line(f"`{name}`, all sets", list(grids(datasets, departures, store))))
        for n, step in enumerate(["The text, small sets", *(f"and `{field}`" for field in Departures._fields)]):
            click.echo(line(step, list(grids(small, Departures(*[True] * n), store))))


if __name__ == "__main__":
    main()
