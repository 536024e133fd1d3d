"""Arguments and flags that several commands share. Most go into the `Run`, so that no command passes them along."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from everselect.addresses import Address, is_url
from everselect.cli.console import Result, this_run
from everselect.cli.store import check_output
from everselect.errors import InputError

Command = Callable[..., Any]
Flag = Callable[[Command], Command]

FILE = click.Path(dir_okay=False)


def _note_kb(ctx: click.Context, param: click.Parameter, path: Path) -> Path:
    this_run().kb = str(path)
    return path


def table_address(text: str) -> str:
    """Keep a URL's password out of every message."""
    return Address(text) if is_url(text) else text


def _shared(*names: str, **details: Any) -> Flag:
    def note(ctx: click.Context, param: click.Parameter, value: Any) -> None:
        setattr(this_run(), str(param.name), value)

    return click.option(*names, expose_value=False, callback=note, **details)


knowledge_base_argument = click.argument("kb", type=click.Path(dir_okay=False, path_type=Path), callback=_note_kb)
dry_run_option = _shared("--dry-run", is_flag=True, help="Print what would happen, and write nothing.")
id_option = _shared("--id", "ids", metavar="COLUMN", multiple=True, help="Copy this column to the output. Repeatable.")
weight_option = _shared("--weight", metavar="COLUMN", help="How much each row matters; 0 leaves it out.")
jobs_option = _shared("--jobs", "n_jobs", metavar="N", type=click.IntRange(1), help="Threads; by default, all cores.")
reason_option = click.option("--reason", is_flag=True, help="Add each row's main reason to the output.")


def _sample_size(text: str) -> int | str:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise click.BadParameter(f"{text!r} is neither a number of rows nor 'all'.")
    return text if text == "all" else int(text)


_COUNT, _SHARE = click.IntRange(1), click.FloatRange(0, 1)
INNER_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)

# By flag: its placeholder, its type and its help. One whose help ends in "Repeatable." may be given many times.
_READING = {
    "--encoding": ("NAME", str, "Of a text file, such as utf-8 or cp1250."),
    "--separator": ("CHAR", str, "A character, or comma, semicolon, tab, bar or space."),
    "--decimal": (None, click.Choice([".", ","]), "The decimal mark."),
    "--no-header": (None, bool, "The table has no header."),
    "--header-line": ("N", _COUNT, "Where the table starts."),
    "--sheet": ("NAME", str, "A workbook's sheet, by name or by number from 1."),
    "--format": ("NAME", str, "Of the input: csv, tsv, parquet, excel, jsonl, arrow, arff or h5ad."),
    "--query": ("SQL", str, "The rows to read, if TABLE is a database's URL."),
}
_SETTINGS = {
    "--method": ("NAME", click.Choice(["adaptive", "gbnrs", "hnrs"]), "adaptive (the default), gbnrs or hnrs."),
    "--max-features": ("N", _COUNT, "Select no more columns than this."),
    "--max-cost": ("PRICE", click.FloatRange(0), "Spend no more than this, on whole bundles."),
    "--keep": ("COLUMN", str, "Always select it. Repeatable."),
    "--ignore": ("COLUMN", str, "Never read it. Repeatable."),
    "--categorical": ("COLUMN", str, "Read its numbers as categories. Repeatable."),
    "--verbatim": ("COLUMN", str, "All its values are real, even -999. Repeatable."),
    "--range": ("COLUMN LOW HIGH", (str, float, float), "A column's known limits. Repeatable."),
    "--group": ("COLUMN", str, "Rows that share its value were recorded together."),
    "--row-id": ("COLUMN", str, "Your key for a row. It is stored with the row."),
    "--alarm-rate": ("SHARE", INNER_SHARE, "Of known rows, how many may be called unknown."),
    "--min-class-size": ("N", _COUNT, "A new group of fewer rows waits."),
    "--min-confidence": ("CHANCE", _SHARE, "A group that is less surely new makes no class."),
    "--max-new-classes": ("N", click.IntRange(0), "The most to discover in one period."),
    "--cost": (
        "COLUMNS PRICE",
        (str, float),
        "What a column costs, or a bundle such as 's1_*' or a,b together. Others cost 1. Repeatable.",
    ),
    "--bundles": (
        "PATTERN PRICE",
        (str, float),
        "Price many bundles: with '*_*', columns that agree in the first * are one, as s1_min and s1_max are. "
        "Repeatable.",
    ),
    "--tolerance": ("SHARE", _SHARE, "Higher gives a shorter subset; 0 fills a budget."),
    "--sample-size": ("N|all", _sample_size, "Rows that the knowledge base keeps."),
    "--seed": ("N", click.IntRange(0, 2**32 - 1), "0 by default."),
    "--jobs": ("N", _COUNT, "Threads; by default, all cores."),
}
_FIXED = ("--method", "--ignore", "--categorical", "--verbatim", "--range", "--group", "--row-id", "--seed")


def in_python(flag: str) -> str:
    """Return the selector's argument for a flag's name."""
    return {"range": "ranges", "cost": "costs", "seed": "random_state", "jobs": "n_jobs"}.get(
        flag, flag.replace("-", "_")
    )


def _note_reading(name: str, value: Any) -> None:
    this_run().reading |= {"header": not value} if name == "no_header" else {name: value}


def _note_setting(name: str, value: Any) -> None:
    this_run().settings[in_python(name)] = None if (name, value) == ("sample_size", "all") else value


def _flags(table: Mapping[str, tuple[str | None, Any, str]], note: Callable[[str, Any], None]) -> Flag:
    """Return a decorator that adds a table's flags. Each one that is given goes to `note`."""

    def callback(ctx: click.Context, param: click.Parameter, value: Any) -> None:
        if value not in (None, ()):
            note(str(param.name), value)

    def decorate(command: Command) -> Command:
        for flag, (metavar, kind, help) in reversed(list(table.items())):
            form: dict[str, Any] = {"is_flag": True} if kind is bool else {"metavar": metavar, "type": kind}
            form["multiple"] = help.endswith("Repeatable.")
            command = click.option(flag, help=help, expose_value=False, callback=callback, **form)(command)
        return command

    return decorate


reading_options = _flags(_READING, _note_reading)
selector_options = _flags(_SETTINGS, _note_setting)
changeable_options = _flags({flag: form for flag, form in _SETTINGS.items() if flag not in _FIXED}, _note_setting)


def table_options(command: Command) -> Command:
    """Add the argument TABLE, and the flags that say how to read it."""
    return click.argument("table", type=table_address)(reading_options(command))


def json_option(command: Command) -> Command:
    """Add `--json`, which prints the command's result with the run's warnings."""

    @_shared("--json", "as_json", is_flag=True, help="Print one JSON document, whatever happens.")
    @wraps(command)
    def answering(**arguments: Any) -> None:
        result = command(**arguments)
        if this_run().as_json:
            print(json.dumps({"ok": True, **result, "warnings": this_run().warnings}, indent=2), flush=True)

    return answering


def output_option(help: str, metavar: str = "OUT", suffixes: Sequence[str] = (), **details: Any) -> Flag:
    """Add `-o`, and its key to the result. A place that must not be written is refused before any work."""

    def decorate(command: Command) -> Command:
        @click.option("-o", "--output", metavar=metavar, help=help, **details)
        @wraps(command)
        def checked(output: str | None, **given: Any) -> Result:
            this_run().output = output
            check_output(output, [given.get("kb", "-"), given.get("table", "-"), *given.get("tables", ())], suffixes)
            return {"output": output, **(command(output=output, **given) or {})}

        return checked

    return decorate


table_output = output_option("A .csv, .tsv, .parquet or .xlsx file; else standard output.", default="-")


def kb_command(command: Command) -> click.Command:
    """Make a command whose first argument is KB, and that has --json."""
    return click.command()(knowledge_base_argument(json_option(command)))


def scheduler_option(command: Command) -> Command:
    """Add `--scheduler`. The command is connected while it runs."""

    @click.option("--scheduler", metavar="ADDRESS", help="Let this Dask cluster read a folder of Parquet files.")
    @wraps(command)
    def connected(scheduler: str | None, **arguments: Any) -> Any:
        if scheduler is None:
            return command(**arguments)
        try:
            from everselect.cli.cluster import connect
        except ImportError as error:
            remedy = 'Install it with: pip install ".[dask]", in a clone of everselect.'
            raise InputError(f"--scheduler needs Dask ({error}). {remedy}") from None
        this_run().on_cluster = True
        with connect(scheduler):
            return command(**arguments)

    return connected
