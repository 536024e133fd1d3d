"""The commands that pass knowledge on without its rows: `share`, `absorb` and `freeze`."""

import warnings
from pathlib import Path

import click

from everselect.cli import options, store
from everselect.cli.console import Result, say, this_run, warn
from everselect.cli.settings import as_arguments
from everselect.cli.store import Selector
from everselect.errors import EverselectWarning, InputError
from everselect.io.names import expanded
from everselect.wording import counted, named

_min_rows_option = click.option(
    "--min-rows", metavar="N", type=int, default=10, help="No ball has fewer different rows; 10 by default."
)


def _written(selector: Selector, output: str, what: str) -> Result:
    if output != "-":
        say(f"Wrote {output}: {what} of step {selector.knowledge_.step}.")
    return {"step": selector.knowledge_.step, "selected": selector.knowledge_.selected_names}


@options.kb_command
@options.output_option("A .csv, .parquet or .xlsx file.", "SUMMARY", required=True, type=options.FILE)
@_min_rows_option
@click.option("--site", metavar="NAME", help="A newer summary replaces the one of this name.")
def share(kb: Path, output: str, min_rows: int, site: str | None) -> Result:
    """Write what was learned as a table of balls, which holds no row.

    Another site can absorb it.
    """
    (selector := store.load(kb)).share(output, min_rows, site=site)
    return _written(selector, output, "a summary")


@options.kb_command
@options.output_option("The .onnx file.", "MODEL", required=True, type=options.FILE)
@_min_rows_option
def freeze(kb: Path, output: str, min_rows: int) -> Result:
    """Write the classifier as an ONNX file, which holds no row.

    It needs only onnxruntime, and takes the selected columns by name.
    """
    if output == "-":
        raise click.UsageError("A model is no text, so give -o a file.")
    (selector := store.load(kb)).to_onnx(output, min_rows)
    return _written(selector, output, "the model")


@options.kb_command
@click.argument("summaries", metavar="SUMMARY...", nargs=-1, required=True)
@click.option("--encoding", metavar="NAME", help="Of a text file, such as utf-8 or cp1250.")
@options.dry_run_option
@options.selector_options
def absorb(kb: Path, summaries: tuple[str, ...], encoding: str | None) -> Result:
    """Learn the classes of other sites' summaries.

    If there is no KB, it is made, with the settings that are given.
    """
    from everselect.cli.summaries import conclude_edit
    from everselect.io.tables.summaries import read_summary
    from everselect.selector import ContinualFeatureSelector, load

    store.check_output(kb, summaries)
    with store.locked(kb):
        if settings := this_run().settings:
            if kb.exists():
                raise InputError(f"{kb} exists, so it has its settings. Change them with 'everselect set'.")
            if any(isinstance(value, tuple) for value in settings.values()):  # Only flags that name columns repeat.
                names = read_summary(summaries[0], encoding).columns
                settings = as_arguments(settings, names, lambda patterns: expanded(patterns, names))
        with warnings.catch_warnings(record=True, action="always", category=EverselectWarning) as caught:
            selector = load(kb) if kb.exists() else ContinualFeatureSelector(**settings)
            before = selector.knowledge_ if kb.exists() else None
            if not before:
                selector.absorb(summaries[0], encoding=encoding)
            with selector.transaction():
                for path in summaries[0 if before else 1 :]:
                    selector.absorb(path, encoding=encoding)
        if (after := selector.knowledge_) is not before:
            store.save(selector, kb)
    # A summary that was left out made no step, so only its warning tells of it.
    steps = after.log[len(before.log) if before else 0 :]
    logged = {finding.text for step in steps for finding in after.findings_of(step)}
    for message in (str(item.message) for item in caught or () if str(item.message) not in logged):
        warn(message)
    return conclude_edit(before, after, None, f"{counted(len(selector.classes_), 'class')}: {named(selector.classes_)}")
