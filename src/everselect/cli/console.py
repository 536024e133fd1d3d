"""What the commands say. Results go to standard output, warnings and progress to standard error.

Everything passes through `visible`, so no name from a user's file can steer the terminal.
"""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TextIO

import click

from everselect.wording import in_flags, visible


@dataclass
class Run:
    """The flags that commands share, and what the run has done so far."""

    kb: str = "KB"
    as_json: bool = False
    dry_run: bool = False
    n_jobs: int | None = None
    on_cluster: bool = False
    ids: tuple[str, ...] = ()
    weight: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)  # the fields of `ReadOptions` that were given
    settings: dict[str, Any] = field(default_factory=dict)  # the selector's arguments that were given
    move: Callable[..., None] = lambda **_: None  # moves the progress bar, while there is one
    warnings: list[str] = field(default_factory=list)
    saved: bool = False


def this_run() -> Run:
    return click.get_current_context().ensure_object(Run)


def say(line: str = "", *, bold: bool = False) -> None:
    """Print one line of the result."""
    _print(line, sys.stdout, {"bold": True} if bold else {})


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


def say_table(headers: Iterable[str], rows: Iterable[Iterable[object]], *, right: Iterable[str] = ()) -> None:
    """Print a table that fits the terminal. The columns whose headers are in `right` are aligned as numbers."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    numbers = set(right)
    for header in headers:
        table.add_column(Text(visible(header)), justify="right" if header in numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    if not table.rows:
        return
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as drawn:
        console.print(table)
    print(*map(str.rstrip, drawn.get().splitlines()), sep="\n", flush=True)


def say_json(result: Mapping[str, Any]) -> None:
    """Print the one document of `--json`: the result, with the run's warnings."""
    print(json.dumps({"ok": True, **result, "warnings": this_run().warnings}, indent=2), flush=True)


def say_written(output: str, result: Mapping[str, Any], line: str) -> None:
    """End a command that wrote `output`, with its `result` as JSON or with one line."""
    if this_run().as_json:
        say_json({"output": output, **result})
    elif output != "-":
        say(line)


@contextmanager
def progress(description: str, output: str | None = None) -> Iterator[Callable[..., None]]:
    """Show a bar on standard error while the block runs, if that is a terminal and `output` is not sent to it.

    Yields the run's `move`, which takes any of `completed`, `total` and `description` by name.
    """
    run = this_run()
    if not sys.stderr.isatty() or (output == "-" and sys.stdout.isatty()):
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
