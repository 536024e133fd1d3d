"""The commands with which people correct what was learned."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from everselect.cli import options, store
from everselect.cli.console import Result
from everselect.cli.store import Selector
from everselect.wording import counted

_SHIELD = "\0"  # No real argument can hold it.


class _Edit(click.Command):
    """Takes `-2` for the class of that name, where click would look for a flag."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [_SHIELD + arg if re.fullmatch(r"-[0-9.]+", arg) else arg for arg in args])


def unshielded(text: str) -> str:
    return text.removeprefix(_SHIELD)


def edit_command(apply: Callable[..., str | None]) -> click.Command:
    """Make a command of a function that edits a selector. Its own arguments follow KB.

    The function returns its words for the change only if that is not the step that it logged.
    """

    @wraps(apply)
    def command(kb: Path, **arguments: Any) -> Result:
        from everselect.cli.summaries import conclude_edit

        with store.changing(kb) as selector:
            before = selector.knowledge_
            said = apply(selector=selector, **arguments)
        return conclude_edit(before, selector.knowledge_, said)

    with_flags = options.dry_run_option(options.json_option(options.knowledge_base_argument(command)))
    return click.command(apply.__name__.strip("_").replace("_", "-"), cls=_Edit)(with_flags)


@edit_command
@click.argument("old", type=unshielded)
@click.argument("new", type=unshielded)
def rename(selector: Selector, old: str, new: str) -> None:
    """Give a class another name."""
    has_numbers = not isinstance(selector.knowledge_.classes.unknown_name, str)
    numbered = has_numbers and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", new)
    selector.rename(old, int(new) if numbered else new)


@edit_command
@click.argument("classes", metavar="CLASS...", nargs=-1, required=True, type=unshielded)
def merge(selector: Selector, classes: tuple[str, ...]) -> None:
    """Make several classes one.

    It takes the first of their names that a person gave, or else the first.
    """
    selector.merge(*classes)


@edit_command
@click.argument("name", metavar="CLASS", type=unshielded)
def reject(selector: Selector, name: str) -> None:
    """Forget a class that is none, and its rows.

    Such rows are left unknown when they come back. Columns that were selected for it stay until you prune.
    """
    selector.reject(name)


@edit_command
@click.option("--to", metavar="STEP", type=click.IntRange(0), help="Return to the state just after this step.")
def undo(selector: Selector, to: int | None) -> str | None:
    """Take back the last update or edit.

    Repeat it, or give --to, to go back up to ten steps. The tables of an update that is undone count as not applied.
    """
    from everselect.knowledge.undo import undoable

    change = undoable(selector.knowledge_, to)
    selector.undo(to)
    return change and f"undoing {change}"


@edit_command
def drop_undo(selector: Selector) -> str:
    """Drop the earlier states for good.

    They hold the rows that were rejected and the values that were retired in the last ten steps.
    """
    n_states = len(selector.knowledge_.earlier)
    selector.drop_undo()
    return f"dropping {counted(n_states, 'earlier state')}"
