"""The commands that pass knowledge on without its rows: `share`, `absorb` and `freeze`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from everselect.cli import options, store
from everselect.cli.console import say_written, this_run, warn
from everselect.cli.prices import with_costs
from everselect.cli.summaries import conclude, finding_documents, warn_of
from everselect.errors import EverselectWarning, InputError
from everselect.io.names import expanded
from everselect.wording import counted, named

if TYPE_CHECKING:
    from everselect.selector import ContinualFeatureSelector

_FILE = click.Path(dir_okay=False)
_min_rows_option = click.option(
    "--min-rows", metavar="N", type=int, default=10, help="No ball has fewer different rows; 10 by default."
)


def _write(kb: Path, output: str, what: str, write: Callable[[ContinualFeatureSelector], None]) -> None:
    store.check_output(output, [kb])
    selector = store.load(kb)
    write(selector)
    step = selector.knowledge_.step
    result = {"step": step, "selected": selector.knowledge_.selected_names}
    say_written(output, result, f"Wrote {output}: {what} of step {step}.")


@options.kb_command
@click.option("-o", "--output", metavar="SUMMARY", required=True, type=_FILE, help="A .csv, .parquet or .xlsx file.")
@_min_rows_option
@click.option("--site", metavar="NAME", help="A newer summary replaces the one of this name.")
def share(kb: Path, output: str, min_rows: int, site: str | None) -> None:
    """Write what was learned as a table of balls, which holds no row.

    Another site can absorb it.
    """
    _write(kb, output, "a summary", lambda selector: selector.share(output, min_rows, site=site))


@options.kb_command
@click.option("-o", "--output", metavar="MODEL", required=True, type=_FILE, help="The .onnx file.")
@_min_rows_option
def freeze(kb: Path, output: str, min_rows: int) -> None:
    """Write the classifier as an ONNX file, which holds no row.

    It needs only onnxruntime, and takes the selected columns by name.
    """
    if output == "-":
        raise click.UsageError("A model is no text, so give -o a file.")
    _write(kb, output, "the model", lambda selector: selector.to_onnx(output, min_rows))


@options.kb_command
@click.argument("summaries", metavar="SUMMARY...", nargs=-1, required=True)
@click.option("--encoding", metavar="NAME", help="Of a text file, such as utf-8 or cp1250.")
@options.dry_run_option
@options.selector_options
def absorb(kb: Path, summaries: tuple[str, ...], encoding: str | None) -> None:
    """Learn the classes of other sites' summaries.

    If there is no KB, it is made, with the settings that are given.
    """
    from everselect.io.tables.summaries import read_summary
    from everselect.selector import ContinualFeatureSelector, load

    store.check_output(kb, summaries)
    settings, dry_run = this_run().settings, this_run().dry_run
    if "costs" in settings or "bundles" in settings:
        names = read_summary(summaries[0], encoding).columns
        settings = with_costs(settings, names, lambda patterns: expanded(patterns, names))
    with store.locked(kb):
        if settings and kb.exists():
            raise InputError(f"{kb} exists, so it has its settings. Change them with 'everselect set'.")
        with warnings.catch_warnings(record=True, action="always", category=EverselectWarning) as caught:
            selector = load(kb) if kb.exists() else ContinualFeatureSelector(**settings)
            n_steps = len(selector.log_) if kb.exists() else 0
            if not n_steps:
                selector.absorb(summaries[0], encoding=encoding)
            with selector.transaction():
                for path in summaries[not n_steps :]:
                    selector.absorb(path, encoding=encoding)
        if steps := selector.log_[n_steps:]:
            store.save(selector, kb)
    after = selector.knowledge_
    findings = [*after.history[0].findings * (not n_steps), *(f for step in steps for f in step.findings)]
    warn_of(findings, kb)
    # A summary that was left out made no step, so only its warning tells of it.
    for message in (str(item.message) for item in caught or ()):
        if message not in [finding.text for finding in findings]:
            warn(message)
    change = ", then ".join(step.text for step in steps) or None
    lines = [f"{'Would be done' if dry_run else 'Done'}: {change}." if change else "Nothing has changed."]
    lines += [f"  {finding.message}" for finding in findings if finding.news]
    lines += [f"{counted(len(selector.classes_), 'class')}: {named(selector.classes_)}"]
    conclude(after, lines, {"change": change, "findings": finding_documents(findings, kb)})
