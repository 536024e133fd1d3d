"""Reading and writing the user's tables: text files, workbooks, Parquet, Arrow and databases."""

from everselect.io.tables.forms import read_form, write_form
from everselect.io.tables.source import ReadOptions
from everselect.io.tables.table import Table, open_table
from everselect.io.tables.workbook_writing import Choices
from everselect.io.tables.writing import TableWriter, open_writer

__all__ = ["Choices", "ReadOptions", "Table", "TableWriter", "open_table", "open_writer", "read_form", "write_form"]
