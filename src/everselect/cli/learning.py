"""The commands that learn from tables: `init` and `update`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, redirect_stdout
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from everselect.cli import options, store
from everselect.cli.applying import explanations, reason_column
from everselect.cli.console import progress, warn
from everselect.cli.failures import ALERT
from everselect.cli.outputs import beside, check_output, check_table_output, class_column, open_output
from everselect.cli.summaries import conclude, period_documents, period_lines, warn_of
from everselect.errors import EverselectWarning, InputError, RepeatedBatchWarning
from everselect.knowledge.kinds import FindingKind
from everselect.wording import counted, named

if TYPE_CHECKING:
    import polars as pl

    from everselect.cli.inputs import Move
    from everselect.io.tables import ReadOptions, Table, TableWriter
    from everselect.selector import ContinualFeatureSelector

_ROWS_PER_WRITE = 200_000

_ALERTING = ("new_classes", "added_features", "dropped_features")


@click.command()
@options.knowledge_base_argument
@click.argument("table")
@click.option("--label", metavar="COLUMN", required=True, help="The column that holds each row's class.")
@options.weight_option
@click.option("--force", is_flag=True, help="Replace KB if it exists.")
@options.dry_run_option
@options.json_option
@options.selector_options
@options.scheduler_option
@options.reading_options
def init(
    kb: Path,
    table: str,
    label: str,
    weight: str | None,
    force: bool,
    dry_run: bool,
    as_json: bool,
    settings: dict[str, Any],
    on_cluster: bool,
    reading: ReadOptions,
) -> None:
    """Make a knowledge base from a labelled table.

    KB is the file to make. TABLE is a file such as CSV, Parquet or Excel, a folder of Parquet files, a database's URL,
    or - for standard input.
    """
    from everselect.cli.inputs import as_batch, first_table, naming
    from everselect.io.tables.source import format_by_suffix
    from everselect.selector import ContinualFeatureSelector

    def refuse_to_overwrite() -> None:
        if kb.exists() and not force:
            if format_by_suffix(kb):
                raise InputError(f"{kb} exists, and is named like a table. Give the knowledge base first, then TABLE.")
            raise InputError(f"{kb} exists already. Add to it with 'everselect update', or replace it with --force.")

    check_output(kb, [table])
    refuse_to_overwrite()
    if not kb.resolve().parent.is_dir():
        raise InputError(f"There is no folder {kb.parent}. Make it, or give another path.")
    with progress(f"Opening {table}") as move, first_table(table, reading, label, settings) as (rows, settings):
        selector = ContinualFeatureSelector(**settings)
        with naming(rows), warnings.catch_warnings(action="ignore", category=EverselectWarning):
            first = selector.fit(as_batch(rows, move, weight=weight, on_cluster=on_cluster)).knowledge_.history[0]
        warn_of(first.findings, kb, rows.name)
    if not dry_run:
        with store.locked(kb):
            refuse_to_overwrite()  # Another init may have finished first.
            store.save(selector, kb)
    lines = [
        f"{kb}: {counted(first.n_rows, 'row')} from {first.source}.",
        f"{counted(first.n_classes, 'class')}: {named(first.new_classes)}",
    ]
    conclude(selector.knowledge_, lines, {"periods": period_documents([first], kb)}, dry_run=dry_run, as_json=as_json)


@click.command()
@options.knowledge_base_argument
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option("--label", metavar="COLUMN", help="A column with the class of some or all rows.")
@options.weight_option
@click.option("-o", "--output", metavar="OUT", help="Write each row's class and novelty score.")
@options.id_option
@options.reason_option
@click.option("--accept", metavar="COLUMN", multiple=True, help="Its change is the new normal. Repeatable.")
@click.option("--add", metavar="COLUMN", multiple=True, help="Read this column from now on. Repeatable.")
@options.partial_option
@click.option("--force", is_flag=True, help="Apply a table even if it was applied before.")
@click.option("--alert", is_flag=True, help=f"Exit with status {ALERT} on a new class or a changed selection.")
@click.option(
    "--alert-on",
    type=click.Choice(get_args(FindingKind)),
    multiple=True,
    help=f"Exit with status {ALERT} if there is a finding of this kind. Repeatable.",
)
@options.dry_run_option
@options.json_option
@options.jobs_option
@options.scheduler_option
@options.reading_options
def update(
    kb: Path,
    tables: tuple[str, ...],
    label: str | None,
    weight: str | None,
    output: str | None,
    ids: tuple[str, ...],
    reason: bool,
    accept: tuple[str, ...],
    add: tuple[str, ...],
    partial: bool,
    force: bool,
    alert: bool,
    alert_on: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    n_jobs: int | None,
    on_cluster: bool,
    reading: ReadOptions,
) -> None:
    """Learn from new tables, one period each.

    Either all tables are applied or none is, and one undo takes them all back. A table counts once. One that was
    applied before is skipped, or takes the earlier one's place if it brings labels or answers a warning.
    """
    from everselect.cli.inputs import later_table

    check_output(output, [kb, *tables], as_json=as_json)
    check_table_output(output, ids)
    if reason and not output:
        raise click.UsageError("--reason adds a column to the output. Give -o too.")
    skipped: list[dict[str, Any]] = []
    lines: list[str] = []
    applied: set[int] = set()
    writer, added = None, [*add, weight] if weight else add
    # The output is finished before the knowledge base is saved: after that, its tables would be skipped.
    with (
        store.changing(kb, dry_run=dry_run) as selector,
        store.using_threads(selector, n_jobs),
        progress("Starting", output) as move,
        selector.transaction(),
        ExitStack() as stack,
    ):
        for path in tables:
            with later_table(
                path, reading, selector.knowledge_, "update", ids, label, partial=partial, added=added, kb_path=str(kb)
            ) as table:
                carried = table.expand(ids)
                columns = {"accept": [] if applied else table.expand(accept), "add": table.expand(add)}
                request = columns | {"partial": partial, "force": force}
                reasons = map(reason_column, explanations(copy(selector), table)) if reason else None
                try:
                    _apply(selector, kb, table, carried, request, weight, on_cluster, move)
                except RepeatedBatchWarning as repeat:
                    skipped.append({"source": table.name, "period": repeat.period})
                    lines.append(f"Skipped {table.name}: it was applied in period {repeat.period}. --force repeats it.")
                    continue
                if output and not dry_run:
                    store.check_writable(kb)
                    writer = writer or stack.enter_context(open_output(output))
                applied.add(len(selector.knowledge_.records) - 1)
                lines += period_lines(selector.knowledge_)
                if writer:
                    _write_rows(writer, selector, table, carried, reasons, len(tables) > 1, on_cluster, move)

    records = [record for record in selector.knowledge_.history if record.period in applied]
    result = {
        "new_classes": [name for record in records for name in record.new_classes],
        "added_features": [name for record in records for name in record.added_features],
        "dropped_features": [name for record in records for name in record.dropped_features],
        "periods": period_documents(records, kb),
        "skipped": skipped,
        "output": output if writer else None,
    }
    if output and not records:
        lines.append(f"No table was applied, so {output} was not written.")
    with redirect_stdout(sys.stderr if output == "-" else sys.stdout):
        conclude(selector.knowledge_, lines, result, dry_run=dry_run, as_json=as_json)
    kinds = {finding.kind for record in records for finding in record.findings}
    if kinds.intersection(alert_on) or (alert and any(result[key] for key in _ALERTING)):
        click.get_current_context().exit(ALERT)


def _apply(
    selector: ContinualFeatureSelector,
    kb: Path,
    table: Table,
    ids: Sequence[str],
    request: dict[str, Any],
    weight: str | None,
    on_cluster: bool,
    move: Move,
) -> None:
    from everselect.cli.inputs import as_batch, naming, unclaimed_labels

    before = selector.knowledge_
    if request["add"] and not before.schema.named:
        raise InputError("--add needs a knowledge base whose first table had column names. Add the column from Python.")
    unread = [name for name in ids if name not in request["add"]]
    # As an error, the warning spares a skipped table its second pass.
    with naming(table), warnings.catch_warnings(action="error", category=RepeatedBatchWarning):
        batch = as_batch(table, move, before, unread, weight=weight, on_cluster=on_cluster)
        selector.partial_fit(batch, **request)
    warn_of(selector.knowledge_.history[-1].findings, kb, table.name)
    if column := unclaimed_labels(table, selector.knowledge_, [*ids, *table.expand([weight] if weight else [])]):
        warn(f"{table.name}: {column!r} seems to hold labels. To learn them, send it again with --label {column!r}.")


def _write_rows(
    writer: TableWriter,
    selector: ContinualFeatureSelector,
    table: Table,
    ids: Sequence[str],
    reasons: Iterator[pl.Series] | None,
    several: bool,
    on_cluster: bool,
    move: Move,
) -> None:
    """Write the last period's results a part at a time. `labels_` would spell out all of them at once."""
    import numpy as np
    import polars as pl

    classes, novelty = selector.class_ids_, selector.novelty_
    if on_cluster:
        from everselect.cli.cluster import held

        classes, novelty = held(classes, novelty)
    start, n_rows = 0, len(classes)
    parts = table.originals(ids, typed=writer.typed and not several) if ids else None
    while start < n_rows:
        carried = next(parts) if parts else None
        worded = {"reason": next(reasons)} if reasons else {}
        lengths = [len(part) for part in (carried, *worded.values()) if part is not None]
        stop = min(n_rows, start + min(lengths, default=_ROWS_PER_WRITE))
        results = {
            "class": class_column(selector.knowledge_.classes, np.asarray(classes[start:stop])),
            "novelty": pl.Series(np.asarray(novelty[start:stop])),
        } | worded
        if several:  # The same id column may have another type in the next table.
            carried = None if carried is None else carried.cast(pl.String)
            results["source"] = pl.repeat(table.name, stop - start, eager=True)
        writer.write(beside(carried, results))
        start = stop
        move(completed=stop, total=n_rows, description="Writing")
