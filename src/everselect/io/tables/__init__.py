"""Reading and writing the user's tables: text files, workbooks, Parquet, Arrow and databases."""

from everselect.io.tables.table import Table, open_table
from everselect.io.tables.writing import TableWriter, open_writer

__all__ = ["Table", "TableWriter", "open_table", "open_writer"]
