"""Print the figures on quality as Markdown tables."""

import json
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.quality.columns import count_sensor_warnings, judge_costs, judge_curve
from benchmarks.quality.streams import Stream, judge_stream
from benchmarks.quality.tables import SUITES, judge_table, read_table
from benchmarks.rival import PlainForest, Rival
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
        click.option("--rival", is_flag=True, help="Judge the stand-in from scikit-learn's parts instead."),
    ):
        command = option(command)
    return command


@click.group()
def main():
    """Measure what the selector finds and selects. docs/datasets.md has the data's layout and the measures."""
    warnings.simplefilter("ignore", EverselectWarning)


@main.command()
@_shared_options
@click.option("--labels", type=click.IntRange(0), default=0, help="Label so many suggested rows after each period.")
@click.option("--dealt", is_flag=True, help="First deal each class's rows among its periods at random.")
def streams(data, sets, seeds, params, rival, labels, dealt):
    """Real streams, in their own order."""
    make = _maker(PlainForest if rival else ContinualFeatureSelector, params)
    sets = sets or sorted(path.name.removesuffix(".csv.gz") for path in data.glob("*.csv.gz"))

    def judge(name, seed):
        return judge_stream(make(seed), Stream.read(data / f"{name}.csv.gz", dealt, seed), labels)

    _print_means("stream", _present(data, sets), seeds, judge)


@main.command()
@_shared_options
@click.option("--counts", type=_comma_separated(int), metavar="0,5,10", default="0,5,10,20", help="Labels a period.")
@click.option("--random", "at_random", is_flag=True, help="Label rows drawn at random, and not the suggested ones.")
@click.option("--dealt", is_flag=True, help="As for streams.")
def labels(data, sets, seeds, params, rival, counts, at_random, dealt):
    """How `right` on each stream grows with the number of labels."""
    if rival and at_random:
        raise click.UsageError("The rival asks its own questions.")
    make = _maker(PlainForest if rival else ContinualFeatureSelector, params)
    sets = _present(data, sets or sorted(path.name.removesuffix(".csv.gz") for path in data.glob("*.csv.gz")))
    click.echo(f"| labels | {' | '.join(sets)} | mean | kept |\n|---{'|---:' * (len(sets) + 2)}|")

    def judge(name, seed, count):
        stream, rng = Stream.read(data / f"{name}.csv.gz", dealt, seed), np.random.default_rng(seed)
        return {"set": name} | judge_stream(make(seed), stream, count, rng if at_random else None, trees=False)

    for count in counts:
        runs = pd.DataFrame(judge(name, seed, count) for name in sets for seed in seeds)
        by_set = runs.groupby("set", sort=False)["right"].mean().to_dict()
        _print_line(count, by_set | {"mean": runs["right"].mean(), "kept": runs["kept"].mean()})


@main.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@_shared_options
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
def columns(measure, data, sets, seeds, params, rival):
    """Costs, the curve's estimate and the sensor check. Only curve-tables takes labelled tables, the others streams."""
    if rival:
        raise click.UsageError("The rival has no costs, curve or sensor check.")
    make = _maker(ContinualFeatureSelector, params)

    def judge(name, seed):
        if measure == "curve-tables":
            X, y = read_table(data, name)
            dealt = np.random.default_rng(seed).permutation(len(y))[:8000]
            return judge_curve(make(seed), X.iloc[dealt], y[dealt], np.arange(len(dealt)) < 0.75 * len(dealt))
        stream = Stream.read(data / f"{name}.csv.gz", False, seed)
        if measure == "curve-streams":
            return judge_curve(make(seed), stream.X, stream.truth, stream.periods <= stream.n_later // 2)
        return (
            judge_costs(lambda: make(seed), stream) if measure == "costs" else count_sensor_warnings(make(seed), stream)
        )

    sets = sets or sorted(path.name.removesuffix(".csv.gz") for path in data.glob("*.csv.gz"))
    _print_means(measure, _present(data, sets), seeds, judge)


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
            click.echo(f"\n| {title} | {' | '.join(means[name].index)} |\n|---{'|---:' * len(means[name])}|")
        _print_line(name, means[name])
    _print_line("mean", pd.DataFrame(means).mean(axis=1))


def _print_line(name, figures):
    cells = (f"{value:.3f}" if measure in ("alarms", "alone") else f"{value:.2f}" for measure, value in figures.items())
    click.echo(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
