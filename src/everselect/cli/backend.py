"""Where a command's passes over a table run: in this process, or with `--scheduler` on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

import polars as pl

from everselect.cli.inputs import Move, as_chunks, fingerprint
from everselect.io.tables import Table

if TYPE_CHECKING:
    from everselect.geometry.arrays import Array
    from everselect.knowledge.base import KnowledgeBase

Work = Callable[[Table], Iterator[pl.DataFrame]]


class Backend:
    """This process. `n_jobs`, if set, is the most threads that the `Work` of `stream` may use."""

    n_jobs: int | None = None

    def batch(
        self,
        table: Table,
        move: Move,
        kb: KnowledgeBase | None = None,
        ids: Collection[str] = (),
        check: Callable[[], None] | None = None,
    ) -> object:
        """Return the table as the selector takes it. `check` is called as soon as its fingerprint is known."""
        return as_chunks(table, move, kb, ids, check)

    def fingerprint(self, table: Table, move: Move) -> str:
        return fingerprint(table, move)

    def stream(self, work: Work, table: Table) -> Iterator[pl.DataFrame]:
        """Yield, in the order of the rows, what `work` makes of the table or of its pieces."""
        return work(table)

    def hold(self, *results: Array) -> tuple[Array, ...]:
        """Make a period's results per row cheap to read a slice at a time."""
        return results
