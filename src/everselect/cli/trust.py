"""The commands that say how far to trust a knowledge base: `explain` and `score`. They change nothing."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from everselect.cli import options, store
from everselect.cli.applying import explanations
from everselect.cli.console import progress, say, say_json, say_table, warn
from everselect.cli.outputs import beside, check_output, check_table_output, open_output
from everselect.cli.summaries import say_recalls
from everselect.wording import counted, listing

if TYPE_CHECKING:
    from collections.abc import Sequence

    import polars as pl

    from everselect.io.tables import ReadOptions
    from everselect.learning.teaching.explanations import Explanation

_MOST_CONFUSIONS = 10


@click.command()
@options.knowledge_base_argument
@click.argument("table")
@click.option("-o", "--output", metavar="OUT", help="Write a table, with a row for each row of TABLE.")
@click.option("--unknown", is_flag=True, help="Only the rows that are in no class.")
@options.id_option
@options.json_option
@options.reading_options
def explain(
    kb: Path,
    table: str,
    output: str | None,
    unknown: bool,
    ids: tuple[str, ...],
    as_json: bool,
    reading: ReadOptions,
) -> None:
    """Say why each row gets its class.

    It gives the row's novelty, the nearest other class, and the columns that set the row apart from that class.
    """
    from everselect.cli.inputs import later_table
    from everselect.selector import load

    check_output(output, [kb, table], as_json=as_json)
    check_table_output(output)
    selector, documents, start, n_rows = load(store.require(kb)), [], 0, 0
    with (
        open_output(output) if output else nullcontext() as writer,
        later_table(table, reading, selector.knowledge_, "predict", ids, partial=True, kb_path=str(kb)) as rows,
    ):
        carried = rows.originals(rows.expand(ids), typed=bool(writer and writer.typed)) if ids else None
        for part in explanations(selector, rows):
            places = [i for i, row in enumerate(part) if not unknown or row.label == selector.unknown_label_]
            own = next(carried)[places] if carried else None
            keys = own.to_dicts() if own is not None else [{}] * len(places)
            if writer:
                writer.write(beside(own, _columns([start + i for i in places], [part[i] for i in places])))
            elif as_json:
                documents += [
                    {
                        "position": start + i,
                        "ids": {k: str(v) for k, v in key.items()},
                        **asdict(part[i]),
                        "reason": part[i].reason,
                    }
                    for i, key in zip(places, keys, strict=True)
                ]
            else:
                for i, key in zip(places, keys, strict=True):
                    _say_row(" ".join(map(str, key.values())) or f"Row {start + i + 1:,}", part[i])
            start, n_rows = start + len(part), n_rows + len(places)
    if as_json:
        say_json({"output": output, "n_rows": n_rows, "rows": None if output else documents})
    elif output != "-" and (output or not n_rows):
        say(f"Wrote the reasons for {counted(n_rows, 'row')} to {output}." if output else "No row is unknown.")


def _say_row(name: str, row: Explanation) -> None:
    say(
        f"{name}: {row.label}, novelty {row.novelty:.2f}"
        + ("" if row.nearest is None else f", nearest to {row.nearest}")
    )
    for difference in row.differences:
        say(f"  {difference.text}")


def _columns(positions: Sequence[int], rows: Sequence[Explanation]) -> dict[str, pl.Series]:
    import polars as pl

    from everselect.knowledge.classes import as_text

    return {
        "position": pl.Series(positions, dtype=pl.Int64),
        "class": pl.Series([as_text(row.label) for row in rows], dtype=pl.String),
        "novelty": pl.Series([row.novelty for row in rows], dtype=pl.Float64),
        "nearest": pl.Series([None if row.nearest is None else as_text(row.nearest) for row in rows], dtype=pl.String),
        "differences": pl.Series(["; ".join(d.text for d in row.differences) for row in rows], dtype=pl.String),
    }


@click.command()
@options.knowledge_base_argument
@click.argument("table")
@click.option("--label", metavar="COLUMN", required=True, help="The column that holds each row's true class.")
@options.weight_option
@options.json_option
@options.jobs_option
@options.scheduler_option
@options.reading_options
def score(
    kb: Path,
    table: str,
    label: str,
    weight: str | None,
    as_json: bool,
    n_jobs: int | None,
    on_cluster: bool,
    reading: ReadOptions,
) -> None:
    """Measure the accuracy on a labelled table.

    It is given by class, with the confusions. If TABLE has all columns, it also says what the selection costs each
    class. Use rows that were never learned from.
    """
    from everselect.cli.inputs import as_batch, later_table, naming
    from everselect.selector import load

    selector = load(store.require(kb))
    knowledge, added = selector.knowledge_, [weight] if weight else []
    with (
        store.using_threads(selector, n_jobs),
        progress(f"Opening {table}") as move,
        later_table(table, reading, knowledge, "update", (), label, partial=True, added=added, kb_path=str(kb)) as rows,
        naming(rows),
    ):
        result = selector.evaluate(as_batch(rows, move, knowledge, weight=weight, on_cluster=on_cluster))
    known = {*selector.classes_.tolist(), selector.unknown_label_}
    if strangers := [item.name for item in result.classes if knowledge.classes.answer(item.name) not in known]:
        warn(f"{rows.name}: these labels are the name of no class, so their rows count as wrong: {listing(strangers)}.")
    if as_json:
        say_json({**asdict(result), "selected": knowledge.selected_names})
        return
    say(f"Accuracy on {counted(result.n_rows, 'labelled row')}: {result.accuracy:.1%}", bold=True)
    by_class = ((item.name, f"{item.n_rows:,}", f"{item.accuracy:.1%}") for item in result.classes)
    say_table(["class", "rows", "accuracy"], by_class, right=["rows", "accuracy"])
    say("Confusions:" if result.confusions else "No confusions.")
    for confusion in result.confusions[:_MOST_CONFUSIONS]:
        say(f"  {confusion.label} called {confusion.predicted}: {counted(confusion.n_rows, 'row')}")
    if (n_more := len(result.confusions) - _MOST_CONFUSIONS) > 0:
        say(f"  and {n_more:,} more, which --json lists")
    n_selected = counted(len(knowledge.selected), "selected column")
    with_all = "" if result.all_accuracy is None else f", and {result.all_accuracy:.1%} with all"
    say(f"If no row is called unknown, the accuracy is {result.selected_accuracy:.1%} with the {n_selected}{with_all}.")
    say_recalls(result.recalls)
