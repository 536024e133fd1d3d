"""The commands that apply a knowledge base to a table and change nothing."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import click

from everselect.cli import options, store
from everselect.cli.console import Result, progress, say, say_table, say_written, this_run, warn
from everselect.errors import InputError
from everselect.wording import counted, listing, named

_MOST_CONFUSIONS = 10


@options.kb_command
@options.table_output
@options.id_option
@options.scheduler_option
@options.table_options
def transform(kb: Path, table: str, output: str) -> Result:
    """Write the selected columns of a table.

    The values stay as they are, and TABLE needs no other columns. Nothing is computed, so --scheduler changes nothing.
    """
    from everselect.cli import inputs, outputs

    knowledge = store.read(kb).kb
    if not knowledge.selected:
        raise InputError(f"{kb} has no selected column, since nothing tells its classes apart yet. Update it first.")
    with progress(f"Opening {table}"), inputs.later_table(table, knowledge, "transform") as rows:
        columns = list(dict.fromkeys([*rows.expand(this_run().ids), *knowledge.selected_names]))
        if rows.annotated and output.lower().endswith(".h5ad"):
            rows.annotated.write([rows.header.index(name) for name in knowledge.selected_names], output)
        else:
            with outputs.open_output(output) as writer:
                for chunk in inputs.tracked(rows.originals(columns, typed=writer.typed), rows):
                    writer.write(chunk)
    say_written(f"{counted(rows.estimated_rows, 'row')} of {counted(len(columns), 'column')}")
    return {"n_rows": rows.estimated_rows, "columns": columns}  # The estimate is exact after a pass.


@options.kb_command
@options.table_output
@options.id_option
@options.reason_option
@options.jobs_option
@options.scheduler_option
@options.table_options
def predict(kb: Path, table: str, output: str, reason: bool) -> Result:
    """Write each row's class, and learn nothing.

    Each row is answered on its own, and TABLE needs only the selected columns. A row in no class is called unknown.
    """
    from everselect.cli import inputs, outputs

    selector, counts = store.load(kb), Counter[str]()
    with (
        progress(f"Opening {table}"),
        outputs.open_output(output) as writer,
        inputs.later_table(table, selector.knowledge_, "predict", partial=True) as rows,
    ):
        for chunk in inputs.tracked(outputs.predictions(selector, rows, writer.typed, reason), rows):
            writer.write(chunk)
            counts.update(dict(chunk["class"].value_counts().sort("class").iter_rows()))
    tally = named(f"{name} ({n:,})" for name, n in counts.most_common())
    say_written(f"the classes of {counted(counts.total(), 'row')}", f": {tally}")
    return {"n_rows": counts.total(), "counts": dict(counts.most_common())}


@options.kb_command
@options.output_option("Write a table, with a row for each row of TABLE.")
@click.option("--unknown", is_flag=True, help="Only the rows that are in no class.")
@options.id_option
@options.table_options
def explain(kb: Path, table: str, output: str | None, unknown: bool) -> Result:
    """Say why each row gets its class.

    It gives the row's novelty, the nearest other class, and the columns that set the row apart from that class.
    """
    from everselect.cli import inputs, outputs

    selector, documents, n_rows = store.load(kb), [], 0
    with (
        outputs.open_output(output) if output else nullcontext() as writer,
        inputs.later_table(table, selector.knowledge_, "predict", partial=True) as rows,
    ):
        for ids, told in outputs.explanations(selector, rows, bool(writer and writer.typed), unknown):
            n_rows += len(told)
            if writer:
                writer.write(outputs.beside(ids, outputs.explanation_columns(told)))
                continue
            for i, (position, row) in enumerate(told.items()):
                keys = {} if ids is None else {name: str(cell) for name, cell in ids.row(i, named=True).items()}
                if this_run().as_json:
                    documents.append({"position": position, "ids": keys, **asdict(row), "reason": row.reason})
                    continue
                nearest = "" if row.nearest is None else f", nearest to {row.nearest}"
                name = " ".join(keys.values()) or f"Row {position + 1:,}"
                say(f"{name}: {row.label}, novelty {row.novelty:.2f}{nearest}")
                for difference in row.differences:
                    say(f"  {difference.text}")
    say_written(f"the reasons for {counted(n_rows, 'row')}")
    if not (output or n_rows):
        say("No row is unknown.")
    return {"n_rows": n_rows, "rows": None if output else documents}


@options.kb_command
@click.option("--label", metavar="COLUMN", required=True, help="The column that holds each row's true class.")
@options.weight_option
@options.jobs_option
@options.scheduler_option
@options.table_options
def score(kb: Path, table: str, label: str) -> Result:
    """Measure the accuracy on a labelled table.

    It is given by class, with the confusions. If TABLE has all columns, it also says what the selection costs each
    class. Use rows that were never learned from.
    """
    from everselect.cli import inputs, summaries

    selector = store.load(kb)
    knowledge = selector.knowledge_
    with progress(f"Opening {table}"), inputs.later_table(table, knowledge, "update", label, partial=True) as rows:
        result = selector.evaluate(inputs.as_batch(rows, knowledge))
    known = {*selector.classes_.tolist(), selector.unknown_label_}
    if strangers := [item.name for item in result.classes if knowledge.classes.answer(item.name) not in known]:
        warn(f"{rows.name}: these labels are the name of no class, so their rows count as wrong: {listing(strangers)}.")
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
    summaries.say_recalls(result.recalls)
    return {**asdict(result), "selected": knowledge.selected_names}
