import json
import shutil
import subprocess
import sysconfig
from contextlib import chdir
from pathlib import Path

import pytest
from cli import plant
from click.testing import CliRunner

from everselect.cli import main


def _run(line, *more, status=0, input=None):
    result = CliRunner().invoke(main, [*line.split(), *map(str, more)], input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in this process and in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    return _run


@pytest.fixture
def ask(run):
    """Run a command line with --json, and return the document."""
    return lambda *arguments, **options: json.loads(run(*arguments, "--json", **options).stdout)


@pytest.fixture
def start(run):
    """Start the installed command as a process of its own."""
    started = []

    def start(line, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = shutil.which("everselect", path=sysconfig.get_path("scripts"))
        started.append(subprocess.Popen([command, *line.split()], text=True, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def _plant_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    with chdir(folder):
        plant.save(plant.rows("idle run", 0, each=150), "history.csv")
        plant.save(plant.batch("idle run", 1), "quiet.csv")
        plant.save(plant.batch("idle run leak", 2), "leak.csv")
        plant.save(plant.batch("idle run rattle", 3), "rattle.csv")
        _run("init plant.kb history.csv --label state")
    return folder


@pytest.fixture
def kb(run, _plant_folder):
    """plant.kb, made from history.csv, with the batches quiet.csv, leak.csv and rattle.csv beside it."""
    for path in _plant_folder.glob("[!.]*"):
        shutil.copy(path, path.name)
    return Path("plant.kb")


@pytest.fixture
def refused(run):
    """Run a command line that must fail and leave every file as it is. Return the message."""

    def files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file() and path.suffix != ".lock"}

    def refused(*arguments, status=1, **options):
        before = files()
        result = run(*arguments, status=status, **options)
        assert files() == before
        assert not result.stdout
        return result.stderr.splitlines()[-1]

    return refused
