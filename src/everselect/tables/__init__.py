"""Reading and writing the user's tables: text files, workbooks, Parquet, Arrow and databases."""

from everselect.tables.forms import read_form, write_form
from everselect.tables.options import FORMATS, ReadOptions
from everselect.tables.table import Table, open_table
from everselect.tables.writing import TableWriter, open_writer

__all__ = ["FORMATS", "ReadOptions", "Table", "TableWriter", "open_table", "open_writer", "read_form", "write_form"]
