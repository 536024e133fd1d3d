"""Print the benchmarks' figures as a Markdown table."""

import time
import warnings
from pathlib import Path

import click
from joblib import cpu_count
from threadpoolctl import threadpool_info

from benchmarks import command, growth, product, streams
from everselect.errors import EverselectWarning

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmarks in (
        (streams.streams, streams.wide, streams.cores, streams.refit, product.product, product.row),
        (growth.steady, growth.tenfold, growth.text, growth.teaching, growth.edits),
        (command.startup, command.demo, command.memory, command.genes),
    )
    for benchmark in benchmarks
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of NAME.csv.gz files with a column `class`. Data sets that it lacks are skipped.",
)
def main(names, data):
    """Run the named benchmarks, or all of them."""
    warnings.simplefilter("ignore", EverselectWarning)
    blas = {f"{pool['internal_api']} {pool.get('architecture', '')}".strip() for pool in threadpool_info()}
    click.echo(f"{cpu_count()} cores; {', '.join(sorted(blas))}\n")
    click.echo("| Work | Figure | Target | Met | From |\n|---|---|---|---|---|")
    for name in names or BENCHMARKS:
        started = time.perf_counter()
        for figure in BENCHMARKS[name](data):
            click.echo(figure.line())
        click.echo(f"{name} took {time.perf_counter() - started:.0f} s", err=True)


if __name__ == "__main__":
    main()
