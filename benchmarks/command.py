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

from benchmarks.measuring import N_KNOWN, N_NEW, Figure, blobs, fitted, period_seconds, seconds, take_turns
from everselect import ContinualFeatureSelector
from everselect.io.tables import open_writer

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


def demo(_):
    """An empty folder for numba's cache makes a run the first one."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(_python, ["-m", "everselect", "demo", "-o", Path(folder) / "demo.html"], NUMBA_CACHE_DIR=folder)
        first, later = seconds(run), min(seconds(run) for _ in range(2))
    yield Figure("the first `demo` over a later one", first / later, f"{first:.1f} s, {later:.1f} s")


def memory(_):
    """Needs 4 GB in the temporary folder, and 3 GB of memory for the rows that `partial_fit` is given."""
    X, y = blobs(20_000, n_classes=N_KNOWN, seed=1)
    selector = ContinualFeatureSelector().fit(pl.DataFrame(X), y)
    parts = [pl.DataFrame(blobs(ROWS_PER_PART, seed=2 + i)[0].round(3)) for i in range(N_ROWS // ROWS_PER_PART)]
    period_seconds(selector, parts[0])  # Warms the compiled code.
    in_memory = period_seconds(selector, pl.concat(parts, rechunk=False))
    for suffix, target in (("parquet", 1.4), ("csv", 3)):
        with tempfile.TemporaryDirectory() as folder:
            selector.save(kb := Path(folder) / "plant.kb")
            with open_writer(table := Path(folder) / f"week.{suffix}") as writer:
                for part in parts:
                    writer.write(part)
            started = time.perf_counter()
            update = [sys.executable, "-m", "everselect", "update", kb, table, "--json"]
            document, _, peak = _python(["-c", _WATCH, *update], POLARS_MAX_THREADS="16").rstrip().rpartition("\n")
            took, size = time.perf_counter() - started, f"{N_ROWS:,} x 48, {suffix}"
            detail = f"found {len(json.loads(document)['new_classes'])} of {N_NEW} classes"
            yield Figure(f"peak of `update`, {size}", int(peak) / 1e9, detail, 1, unit="GB")
            yield Figure(
                f"`update` over `partial_fit`, {size}", took / in_memory, f"{took:.0f} s, {in_memory:.0f} s", target
            )


def _python(arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True).stdout
