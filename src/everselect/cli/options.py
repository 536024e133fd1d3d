"""Arguments and flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from everselect.addresses import Address, is_url
from everselect.errors import InputError

Command = Callable[..., None]

knowledge_base_argument = click.argument("kb", type=click.Path(dir_okay=False, path_type=Path))
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document, whatever happens.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Print what would happen, and write nothing.")
id_option = click.option(
    "--id", "ids", metavar="COLUMN", multiple=True, help="Copy this column to the output. Repeatable."
)
output_option = click.option(
    "-o", "--output", metavar="OUT", default="-", help="A .csv, .tsv, .parquet or .xlsx file; else standard output."
)
reason_option = click.option("--reason", is_flag=True, help="Add each row's main reason to the output.")
partial_option = click.option("--partial", is_flag=True, help="The table may lack columns that are not selected.")
weight_option = click.option("--weight", metavar="COLUMN", help="How much each row matters; 0 leaves it out.")
jobs_option = click.option(
    "--jobs", "n_jobs", metavar="N", type=click.IntRange(1), help="Threads; by default, all cores."
)


def _sample_size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text == "all":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise click.BadParameter(f"{text!r} is neither a number of rows nor 'all'.")
    return int(text)


_READING = {
    "encoding": click.option("--encoding", metavar="NAME", help="Of a text file, such as utf-8 or cp1250."),
    "separator": click.option(
        "--separator", metavar="CHAR", help="A character, or comma, semicolon, tab, bar or space."
    ),
    "decimal": click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    "header": click.option("--no-header", "header", flag_value=False, default=True, help="The table has no header."),
    "header_line": click.option("--header-line", metavar="N", type=click.IntRange(1), help="Where the table starts."),
    "sheet": click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or by number from 1."),
    "format": click.option(
        "--format", metavar="NAME", help="Of the input: csv, tsv, parquet, excel, jsonl, arrow, arff or h5ad."
    ),
    "query": click.option("--query", metavar="SQL", help="The rows to read, if TABLE is a database's URL."),
}

_SELECTOR = {
    "method": click.option(
        "--method",
        metavar="NAME",
        type=click.Choice(["adaptive", "gbnrs", "hnrs"]),
        help="adaptive (the default), gbnrs or hnrs.",
    ),
    "max_features": click.option(
        "--max-features", metavar="N", type=click.IntRange(1), help="Select no more columns than this."
    ),
    "max_cost": click.option(
        "--max-cost", metavar="PRICE", type=click.FloatRange(0), help="Spend no more than this, on whole bundles."
    ),
    "keep": click.option("--keep", metavar="COLUMN", multiple=True, help="Always select it. Repeatable."),
    "ignore": click.option("--ignore", metavar="COLUMN", multiple=True, help="Never read it. Repeatable."),
    "categorical": click.option(
        "--categorical", metavar="COLUMN", multiple=True, help="Read its numbers as categories. Repeatable."
    ),
    "verbatim": click.option(
        "--verbatim", metavar="COLUMN", multiple=True, help="All its values are real, even -999. Repeatable."
    ),
    "ranges": click.option(
        "--range",
        "ranges",
        metavar="COLUMN LOW HIGH",
        type=(str, float, float),
        multiple=True,
        help="A column's known limits. Repeatable.",
    ),
    "group": click.option("--group", metavar="COLUMN", help="Rows that share its value were recorded together."),
    "row_id": click.option("--row-id", metavar="COLUMN", help="Your key for a row. It is stored with the row."),
    "alarm_rate": click.option(
        "--alarm-rate",
        metavar="SHARE",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        help="Of known rows, how many may be called unknown.",
    ),
    "min_class_size": click.option(
        "--min-class-size", metavar="N", type=click.IntRange(1), help="A new group of fewer rows waits."
    ),
    "min_confidence": click.option(
        "--min-confidence",
        metavar="CHANCE",
        type=click.FloatRange(0, 1),
        help="A group that is less surely new makes no class.",
    ),
    "max_new_classes": click.option(
        "--max-new-classes", metavar="N", type=click.IntRange(0), help="The most to discover in one period."
    ),
    "costs": click.option(
        "--cost",
        "costs",
        metavar="COLUMNS PRICE",
        type=(str, float),
        multiple=True,
        help="What a column costs, or a bundle such as 's1_*' or a,b together. Others cost 1. Repeatable.",
    ),
    "bundles": click.option(
        "--bundles",
        metavar="PATTERN PRICE",
        type=(str, float),
        multiple=True,
        help="Price many bundles: with '*_*', columns that agree in the first * are one, as s1_min and s1_max are.",
    ),
    "tolerance": click.option(
        "--tolerance",
        metavar="SHARE",
        type=click.FloatRange(0, 1),
        help="Higher gives a shorter subset; 0 fills a budget.",
    ),
    "sample_size": click.option(
        "--sample-size", metavar="N|all", callback=_sample_size, help="Rows that the knowledge base keeps."
    ),
    "random_state": click.option(
        "--seed", "random_state", metavar="N", type=click.IntRange(0, 2**32 - 1), help="0 by default."
    ),
    "n_jobs": jobs_option,
}
_FIXED = ("method", "ignore", "categorical", "verbatim", "ranges", "group", "row_id", "random_state")


def reading_options(command: Command) -> Command:
    """Add the flags that say how to read a file. The command gets them as `reading`, a `ReadOptions`."""

    def bundle(given: dict[str, Any]) -> Any:
        from everselect.io.tables import ReadOptions

        return ReadOptions(**given)

    @wraps(command)
    def without_passwords(**arguments: Any) -> None:
        command(**{name: _as_addresses(value) for name, value in arguments.items()})

    return _bundled(without_passwords, "reading", _READING, bundle)


def _as_addresses(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_addresses, value))
    return Address(value) if is_url(value) else value


def selector_options(command: Command) -> Command:
    """Add a flag for each of the selector's arguments. The command gets those that were given as `settings`, a dict."""
    return _bundled(command, "settings", _SELECTOR, _given_settings)


def changeable_options(command: Command) -> Command:
    """As `selector_options`, for the arguments that can change after the first fit."""
    return _bundled(command, "settings", {k: v for k, v in _SELECTOR.items() if k not in _FIXED}, _given_settings)


def _given_settings(given: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in given.items() if value not in (None, ())}
    if "ranges" in settings:
        settings["ranges"] = {column: (low, high) for column, low, high in settings["ranges"]}
    if settings.get("sample_size") == "all":
        settings["sample_size"] = None
    return settings


def scheduler_option(command: Command) -> Command:
    """Add `--scheduler`. The command is connected while it runs, and gets `on_cluster`."""

    @click.option("--scheduler", metavar="ADDRESS", help="Let this Dask cluster read a folder of Parquet files.")
    @wraps(command)
    def connected(scheduler: str | None, **arguments: Any) -> None:
        if scheduler is None:
            return command(**arguments, on_cluster=False)
        try:
            from everselect.cli.cluster import connect
        except ImportError as error:
            remedy = 'Install it with: pip install ".[dask]", in a clone of everselect.'
            raise InputError(f"--scheduler needs Dask ({error}). {remedy}") from None
        with connect(scheduler):
            return command(**arguments, on_cluster=True)

    return connected


def _bundled(
    command: Command,
    name: str,
    options: dict[str, Any],
    bundle: Callable[[dict[str, Any]], Any],
) -> Command:
    @wraps(command)
    def with_bundle(**arguments: Any) -> None:
        given = {key: arguments.pop(key) for key in options}
        command(**arguments, **{name: bundle(given)})

    decorated: Command = with_bundle
    for option in reversed(options.values()):
        decorated = option(decorated)
    return decorated
