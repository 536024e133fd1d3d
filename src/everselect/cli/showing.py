"""The commands that say what a knowledge base holds: `show`, `log` and `report`."""

from functools import partial
from pathlib import Path

import click

from everselect.atomic import write_text
from everselect.cli import options, store
from everselect.cli.console import Result, say, this_run

PAGE = (".html", ".htm")
page_option = partial(options.output_option, "The report.", "FILE", PAGE, type=options.FILE, show_default=True)
no_rows_option = click.option(
    "--no-rows", "rows", flag_value=False, default=True, help="Leave real rows and all values out of the report."
)


def announce_report(output: str, rows: bool) -> None:
    say(f"The report is in {Path(output).absolute()}" + ("" if rows else " (without real rows)"))


@options.kb_command
@click.option("--all", "everything", is_flag=True, help="Cut no list short.")
def show(kb: Path, everything: bool) -> Result | None:
    """Print the selection, the classes and the reasons."""
    from everselect.cli import contents

    saved = store.read(kb)
    if this_run().as_json:
        return contents.document(saved.kb, saved.method_name)
    contents.show(saved.kb, saved.method_name, everything)
    return None


@options.kb_command
def log(kb: Path) -> Result:
    """List every fit, period and edit, with what it changed."""
    from everselect.cli import contents

    return contents.log(store.read(kb).kb)


@click.command()
@options.knowledge_base_argument
@page_option(default="report.html")
@no_rows_option
def report(kb: Path, output: str, rows: bool) -> None:
    """Write a page that explains the knowledge base.

    It is one HTML file that opens offline. What needs a decision comes first, with the commands to paste. It holds the
    rows to label and a few real rows of each discovered class, unless --no-rows is given.
    """
    from everselect import arguments
    from everselect.geometry.compute import threads
    from everselect.learning.columns.curve import curve
    from everselect.learning.context import Period
    from everselect.report.page import render_page
    from everselect.report.reader import Reader

    saved = store.read(kb)
    given = arguments.Arguments(**arguments.as_given(saved.settings | {"method": "adaptive"}))
    with threads(given.n_jobs):  # The curve is the same for every method, and the file may not hold its own.
        points = curve(Period(given, saved.kb.seed, 0), saved.kb)
    # An edit needs the method, so for a user's own the page suggests Python calls in place of commands.
    page = render_page(Reader(saved.kb, rows, None if saved.has_own_method else str(kb)), kb.name, points)
    write_text(output, page)
    announce_report(output, rows)
