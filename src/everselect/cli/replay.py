"""The trial runs: `replay` on the user's table, and `demo` on scikit-learn's digits."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from everselect.atomic import write_text
from everselect.cli import options
from everselect.cli.console import progress, say, say_json, say_table, warn
from everselect.cli.report import announce_report, check_destination, no_rows_option
from everselect.errors import InputError

if TYPE_CHECKING:
    from everselect.experiments.replay import Replay
    from everselect.tables import ReadOptions

_FILE = click.Path(dir_okay=False, path_type=Path)
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@click.command()
@click.argument("table")
@click.option("--label", metavar="COLUMN", required=True, help="The column that holds each row's class.")
@click.option("--time", metavar="COLUMN", help="Stream the rows in its order, in place of a random one.")
@click.option(
    "--initial",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Of the classes, labelled at first. By default half, or with --time or --group those of the first period.",
)
@click.option(
    "--periods", metavar="N", type=click.IntRange(1), default=5, help="The most unlabelled ones; 5 by default."
)
@click.option("-o", "--output", "outputs", type=_FILE, multiple=True, help="Write NAME.html or NAME.json. Repeatable.")
@no_rows_option
@options.json_option
@options.selector_options
@options.reading_options
def replay(
    table: str,
    label: str,
    time: str | None,
    initial: float | None,
    periods: int,
    outputs: tuple[Path, ...],
    rows: bool,
    as_json: bool,
    settings: dict[str, Any],
    reading: ReadOptions,
) -> None:
    """Try everselect on a labelled table.

    Hides classes, streams them back without labels, and shows per period what was found and how the selected columns
    do on a quarter of the rows that was held out. With --time or --group the rows keep their order, and a group is
    never split.
    """
    for output in outputs:
        check_destination(output, table, (".html", ".htm", ".json"))

    import polars as pl

    from everselect.cli.inputs import first_table, naming, tracked
    from everselect.selector import ContinualFeatureSelector

    with first_table(table, reading, label, settings) as (opened, settings), naming(opened):
        if time is not None and (time := opened.resolve(time)) == opened.label:
            raise InputError(f"{time!r} is the label column. Give --time a column of dates or numbers.")
        with progress(f"Opening {table}") as move:
            whole = pl.concat(tracked(opened.chunks(), opened, move, "Reading"), how="vertical_relaxed")
        whole = whole.cast({pl.String: pl.Categorical})  # The file has said that these are no numbers.
        labels = whole.drop_in_place(str(opened.label))
        selector = ContinualFeatureSelector(**settings)
        seed = settings.get("random_state", 0)
        result = _run(whole, labels, selector, time=time, initial=initial, periods=periods, random_state=seed)

    for message in result.notes:
        warn(message)
    for period in result.periods:
        for message in period.warnings:
            warn(f"Period {period.period}: {message}")
    if not as_json:
        _print(result)
    for output in outputs:
        if output.suffix.lower() == ".json":
            write_text(output, json.dumps(result.to_dict(), indent=2) + "\n")
        else:
            result.write_report(output, rows=rows, title=f"Replay of {Path(opened.name).name}")
            if not as_json:
                announce_report(output, rows)
    if as_json:
        say_json(result.to_dict())


@click.command()
@click.option("-o", "--output", type=_FILE, default="everselect-demo.html", show_default=True, help="The report.")
def demo(output: Path) -> None:
    """Replay handwritten digits, with no download."""
    check_destination(output, "-", (".html", ".htm"))
    say("Handwritten digits of 8 by 8 pixels. Three digits are labelled; the other seven")
    say("arrive one by one, without labels, among further rows of the earlier ones.")
    say()

    import polars as pl
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = pl.from_numpy(digits.data, digits.feature_names, orient="row")
    result = _run(pixels, [_DIGITS[digit] for digit in digits.target], initial=0.3, periods=7)
    _print(result)
    result.write_report(output, title="Replay of handwritten digits")
    announce_report(output, rows=True)


def _run(*arguments: Any, **named: Any) -> Replay:
    from everselect.experiments.replay import replay_table

    with progress("Replaying") as move:
        return replay_table(*arguments, **named, progress=lambda done, total: move(completed=done, total=total))


def _print(result: Replay) -> None:
    from everselect.experiments.replay.results import accuracy_table, found_table, verdict

    for table in (found_table(result), accuracy_table(result)):
        say(table.title, bold=True)
        say_table(table.headers, table.rows, right=table.numbers)
        say(table.legend)
        say()
    say(verdict(result), bold=True)
