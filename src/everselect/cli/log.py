"""The command that lists what was done to a knowledge base."""

from __future__ import annotations

from pathlib import Path

import click

from everselect.cli import options, store
from everselect.cli.console import say, say_json, say_table
from everselect.cli.summaries import step_documents


@click.command()
@options.knowledge_base_argument
@options.json_option
def log(kb: Path, as_json: bool) -> None:
    """List every fit, period and edit, with what it changed."""
    from everselect.knowledge import archive
    from everselect.knowledge.undo import effects

    knowledge = archive.read(store.require(kb)).kb
    kept = sorted(state.kb.step for state in knowledge.earlier)
    if as_json:
        say_json({"steps": step_documents(knowledge, kb), "undo_to": kept})
        return
    rows: list[tuple[str, ...]] = []
    for step in knowledge.log:
        rows.append((f"{'*' * (step.step in kept)} {step.step}", step.time or "", step.kind, step.text))
        rows += [("", "", "", f"  {finding.message}") for finding in effects(knowledge, step)]
    say_table(["step", "time", "kind", "what"], rows, right=["step"])
    legend = "* undo --to STEP returns to the state just after such a step, and takes back all later ones."
    say(legend if kept else "No earlier state is kept.")
