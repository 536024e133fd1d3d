"""The commands that learn from tables: `init` and `update`."""

import warnings
from contextlib import ExitStack
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

import everselect
from everselect.cli import options, store
from everselect.cli.console import Result, progress, this_run, warn
from everselect.cli.failures import ALERT
from everselect.errors import EverselectWarning, InputError, RepeatedBatchWarning
from everselect.knowledge.sentences import FindingKind
from everselect.wording import counted, named

if TYPE_CHECKING:
    from everselect.io.tables import Table

_ALERTING = ("new_classes", "added_features", "dropped_features")


@options.kb_command
@click.option("--label", metavar="COLUMN", required=True, help="The column that holds each row's class.")
@options.weight_option
@click.option("--force", is_flag=True, help="Replace KB if it exists.")
@options.dry_run_option
@options.selector_options
@options.scheduler_option
@options.table_options
def init(kb: Path, table: str, label: str, force: bool) -> Result:
    """Make a knowledge base from a labelled table.

    KB is the file to make. TABLE is a file such as CSV, Parquet or Excel, a folder of Parquet files, a database's URL,
    or - for standard input.
    """
    from everselect.cli import inputs, summaries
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
        with warnings.catch_warnings(action="ignore", category=EverselectWarning):
            first = selector.fit(inputs.as_batch(rows)).knowledge_.history[0]
        summaries.warn_of(first.findings, rows.name)
    with store.locked(kb):
        refuse_to_overwrite()  # Another init may have finished first.
        store.save(selector, kb)
    lines = [
        f"{kb}: {counted(first.n_rows, 'row')} from {first.source}.",
        f"{counted(first.n_classes, 'class')}: {named(first.new_classes)}",
    ]
    return summaries.conclude(selector.knowledge_, lines, {"periods": summaries.period_documents([first])})


@options.kb_command
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True, type=options.table_address)
@click.option("--label", metavar="COLUMN", help="A column with the class of some or all rows.")
@options.weight_option
@options.output_option("Write each row's class and novelty score.")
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
    kb: Path, tables: tuple[str, ...], label: str | None, output: str | None, reason: bool, **request: Any
) -> Result:
    """Learn from new tables, one period each.

    Either all tables are applied or none is, and one undo takes them all back. A table counts once. One that was
    applied before is skipped, or takes the earlier one's place if it brings labels or answers a warning.
    """
    from everselect.cli import inputs, outputs, summaries
    from everselect.io.tables.writing import output_format

    if output:
        output_format(output)  # A dry run refuses a wrong name too.
    if this_run().ids and not output:
        warn("--id copies a column to the output, but without -o none is written.")
    if reason and not output:
        raise click.UsageError("--reason adds a column to the output. Give -o too.")
    alert, alert_on = request.pop("alert"), request.pop("alert_on")  # The other flags are the selector's.
    skipped: list[dict[str, Any]] = []
    lines: list[str] = []
    applied: set[int] = set()
    writer = None
    # The output is finished before the knowledge base is saved: after that, its tables would be skipped.
    with store.changing(kb) as selector, progress("Starting"), selector.transaction(), ExitStack() as stack:
        if target := None if this_run().dry_run else output:
            store.check_writable(kb)
        for path in tables:
            before, known = copy(selector) if reason else None, selector.knowledge_
            with inputs.later_table(path, known, "update", label, request["partial"], request["add"]) as table:
                try:
                    _apply(selector, table, **request)
                except RepeatedBatchWarning as repeat:
                    skipped.append({"source": table.name, "period": repeat.period})
                    lines.append(f"Skipped {table.name}: it was applied in period {repeat.period}. --force repeats it.")
                    continue
                request["accept"] = ()  # It holds for the first table that is applied.
                applied.add(len(selector.knowledge_.records) - 1)
                lines += summaries.period_lines(selector.knowledge_)
                if target:
                    writer = writer or stack.enter_context(outputs.open_output(target))
                    outputs.write_period(writer, selector, table, before, several=len(tables) > 1)

    records = [record for record in selector.knowledge_.history if record.period in applied]
    result = {
        **{key: [name for record in records for name in getattr(record, key)] for key in _ALERTING},
        "periods": summaries.period_documents(records),
        "skipped": skipped,
        "output": output if writer else None,
    }
    if output and not records:
        lines.append(f"No table was applied, so {output} was not written.")
    kinds = {finding.kind for record in records for finding in record.findings}
    if kinds.intersection(alert_on) or (alert and any(result[key] for key in _ALERTING)):
        this_run().status = ALERT
    return summaries.conclude(selector.knowledge_, lines, result)


def _apply(selector: store.Selector, table: "Table", accept: list[str], add: list[str], **flags: bool) -> None:
    from everselect.cli import inputs, summaries

    before, run = selector.knowledge_, this_run()
    ids, accept, add = table.expand(run.ids), table.expand(accept), table.expand(add)
    if add and not before.schema.named:
        raise InputError("--add needs a knowledge base whose first table had column names. Add the column from Python.")
    # As an error, the warning spares a skipped table its second pass.
    with warnings.catch_warnings(action="error", category=RepeatedBatchWarning):
        batch = inputs.as_batch(table, before, [name for name in ids if name not in add])
        selector.partial_fit(batch, accept=accept, add=add, **flags)
    summaries.warn_of(selector.knowledge_.history[-1].findings, table.name)
    if column := inputs.unclaimed_labels(table, selector.knowledge_, table.expand(filter(None, [*ids, run.weight]))):
        warn(f"{table.name}: {column!r} seems to hold labels. To learn them, send it again with --label {column!r}.")
