"""Print the figures on quality as Markdown tables."""

import json
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.quality import manual
from benchmarks.quality.budgets import MODES, judge_budgets
from benchmarks.quality.columns import count_sensor_warnings, judge_costs, judge_curve
from benchmarks.quality.streams import read_stream
from benchmarks.quality.tables import SUITES, judge_table, read_table
from benchmarks.rival import Rival
from everselect import ContinualFeatureSelector
from everselect.errors import EverselectWarning


def _comma_separated(kind):
    return lambda text: [kind(word) for word in text.split(",")]


def _shared_options(command):
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    for option in (
        click.option("--data", type=folder, required=True, help="A folder of NAME.csv.gz files."),
        click.option("--sets", type=_comma_separated(str), metavar="A,B", help="Only these data sets."),
        click.option("--seeds", type=_comma_separated(int), metavar="0,1,2", default="0", help="Report their mean."),
        click.option("--params", type=json.loads, metavar="JSON", default="{}", help="The selector's arguments."),
    ):
        command = option(command)
    return command


@click.group()
def main():
    """Measure what the selector finds and selects. docs/figures.md has the data's layout and the measures."""
    warnings.simplefilter("ignore", EverselectWarning)


@main.command()
@click.argument("parts", nargs=-1, type=click.Choice(manual.PARTS))
@_shared_options
@click.option("--labels", "budgets", type=_comma_separated(int), default="0,5,10,20", help="Labels a period.")
@click.option(
    "--confidences", type=_comma_separated(float), default="0.1,0.5,0.7,0.9", help="Values of min_confidence."
)
@click.option(
    "--rivals",
    type=_comma_separated(str),
    default="frozen,forest,arf",
    help="Also `minas` or `random`; see the manual.",
)
@click.option("--rival-seeds", type=_comma_separated(int), default="0", help="The rivals are slow.")
@click.option("--dealt", is_flag=True, help="First deal each class's rows among its periods at random.")
@click.option("--no-trees", "trees", flag_value=False, default=True, help="Leave out vs_all, vs_forest and vs_random.")
@click.option("--processes", type=click.IntRange(1), default=1)
@click.option("--keep", type=click.Path(dir_okay=False, path_type=Path), help="Keep each run here, and repeat none.")
def streams(parts, data, sets, seeds, params, budgets, confidences, rivals, rival_seeds, dealt, trees, processes, keep):
    """Real streams, in their own order: the named parts, or all."""
    parts, sets = parts or manual.PARTS, _present(data, sets or _all_sets(data))
    jobs = manual.jobs_for(parts, sets, seeds, budgets, confidences, rivals, rival_seeds)
    for title, table in manual.tables(
        manual.run_jobs(jobs, data, params, dealt, trees, processes, keep), parts, budgets
    ):
        click.echo(f"\n### {title}")
        _print_header(table.index.name, table.columns)
        for name, figures in table.iterrows():
            _print_line(name, figures)


@main.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@_shared_options
@click.option("--rival", is_flag=True, help="Judge the stand-in from scikit-learn's parts instead.")
def tables(suites, data, sets, seeds, params, rival):
    """Labelled tables, dealt at random: the named suites, or all."""
    make = _maker(Rival if rival else ContinualFeatureSelector, params)
    for suite in suites or SUITES:

        def judge(name, seed, suite=suite):
            return judge_table(make, suite, *read_table(data, name), seed)

        _print_means(suite, _present(data, sets or SUITES[suite]), seeds, judge)


@main.command()
@click.argument("measure", type=click.Choice(["costs", "curve-tables", "curve-streams", "sensors"]))
@_shared_options
def columns(measure, data, sets, seeds, params):
    """Costs, the curve's estimate and the sensor check. Only curve-tables takes labelled tables, the others streams."""
    make = _maker(ContinualFeatureSelector, params)

    def judge(name, seed):
        if measure == "curve-tables":
            X, y = read_table(data, name)
            dealt = np.random.default_rng(seed).permutation(len(y))[:8000]
            return judge_curve(make(seed), X.iloc[dealt], y[dealt], np.arange(len(dealt)) < 0.75 * len(dealt))
        stream = read_stream(data / f"{name}.csv.gz")
        if measure == "curve-streams":
            following = stream.n_later // 2 + 1
            rows = stream.periods <= following
            return judge_curve(make(seed), stream.table[rows], stream.truth[rows], stream.periods[rows] < following)
        return (
            judge_costs(lambda: make(seed), stream) if measure == "costs" else count_sensor_warnings(make(seed), stream)
        )

    _print_means(measure, _present(data, sets or _all_sets(data)), seeds, judge)


@main.command()
@click.argument("mode", type=click.Choice(list(MODES)))
@_shared_options
@click.option("--forest", is_flag=True, help="Judge a random forest's top columns instead.")
def budgets(mode, data, sets, seeds, params, forest):
    """Hard budgets of 3 to 50 columns, on streams, tables and cells."""
    make = _maker(ContinualFeatureSelector, params)

    def judge(name, seed):
        return judge_budgets(make, data / f"{name}.csv.gz", seed, MODES[mode], forest)

    _print_means(mode, _present(data, sets or ["digits", *_all_sets(data)]), seeds, judge)


def _all_sets(data):
    return sorted(path.name.removesuffix(".csv.gz") for path in data.glob("*.csv.gz"))


def _maker(kind, params):
    return lambda seed: kind(**params, random_state=seed)


def _present(data, names):
    """A mean over other sets than those asked for would mislead, so all must be there."""
    absent = [f"{name}.csv.gz" for name in names if name != "digits" and not (data / f"{name}.csv.gz").is_file()]
    if absent or not names:
        raise click.ClickException(f"{data} lacks {', '.join(absent) or 'NAME.csv.gz files'}. See --sets.")
    return names


def _print_means(title, names, seeds, judge):
    means = {}
    for name in names:
        means[name] = pd.DataFrame([judge(name, seed) for seed in seeds], dtype=float).mean()
        if len(means) == 1:
            _print_header(title, means[name].index)
        _print_line(name, means[name])
    _print_line("mean", pd.DataFrame(means).mean(axis=1))


def _print_header(title, measures):
    click.echo(f"\n| {title} | {' | '.join(measures)} |\n|---{'|---:' * len(measures)}|")


def _print_line(name, figures):
    cells = ("" if np.isnan(value) else f"{value:.3f}" for value in figures)
    click.echo(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
