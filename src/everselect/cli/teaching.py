"""The commands with which a person teaches: `suggest`, `label`, `split`, and the lists `pending` and `export`."""

from dataclasses import asdict
from pathlib import Path

import click

from everselect import wording
from everselect.cli import options, store
from everselect.cli.console import Result, say, say_table, say_written, this_run
from everselect.cli.editing import edit_command, unshielded
from everselect.cli.store import Selector
from everselect.wording import counted, shell_word

_MOST_LISTED = 20
_MOST_COLUMNS = 8
_sheet_option = options.output_option("Write a sheet to fill in: .csv, .tsv or .xlsx.")
_force_option = click.option("--force", is_flag=True, help="Replace OUT even if its labels were never taken in.")


@options.kb_command
@click.option("-n", "n_rows", metavar="N", type=click.IntRange(1), default=10, help="How many rows; 10 by default.")
@_sheet_option
@_force_option
def suggest(kb: Path, n_rows: int, output: str | None, force: bool) -> Result:
    """Name the rows whose labels would teach the most.

    With -o, fill in the sheet's label column and give it to 'everselect label'.
    """
    from everselect.cli import sheets
    from everselect.learning.teaching import listings, questions

    knowledge = store.read(kb).kb
    queries = questions.suggest(knowledge, n_rows)
    if output:
        sheets.write_sheet(knowledge, output, listings.sheet(knowledge, queries), force)
    if output != "-":
        rows = ((query.row, listings.whereabouts(knowledge, query), query.guess, query.reason) for query in queries)
        say_table(["row", "which", "guess", "reason"], rows)
        if not queries:
            say("There is nothing to ask: every stored row has a label from a person.")
        elif output:
            say(
                f"Fill in the labels in {output}, then run: everselect label {shell_word(str(kb))} {shell_word(output)}"
            )
    return {"queries": [asdict(query) for query in queries]}


@edit_command
@click.option("--label", "column", metavar="COLUMN", help="The column with the labels; 'label' by default.")
@options.table_options
def label(selector: Selector, table: str, column: str | None) -> None:
    """Learn from labels for rows that came earlier.

    TABLE is the sheet of 'everselect suggest' filled in, or row ids with labels, or whole rows with labels. Rows whose
    label is empty are left out. It is an edit, and counts no row twice.
    """
    from everselect.cli import sheets

    sheets.learn_labels(selector, table, column)


@edit_command
@click.argument("name", metavar="CLASS", type=unshielded)
@click.option("-n", "n_parts", metavar="N", type=click.IntRange(2), help="By default, as many as the rows show.")
def split(selector: Selector, name: str, n_parts: int | None) -> None:
    """Part a class without labels, and say what sets the parts apart."""
    selector.split(name, n_parts)


@options.kb_command
@_sheet_option
@_force_option
def pending(kb: Path, output: str | None, force: bool) -> Result:
    """List the rows that wait for a class."""
    from everselect.cli import sheets
    from everselect.learning.teaching import listings

    knowledge = store.read(kb).kb
    rows = listings.pending(knowledge)
    if output:
        sheets.write_sheet(knowledge, output, listings.with_empty_label(knowledge.schema, rows), force)
    else:
        shown = knowledge.selected[:_MOST_COLUMNS]
        unselected = {knowledge.schema.names[j] for j in knowledge.schema.read if j not in shown}
        listed = rows.select(rows[name] for name in rows.columns if name not in unselected).tail(_MOST_LISTED)
        cells = ([wording.reading(c, 6) if isinstance(c, float) else c for c in row] for row in listed.rows())
        say_table(listed.columns, (["" if cell is None else cell for cell in row] for row in cells))
        say(f"Pending: {counted(rows.height, 'row')}." + " -o writes all of them, in all columns." * bool(rows.height))
    say_written(counted(rows.height, "pending row"))
    return {"n_rows": rows.height, "rows": rows.to_dicts() if this_run().as_json else None}


@options.kb_command
@options.table_output
def export(kb: Path, output: str) -> Result:
    """Write the stored rows as a training set.

    Each has its label now, and that label's source: given, propagated or inferred.
    """
    from everselect.cli import outputs
    from everselect.learning.teaching import listings

    knowledge = store.read(kb).kb
    rows = listings.training_set(knowledge)
    with outputs.open_output(output) as writer:
        writer.write(rows)
    sources = dict(sorted(rows[listings.heading(knowledge.schema, "source")].value_counts().rows()))
    tally = ", ".join(f"{n:,} {source}" for source, n in sources.items())
    say_written(counted(rows.height, "row"), f". Labels: {tally}.")
    return {"n_rows": rows.height, "sources": sources}
