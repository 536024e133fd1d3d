"""Tables that a command writes, and how results per row join the user's id columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from everselect.cli.console import this_run, warn
from everselect.cli.inputs import aligned, as_part
from everselect.cli.store import Selector
from everselect.io.tables import Table, TableWriter, open_writer
from everselect.knowledge.classes import as_text

Carried = Iterator[pl.DataFrame | None]

_ROWS_PER_WRITE = 200_000


@contextmanager
def open_output(output: str) -> Iterator[TableWriter]:
    """Open the table of `-o`, and pass on its warnings."""
    with open_writer(output) as writer:
        yield writer
    for message in writer.warnings:
        warn(message)


def beside(carried: pl.DataFrame | None, results: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Put results after the user's columns. One of those that has a result's name gets `_input` added to its own."""
    columns: dict[str, pl.Series] = {}
    for cells in () if carried is None else carried:
        name = cells.name
        while name in results or name in columns:
            name += "_input"
        columns[name] = cells
    return pl.DataFrame({**columns, **results})


def carried(table: Table, typed: bool) -> Carried:
    """Yield the --id columns with the user's own values, chunk by chunk."""
    ids = table.expand(this_run().ids)
    return table.originals(ids, typed=typed) if ids else repeat(None)


def answers(selector: Selector, table: Table, *methods: str) -> Iterator[list[Any]]:
    """Yield what each of the selector's methods says of a table, a chunk at a time."""
    from everselect.io.batches.frames import as_frame

    for chunk in table.chunks():
        frame = as_frame(aligned(chunk, selector.knowledge_), typed=True)
        yield [getattr(selector, method)(frame) for method in methods]


def explanations(
    selector: Selector, table: Table, typed: bool, only_unknown: bool
) -> Iterator[tuple[pl.DataFrame | None, dict[int, Any]]]:
    """Yield the --id columns, and the same rows' explanations by their positions."""
    start = 0
    for (part,), ids in zip(answers(selector, table, "explain"), carried(table, typed), strict=False):
        places = [i for i, row in enumerate(part) if not only_unknown or row.label == selector.unknown_label_]
        yield None if ids is None else ids[places], {start + i: part[i] for i in places}
        start += len(part)


def predictions(selector: Selector, table: Table, typed: bool, reason: bool) -> Iterator[pl.DataFrame]:
    """Yield the --id columns, and beside them each row's class."""
    kb, methods, ids = selector.knowledge_, ["predict", "explain"][: 1 + reason], carried(table, typed)
    given = [kb.classes.unknown_name, *(item.name for item in kb.classes.items)]  # `classes_` would turn True into 1.
    spelling = {kb.classes.answer(name): as_text(name) for name in given}
    parts: Iterator[tuple[pl.DataFrame | None, list[Any]]] = zip(ids, answers(selector, table, *methods), strict=False)
    if this_run().on_cluster:
        from everselect.cli.cluster import as_dask

        rows = as_dask(table, partial(as_part, kb=kb))
        parts = _in_slices([getattr(selector, method)(rows) for method in methods], ids)
    for own, (names, *explained) in parts:
        results = {"class": pl.Series([spelling[name] for name in names.tolist()], dtype=pl.String)}
        yield beside(own, results | ({"reason": _texts(row.reason for row in explained[0])} if reason else {}))


def write_period(
    writer: TableWriter, selector: Selector, table: Table, before: "Selector | None", several: bool
) -> None:
    """Write the last period's results a part at a time. The selector from `before` it, if given, says the reasons."""
    classes, done, ids = selector.knowledge_.classes, 0, carried(table, writer.typed and not several)
    if before:  # The reasons come in chunks, so they travel with the id columns.
        explained = zip(ids, answers(before, table, "explain"), strict=False)
        ids = (beside(own, {"reason": _texts(row.reason for row in rows)}) for own, (rows,) in explained)
    for own, (class_ids, novelty) in _in_slices([selector.class_ids_, selector.novelty_], ids):
        distinct, places = np.unique(class_ids, return_inverse=True)
        names = _texts(classes[id].name if id in classes else classes.unknown_name for id in distinct.tolist())
        results = {"class": names.gather(places), "novelty": pl.Series(novelty)}
        if before and own is not None:
            results["reason"] = own.drop_in_place("reason")
        if several:  # The same id column may have another type in the next table.
            own = None if own is None else own.cast(pl.String)
            results["source"] = pl.repeat(table.name, len(novelty), eager=True)
        writer.write(beside(own, results))
        this_run().move(completed=(done := done + len(novelty)), total=table.estimated_rows, description="Writing")


def explanation_columns(told: Mapping[int, Any]) -> dict[str, pl.Series]:
    rows = told.values()
    return {
        "position": pl.Series(list(told), dtype=pl.Int64),
        "class": _texts(row.label for row in rows),
        "novelty": pl.Series([row.novelty for row in rows], dtype=pl.Float64),
        "nearest": _texts(row.nearest for row in rows),
        "differences": _texts("; ".join(d.text for d in row.differences) for row in rows),
    }


def _in_slices(results: Sequence[Any], ids: Carried) -> Iterator[tuple[pl.DataFrame | None, list[Any]]]:
    """Yield each chunk of the id columns with the same rows of each array, which may be on the cluster."""
    if this_run().on_cluster:
        from everselect.cli.cluster import held

        results = held(*results)
    start = 0
    while start < len(results[0]):
        own = next(ids)
        stop = start + (_ROWS_PER_WRITE if own is None else own.height)
        yield own, [np.asarray(result[start:stop]) for result in results]
        start = stop


def _texts(names: Iterable[Any]) -> pl.Series:
    """A column of classes is text whatever their names are, so that a renaming never changes its type."""
    return pl.Series([None if name is None else as_text(name) for name in names], dtype=pl.String)
