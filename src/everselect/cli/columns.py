"""The commands about columns: which are read, under what names, and what they are worth."""

from collections.abc import Iterable
from copy import copy
from dataclasses import asdict
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import click

from everselect.cli import options, store
from everselect.cli.console import Result, say, say_table, this_run
from everselect.cli.editing import edit_command, unshielded
from everselect.cli.settings import as_arguments
from everselect.cli.store import Selector
from everselect.io.names import expanded, matching
from everselect.wording import named, percent

_UNSET = ["max-features", "max-cost", "keep", "min-class-size", "max-new-classes", "cost"]
_columns_argument = click.argument("columns", metavar="COLUMN...", nargs=-1, required=True, type=unshielded)


def _known(selector: Selector, patterns: Iterable[str], retired: bool = False) -> list[str]:
    """Spell the columns as the knowledge base does. A pattern takes only those that are `retired`, or not."""
    columns = selector.knowledge_.schema.inputs
    return expanded(patterns, [c.name for c in columns], [c.name for c in columns if (c.kind == "retired") == retired])


@edit_command
@_columns_argument
def retire(selector: Selector, columns: tuple[str, ...]) -> None:
    """Stop reading columns.

    Others take the place of those that were selected. COLUMN may be a pattern, such as 's1_*'.
    """
    selector.retire(_known(selector, columns))


@edit_command
@_columns_argument
def restore(selector: Selector, columns: tuple[str, ...]) -> None:
    """Read retired columns again.

    COLUMN may be a pattern, such as 's1_*'.
    """
    selector.restore(_known(selector, columns, retired=True))


@edit_command
@_columns_argument
def take_verbatim(selector: Selector, columns: tuple[str, ...]) -> None:
    """Take all values of columns as real from now on.

    None is then read as a code for a missing value, as rounding dust or as a harmless category.
    """
    selector.take_verbatim(_known(selector, columns))


@edit_command
@click.argument("old", type=unshielded)
@click.argument("new", type=unshielded)
def rename_column(selector: Selector, old: str, new: str) -> None:
    """Know a column by another name."""
    alike = matching(old, [column.name for column in selector.knowledge_.schema.inputs], [])
    selector.rename_column(alike[0] if alike else old, new)


@edit_command
def prune(selector: Selector) -> str | None:
    """Drop the selected columns that no class needs any more.

    They are the last of the curve, as far as they are not worth their price.
    """
    if copy(selector).prune().knowledge_.selected == selector.knowledge_.selected:
        return "No column can be dropped."  # So no step is spent on nothing.
    selector.prune()
    return None


@edit_command
@options.changeable_options
@click.option("--unset", type=click.Choice(_UNSET), multiple=True, help="Go without it. Repeatable.")
def set_(selector: Selector, unset: tuple[str, ...]) -> None:
    """Change settings that init took.

    A lower budget cuts the last columns of the curve at once. --keep, --cost and --bundles add to what was given
    before. To start them afresh, give --unset too.
    """
    from everselect.arguments import as_list

    names = [column.name for column in selector.knowledge_.schema.inputs]
    settings = as_arguments(this_run().settings, names, partial(_known, selector))
    if not settings and not unset:
        raise click.UsageError("Give a setting to change, such as --max-features 5.")
    changed: dict[str, Any] = dict.fromkeys(map(options.in_python, unset))
    earlier = selector.get_params(deep=False) | changed
    if "keep" in settings:
        schema = selector.knowledge_.schema
        kept = [key for key in as_list(earlier["keep"]) if schema.columns[schema.position(key)].kind != "retired"]
        settings["keep"] = list(dict.fromkeys([*kept, *settings["keep"]]))
    if costs := settings.get("costs"):
        repriced = [set(as_list(key)) for key in costs]
        others = {key: price for key, price in (earlier["costs"] or {}).items() if set(as_list(key)) not in repriced}
        settings["costs"] = others | costs
    selector.set(**changed | settings)


@options.kb_command
@click.option("-n", metavar="N", type=click.IntRange(1), help="Columns; ten, or five more than are selected.")
def curve(kb: Path, n: int | None) -> Result:
    """List the columns by worth, with the mean recall and the cost so far."""
    from everselect.cli.summaries import say_recalls

    selector = store.load(kb)
    points = selector.curve(n)
    rows = [
        (
            f"{'*' * point.selected} {n_columns}",
            named(point.columns),
            percent(point.recall),
            percent(point.accuracy),
            f"{point.cost:,.10g}",
            "" if point.firmness is None else f"{4 * point.firmness:g} of 4",
            "" if point.stand_in is None else f"{point.stand_in} ({percent(point.stand_in_recall or 0)})",
        )
        for n_columns, point in zip(accumulate(len(point.columns) for point in points), points, strict=True)
    ]
    headers = ["columns", "adding", "recall", "accuracy", "cost", "firm", "stand-in"]
    say_table(headers, rows, right=["columns", "recall", "accuracy", "cost"])
    say("* selected. The recall is the mean over the classes, estimated on stored rows that were left out.")
    say("It takes discovered classes for true. After a stand-in, it is the whole selection's with that swap.")
    say("Firm: how many of four searches, each without a quarter of the rows, chose the column too.")
    selected = [point for point in points if point.selected]
    if selected and sum(len(point.columns) for point in selected) == len(selector.knowledge_.selected):
        say_recalls(selected[-1].classes)
    return {"curve": [asdict(point) for point in points]}
