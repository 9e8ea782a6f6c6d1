"""Columns of names as numbers, with the spellings of each name made one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from geopool.errors import unknown
from geopool.tables import Table, name_key


def numbered(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's position among the distinct names, and those names as first spelled."""
    codes, spellings = pd.factorize(cells)
    merged, _ = pd.factorize(np.fromiter(map(name_key, spellings), object, len(spellings)))
    return merged[codes], spellings[first_of_each(merged)]


def first_of_each(codes: np.ndarray) -> np.ndarray:
    """Where each code first stands, for codes that count up in order of appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def named_column(table: Table, place: int, what: str) -> tuple[np.ndarray, np.ndarray]:
    """`numbered` for a column in which every row needs a name."""
    cells = table.cells[:, place]
    for row in np.flatnonzero(cells == "")[:1]:
        raise table.error(row, place, f"this row needs the name of its {what}")
    return numbered(cells)


def refuse_repeats(table: Table, place: int, codes: np.ndarray, what: str) -> None:
    """Raise an error for the first row whose code an earlier row has."""
    for row in np.flatnonzero(pd.Index(codes).duplicated())[:1]:
        earlier = table.rows[np.argmax(codes == codes[row])]
        raise table.error(row, place, f"this repeats the {what} of row {earlier}: remove one")


def positions(wanted: Sequence[str], names: Sequence[str] | np.ndarray) -> list[int]:
    """Where each of the wanted forecasters stands among the names."""
    places = {name_key(name): place for place, name in enumerate(names)}
    for name in wanted:
        if name_key(name) not in places:
            raise unknown("forecaster", name, [*names[:30], *["…"] * (len(names) > 30)])
    return [places[name_key(name)] for name in wanted]
