"""The names of `everselect.io.tables`, where programs written against version 1.1 import them."""

from everselect.io.tables import (
    FORMATS,
    ReadOptions,
    Table,
    TableWriter,
    open_table,
    open_writer,
    read_form,
    write_form,
)

__all__ = ["FORMATS", "ReadOptions", "Table", "TableWriter", "open_table", "open_writer", "read_form", "write_form"]
