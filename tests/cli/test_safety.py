"""Races, kills and full disks, with real processes."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from everselect import load
from everselect.report import write_report

resource = pytest.importorskip("resource")


def _room_for(size):
    """Make writes fail past a size, as they do on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _overtaken(start, line, name, by):
    """Run a command that must wait for the lock, while its holder puts the file `by` in the place of `name`."""
    with FileLock(f".{name}.lock"):
        process = start(line)
        assert process.stderr.readline().startswith("Waiting for another command")
        shutil.copy(by, name)
    return process.wait()


def test_two_updates_at_once_both_land(kb, run, start):
    Path("link.kb").symlink_to(kb)
    run("update", shutil.copy(kb, "other.kb"), "leak.csv")
    assert _overtaken(start, "update link.kb rattle.csv", kb, by="other.kb") == 0
    assert {record.source for record in load(kb).history_} == {"history.csv", "leak.csv", "rattle.csv"}
    assert Path("link.kb").is_symlink()


def test_of_two_inits_at_once_one_is_refused(kb, start):
    assert _overtaken(start, "init new.kb history.csv --label state", "new.kb", by=kb) == 1
    assert Path("new.kb").read_bytes() == kb.read_bytes()


def test_a_kill_at_any_step_leaves_the_old_or_the_new(kb, run):
    driver = Path(__file__).with_name("kill_at_every_step.py")
    subprocess.run([sys.executable, driver, "rename", "plant.kb", "idle", "off"], check=True, capture_output=True)
    copies = list(Path().glob("*/plant.kb"))
    names = [load(copy).knowledge_.classes[0].name for copy in copies]
    assert names.count("idle") >= 4
    assert names.count("off") >= 2
    assert any(Path().glob("*/.*.tmp"))
    for copy in copies:
        run("rename", copy, "run", "on")
    assert not any(Path().glob("*/.*.tmp"))


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_a_stopped_update_changes_nothing_and_blocks_nobody(kb, run, start, how, status):
    before = kb.read_bytes()
    process = start("update plant.kb leak.csv - -o out.csv --json", env=os.environ | {"TMPDIR": str(Path.cwd())})
    process.stdin.write("0" * 200_000)  # More than a pipe holds, so it returns once the second table is being read.
    process.stdin.flush()
    process.send_signal(how)
    printed, logged = process.communicate()
    assert process.returncode == status
    assert kb.read_bytes() == before
    assert not Path("out.csv").exists()
    if how != signal.SIGKILL:
        assert (logged.strip(), json.loads(printed)["ok"]) == ("Error: Interrupted.", False)
        assert not [*Path().glob(".*.tmp"), *Path().glob("everselect-*")]
    assert "Period 1" in run("update plant.kb leak.csv").stdout


def test_a_full_disk_leaves_the_old_file(kb, run, refused):
    run("update plant.kb leak.csv --dry-run")  # Compiled code is cached while there is room.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, limits[1]))
    try:
        message = refused("update plant.kb leak.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert message.startswith("Error: plant.kb cannot be written")


def test_a_full_disk_under_the_log_gives_one_message(kb, start):
    with Path("log").open("w") as log:
        process = start("show plant.kb --json", stdout=log, preexec_fn=_room_for(100))
    assert (process.stderr.read().count("\n"), process.wait()) == (1, 1)


def test_a_table_that_is_cut_on_standard_output_is_a_failure(kb, start):
    with Path("out.csv").open("w") as out:
        unbuffered = os.environ | {"PYTHONUNBUFFERED": "1"}
        process = start("transform plant.kb leak.csv", stdout=out, preexec_fn=_room_for(100), env=unbuffered)
    assert ("cannot be written" in process.stderr.read(), process.wait()) == (True, 1)


def _fill_up(_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failure_after_the_save_says_so(kb, run, monkeypatch):
    monkeypatch.setattr("everselect.cli.summaries.say", _fill_up)
    assert "plant.kb was saved" in run("rename plant.kb idle off", status=4).stderr
    assert "off" in load(kb).classes_


@pytest.mark.parametrize("output", ["-", "quiet.csv"])
def test_a_report_goes_only_to_a_page(kb, refused, output):
    assert "end the name in .html" in refused("report plant.kb -o", output)


def test_a_failed_report_leaves_the_older_one(kb, refused, monkeypatch):
    Path("r.html").write_text("last week")
    monkeypatch.setattr(os, "fsync", _fill_up)
    assert "r.html: No space left" in refused("report plant.kb -o r.html")
    with pytest.raises(OSError, match=r"r\.html"):
        write_report(load(kb), "r.html")
    assert Path("r.html").read_text() == "last week"


def test_a_write_protected_file_is_left_alone(kb, refused, monkeypatch):
    kb.chmod(0o444)
    if os.geteuid() == 0:  # Root may write anywhere.
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert "plant.kb cannot be written: Permission denied" in refused("rename plant.kb idle off")


@pytest.mark.parametrize(
    "line", ["show X", "update X leak.csv", "predict X leak.csv", "transform X leak.csv", "prune X", "undo X"]
)
def test_a_damaged_or_foreign_file_is_refused_by_name(kb, refused, line):
    Path("cut.kb").write_bytes(kb.read_bytes()[:-100])
    for name in ("cut.kb", "history.csv"):
        assert refused(line.replace("X", name)).startswith(f"Error: {name} is damaged, or is not")
