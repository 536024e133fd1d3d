"""The commands with which a person teaches: `suggest`, `label`, `split`, and the lists `pending` and `export`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from everselect import wording
from everselect.cli import options, store
from everselect.cli.console import say, say_json, say_table, say_written, this_run, warn
from everselect.cli.editing import edit_command, unshielded
from everselect.errors import InputError, NoRowsError
from everselect.wording import counted, shell_word

if TYPE_CHECKING:
    import polars as pl

    from everselect.io.tables import Table
    from everselect.knowledge.base import KnowledgeBase
    from everselect.learning.teaching.answers import Sheet
    from everselect.selector import ContinualFeatureSelector

_MOST_LISTED = 20
_MOST_COLUMNS = 8
_sheet_option = click.option("-o", "--output", metavar="OUT", help="Write a sheet to fill in: .csv, .tsv or .xlsx.")
_force_option = click.option("--force", is_flag=True, help="Replace OUT even if its labels were never taken in.")


@options.kb_command
@click.option("-n", "n_rows", metavar="N", type=click.IntRange(1), default=10, help="How many rows; 10 by default.")
@_sheet_option
@_force_option
def suggest(kb: Path, n_rows: int, output: str | None, force: bool) -> None:
    """Name the rows whose labels would teach the most.

    With -o, fill in the sheet's label column and give it to 'everselect label'.
    """
    from everselect.cli import outputs
    from everselect.learning.teaching import listings, questions

    outputs.check_table_output(output, [kb])
    knowledge = store.read(kb).kb
    queries = questions.suggest(knowledge, n_rows)
    if output:
        _write_sheet(knowledge, kb, output, force, listings.sheet(knowledge, queries))
    if this_run().as_json:
        say_json({"output": output, "queries": [asdict(query) for query in queries]})
    elif output != "-":
        places = ("" if q.position < 0 else f"row {q.position + 1:,} of " for q in queries)
        sources = (knowledge.records[q.period].source or f"period {q.period}" for q in queries)
        rows = [
            (q.row, q.id or at + source, q.guess, q.reason)
            for q, at, source in zip(queries, places, sources, strict=True)
        ]
        say_table(["row", "which", "guess", "reason"], rows)
        if not queries:
            say("There is nothing to ask: every stored row has a label from a person.")
        elif output:
            say(
                f"Fill in the labels in {output}, then run: everselect label {shell_word(str(kb))} {shell_word(output)}"
            )


def _write_sheet(knowledge: KnowledgeBase, kb: Path, output: str, force: bool, rows: pl.DataFrame) -> None:
    """A weekly job writes the same file each time, and must not wipe what a person has typed into it."""
    from everselect.cli.outputs import open_output
    from everselect.io.tables import Choices, read_form, write_form
    from everselect.knowledge.classes import as_text
    from everselect.learning.teaching.listings import has_untaken_labels, heading

    if output == "-":
        with open_output(output) as writer:
            return writer.write(rows)
    old = Path(output)
    if not force and old.is_file() and old.stat().st_size:
        try:
            untaken = has_untaken_labels(knowledge, read_form(output), old.stat().st_mtime)
        except NoRowsError:
            untaken = False
        except InputError as error:
            raise InputError(f"{error} It may hold labels, so it is replaced only with --force.") from None
        if untaken:
            raise InputError(
                f"{output} holds labels that were never taken in. Run 'everselect label {shell_word(str(kb))} "
                f"{shell_word(output)}' first, or replace them with --force."
            )
    names = [as_text(item.name) for item in knowledge.classes.items]
    return write_form(output, rows, Choices(rows.columns.index(heading(knowledge.schema, "label")), names))


@edit_command
@click.option("--label", "column", metavar="COLUMN", help="The column with the labels; 'label' by default.")
@options.table_options
def label(selector: ContinualFeatureSelector, table: str, column: str | None) -> None:
    """Learn from labels for rows that came earlier.

    TABLE is the sheet of 'everselect suggest' filled in, or row ids with labels, or whole rows with labels. Rows whose
    label is empty are left out. It is an edit, and counts no row twice.
    """
    from everselect.cli.inputs import as_batch, later_table, naming
    from everselect.learning.teaching.listings import heading

    kb = selector.knowledge_
    column = column or heading(kb.schema, "label")
    keys = [heading(kb.schema, "row"), *(key.name for key in kb.schema.columns if key.kind == "row_id")]
    # With nothing to ask, a sheet is only its header.
    with suppress(NoRowsError), later_table(table, kb, "label", column) as opened, naming(opened):
        keys = [name for name in keys if name in opened.columns]
        is_whole = set(opened.columns).issuperset(kb.schema.names[j] for j in kb.schema.read)
        as_sheet = keys or not is_whole
        selector.label(_read_sheet(opened, keys, kb) if as_sheet else as_batch(opened, kb))
    if selector.knowledge_ is kb:
        warn(f"{table} holds no label in its column {column!r}, so nothing was learned.")


def _read_sheet(table: Table, keys: list[str], kb: KnowledgeBase) -> Sheet:
    import polars as pl

    from everselect.cli.inputs import as_labels
    from everselect.io.batches.frames import as_frame
    from everselect.io.tables.forms import unescaped
    from everselect.learning.teaching.answers import Sheet
    from everselect.learning.teaching.listings import heading

    was_asked = heading(kb.schema, "row") in keys  # Then a row without a label was skipped.
    awake = set(table.columns).difference(kb.schema.resting)
    parts = (chunk if was_asked else chunk.drop_nulls(table.label) for chunk in table.chunks(awake))
    rows = pl.concat(parts, how="vertical_relaxed")
    if table.is_delimited and heading(kb.schema, "source") not in table.columns:  # `export` adds no apostrophes.
        rows = rows.with_columns(unescaped(cells) for cells in rows if cells.dtype == pl.String)
    cells = pl.DataFrame([rows[key] for key in keys]).rows() if keys else [()] * rows.height
    return Sheet(cells, as_labels(rows[str(table.label)], kb), as_frame(rows, typed=True) if rows.height else None)


@edit_command
@click.argument("name", metavar="CLASS", type=unshielded)
@click.option("-n", "n_parts", metavar="N", type=click.IntRange(2), help="By default, as many as the rows show.")
def split(selector: ContinualFeatureSelector, name: str, n_parts: int | None) -> None:
    """Part a class without labels, and say what sets the parts apart."""
    selector.split(name, n_parts)


@options.kb_command
@_sheet_option
@_force_option
def pending(kb: Path, output: str | None, force: bool) -> None:
    """List the rows that wait for a class."""
    from everselect.cli import outputs
    from everselect.learning.teaching import listings

    outputs.check_table_output(output, [kb])
    knowledge = store.read(kb).kb
    rows = listings.pending(knowledge)
    if output:
        _write_sheet(knowledge, kb, output, force, listings.with_empty_label(knowledge.schema, rows))
    if this_run().as_json:
        say_json({"output": output, "n_rows": rows.height, "rows": rows.to_dicts()})
    elif output is None:
        unselected = {
            knowledge.schema.names[j] for j in knowledge.schema.read if j not in knowledge.selected[:_MOST_COLUMNS]
        }
        listed = rows.select(rows[name] for name in rows.columns if name not in unselected).tail(_MOST_LISTED)
        cells = ([wording.reading(c, 6) if isinstance(c, float) else c for c in row] for row in listed.rows())
        say_table(listed.columns, (["" if cell is None else cell for cell in row] for row in cells))
        say(f"Pending: {counted(rows.height, 'row')}." + " -o writes all of them, in all columns." * bool(rows.height))
    elif output != "-":
        say(f"Wrote {counted(rows.height, 'pending row')} to {output}.")


@options.kb_command
@options.output_option
def export(kb: Path, output: str) -> None:
    """Write the stored rows as a training set.

    Each has its label now, and that label's source: given, propagated or inferred.
    """
    from everselect.cli import outputs
    from everselect.learning.teaching import listings

    outputs.check_table_output(output, [kb])
    knowledge = store.read(kb).kb
    rows = listings.training_set(knowledge)
    with outputs.open_output(output) as writer:
        writer.write(rows)
    sources = dict(sorted(rows[listings.heading(knowledge.schema, "source")].value_counts().rows()))
    tally = ", ".join(f"{n:,} {source}" for source, n in sources.items())
    line = f"Wrote {counted(rows.height, 'row')} to {output}. Labels: {tally}."
    say_written(output, {"n_rows": rows.height, "sources": sources}, line)
