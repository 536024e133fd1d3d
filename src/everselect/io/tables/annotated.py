"""AnnData's .h5ad files: the columns are those of `X`, followed by the annotations in `obs`."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse

from everselect.atomic import failing_as, replacing
from everselect.errors import InputError
from everselect.io.batches.frames import annotations_of
from everselect.io.tables.source import Block, Layout, check_width, rows_per_chunk

_BLOCK_ROWS = 2_000


class AnnotatedFile:
    """`X` stays on disk, and is read some rows at a time."""

    def __init__(self, cells: Any, name: str) -> None:
        check_width(name, cells.n_vars)
        self.cells, self._name, self.estimated_rows = cells, name, cells.n_obs
        notes = annotations_of(cells)
        self._notes = {p: _as_series(column) for p, column in enumerate(notes.values(), cells.n_vars)}
        self.layout = Layout([*map(str, cells.var_names), *notes], annotations=frozenset(self._notes))
        self.dtypes = [pl.Series(np.empty(0, cells.X.dtype)).dtype] * cells.n_vars
        self.dtypes += [column.dtype for column in self._notes.values()]

    def blocks(self, positions: Sequence[int], floats: Collection[int] = (), verbatim: bool = False) -> Iterator[Block]:
        measured = [position for position in positions if position not in self._notes]
        step = max(rows_per_chunk(self.cells.n_vars), _BLOCK_ROWS)
        for start in range(0, self.estimated_rows, step):
            stop = min(start + step, self.estimated_rows)
            cells = {position: self._notes[position][start:stop] for position in positions if position in self._notes}
            if measured:
                part = self.cells.X[start:stop][:, measured]
                lines = np.ascontiguousarray((part.toarray() if issparse(part) else part).T)
                cells |= {position: pl.Series(line) for position, line in zip(measured, lines, strict=True)}
            yield Block(cells, range(start + 1, stop + 1), self._name, "row")

    def write(self, positions: Sequence[int], path: str) -> None:
        """Write these columns of `X` to a new file, with all that is noted of them and of the rows."""
        import anndata
        import h5py

        selected = self.cells[:, list(positions)].to_memory()
        with (
            failing_as(path),
            replacing(path) as file,
            h5py.File(file, "w") as store,
            anndata.settings.override(allow_write_nullable_strings=True),
        ):
            anndata.io.write_elem(store, "/", selected)


def _as_series(column: Any) -> pl.Series:
    """A set of categories becomes its values, so that numbers among them stay numbers."""
    return pl.Series(column.astype(object).where(column.notna(), None).tolist(), strict=False)


@contextmanager
def open_annotated(path: Path, name: str) -> Iterator[AnnotatedFile]:
    try:
        import anndata
    except ImportError:
        raise InputError(f"{name} is an .h5ad file, which needs a package. Install it: pip install anndata") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # Repeated names of columns are refused later.
            cells = anndata.read_h5ad(path, backed="r")
            has_values = "X" in cells.file
    except Exception as error:  # h5py and anndata have many types for a file that is not theirs.
        raise InputError(f"{name} is damaged, or is no .h5ad file ({error}). Check the export that made it.") from None
    with closing(cells.file):
        if not has_values:
            raise InputError(f"{name} has no matrix X. Copy the layer to select from into X, and write it again.")
        cells.raw = None
        # A matrix that is stored by columns would be read whole for each block of rows.
        if getattr(cells.X, "format", None) == "csc":
            cells = cells.to_memory()
            cells.X = cells.X.tocsr()
        yield AnnotatedFile(cells, name)
