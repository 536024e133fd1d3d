"""The trial runs: `replay` on the user's table, and `demo` on scikit-learn's digits."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import everselect
from everselect.atomic import write_text
from everselect.cli import options
from everselect.cli.console import Result, progress, say, say_table, this_run, warn
from everselect.cli.showing import PAGE, announce_report, no_rows_option, page_option
from everselect.cli.store import check_output
from everselect.errors import InputError

if TYPE_CHECKING:
    from everselect.experiments.replay import Replay

_DEMO_BUDGET = 10
_DEMO = f"Which {_DEMO_BUDGET} of 64 pixels tell handwritten digits apart, as new digits arrive?"
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def _numbers(kind: type) -> Callable[[str], list[Any]]:
    def read(text: str) -> list[Any]:
        try:
            return [] if text == "none" else [kind(word) for word in text.split(",")]
        except ValueError:
            numbers = "whole numbers" if kind is int else "numbers"
            raise click.BadParameter(f"{text!r} is no list of {numbers} with commas between.") from None

    return read


@click.command()
@click.option("--label", metavar="COLUMN", required=True, help="The column that holds each row's class.")
@click.option("--period", metavar="COLUMN", help="Stream the table's own periods. The first is labelled.")
@click.option("--time", metavar="COLUMN", help="Stream the rows in its order.")
@click.option(
    "--initial",
    metavar="SHARE",
    type=options.INNER_SHARE,
    help="Of the classes, labelled at first. By default half, or in a stream in order those of the first period.",
)
@click.option("--periods", metavar="N", type=click.IntRange(1), help="The most unlabelled ones; 5 by default.")
@click.option("--labels", metavar="0,5,10", type=_numbers(int), help="Rows labelled on request after each period.")
@click.option("--seeds", metavar="0,1,2", type=_numbers(int), help="Repeat each run, and give the spread.")
@click.option(
    "--rival",
    "rivals",
    metavar="NAME",
    multiple=True,
    help="frozen, forest, gbnrs, hnrs, arf, a scikit-learn class, FILE.py:NAME or MODULE:NAME. Repeatable.",
)
@click.option(
    "--confidences", metavar="0.3,0.9|none", type=_numbers(float), help="Other values of --min-confidence to try."
)
@click.option("-o", "--output", "outputs", type=options.FILE, multiple=True, help="NAME.html or NAME.json. Repeatable.")
@no_rows_option
@options.json_option
@options.selector_options
@options.table_options
def replay(table: str, label: str, outputs: tuple[str, ...], rows: bool, **plan: Any) -> Result:
    """Try everselect on a labelled table.

    Streams the table with labels in the first period only, and scores each period's answers before learning from it.
    With --period the periods are the table's own. Otherwise they are cut, classes are hidden, and the last quarter of
    each class is held out. Rows are never shuffled. Rivals meet the same periods with as many labels.
    """
    if plan["seeds"] and "random_state" in this_run().settings:
        raise click.UsageError("Give either --seed or --seeds.")
    for output in outputs:
        check_output(output, [table], (*PAGE, ".json"))

    import polars as pl

    from everselect.cli.inputs import first_table, tracked

    with first_table(table, label) as (opened, settings):
        keys = {flag: opened.resolve(plan[flag]) for flag in ("time", "period") if plan[flag] is not None}
        if opened.label in keys.values():
            raise InputError(f"{opened.label!r} is the label column. --time and --period say when a row came.")
        with progress(f"Opening {table}"):
            whole = pl.concat(tracked(opened.chunks(), opened))
        exact = [opened.whole_column(name) for name in set(keys.values()) if whole[name].dtype != pl.String]
        whole = whole.with_columns(exact).cast({pl.String: pl.Categorical})  # The file has said that text is no number.
        labels, selector = whole.drop_in_place(str(opened.label)), everselect.ContinualFeatureSelector(**settings)
        plan |= keys | {"rivals": plan["rivals"] or None, "random_state": settings.get("random_state", 0)}
        with redirect_stdout(sys.stderr):  # What a rival prints is no part of the result.
            result = _run(whole, labels, selector, **plan)

    for message in result.notes:
        warn(message)
    for record in result.periods:
        for message in record.warnings:
            warn(f"Period {record.period}: {message}")
    _print(result)
    for output in outputs:
        if output.lower().endswith(".json"):
            write_text(output, json.dumps(result.to_dict(), indent=2) + "\n")
        else:
            result.write_report(output, rows=rows, title=f"Replay of {Path(opened.name).name}")
            announce_report(output, rows)
    return result.to_dict()


@click.command()
@page_option(default="everselect-demo.html")
def demo(output: str) -> None:
    """Replay handwritten digits, with no download."""
    say(_DEMO, bold=True)

    import polars as pl
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = pl.from_numpy(digits.data, digits.feature_names, orient="row")
    selector = everselect.ContinualFeatureSelector(max_features=_DEMO_BUDGET, tolerance=0)
    result = _run(pixels, [_DIGITS[digit] for digit in digits.target], selector, initial=0.3, periods=7)
    _print(result)
    result.write_report(output, title=_DEMO)
    announce_report(output, rows=True)


def _run(*arguments: Any, **named: Any) -> "Replay":
    from everselect.experiments.replay import replay_table

    with progress("Replaying") as move:
        return replay_table(*arguments, **named, progress=lambda done, total: move(completed=done, total=total))


def _print(result: "Replay") -> None:
    from everselect.experiments.replay.results import introduction, parts

    say(introduction(result))
    for part in parts(result):
        say()
        say(part.title, bold=True)
        for sentence in part.sentences:
            say(f"  {sentence}")
        for table in part.tables:
            say()
            say(table.title)
            say_table(table.rows[0], map(dict.values, table.rows), right=table.rows[0].keys() - table.texts)
            say(table.legend)
