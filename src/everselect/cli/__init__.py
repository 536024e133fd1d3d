"""The `everselect` command.

Modules here import NumPy, scikit-learn, polars and rich inside functions, so that `--help` and `show` stay quick.
"""

from __future__ import annotations

import click

from everselect.cli import (
    applying,
    columns,
    editing,
    learning,
    paper,
    replay,
    report,
    sharing,
    show,
    teaching,
    trust,
)
from everselect.cli.failures import GuardedGroup

_COMMANDS = [
    replay.demo,
    learning.init,
    learning.update,
    teaching.suggest,
    teaching.label,
    trust.score,
    show.show,
    report.report,
    applying.transform,
    applying.predict,
    trust.explain,
    teaching.pending,
    teaching.export,
    sharing.share,
    sharing.absorb,
    sharing.freeze,
    editing.rename,
    editing.merge,
    teaching.split,
    editing.reject,
    columns.retire,
    columns.restore,
    columns.rename_column,
    columns.take_verbatim,
    columns.curve,
    columns.set_,
    columns.prune,
    show.log,
    editing.undo,
    editing.drop_undo,
    replay.replay,
    paper.paper,
]


class _Group(GuardedGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the commands in the order in which people meet them, not by the alphabet."""
        return list(self.commands)


@click.group("everselect", cls=_Group, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="everselect", message="%(package)s %(version)s")
def main() -> None:
    """Keep a small set of columns that tells a table's classes apart, while unlabelled batches bring new classes.

    \b
    everselect init plant.kb history.csv --label state
    everselect update plant.kb week-01.csv
    everselect show plant.kb
    """
