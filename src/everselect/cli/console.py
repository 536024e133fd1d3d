"""What the commands say. Results go to standard output, warnings and progress to standard error.

Everything passes through `visible`, so no name from a user's file can steer the terminal.
"""

import shutil
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TextIO

import click

from everselect.wording import in_flags, visible

Result = dict[str, Any]
"""What a command returns. `--json` prints it, in place of all that the command says."""


@dataclass
class Run:
    """The flags that commands share, and what the run has done so far."""

    kb: str = "KB"
    output: str | None = None
    as_json: bool = False
    dry_run: bool = False
    n_jobs: int | None = None
    on_cluster: bool = False
    ids: tuple[str, ...] = ()
    weight: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)  # the fields of `Request` that were given
    settings: dict[str, Any] = field(default_factory=dict)  # the selector's arguments that were given
    move: Callable[..., None] = lambda **_: None  # moves the progress bar, while there is one
    warnings: list[str] = field(default_factory=list)
    saved: bool = False
    status: int = 0


def this_run() -> Run:
    return click.get_current_context().ensure_object(Run)


def say(line: str = "", *, bold: bool = False) -> None:
    """Print one line of the result. It gives way to JSON, and to a table on standard output."""
    if not this_run().as_json:
        _print(line, sys.stderr if this_run().output == "-" else sys.stdout, {"bold": True} if bold else {})


def note(line: str, color: str | None = None) -> None:
    """Print one line on standard error."""
    _print(line, sys.stderr, {"fg": color} if color else {})


def warn(message: str) -> None:
    message = in_flags(message)
    this_run().warnings.append(message)
    note(f"Warning: {message}", "yellow")


def _print(line: str, stream: TextIO, style: Mapping[str, Any]) -> None:
    line = visible(line)
    if stream.isatty():  # In a log, a message stays on one line for grep.
        indent = " " * (len(line) - len(line.lstrip()) + 2 * line.startswith(" "))
        width = shutil.get_terminal_size().columns
        line = textwrap.fill(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
        line = click.style(line, **style) if style else line
    print(line, file=stream, flush=True)


def say_table(headers: Iterable[str], rows: Iterable[Iterable[object]], *, right: Collection[str] = ()) -> None:
    """Print a table that fits the terminal. The columns whose headers are in `right` are aligned as numbers."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        table.add_column(Text(visible(header)), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    if this_run().as_json or not table.rows:
        return
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as drawn:
        console.print(table)
    print(*map(str.rstrip, drawn.get().splitlines()), sep="\n", flush=True)


def say_written(what: str, more: str = ".") -> None:
    if (output := this_run().output) not in (None, "-"):
        say(f"Wrote {what} to {output}{more}")


@contextmanager
def progress(description: str) -> Iterator[Callable[..., None]]:
    """Show a bar on standard error while the block runs, if that is a terminal and no table is sent to it.

    Yields the run's `move`, which takes any of `completed`, `total` and `description` by name.
    """
    run = this_run()
    if not sys.stderr.isatty() or (run.output == "-" and sys.stdout.isatty()):
        yield run.move
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(visible(description), total=None)

        def move(*, completed: int | None = None, total: int | None = None, description: str | None = None) -> None:
            bar.update(task, completed=completed, total=total, description=description and visible(description))
            bar.tasks[0].finished_time = None  # A full bar would stop the clock, though another pass may follow.

        run.move = move
        yield move
