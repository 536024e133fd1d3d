"""The commands that apply a knowledge base to a table and change nothing: `transform` and `predict`."""

from __future__ import annotations

from collections import Counter
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

import click

from everselect.cli import options, store
from everselect.cli.console import progress, say, say_json
from everselect.cli.outputs import beside, check_output, open_output
from everselect.cli.summaries import counted, named
from everselect.errors import InputError

if TYPE_CHECKING:
    from everselect.tables import ReadOptions

_output_option = click.option(
    "-o", "--output", metavar="OUT", default="-", help="A .csv, .tsv, .parquet or .xlsx file; else standard output."
)


@click.command()
@options.knowledge_base_argument
@click.argument("table")
@_output_option
@options.id_option
@options.json_option
@options.reading_options
def transform(kb: Path, table: str, output: str, ids: tuple[str, ...], as_json: bool, reading: ReadOptions) -> None:
    """Write the selected columns of a table.

    The values stay as they are, and TABLE needs no other columns.
    """
    from everselect import archive
    from everselect.cli.feeding import later_table, tracked

    check_output(output, [kb, table], as_json=as_json)
    knowledge = archive.read(store.require(kb)).kb
    if not knowledge.selected:
        raise InputError(f"{kb} has no selected column, since nothing tells its classes apart yet. Update it first.")
    n_rows = 0
    with (
        progress(f"Opening {table}", output) as move,
        open_output(output) as writer,
        later_table(table, reading, knowledge, "transform", ids) as rows,
    ):
        columns = list(dict.fromkeys([*map(rows.resolve, ids), *knowledge.selected_names]))
        for chunk in tracked(rows.originals(columns, typed=writer.typed), rows, move, "Reading"):
            writer.write(chunk)
            n_rows += chunk.height
    if as_json:
        say_json({"output": output, "n_rows": n_rows, "columns": columns})
    elif output != "-":
        say(f"Wrote {counted(n_rows, 'row')} of {counted(len(columns), 'column')} to {output}.")


@click.command()
@options.knowledge_base_argument
@click.argument("table")
@_output_option
@options.id_option
@options.json_option
@options.jobs_option
@options.reading_options
def predict(
    kb: Path, table: str, output: str, ids: tuple[str, ...], as_json: bool, n_jobs: int | None, reading: ReadOptions
) -> None:
    """Write each row's class, and learn nothing.

    Each row is answered on its own. One that is in no class is called unknown.
    """
    import polars as pl

    from everselect.cli.feeding import aligned, later_table, naming, tracked
    from everselect.knowledge.classes import as_text
    from everselect.selector import load

    check_output(output, [kb, table], as_json=as_json)
    selector = load(store.require(kb))
    schema = selector._kb.schema
    spelling = {
        name: as_text(name) for name in [selector.unknown_label_, *(c.name for c in selector._kb.classes.items)]
    }
    counts: Counter[str] = Counter()
    with (
        store.using_threads(selector, n_jobs),
        progress(f"Opening {table}", output) as move,
        open_output(output) as writer,
        later_table(table, reading, selector._kb, "predict", ids) as rows,
    ):
        carried = rows.originals(ids, typed=writer.typed) if ids else repeat(None)
        for chunk, own in zip(tracked(rows.chunks(), rows, move, "Reading"), carried, strict=False):
            with naming(rows):
                names = [spelling[name] for name in selector.predict(aligned(chunk, schema)).tolist()]
            writer.write(beside(own, {"class": pl.Series(names, dtype=pl.String)}))
            counts.update(names)
    if as_json:
        say_json({"output": output, "n_rows": counts.total(), "counts": dict(counts.most_common())})
    elif output != "-":
        tally = named(f"{name} ({n:,})" for name, n in counts.most_common())
        say(f"Wrote the classes of {counted(counts.total(), 'row')} to {output}: {tally}")
