"""The sheets that a person fills in with labels, on their way out and back."""

from contextlib import suppress
from pathlib import Path

import polars as pl

from everselect.cli.console import this_run, warn
from everselect.cli.inputs import as_batch, as_labels, later_table
from everselect.cli.outputs import open_output
from everselect.cli.store import Selector
from everselect.errors import InputError, NoRowsError
from everselect.io.batches.frames import as_frame
from everselect.io.tables import Table, open_table
from everselect.io.tables.cells import as_text as as_texts
from everselect.io.tables.workbook_writing import Choices
from everselect.io.tables.writing import TEXTS, is_formula, open_writer, output_format
from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import as_text
from everselect.learning.teaching.answers import Sheet
from everselect.learning.teaching.listings import has_untaken_labels, heading
from everselect.wording import shell_word


def write_sheet(knowledge: KnowledgeBase, output: str, rows: pl.DataFrame, force: bool) -> None:
    """Write the rows to label. A weekly job writes the same file each time, and must not wipe what a person typed."""
    if output == "-":
        with open_output(output) as writer:
            return writer.write(rows)
    old = Path(output)
    if not force and old.is_file() and old.stat().st_size:
        try:
            untaken = has_untaken_labels(knowledge, read_form(output), old.stat().st_mtime)
        except NoRowsError:
            untaken = False
        except InputError as error:
            raise InputError(f"{error} It may hold labels, so it is replaced only with --force.") from None
        if untaken:
            raise InputError(
                f"{output} holds labels that were never taken in. Run 'everselect label {shell_word(this_run().kb)} "
                f"{shell_word(output)}' first, or replace them with --force."
            )
    names = [as_text(item.name) for item in knowledge.classes.items]
    return write_form(output, rows, Choices(rows.columns.index(heading(knowledge.schema, "label")), names))


def learn_labels(selector: Selector, table: str, column: str | None) -> None:
    """Give the selector a table as a sheet, if its rows have keys or lack columns, and else as whole rows."""
    kb = selector.knowledge_
    column = column or heading(kb.schema, "label")
    keys = [heading(kb.schema, "row"), *(key.name for key in kb.schema.columns if key.kind == "row_id")]
    # With nothing to ask, a sheet is only its header.
    with suppress(NoRowsError), later_table(table, kb, "label", column) as opened:
        keys = [name for name in keys if name in opened.columns]
        is_whole = set(opened.columns).issuperset(kb.schema.names[j] for j in kb.schema.read)
        as_sheet = keys or not is_whole
        selector.label(_read_sheet(opened, keys, kb) if as_sheet else as_batch(opened, kb))
    if selector.knowledge_ is kb:
        warn(f"{table} holds no label in its column {column!r}, so nothing was learned.")


def _read_sheet(table: Table, keys: list[str], kb: KnowledgeBase) -> Sheet:
    was_asked = heading(kb.schema, "row") in keys  # Then a row without a label was skipped.
    awake = set(table.columns).difference(kb.schema.resting)
    parts = (chunk if was_asked else chunk.drop_nulls(table.label) for chunk in table.chunks(awake))
    rows = pl.concat(parts, how="vertical_relaxed")
    if table.is_delimited and heading(kb.schema, "source") not in table.columns:  # `export` adds no apostrophes.
        rows = rows.with_columns(_unescaped(cells) for cells in rows if cells.dtype == pl.String)
    cells = pl.DataFrame([rows[key] for key in keys]).rows() if keys else [()] * rows.height
    return Sheet(cells, as_labels(rows[str(table.label)], kb), as_frame(rows, typed=True) if rows.height else None)


def write_form(path: str | Path, frame: pl.DataFrame, choices: Choices | None = None) -> None:
    """Write a table in which text stays text. In CSV, an apostrophe goes before what would run as a formula."""
    if output_format(path) in ("csv", "tsv"):
        names = _escaped(pl.Series(frame.columns, dtype=pl.String)).to_list()
        if Path(path).suffix and not frame.write_csv().isascii():
            names[0] = "\ufeff" + names[0]  # Without this mark, Excel takes UTF-8 for a Windows encoding.
        columns = (cells.alias("") for cells in frame)
        frame = pl.DataFrame(dict(zip(names, (_escaped(c) if c.dtype in TEXTS else c for c in columns), strict=True)))
    with open_writer(path, choices=choices) as writer:
        writer.write(frame)


def read_form(path: str | Path) -> pl.DataFrame:
    """Read a whole table as trimmed text, with null for an empty cell and without the apostrophes of `write_form`."""
    with open_table(path, kinds={}) as table:
        frame = pl.concat(table.originals(table.columns, typed=False))
    restore = _unescaped if table.is_delimited else pl.Series.clone
    names = restore(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame({name: restore(as_texts(cells.alias(""))) for name, cells in zip(names, frame, strict=True)})


def _escaped(cells: pl.Series) -> pl.Series:
    texts = cells.cast(pl.String)
    return ("'" + texts).zip_with(is_formula(texts.str.strip_chars_start("'")), texts)


def _unescaped(texts: pl.Series) -> pl.Series:
    return texts.str.strip_prefix("'").zip_with(is_formula(texts.str.strip_chars_start("'")), texts)
