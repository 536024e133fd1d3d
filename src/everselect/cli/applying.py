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
    kb: Path, table: str, output: str, ids: tuple[str, ...], as_json: bool, on_cluster: bool, reading: ReadOptions
) -> None:
    """Write the selected columns of a table.

    The values stay as they are, and TABLE needs no other columns. Nothing is computed, so --scheduler changes nothing.
    """
    from everselect.cli.inputs import later_table, tracked
    from everselect.knowledge import archive

    check_output(output, [kb, table], as_json=as_json)
    knowledge = archive.read(store.require(kb)).kb
    if not knowledge.selected:
        raise InputError(f"{kb} has no selected column, since nothing tells its classes apart yet. Update it first.")
    with (
        progress(f"Opening {table}", output) as move,
        later_table(table, reading, knowledge, "transform", ids, kb_path=str(kb)) as rows,
    ):
        columns = list(dict.fromkeys([*rows.expand(ids), *knowledge.selected_names]))
        if rows.annotated and output.lower().endswith(".h5ad"):
            rows.annotated.write([rows.header.index(name) for name in knowledge.selected_names], output)
        else:
            with open_output(output) as writer:
                for chunk in tracked(rows.originals(columns, typed=writer.typed), rows, move, "Reading"):
                    writer.write(chunk)
    n_rows = rows.estimated_rows  # It is exact after a pass.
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
    as_json: bool,
    n_jobs: int | None,
    on_cluster: bool,
    reading: ReadOptions,
) -> None:
    """Write each row's class, and learn nothing.

    Each row is answered on its own, and TABLE needs only the selected columns. A row in no class is called unknown.
    """
    from everselect.cli.inputs import later_table, tracked
    from everselect.selector import load

    check_output(output, [kb, table], as_json=as_json)
    selector = load(store.require(kb))
    counts: Counter[str] = Counter()
    with (
        store.using_threads(selector, n_jobs),
        progress(f"Opening {table}", output) as move,
        open_output(output) as writer,
        later_table(table, reading, selector.knowledge_, "predict", ids, partial=True, kb_path=str(kb)) as rows,
    ):
        for chunk in tracked(
            _predictions(selector, rows, rows.expand(ids), writer.typed, reason, on_cluster), rows, move, "Reading"
        ):
            writer.write(chunk)
            counts.update(dict(chunk["class"].value_counts().sort("class").iter_rows()))
    if as_json:
        say_json({"output": output, "n_rows": counts.total(), "counts": dict(counts.most_common())})
    elif output != "-":
        tally = named(f"{name} ({n:,})" for name, n in counts.most_common())
        say(f"Wrote the classes of {counted(counts.total(), 'row')} to {output}: {tally}")


def _predictions(
    selector: ContinualFeatureSelector, table: Table, ids: Sequence[str], typed: bool, reason: bool, on_cluster: bool
) -> Iterator[pl.DataFrame]:
    """Yield the `ids` columns with the user's own values, and beside them each row's class."""
    import polars as pl

    from everselect.cli.inputs import answers, naming
    from everselect.knowledge.classes import as_text

    classes = selector.knowledge_.classes
    given = [classes.unknown_name, *(item.name for item in classes.items)]  # `classes_` would turn True into 1.
    spelling = {classes.answer(name): as_text(name) for name in given}
    carried = table.originals(ids, typed=typed) if ids else repeat(None)
    questions = [selector.predict, selector.explain][: 1 + reason]
    with naming(table):
        for own, (names, *explained) in answers(questions, table, selector.knowledge_, carried, on_cluster):
            results = {"class": pl.Series([spelling[name] for name in names.tolist()], dtype=pl.String)}
            yield beside(own, results | ({"reason": reason_column(*explained)} if reason else {}))


def explanations(selector: ContinualFeatureSelector, table: Table) -> Iterator[list[Explanation]]:
    """Explain a table, a chunk at a time."""
    from everselect.cli.inputs import frames, naming

    with naming(table):
        yield from (selector.explain(frame) for frame in frames(table, selector.knowledge_))


def reason_column(rows: Sequence[Explanation]) -> pl.Series:
    import polars as pl

    return pl.Series([row.reason for row in rows], dtype=pl.String)
