"""The command as a process of its own: how soon it answers, and how much memory it takes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

from benchmarks.measuring import N_KNOWN, N_NEW, Figure, blobs, fitted, period_seconds, seconds, take_turns
from everselect import ContinualFeatureSelector
from everselect.io.tables import open_writer

N_ROWS, ROWS_PER_PART = 10_000_000, 250_000
N_GENES = 35_000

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
            (took, peak, document), size = _watched("update", kb, table), f"{N_ROWS:,} x 48, {suffix}"
            detail = f"found {len(document['new_classes'])} of {N_NEW} classes"
            yield Figure(f"peak of `update`, {size}", peak / 1e9, detail, 1, unit="GB")
            yield Figure(
                f"`update` over `partial_fit`, {size}", took / in_memory, f"{took:.0f} s, {in_memory:.0f} s", target
            )


def genes(_):
    """Two batches of 2,000 cells. Each of eight types has 60 markers among 35,000 genes, and two types come late."""
    import anndata

    rng = np.random.default_rng(0)
    rates = np.tile(rng.lognormal(-3.5, 1.5, N_GENES), (8, 1))
    np.add.at(rates, (np.arange(8)[:, None], rng.integers(N_GENES, size=(8, 60))), 3)
    with tempfile.TemporaryDirectory() as folder, anndata.settings.override(allow_write_nullable_strings=True):
        for work, n_types in ((["init", "--label", "type"], 6), (["update"], 8)):
            types = rng.integers(n_types, size=2000)
            cells = anndata.AnnData(csr_matrix(np.log1p(rng.poisson(rates[types]), dtype=np.float32)), {"type": types})
            cells.write_h5ad(table := Path(folder) / "cells.h5ad")
            took, peak, document = _watched(*work, Path(folder) / "cells.kb", table)
            detail = f"{took:.0f} s; it ends with {len(document['classes'])} of {n_types} classes"
            yield Figure(f"peak of `{work[0]}`, 2,000 x {N_GENES:,}, h5ad", peak / 1e9, detail, 2, unit="GB")


def _watched(*arguments):
    """Run the command. Return its seconds, its peak memory in bytes and its document."""
    started, command = time.perf_counter(), [sys.executable, "-m", "everselect", *arguments, "--json"]
    document, _, peak = _python(["-c", _WATCH, *command], POLARS_MAX_THREADS="16").rstrip().rpartition("\n")
    return time.perf_counter() - started, int(peak), json.loads(document)


def _python(arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True).stdout
