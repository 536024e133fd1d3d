"""What reaches the terminal or the log, and how a run ends."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import pytest
from cli import plant
from click.testing import CliRunner

from everselect import ContinualFeatureSelector
from everselect.cli import main
from everselect.wording import sureness

HOSTILE = "[red]\x1b[2J\x1b]0;x\x07\x9b1m\u202e:smile:[/]"
SPELLED = r"[red]\x1b[2J\x1b]0;x\x07\x9b1m\u202e:smile:[/]"


def _on_terminal(start, line):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    process = start(line, stdout=theirs, stderr=theirs, env=os.environ | {"COLUMNS": "80", "TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", 0) as screen, suppress(OSError):
        while more := screen.read(4096):
            shown += more
    assert process.wait() == 0
    return shown.decode()


def test_show_gives_the_reasons(kb, run, ask):
    run("update plant.kb leak.csv")
    shown = ask("show plant.kb")
    flow = next(reason for reason in shown["feature_reasons"] if reason["name"] == "flow")
    assert flow["period"] == 1
    assert ["run", "new-1"] in flow["separates"]
    (leak,) = shown["class_reasons"]
    difference = leak["differences"][0]
    assert (leak["nearest"], difference["column"]) == ("run", "flow")
    assert (difference["value"], difference["nearest_value"]) == pytest.approx((10, 50), abs=1)
    text = run("show plant.kb").stdout
    assert "run / new-1" in text
    sure = sureness(leak["confidence"])
    assert f"new-1: {leak['size']} rows, nearest to run, {sure}\n  flow is " in text
    assert "Undo would take back period 1." in text


def test_show_stays_short_and_fits_80_columns(run, start):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(50, 60)), 4, axis=0)
    names = [f"a rather long name for class {i // 4}" for i in range(200)]
    selector = ContinualFeatureSelector("gbnrs", keep=list(range(50))).fit(X, names)
    for _ in range(15):
        selector.partial_fit(X[:2])
    selector.save("big.kb")
    short, whole = (run(f"show big.kb {flag}").stdout.splitlines() for flag in ("", "--all"))
    assert len(short) < 100 < len(whole)
    assert sum("--all" in line for line in short) == 3
    assert max(len(click.unstyle(line)) for line in _on_terminal(start, "show big.kb").splitlines()) <= 80


def test_names_do_nothing_in_a_terminal(kb, run):
    run("update plant.kb leak.csv")
    plant.save(plant.batch("idle run", 5).with_columns(**{HOSTILE: 1}), "extra.csv")
    outputs = [
        run("rename plant.kb new-1", HOSTILE),
        run("predict plant.kb leak.csv -o out.csv"),
        run("show plant.kb"),
        run("update plant.kb extra.csv"),
        run("show", HOSTILE, status=1),
        run("show plant.kb", HOSTILE, status=2),
        run("show plant.kb", f"--{HOSTILE}", status=2),
        run("", HOSTILE, status=2),
    ]
    for result in outputs:
        assert SPELLED in result.output
        assert result.output.replace("\n", "").isprintable()


def test_a_table_sent_to_a_terminal_does_nothing_there(kb, run, start):
    run(
        "init kept.kb --label state --keep",
        HOSTILE,
        plant.save(plant.rows("idle run", 0).rename({"hum": HOSTILE}), "a.csv"),
    )
    shown = _on_terminal(start, "transform kept.kb a.csv")
    assert SPELLED in shown
    assert "\x1b" not in shown


def test_progress_shows_on_a_terminal_only(kb, start):
    assert "%" in _on_terminal(start, "transform plant.kb leak.csv -o out.csv")
    logged = start("transform plant.kb leak.csv -o out.csv", env=os.environ | {"FORCE_COLOR": "1"})
    assert logged.communicate()[1] == ""


@pytest.mark.parametrize(
    ("line", "status"),
    [("update plant.kb nope.csv", 1), ("show history.csv", 1), ("update plant.kb", 2), ("show --nope", 2), ("nope", 2)],
)
def test_json_is_one_document_whatever_happened(kb, run, line, status):
    result = run(line, "--json", status=status)
    document = json.loads(result.stdout)
    assert document["ok"] is False
    assert result.stderr.endswith(f"Error: {document['error']}\n")


def test_json_is_one_document_after_a_fault_of_our_own(kb, monkeypatch):
    monkeypatch.setattr("everselect.knowledge.archive.read", lambda path: 1 / 0)
    result = CliRunner().invoke(main, ["show", "plant.kb", "--json"])
    assert isinstance(result.exception, ZeroDivisionError)
    assert json.loads(result.stdout)["ok"] is False


def test_a_closed_pipe_ends_the_run_quietly(kb, start):
    process = start("transform plant.kb leak.csv")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_name_that_the_locale_lacks_is_spelled_out(kb, run, start):
    run("rename plant.kb idle Łódź")
    assert (
        r"\u0141\xf3d\u017a" in start("show plant.kb", env=os.environ | {"PYTHONIOENCODING": "ascii"}).communicate()[0]
    )


@pytest.mark.parametrize(("line", "light"), [("--help", {"numpy", "rich"}), ("show plant.kb", set())])
def test_help_and_show_import_nothing_slow(kb, line, light):
    command = [sys.executable, "-X", "importtime", "-m", "everselect", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "click" in imported
    assert not imported & {"sklearn", "scipy", "numba", "polars", "pyarrow", "matplotlib", *light}


def test_the_reference_has_every_command_and_flag():
    docs = Path(__file__).parents[2] / "docs"
    reference, settings = (docs / "command.md").read_text(), (docs / "settings.md").read_text()
    context = click.Context(main)
    for name in main.list_commands(context):
        assert re.search(rf"`{name}[ `]", reference)
        if name not in ("demo", "report", "replay", "paper"):  # They have pages of their own.
            flags = [flag for param in main.get_command(context, name).params for flag in param.opts if "--" in flag]
            pages = reference + settings * (name in ("init", "set", "absorb"))
            assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", pages)] == []
