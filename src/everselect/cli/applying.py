"""The commands that apply a knowledge base to a table and change nothing."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import click

from everselect.cli import options, store
from everselect.cli.console import progress, say, say_json, say_table, say_written, this_run, warn
from everselect.cli.summaries import say_recalls
from everselect.errors import InputError
from everselect.wording import counted, listing, named

_MOST_CONFUSIONS = 10


@options.kb_command
@options.output_option
@options.id_option
@options.scheduler_option
@options.table_options
def transform(kb: Path, table: str, output: str) -> None:
    """Write the selected columns of a table.

    The values stay as they are, and TABLE needs no other columns. Nothing is computed, so --scheduler changes nothing.
    """
    from everselect.cli import inputs, outputs

    store.check_output(output, [kb, table])
    knowledge = store.read(kb).kb
    if not knowledge.selected:
        raise InputError(f"{kb} has no selected column, since nothing tells its classes apart yet. Update it first.")
    with progress(f"Opening {table}", output), inputs.later_table(table, knowledge, "transform") as rows:
        columns = list(dict.fromkeys([*rows.expand(this_run().ids), *knowledge.selected_names]))
        if rows.annotated and output.lower().endswith(".h5ad"):
            rows.annotated.write([rows.header.index(name) for name in knowledge.selected_names], output)
        else:
            with outputs.open_output(output) as writer:
                for chunk in inputs.tracked(rows.originals(columns, typed=writer.typed), rows):
                    writer.write(chunk)
    n_rows = rows.estimated_rows  # It is exact after a pass.
    line = f"Wrote {counted(n_rows, 'row')} of {counted(len(columns), 'column')} to {output}."
    say_written(output, {"n_rows": n_rows, "columns": columns}, line)


@options.kb_command
@options.output_option
@options.id_option
@options.reason_option
@options.jobs_option
@options.scheduler_option
@options.table_options
def predict(kb: Path, table: str, output: str, reason: bool) -> None:
    """Write each row's class, and learn nothing.

    Each row is answered on its own, and TABLE needs only the selected columns. A row in no class is called unknown.
    """
    from everselect.cli import inputs, outputs

    store.check_output(output, [kb, table])
    selector, counts = store.load(kb), Counter[str]()
    with (
        progress(f"Opening {table}", output),
        outputs.open_output(output) as writer,
        inputs.later_table(table, selector.knowledge_, "predict", partial=True) as rows,
    ):
        for chunk in inputs.tracked(outputs.predictions(selector, rows, writer.typed, reason), rows):
            writer.write(chunk)
            counts.update(dict(chunk["class"].value_counts().sort("class").iter_rows()))
    tally = named(f"{name} ({n:,})" for name, n in counts.most_common())
    line = f"Wrote the classes of {counted(counts.total(), 'row')} to {output}: {tally}"
    say_written(output, {"n_rows": counts.total(), "counts": dict(counts.most_common())}, line)


@options.kb_command
@click.option("-o", "--output", metavar="OUT", help="Write a table, with a row for each row of TABLE.")
@click.option("--unknown", is_flag=True, help="Only the rows that are in no class.")
@options.id_option
@options.table_options
def explain(kb: Path, table: str, output: str | None, unknown: bool) -> None:
    """Say why each row gets its class.

    It gives the row's novelty, the nearest other class, and the columns that set the row apart from that class.
    """
    from everselect.cli import inputs, outputs

    outputs.check_table_output(output, [kb, table])
    selector, as_json, documents, start, n_rows = store.load(kb), this_run().as_json, [], 0, 0
    with (
        outputs.open_output(output) if output else nullcontext() as writer,
        inputs.later_table(table, selector.knowledge_, "predict", partial=True) as rows,
    ):
        carried = outputs.carried(rows, bool(writer and writer.typed))
        for (part,), ids in zip(outputs.answers(selector, rows, "explain"), carried, strict=False):
            places = [i for i, row in enumerate(part) if not unknown or row.label == selector.unknown_label_]
            positions, told = [start + i for i in places], [part[i] for i in places]
            start, n_rows, ids = start + len(part), n_rows + len(places), None if ids is None else ids[places]
            if writer:
                writer.write(outputs.beside(ids, outputs.explanation_columns(positions, told)))
                continue
            for i, (position, row) in enumerate(zip(positions, told, strict=True)):
                keys = {} if ids is None else {name: str(cell) for name, cell in ids.row(i, named=True).items()}
                if as_json:
                    documents.append({"position": position, "ids": keys, **asdict(row), "reason": row.reason})
                    continue
                name = " ".join(keys.values()) or f"Row {position + 1:,}"
                nearest = "" if row.nearest is None else f", nearest to {row.nearest}"
                say(f"{name}: {row.label}, novelty {row.novelty:.2f}{nearest}")
                for difference in row.differences:
                    say(f"  {difference.text}")
    if output:
        line = f"Wrote the reasons for {counted(n_rows, 'row')} to {output}."
        say_written(output, {"n_rows": n_rows, "rows": None}, line)
    elif as_json:
        say_json({"output": None, "n_rows": n_rows, "rows": documents})
    elif not n_rows:
        say("No row is unknown.")


@options.kb_command
@click.option("--label", metavar="COLUMN", required=True, help="The column that holds each row's true class.")
@options.weight_option
@options.jobs_option
@options.scheduler_option
@options.table_options
def score(kb: Path, table: str, label: str) -> None:
    """Measure the accuracy on a labelled table.

    It is given by class, with the confusions. If TABLE has all columns, it also says what the selection costs each
    class. Use rows that were never learned from.
    """
    from everselect.cli import inputs

    selector = store.load(kb)
    knowledge = selector.knowledge_
    with (
        progress(f"Opening {table}"),
        inputs.later_table(table, knowledge, "update", label, partial=True) as rows,
        inputs.naming(rows),
    ):
        result = selector.evaluate(inputs.as_batch(rows, knowledge))
    known = {*selector.classes_.tolist(), selector.unknown_label_}
    if strangers := [item.name for item in result.classes if knowledge.classes.answer(item.name) not in known]:
        warn(f"{rows.name}: these labels are the name of no class, so their rows count as wrong: {listing(strangers)}.")
    if this_run().as_json:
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
