"""`--scheduler`: a Dask cluster's workers read Parquet files just as the command itself would, a piece each."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from dask.delayed import delayed
from distributed import Client, KilledWorker

from everselect.cli.backend import Backend, Work
from everselect.cli.console import note
from everselect.cli.inputs import Move, with_labels
from everselect.errors import InputError
from everselect.io.batches.distributed import DaskBatch, share
from everselect.io.batches.frames import Frame, as_frame
from everselect.io.batches.sources import Chunks, Opened
from everselect.io.tables import Table
from everselect.io.tables.fingerprint import combine

if TYPE_CHECKING:
    from everselect.geometry.arrays import Array
    from everselect.knowledge.base import KnowledgeBase

_MOST_PIECES_AHEAD = 64


@contextmanager
def connect(address: str) -> Iterator[Backend]:
    """Connect for as long as the block runs, and word the cluster's failures for the user."""
    remedy = "Give the address that the scheduler printed when it started, such as tcp://HOST:8786."
    if not address.strip():
        raise InputError(f"--scheduler is empty. {remedy}")
    try:
        client = Client(address)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). {remedy}") from None
    with client:
        try:
            yield Cluster(client)
        except KilledWorker:
            raise InputError(
                "One piece of the table ended every worker that took it, so nothing was changed. "
                "See the workers' logs; they may need more memory."
            ) from None
        except CancelledError:
            raise InputError(
                f"The scheduler at {address} dropped the work, so nothing was changed. Check it, and run again."
            ) from None


class Cluster(Backend):
    """The workers of one scheduler. They must see the files under the same path as the command does."""

    n_jobs = 1

    def __init__(self, client: Client) -> None:
        self._client = client
        self._fingerprints: dict[Table, str] = {}
        if not client.nthreads():
            note("The scheduler has no workers yet. Waiting for one.")
        for worker, theirs in client.run(version, "everselect", on_error="return").items():
            if theirs != version("everselect"):
                raise InputError(f"The worker at {worker} lacks everselect {version('everselect')}. Install it there.")

    def batch(
        self,
        table: Table,
        move: Move,
        kb: KnowledgeBase | None = None,
        ids: Collection[str] = (),
        check: Callable[[], None] | None = None,
    ) -> object:
        if check:
            check()
        pieces, source = self._pieces(table), (table.name, self.fingerprint(table, move))
        move(description=f"Learning from {table.name} on the cluster")
        shared, lengths = share(kb), [piece.estimated_rows for piece in pieces]
        outline = as_frame(delayed(_outline)(share(pieces[0]), shared, tuple(ids)).compute(), typed=True)
        parts = [delayed(_as_chunks)(share(piece), shared, tuple(ids)) for piece in pieces]
        return Opened(DaskBatch(parts, lengths, lambda: lengths, outline, lambda: outline, source))

    def fingerprint(self, table: Table, move: Move) -> str:
        if table not in self._fingerprints:
            pieces = self._pieces(table)
            move(description=f"Checking {table.name} on the cluster")
            digests = [delayed(Table.fingerprint)(share(piece)) for piece in pieces]
            self._fingerprints[table] = delayed(combine)(digests).compute()
        return self._fingerprints[table]

    def stream(self, work: Work, table: Table) -> Iterator[pl.DataFrame]:
        shared, ahead = self._client.compute(share(work)), min(2 * self._n_threads(), _MOST_PIECES_AHEAD)
        running: deque[Any] = deque()
        for piece in self._pieces(table):
            running.append(self._client.submit(_finish, shared, piece, pure=False))
            if len(running) > ahead:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()

    def hold(self, *results: Array) -> tuple[Array, ...]:
        return tuple(self._client.persist(list(results)))

    def _n_threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def _pieces(self, table: Table) -> list[Table]:
        if not table.is_splittable:
            raise InputError(f"--scheduler needs a folder of Parquet files, but {table.name} is none. Convert it.")
        path = Path(table.name).absolute()
        if blind := [worker for worker, found in self._client.run(path.exists).items() if not found]:
            raise InputError(f"The worker at {blind[0]} cannot see {path}. Put it where all workers have that path.")
        return table.split_rows()


def _as_chunks(piece: Table, kb: KnowledgeBase | None, ids: Collection[str]) -> Chunks:
    def read() -> Iterator[tuple[Frame, pl.Series | None]]:
        for chunk in piece.chunks(times=kb is not None):
            rows, labels = with_labels(chunk, piece.label, kb, ids)
            yield as_frame(rows, typed=True), labels

    return Chunks(read)


def _outline(piece: Table, kb: KnowledgeBase | None, ids: Collection[str]) -> pl.DataFrame:
    return with_labels(next(piece.chunks()).clear(), piece.label, kb, ids)[0]


def _finish(work: Work, piece: Table) -> list[pl.DataFrame]:
    return list(work(piece))
