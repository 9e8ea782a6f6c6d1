"""The one reader of every table that geopool takes."""

import csv
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geopool.errors import InputError


class Matrix(NamedTuple):
    """A full rectangle of numbers, with the names of its rows if it has any."""

    values: np.ndarray
    labels: tuple[str, ...] | None


def read_matrix(path: str | PathLike[str], labelled: bool = False) -> Matrix:
    """Read a table of numbers, in which every cell must be filled.

    If `labelled`, it has a header, and its first column names the rows. If not, it may have a
    header of words.
    """
    try:
        rows = [row for row in csv.reader(Path(path).read_text("utf-8-sig").splitlines()) if row]
        labels = tuple(row[0] for row in rows[1:]) if labelled else None
        return Matrix(np.array([row[labelled:] for row in rows[labelled:]], float), labels)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
