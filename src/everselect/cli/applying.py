"""The commands that apply a knowledge base to a table and change nothing: `transform` and `predict`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

import click

from everselect.cli import options, store
from everselect.cli.console import progress, say, say_json
from everselect.cli.outputs import beside, check_output, open_output
from everselect.errors import InputError
from everselect.wording import counted, named

if TYPE_CHECKING:
    import polars as pl

    from everselect.cli.backend import Backend
    from everselect.io.tables import ReadOptions, Table
    from everselect.learning.teaching.explanations import Explanation
    from everselect.selector import ContinualFeatureSelector


@click.command()
@options.knowledge_base_argument
@click.argument("table")
@options.output_option
@options.id_option
@options.json_option
@options.scheduler_option
@options.reading_options
def transform(
    kb: Path, table: str, output: str, ids: tuple[str, ...], as_json: bool, backend: Backend, reading: ReadOptions
) -> None:
    """Write the selected columns of a table.

    The values stay as they are, and TABLE needs no other columns.
    """
    from everselect.cli.inputs import later_table, tracked
    from everselect.knowledge import archive

    check_output(output, [kb, table], as_json=as_json)
    knowledge = archive.read(store.require(kb)).kb
    if not knowledge.selected:
        raise InputError(f"{kb} has no selected column, since nothing tells its classes apart yet. Update it first.")
    n_rows = 0
    with (
        progress(f"Opening {table}", output) as move,
        open_output(output) as writer,
        later_table(table, reading, knowledge, "transform", ids, kb_path=str(kb)) as rows,
    ):
        columns = list(dict.fromkeys([*rows.expand(ids), *knowledge.selected_names]))
        for chunk in tracked(_stream(backend, rows, columns, writer.typed), rows, move, "Reading"):
            writer.write(chunk)
            n_rows += chunk.height
    if as_json:
        say_json({"output": output, "n_rows": n_rows, "columns": columns})
    elif output != "-":
        say(f"Wrote {counted(n_rows, 'row')} of {counted(len(columns), 'column')} to {output}.")


@click.command()
@options.knowledge_base_argument
@click.argument("table")
@options.output_option
@options.id_option
@options.reason_option
@options.partial_option
@options.json_option
@options.jobs_option
@options.scheduler_option
@options.reading_options
def predict(
    kb: Path,
    table: str,
    output: str,
    ids: tuple[str, ...],
    reason: bool,
    partial: bool,
    as_json: bool,
    n_jobs: int | None,
    backend: Backend,
    reading: ReadOptions,
) -> None:
    """Write each row's class, and learn nothing.

    Each row is answered on its own. One that is in no class is called unknown.
    """
    from everselect.cli.inputs import later_table, tracked
    from everselect.selector import load

    check_output(output, [kb, table], as_json=as_json)
    selector = load(store.require(kb))
    counts: Counter[str] = Counter()
    with (
        store.using_threads(selector, backend.n_jobs or n_jobs),
        progress(f"Opening {table}", output) as move,
        open_output(output) as writer,
        later_table(table, reading, selector.knowledge_, "predict", ids, partial=partial, kb_path=str(kb)) as rows,
    ):
        for chunk in tracked(
            _stream(backend, rows, rows.expand(ids), writer.typed, selector, reason), rows, move, "Reading"
        ):
            writer.write(chunk)
            counts.update(dict(chunk["class"].value_counts().sort("class").iter_rows()))
    if as_json:
        say_json({"output": output, "n_rows": counts.total(), "counts": dict(counts.most_common())})
    elif output != "-":
        tally = named(f"{name} ({n:,})" for name, n in counts.most_common())
        say(f"Wrote the classes of {counted(counts.total(), 'row')} to {output}: {tally}")


def _stream(
    backend: Backend,
    table: Table,
    columns: Sequence[str],
    typed: bool,
    selector: ContinualFeatureSelector | None = None,
    reason: bool = False,
) -> Iterator[pl.DataFrame]:
    """Yield these columns with the user's own values, and beside them each row's class if a selector is given."""
    if typed:
        table.exact_types(columns)  # From all rows, before they are split.
    if selector is None:
        return backend.stream(lambda piece: piece.originals(columns, typed=typed), table)
    return backend.stream(lambda piece: _predictions(selector, piece, columns, typed, reason), table)


def _predictions(
    selector: ContinualFeatureSelector, table: Table, ids: Sequence[str], typed: bool, reason: bool
) -> Iterator[pl.DataFrame]:
    import polars as pl

    from everselect.cli.inputs import frames, naming
    from everselect.knowledge.classes import as_text

    classes = selector.knowledge_.classes
    spelling = {name: as_text(name) for name in [classes.unknown_name, *(item.name for item in classes.items)]}
    carried = table.originals(ids, typed=typed) if ids else repeat(None)
    for frame, own in zip(frames(table, selector.knowledge_), carried, strict=False):
        with naming(table):  # Whether it may be partial was settled when it was opened.
            names = [spelling[name] for name in selector.predict(frame, partial=True).tolist()]
        results = {"class": pl.Series(names, dtype=pl.String)}
        yield beside(
            own, results | ({"reason": reason_column(selector.explain(frame, partial=True))} if reason else {})
        )


def explanations(selector: ContinualFeatureSelector, table: Table) -> Iterator[list[Explanation]]:
    """Explain a table, a chunk at a time."""
    from everselect.cli.inputs import frames, naming

    with naming(table):
        yield from (selector.explain(frame, partial=True) for frame in frames(table, selector.knowledge_))


def reason_column(rows: Sequence[Explanation]) -> pl.Series:
    import polars as pl

    return pl.Series([row.reason for row in rows], dtype=pl.String)
