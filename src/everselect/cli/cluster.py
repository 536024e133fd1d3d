"""`--scheduler`: the selector gets a table of Parquet files as a Dask frame, which a cluster's workers read."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import polars as pl
from dask.base import persist
from dask.delayed import delayed
from distributed import Client, KilledWorker, get_client

from everselect.cli.console import note
from everselect.errors import InputError
from everselect.io.batches.distributed import DaskBatch, share
from everselect.io.tables import Table

Parting = Callable[[pl.DataFrame], tuple[pl.DataFrame, pl.Series | None, pl.Series | None]]

_LABEL, _WEIGHT = "everselect: label", "everselect: weight"


@contextmanager
def connect(address: str) -> Iterator[None]:
    """Let Dask run on this cluster for as long as the block does, and word its failures for the user."""
    remedy = "Give the address that the scheduler printed when it started, such as tcp://HOST:8786."
    if not address.strip():
        raise InputError(f"--scheduler is empty. {remedy}")
    try:
        client = Client(address)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). {remedy}") from None
    with client:
        if not client.nthreads():
            note("The scheduler has no workers yet. Waiting for one.")
        for worker, theirs in client.run(version, "everselect", on_error="return").items():
            if theirs != version("everselect"):
                raise InputError(f"The worker at {worker} lacks everselect {version('everselect')}. Install it there.")
        try:
            yield
        except KilledWorker:
            raise InputError(
                "One piece of the table ended every worker that took it, so nothing was changed. "
                "See the workers' logs; they may need more memory."
            ) from None
        except CancelledError:
            raise InputError(
                f"The scheduler at {address} dropped the work, so nothing was changed. Check it, and run again."
            ) from None


def as_dask(table: Table, as_part: Parting) -> DaskBatch:
    """Return the table as a Dask frame, whose partitions are read just as the command itself would read them.

    `as_part` parts a chunk into rows, labels and weights.
    """
    pieces, shared, path = table.split_rows(), share(as_part), Path(table.name).absolute()
    if blind := [worker for worker, found in get_client().run(path.exists).items() if not found]:
        raise InputError(f"The worker at {blind[0]} cannot see {path}. Put it where all workers have that path.")
    parts = [delayed(_read)(share(piece), shared) for piece in pieces]
    frame = dd.from_delayed(parts, meta=parts[0].head(0).compute(), verify_meta=False)
    labels, weights = (frame[name] if name in frame.columns else None for name in (_LABEL, _WEIGHT))
    rows = frame.drop(columns=[_LABEL, _WEIGHT], errors="ignore")
    return DaskBatch(rows, labels, weights, [piece.estimated_rows for piece in pieces], table.name)


def _read(piece: Table, as_part: Parting) -> Any:
    rows, labels, weights = as_part(pl.concat(piece.chunks()))
    rows = rows.cast({pl.String: pl.Categorical})  # All the file's rows have decided that this text is no number.
    given = {name: cells for name, cells in ((_LABEL, labels), (_WEIGHT, weights)) if cells is not None}
    return rows.with_columns(**given).to_pandas()


def held(*results: Any) -> tuple[Any, ...]:
    """Have the workers compute lazy arrays and keep them, so that they are cheap to fetch a slice at a time."""
    return tuple(persist(*results, optimize_graph=False))  # Dask's optimiser loses the partitions of `from_delayed`.
