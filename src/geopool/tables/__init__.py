"""The one reader of every table that geopool takes: CSV, TSV and xlsx.

Rows and columns are numbered from 1, as a spreadsheet shows the file.
"""

from geopool.tables.reading import Matrix, read_matrix, read_table
from geopool.tables.table import Table, name_key

__all__ = ["Matrix", "Table", "name_key", "read_matrix", "read_table"]
