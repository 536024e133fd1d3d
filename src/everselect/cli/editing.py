"""The commands with which people correct what was learned."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from everselect.cli import options, store
from everselect.cli.console import this_run
from everselect.cli.summaries import conclude, finding_documents, warn_of
from everselect.wording import counted, in_flags, named

if TYPE_CHECKING:
    from everselect.selector import ContinualFeatureSelector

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
    def command(kb: Path, **arguments: Any) -> None:
        with store.changing(kb) as selector:
            before = selector.knowledge_
            said = apply(selector=selector, **arguments)
        after = selector.knowledge_
        steps = after.log[len(before.log) :]
        change = None if after is before else said or ", then ".join(step.text for step in steps)
        findings = [finding for step in steps for finding in after.findings_of(step)]
        warn_of(findings, kb)
        added = [after.schema.names[j] for j in after.selected if j not in before.selected]
        dropped = [before.schema.names[j] for j in before.selected if j not in after.selected]
        done = "Would be done" if this_run().dry_run else "Done"
        lines = [f"{done}: {change}." if change else said or "Nothing has changed."]
        lines += [f"  {in_flags(finding.message)}" for finding in findings if finding.news]
        lines += [f"  Dropped from the selection: {named(dropped)}"] * bool(dropped)
        lines += [f"  Added to the selection: {named(added)}"] * bool(added)
        result: dict[str, Any] = {"change": change, "added_features": added, "dropped_features": dropped}
        conclude(after, lines, result | {"findings": finding_documents(findings, kb)})

    with_flags = options.dry_run_option(options.json_option(options.knowledge_base_argument(command)))
    return click.command(cls=_Edit)(with_flags)


@edit_command
@click.argument("old", type=unshielded)
@click.argument("new", type=unshielded)
def rename(selector: ContinualFeatureSelector, old: str, new: str) -> None:
    """Give a class another name."""
    has_numbers = not isinstance(selector.knowledge_.classes.unknown_name, str)
    numbered = has_numbers and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", new)
    selector.rename(old, int(new) if numbered else new)


@edit_command
@click.argument("classes", metavar="CLASS...", nargs=-1, required=True, type=unshielded)
def merge(selector: ContinualFeatureSelector, classes: tuple[str, ...]) -> None:
    """Make several classes one.

    It takes the first of their names that a person gave, or else the first.
    """
    selector.merge(*classes)


@edit_command
@click.argument("name", metavar="CLASS", type=unshielded)
def reject(selector: ContinualFeatureSelector, name: str) -> None:
    """Forget a class that is none, and its rows.

    Such rows are left unknown when they come back. Columns that were selected for it stay until you prune.
    """
    selector.reject(name)


@edit_command
@click.option(
    "--to", metavar="STEP", type=click.IntRange(0), help="Return to the state just after this step of the log."
)
def undo(selector: ContinualFeatureSelector, to: int | None) -> str | None:
    """Take back the last update or edit.

    Repeat it, or give --to, to go back up to ten steps. The tables of an update that is undone count as not applied.
    """
    from everselect.knowledge.undo import undoable

    change = undoable(selector.knowledge_, to)
    selector.undo(to)
    return change and f"undoing {change}"


@edit_command
def drop_undo(selector: ContinualFeatureSelector) -> str:
    """Drop the earlier states for good.

    They hold the rows that were rejected and the values that were retired in the last ten steps.
    """
    n_states = len(selector.knowledge_.earlier)
    selector.drop_undo()
    return f"dropping {counted(n_states, 'earlier state')}"
