"""The commands that learn from tables: `init` and `update`."""

from __future__ import annotations

import sys
import warnings
from contextlib import ExitStack, redirect_stdout
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

import everselect
from everselect.cli import options, store
from everselect.cli.console import progress, this_run, warn
from everselect.cli.failures import ALERT
from everselect.cli.summaries import conclude, period_documents, period_lines, warn_of
from everselect.errors import EverselectWarning, InputError, RepeatedBatchWarning
from everselect.knowledge.kinds import FindingKind
from everselect.wording import counted, named

if TYPE_CHECKING:
    from everselect.io.tables import Table
    from everselect.selector import ContinualFeatureSelector

_ALERTING = ("new_classes", "added_features", "dropped_features")


@options.kb_command
@click.option("--label", metavar="COLUMN", required=True, help="The column that holds each row's class.")
@options.weight_option
@click.option("--force", is_flag=True, help="Replace KB if it exists.")
@options.dry_run_option
@options.selector_options
@options.scheduler_option
@options.table_options
def init(kb: Path, table: str, label: str, force: bool) -> None:
    """Make a knowledge base from a labelled table.

    KB is the file to make. TABLE is a file such as CSV, Parquet or Excel, a folder of Parquet files, a database's URL,
    or - for standard input.
    """
    from everselect.cli import inputs
    from everselect.io.tables.source import format_by_suffix

    def refuse_to_overwrite() -> None:
        if kb.exists() and not force:
            if format_by_suffix(kb):
                raise InputError(f"{kb} exists, and is named like a table. Give the knowledge base first, then TABLE.")
            raise InputError(f"{kb} exists already. Add to it with 'everselect update', or replace it with --force.")

    store.check_output(kb, [table])
    refuse_to_overwrite()
    with progress(f"Opening {table}"), inputs.first_table(table, label) as (rows, settings):
        selector = everselect.ContinualFeatureSelector(**settings)
        with inputs.naming(rows), warnings.catch_warnings(action="ignore", category=EverselectWarning):
            first = selector.fit(inputs.as_batch(rows)).knowledge_.history[0]
        warn_of(first.findings, kb, rows.name)
    with store.locked(kb):
        refuse_to_overwrite()  # Another init may have finished first.
        store.save(selector, kb)
    lines = [
        f"{kb}: {counted(first.n_rows, 'row')} from {first.source}.",
        f"{counted(first.n_classes, 'class')}: {named(first.new_classes)}",
    ]
    conclude(selector.knowledge_, lines, {"periods": period_documents([first], kb)})


@options.kb_command
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True, type=options.table_address)
@click.option("--label", metavar="COLUMN", help="A column with the class of some or all rows.")
@options.weight_option
@click.option("-o", "--output", metavar="OUT", help="Write each row's class and novelty score.")
@options.id_option
@options.reason_option
@click.option("--accept", metavar="COLUMN", multiple=True, help="Its change is the new normal. Repeatable.")
@click.option("--add", metavar="COLUMN", multiple=True, help="Read this column from now on. Repeatable.")
@click.option("--partial", is_flag=True, help="The table may lack columns that are not selected.")
@click.option("--force", is_flag=True, help="Apply a table even if it was applied before.")
@click.option("--alert", is_flag=True, help=f"Exit with status {ALERT} on a new class or a changed selection.")
@click.option(
    "--alert-on",
    type=click.Choice(get_args(FindingKind)),
    multiple=True,
    help=f"Exit with status {ALERT} if there is a finding of this kind. Repeatable.",
)
@options.dry_run_option
@options.jobs_option
@options.scheduler_option
@options.reading_options
def update(
    kb: Path,
    tables: tuple[str, ...],
    label: str | None,
    output: str | None,
    reason: bool,
    alert: bool,
    alert_on: tuple[str, ...],
    **request: Any,
) -> None:
    """Learn from new tables, one period each.

    Either all tables are applied or none is, and one undo takes them all back. A table counts once. One that was
    applied before is skipped, or takes the earlier one's place if it brings labels or answers a warning.
    """
    from everselect.cli import inputs, outputs

    outputs.check_table_output(output, [kb, *tables])
    if this_run().ids and not output:
        warn("--id copies a column to the output, but without -o none is written.")
    if reason and not output:
        raise click.UsageError("--reason adds a column to the output. Give -o too.")
    skipped: list[dict[str, Any]] = []
    lines: list[str] = []
    applied: set[int] = set()
    writer = None
    # The output is finished before the knowledge base is saved: after that, its tables would be skipped.
    with store.changing(kb) as selector, progress("Starting", output), selector.transaction(), ExitStack() as stack:
        for path in tables:
            before = copy(selector) if reason else None
            with inputs.later_table(
                path, selector.knowledge_, "update", label, request["partial"], request["add"]
            ) as table:
                try:
                    _apply(selector, kb, table, **request)
                except RepeatedBatchWarning as repeat:
                    skipped.append({"source": table.name, "period": repeat.period})
                    lines.append(f"Skipped {table.name}: it was applied in period {repeat.period}. --force repeats it.")
                    continue
                request["accept"] = ()  # It holds for the first table that is applied.
                applied.add(len(selector.knowledge_.records) - 1)
                lines += period_lines(selector.knowledge_)
                if output and not this_run().dry_run:
                    store.check_writable(kb)
                    writer = writer or stack.enter_context(outputs.open_output(output))
                    outputs.write_period(writer, selector, table, before, several=len(tables) > 1)

    records = [record for record in selector.knowledge_.history if record.period in applied]
    result = {
        **{key: [name for record in records for name in getattr(record, key)] for key in _ALERTING},
        "periods": period_documents(records, kb),
        "skipped": skipped,
        "output": output if writer else None,
    }
    if output and not records:
        lines.append(f"No table was applied, so {output} was not written.")
    with redirect_stdout(sys.stderr if output == "-" else sys.stdout):
        conclude(selector.knowledge_, lines, result)
    kinds = {finding.kind for record in records for finding in record.findings}
    if kinds.intersection(alert_on) or (alert and any(result[key] for key in _ALERTING)):
        click.get_current_context().exit(ALERT)


def _apply(
    selector: ContinualFeatureSelector, kb: Path, table: Table, accept: list[str], add: list[str], **flags: bool
) -> None:
    from everselect.cli import inputs

    before, run = selector.knowledge_, this_run()
    ids, accept, add = table.expand(run.ids), table.expand(accept), table.expand(add)
    if add and not before.schema.named:
        raise InputError("--add needs a knowledge base whose first table had column names. Add the column from Python.")
    # As an error, the warning spares a skipped table its second pass.
    with inputs.naming(table), warnings.catch_warnings(action="error", category=RepeatedBatchWarning):
        batch = inputs.as_batch(table, before, [name for name in ids if name not in add])
        selector.partial_fit(batch, accept=accept, add=add, **flags)
    warn_of(selector.knowledge_.history[-1].findings, kb, table.name)
    if column := inputs.unclaimed_labels(table, selector.knowledge_, table.expand(filter(None, [*ids, run.weight]))):
        warn(f"{table.name}: {column!r} seems to hold labels. To learn them, send it again with --label {column!r}.")
