"""The commands with which people correct what was learned."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from everselect.cli import options, store
from everselect.cli.summaries import conclude
from everselect.wording import named

if TYPE_CHECKING:
    from everselect.selector import ContinualFeatureSelector

_SHIELD = "\0"  # No real argument can hold it.


class _Edit(click.Command):
    """Takes `-2` for the class of that name, where click would look for a flag."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [_SHIELD + arg if re.fullmatch(r"-[0-9.]+", arg) else arg for arg in args])


def _name(text: str) -> str:
    return text.removeprefix(_SHIELD)


def _edit(apply: Callable[..., None]) -> click.Command:
    """Make a command of a function that edits a selector. Its own arguments follow KB."""

    @wraps(apply)
    def command(kb: Path, dry_run: bool, as_json: bool, **arguments: Any) -> None:
        with store.changing(kb, dry_run=dry_run) as selector:
            before = selector._kb
            apply(selector, **arguments)
        after = selector._kb
        change = None if after is before else f"undoing {before.change}" if after is before.previous else after.change
        added = [name for name in after.selected_names if name not in before.selected_names]
        dropped = [name for name in before.selected_names if name not in after.selected_names]
        lines = [f"{'Would be done' if dry_run else 'Done'}: {change}." if change else "No column can be dropped."]
        lines += [f"  Dropped from the selection: {named(dropped)}"] * bool(dropped)
        lines += [f"  Added to the selection: {named(added)}"] * bool(added)
        result = {"change": change, "added_features": added, "dropped_features": dropped}
        conclude(after, lines, result, dry_run=dry_run, as_json=as_json)

    with_flags = options.dry_run_option(options.json_option(options.knowledge_base_argument(command)))
    return click.command(cls=_Edit)(with_flags)


@_edit
@click.argument("old", type=_name)
@click.argument("new", type=_name)
def rename(selector: ContinualFeatureSelector, old: str, new: str) -> None:
    """Give a class another name."""
    numbered = not isinstance(selector.unknown_label_, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", new)
    selector.rename(old, int(new) if numbered else new)


@_edit
@click.argument("classes", metavar="CLASS...", nargs=-1, required=True, type=_name)
def merge(selector: ContinualFeatureSelector, classes: tuple[str, ...]) -> None:
    """Make several classes one.

    It takes the first of their names that a person gave, or else the first.
    """
    selector.merge(*classes)


@_edit
@click.argument("name", metavar="CLASS", type=_name)
def reject(selector: ContinualFeatureSelector, name: str) -> None:
    """Forget a class that is none, and its rows.

    Columns that were selected for it stay until you prune.
    """
    selector.reject(name)


@_edit
@click.argument("column", type=_name)
def retire(selector: ContinualFeatureSelector, column: str) -> None:
    """Never read a column again.

    If it was selected, others take its place.
    """
    from everselect.tables.header import fold

    alike = [name for name in selector._kb.schema.names if fold(name) == fold(column)]
    selector.retire(alike[0] if len(alike) == 1 else column)


@_edit
def prune(selector: ContinualFeatureSelector) -> None:
    """Drop the selected columns that no class needs any more."""
    before = selector._kb
    if selector.prune()._kb.selected == before.selected:
        selector._knowledge = before  # The one step that undo keeps is not spent on nothing.


@_edit
def undo(selector: ContinualFeatureSelector) -> None:
    """Take back the last update or edit.

    Only one step is kept. The tables of an update that is undone count as not applied.
    """
    selector.undo()
