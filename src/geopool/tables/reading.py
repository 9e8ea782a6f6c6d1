"""A file as a table of named columns, or as a matrix of numbers."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geopool.tables.files import read_cells
from geopool.tables.layout import find_table
from geopool.tables.table import Table


class Matrix(NamedTuple):
    """A full rectangle of numbers, with the names of its rows if it has any."""

    values: np.ndarray
    labels: tuple[str, ...] | None


def read_table(path: str | PathLike[str]) -> Table:
    """Read a table that has a header."""
    return _read(path, headed=True).with_checked_names()


def read_matrix(path: str | PathLike[str], labelled: bool = False) -> Matrix:
    """Read a table of numbers, in which every cell must be filled.

    If `labelled`, it has a header, and its first column names the rows. If not, it may have a
    header of words.
    """
    table = _read(path, headed=labelled)
    values = table.block(range(labelled, len(table.columns)))
    blank = np.hstack([table.cells[:, : int(labelled)] == "", np.isnan(values)])
    for row, column in np.argwhere(blank)[:1]:
        raise table.error(row, column, "every cell needs a value, and this one has none")
    return Matrix(values, tuple(table.cells[:, 0]) if labelled else None)


def _read(path: str | PathLike[str], headed: bool) -> Table:
    return find_table(str(path), read_cells(Path(path).expanduser()), headed)
