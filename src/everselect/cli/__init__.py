"""The `everselect` command.

The commands import `inputs`, `outputs` and the libraries when they run, so that `--help` and `show` stay quick.
"""

import click

from everselect.cli import applying, columns, editing, learning, paper, replay, sharing, showing, teaching
from everselect.cli.failures import GuardedGroup

_SECTIONS: dict[str, list[click.Command]] = {
    "Learn from tables": [learning.init, learning.update],
    "Choose columns": [columns.curve, columns.set_, columns.prune],
    "Use the result": [applying.transform, applying.predict, applying.explain, teaching.export, sharing.freeze],
    "See what is known": [showing.show, showing.report, applying.score, showing.log],
    "Teach with labels": [teaching.suggest, teaching.label, teaching.pending],
    "Correct the classes": [editing.rename, editing.merge, teaching.split, editing.reject],
    "Follow changes to the columns": [columns.retire, columns.restore, columns.rename_column, columns.take_verbatim],
    "Go back": [editing.undo, editing.drop_undo],
    "Work with other sites": [sharing.share, sharing.absorb],
    "Try it out": [replay.demo, replay.replay, paper.paper],
}
_COMMANDS = [command for commands in _SECTIONS.values() for command in commands]


class _Group(GuardedGroup):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by what the user is doing, not by the alphabet."""
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:{width}}", c.get_short_help_str(formatter.width)) for c in commands])


@click.group("everselect", cls=_Group, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="everselect", message="%(package)s %(version)s")
def main() -> None:
    """Keep a small set of columns that tells a table's classes apart, while unlabelled batches bring new classes.

    \b
    everselect init plant.kb history.csv --label state
    everselect update plant.kb week-01.csv
    everselect show plant.kb
    """
