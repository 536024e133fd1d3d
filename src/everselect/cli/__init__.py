"""The `everselect` command.

Modules here import NumPy, scikit-learn, polars and rich inside functions, so that `--help` and `show` stay quick.
"""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec

import click

from everselect.cli.failures import GuardedGroup

_HOMES = {
    "demo": "replay",
    "init": "learning",
    "update": "learning",
    "show": "show",
    "report": "report",
    "transform": "applying",
    "predict": "applying",
    "rename": "editing",
    "merge": "editing",
    "reject": "editing",
    "retire": "editing",
    "prune": "editing",
    "undo": "editing",
    "replay": "replay",
    "paper": "paper",
}


class _Commands(GuardedGroup):
    """Lists the commands in the order in which people meet them, and imports only the one that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _HOMES or not find_spec(f"{__name__}.{_HOMES[cmd_name]}"):
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_HOMES[cmd_name]}"), cmd_name)
        return command


@click.group("everselect", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="everselect", message="%(package)s %(version)s")
def main() -> None:
    """Keep a small set of columns that tells a table's classes apart, while unlabelled batches bring new classes.

    \b
    everselect init plant.kb history.csv --label state
    everselect update plant.kb week-01.csv
    everselect show plant.kb
    """
