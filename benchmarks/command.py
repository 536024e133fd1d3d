"""The command as a process of its own: how soon it answers, and how much memory it takes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.measuring import N_KNOWN, N_NEW, Figure, blobs, fitted, seconds, take_turns
from everselect import ContinualFeatureSelector
from everselect.tables import open_writer

N_ROWS, ROWS_PER_PART = 10_000_000, 250_000

# A child's peak counts its parent's memory at the fork, so a small process in between starts the command.
_WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def startup(_):
    with tempfile.TemporaryDirectory() as folder:
        fitted().save(kb := Path(folder) / "plant.kb")
        for work, library, target in ((["--help"], "numpy", 2), (["show", kb], "sklearn", 1)):
            calls = ["-m", "everselect", *work], ["-c", f"import {library}"]
            ours, theirs = take_turns(7, *(partial(seconds, _python, call) for call in calls))
            yield Figure(f"`{work[0]}` over `import {library}`", ours / theirs, f"{ours:.2f} s, {theirs:.2f} s", target)


def memory(_):
    """Needs 4 GB in the temporary folder."""
    X, y = blobs(20_000, n_classes=N_KNOWN, seed=1)
    selector = ContinualFeatureSelector().fit(pl.DataFrame(X), y)
    for suffix in ("parquet", "csv"):
        with tempfile.TemporaryDirectory() as folder:
            selector.save(kb := Path(folder) / "plant.kb")
            with open_writer(table := Path(folder) / f"week.{suffix}") as writer:
                for part in range(N_ROWS // ROWS_PER_PART):
                    writer.write(pl.DataFrame(blobs(ROWS_PER_PART, seed=2 + part)[0].round(3)))
            started = time.perf_counter()
            update = [sys.executable, "-m", "everselect", "update", kb, table, "--json"]
            document, _, peak = _python(["-c", _WATCH, *update], POLARS_MAX_THREADS="16").rstrip().rpartition("\n")
            n_found = len(json.loads(document)["new_classes"])
            detail = f"{time.perf_counter() - started:.0f} s; found {n_found} of {N_NEW} classes"
            yield Figure(f"peak of `update`, {N_ROWS:,} x 48, {suffix}", int(peak) / 1e9, detail, 1, unit="GB")


def _python(arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True).stdout
