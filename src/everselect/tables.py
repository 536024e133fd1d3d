"""The names of `everselect.io.tables`, where programs written against version 1.1 import them."""

from everselect.io import tables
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

__path__ = tables.__path__  # So that its modules are found under this name too.
__all__ = ["FORMATS", "ReadOptions", "Table", "TableWriter", "open_table", "open_writer", "read_form", "write_form"]
