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
    """List every fit, period and edit."""
    from everselect import archive

    knowledge = archive.read(store.require(kb)).kb
    kept = sorted(state.kb.step for state in knowledge.earlier)
    if as_json:
        say_json({"steps": step_documents(knowledge.log, kb), "undo_to": kept})
        return
    rows = [(f"{'*' * (s.step in kept)} {s.step}", s.time or "", s.kind, s.text) for s in knowledge.log]
    say_table(["step", "time", "kind", "what"], rows, right=["step"])
    say("* undo --to STEP returns to the state just after such a step." if kept else "No earlier state is kept.")
