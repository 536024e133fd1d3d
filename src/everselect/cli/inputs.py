"""From the user's files to the chunks that the selector reads."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from everselect.cli.console import this_run, warn
from everselect.cli.settings import as_arguments
from everselect.errors import InputError
from everselect.io.tables import Table, open_table
from everselect.knowledge.findings import lack_of
from everselect.wording import listing

if TYPE_CHECKING:
    from everselect.io.batches.frames import Frame
    from everselect.io.batches.sources import Batch, Chunks
    from everselect.knowledge.base import KnowledgeBase

_KINDS: dict[str, Any] = {"number": "number", "blank": "infer"}
_KINDS |= dict.fromkeys(["category", "group", "row_id"], "category")


@contextmanager
def first_table(path: str, label: str) -> Iterator[tuple[Table, dict[str, Any]]]:
    """Open a labelled table. Yield it with the selector's settings, their columns spelled as the table has them."""
    settings, added = this_run().settings, list(filter(None, [this_run().weight]))
    keys = {flag: settings[flag] for flag in ("group", "row_id") if flag in settings}
    text = [*settings.get("categorical", ()), *keys.values()]
    with _opened(path, label=label, text=text, unread=settings.get("ignore", ()), added=added) as table:

        def resolve(name: str) -> str:
            if table.resolve(name) == table.label:
                raise InputError(f"{name!r} is the label column, so it is never selected. Give it to --label alone.")
            return table.resolve(name)

        def expand(patterns: Iterable[str]) -> list[str]:
            return [resolve(name) for name in table.expand(patterns)]

        if table.columns == [table.label]:
            raise InputError(f"{table.name} has no column besides the label. Pass --separator if it was misread.")
        yield table, as_arguments(settings, table.header, expand) | {flag: resolve(name) for flag, name in keys.items()}


@contextmanager
def later_table(
    path: str,
    kb: KnowledgeBase,
    purpose: Literal["update", "predict", "transform", "label"],
    label: str | None = None,
    partial: bool = False,
    add: Sequence[str] = (),
) -> Iterator[Table]:
    """Open a table with the first one's column types, and refuse it if it lacks a column that the purpose needs."""
    schema, run = kb.schema, this_run()
    names = kb.selected_names if purpose == "transform" else [schema.names[j] for j in schema.read]
    remaining = [column.name for column in schema.inputs if column.kind != "retired"]
    opened = _opened(
        path,
        kinds={column.name: _KINDS.get(column.kind) for column in schema.inputs},
        label=label,
        text=() if schema.named else run.ids,
        only=names if purpose in ("predict", "transform") else None,  # The others have a use for extra columns.
        orders=[
            remaining,
            *[kb.selected_names] * (partial or purpose == "transform"),
            *[["row"]] * (purpose == "label"),
        ],
        added=[*add, run.weight] if run.weight else add,
        named=schema.named,
    )
    with opened as table:
        if table.label in names:
            raise InputError(f"--label names {label!r}, which is one of the columns to select from. Name another.")
        present = set(table.columns)
        missing = [name for name in names if name not in present and purpose != "label"]
        needed = [name for name in missing if name in kb.selected_names]
        if len(missing) == len(names) > 1:
            remedy = "Check that it is the right file, or pass --separator, --header-line or --no-header."
            raise InputError(f"{table.name} lacks the columns {listing(missing)}. {remedy}")
        if missing := needed if partial else missing:
            known = {*schema.names, *schema.resting, table.label, *table.expand(run.ids)}
            extra = [name for name in table.header if name not in known]
            raise InputError(f"{table.name} {lack_of(missing, extra, bool(needed), run.kb)}")
        yield table


@contextmanager
def _opened(path: str, **wanted: Any) -> Iterator[Table]:
    """Name the table in a refusal, since the selector knows no files. Also pass on how it was read, a likely cause."""
    with open_table(path, **this_run().reading, **wanted) as table:
        try:
            yield table
        except InputError as error:
            raise type(error)(str(error) if str(error).startswith(table.name) else f"{table.name}: {error}") from None
        finally:
            for message in table.warnings:
                warn(message)


def tracked(chunks: Iterator[pl.DataFrame], table: Table) -> Iterator[pl.DataFrame]:
    """Move the progress bar along with one pass."""
    done, move = 0, this_run().move
    move(completed=0, total=table.estimated_rows, description=f"Reading {table.name}")
    for chunk in chunks:
        yield chunk
        done += chunk.height
        move(completed=done, total=max(done, table.estimated_rows))


def as_batch(table: Table, kb: KnowledgeBase | None = None, ids: Collection[str] = ()) -> Chunks | Batch:
    """Return the table as the selector takes it. Columns in `ids` are wanted, so they draw no warning as extra."""
    from everselect.io.batches.frames import Annotated, as_frame
    from everselect.io.batches.sources import Chunks
    from everselect.io.tables.passes import parsed_once, read_ahead

    run = this_run()
    weight = run.weight and table.resolve(run.weight)
    if weight and weight == table.label:
        raise InputError(f"{weight!r} is the label column. Give --weight a column of numbers.")
    parted = partial(as_part, label=table.label, kb=kb, ids=ids, weight=weight)
    if run.on_cluster:
        from everselect.cli.cluster import as_dask

        run.move(description=f"Reading {table.name} on the cluster")
        return as_dask(table, parted)

    if table.annotated and (kb is None or kb.schema.named):
        run.move(description=f"Learning from {table.name}")
        notes = parted(pl.concat(table.chunks([table.label, weight])))[1:] if table.label or weight else (None, None)
        part = as_frame(Annotated(table.annotated.cells, table.header)), *notes
        return Chunks(lambda: [part], table.name)

    chunks = parsed_once(table.chunks) if table.is_delimited else table.chunks

    def read() -> Iterator[tuple[Frame, pl.Series | None, pl.Series | None]]:
        labelled = False
        for chunk in tracked(read_ahead(chunks()), table):
            rows, labels, weights = parted(chunk)
            labelled |= labels is not None and labels.null_count() < len(labels)
            yield as_frame(rows, typed=True), labels, weights
        if kb is None and not labelled:
            raise InputError(f"{table.name}: the label column {table.label!r} is empty. Name another with --label.")
        run.move(description=f"Learning from {table.name}")

    return Chunks(read, table.name)


def as_part(
    chunk: pl.DataFrame,
    kb: KnowledgeBase | None,
    label: str | None = None,
    ids: Collection[str] = (),
    weight: str | None = None,
) -> tuple[pl.DataFrame, pl.Series | None, pl.Series | None]:
    """Part a chunk into the columns that the selector reads, the labels and the weights."""
    unread = {label, weight, *ids}.difference(kb.schema.names if kb else ())
    labels = None if label is None else as_labels(chunk[label], kb)
    rows = chunk.drop([name for name in chunk.columns if name in unread])
    return aligned(rows, kb) if kb else rows, labels, None if weight is None else chunk[weight]


def aligned(rows: pl.DataFrame, kb: KnowledgeBase) -> pl.DataFrame:
    """Put every column in its place for a selector that was fitted without names, and so goes by position."""
    if (schema := kb.schema).named:
        return rows
    present = set(rows.columns)
    if any(c.is_read and c.name not in present for c in schema.columns):  # A partial table.
        return rows.select(pl.selectors.by_name(kb.selected_names))
    gaps = pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
    wanted = present.intersection(c.name for c in schema.inputs if c.is_read or c.kind in ("group", "row_id"))
    return pl.DataFrame({c.name: rows[c.name] if c.name in wanted else gaps for c in schema.inputs})


def as_labels(labels: pl.Series, kb: KnowledgeBase | None) -> pl.Series:
    """Keep the classes of a selector that was fitted on numbers numeric, if that changes no label's spelling."""
    if kb is None or isinstance(kb.classes.unknown_name, str):
        return labels
    numbers = labels.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).eq_missing(labels).all() else labels


def unclaimed_labels(table: Table, kb: KnowledgeBase, ids: Collection[str]) -> str | None:
    """Return an extra column whose first cells are mostly names of classes."""
    known = {*kb.schema.names, *kb.schema.resting, *ids}
    extra = [name for name in table.columns if name not in known]
    if table.label is not None or not extra:
        return None
    for cells in next(table.chunks()).select(pl.selectors.by_name(extra)).head(1000):
        names = [name for name in cells.to_list() if isinstance(name, str | int | float) and name != ""]
        if 2 * sum(kb.classes.find(name) is not None for name in names) > len(names):
            return cells.name
    return None
