"""Reading and writing the user's files: CSV, TSV, Parquet and Excel."""

from everselect.tables.options import FORMATS, ReadOptions
from everselect.tables.table import Table, open_table
from everselect.tables.writing import TableWriter, open_writer

__all__ = ["FORMATS", "ReadOptions", "Table", "TableWriter", "open_table", "open_writer"]
