"""The command that writes the report."""

from __future__ import annotations

from pathlib import Path

import click

from everselect.atomic import write_text
from everselect.cli import options, store
from everselect.cli.console import say
from everselect.errors import InputError

no_rows_option = click.option(
    "--no-rows", "rows", flag_value=False, default=True, help="Leave real rows and all values out of the report."
)


def check_destination(output: Path, source: str | Path, suffixes: tuple[str, ...]) -> None:
    """Refuse before the work is done. The suffix also keeps a slip from replacing a table or a knowledge base."""
    store.check_output(output, [source])
    if output.suffix.lower() not in suffixes:
        raise InputError(f"{output}: end the name in {' or '.join(suffixes)}.")


def announce_report(output: Path, rows: bool) -> None:
    say(f"The report is in {output.absolute()}" + ("" if rows else " (without real rows)"))


@click.command()
@options.knowledge_base_argument
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="report.html", show_default=True
)
@no_rows_option
def report(kb: Path, output: Path, rows: bool) -> None:
    """Write a page that explains the knowledge base.

    It is one HTML file that opens offline. What needs a decision comes first, with the commands to paste. It holds the
    rows to label and a few real rows of each discovered class, unless --no-rows is given.
    """
    check_destination(output, store.require(kb), (".html", ".htm"))

    from everselect import arguments
    from everselect.geometry.compute import threads
    from everselect.knowledge import archive
    from everselect.learning.columns.curve import curve
    from everselect.learning.context import Period
    from everselect.report.page import render_page
    from everselect.report.reader import Reader

    saved = archive.read(kb)
    given = arguments.Arguments(**arguments.as_given(saved.settings | {"method": "adaptive"}))
    with threads(given.n_jobs):  # The curve is the same for every method, and the file may not hold its own.
        points = curve(Period(given, saved.kb.seed, 0), saved.kb)
    # An edit needs the method, so for a user's own the page suggests Python calls in place of commands.
    page = render_page(Reader(saved.kb, rows, None if saved.has_own_method else str(kb)), kb.name, points)
    write_text(output, page)
    announce_report(output, rows)
